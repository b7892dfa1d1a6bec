"""What a user may tell a reader, and the limits that every reader keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from analysis.representations import Rdm, Representations
from repscope.errors import InputError

MOST_BYTES = 4 << 30  # of a file that is read whole
MOST_VALUES = 500_000_000


@dataclass(frozen=True)
class Options:
    """Names match in any letter case. docs/import.md explains each."""

    condition: str = "condition"  # several, parted by commas, are crossed
    stratum: str | None = None
    target: str | None = None
    units: str | None = None  # a glob, or several parted by commas
    # Tables
    sheet: str | None = None
    unit_column: str | None = None
    value_column: str | None = None
    subject: str | None = None
    # Arrays
    variable: str | None = None
    axes: str | None = None
    rdm: bool = False
    pick: int | None = None
    # NWB
    align: Sequence[str] = ()
    relative_to: str | None = None
    window: tuple[float, float] | None = None
    beyond_trial: bool = False
    trials: Sequence[str] = ()
    keep_units: Sequence[str] = ()
    # Time
    bin: float | None = None
    smooth: float = 0.0
    bins_as: Literal["features", "conditions"] = "features"

    def __post_init__(self) -> None:
        for name in ("align", "trials", "keep_units"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, [value])
        if self.bins_as not in ("features", "conditions"):
            raise InputError(f"--bins-as is features or conditions, not {self.bins_as}.")
        if not (self.bin is None or self.bin > 0) or not self.smooth >= 0:
            raise InputError("--bin must be above 0, and --smooth 0 or more.")


@dataclass(frozen=True)
class Loaded:
    data: Representations | Rdm
    notes: list[str] = field(default_factory=list)  # what was taken and what was left out


def check_size(values: float, source: object) -> None:
    if values > MOST_VALUES:
        raise InputError(
            f"{source}: {values:,.0f} values is past the limit of {MOST_VALUES:,}. Keep fewer units or bins."
        )
