"""What a user may tell a reader, and the limits that every reader keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Literal, TypedDict

from repscope.analysis.representations import Rdm, Representations
from repscope.errors import InputError

MOST_BYTES = 4 << 30  # of a file that is read whole
MOST_VALUES = 500_000_000

FileData = Representations | Rdm | list[Rdm]  # a list has an RDM per subject, under the subject's name


@dataclass(frozen=True)
class Options:
    """Names match in any letter case. docs/import.md explains each."""

    condition: str = "condition"  # several, parted by commas, are crossed; "none" makes a series of trials
    stratum: str | None = None  # by default what is named stratum, if anything is; "none" for no stratum
    target: str | None = None  # likewise
    units: str | None = None  # a glob, or several parted by commas
    subjects: Sequence[str] = ()  # a name for each source, or for each recording or RDM in one; or one for all
    # Tables
    sheet: str | None = None
    unit_column: str | None = None
    value_column: str | None = None
    subject: str | None = None  # by default the column of this name, if there is one; "none" for no subject
    session: str | None = None  # likewise
    fill_zeros: bool = False
    layer: str | None = None  # of a study's steps
    # Arrays
    variable: str | None = None
    axes: str | None = None
    rdm: bool = False
    pick: int | None = None
    # Spike times and calcium traces
    intervals: str | None = None
    trial_table: str | Path | None = None  # a file, or a variable of the source
    event_table: str | Path | None = None  # likewise
    trial_column: str | None = None
    columns: Sequence[str] = ()  # TABLE=a,b,c names a matrix's columns
    file_names: Sequence[str] = ()  # patterns such as {subject}_{session}_{unit}
    time_unit: str | None = None
    event_unit: str | None = None  # by default `time_unit`
    sample_rate: float | None = None
    frame_times: str | Path | None = None
    spikes_from: str | None = None
    align: Sequence[str] = ()
    relative_to: str | None = None
    window: tuple[float, float] | None = None
    beyond_trial: bool = False
    trials: Sequence[str] = ()
    keep_units: Sequence[str] = ()
    # Time
    time: str | None = None  # a column or a variable; by default the one of this name, and "none" for neither
    bin: float | None = None
    smooth: float = 0.0
    bins_as: Literal["time", "features", "conditions"] | None = None
    # Set by `with_defaults`: the roles that the user did not name.
    unasked: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("align", "trials", "keep_units", "columns", "file_names"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, [value])
        if isinstance(self.subjects, str):
            object.__setattr__(self, "subjects", [name.strip() for name in self.subjects.split(",")])
        if self.bins_as not in (None, "time", "features", "conditions"):
            raise InputError(f"--bins-as is time, features or conditions, not {self.bins_as}.")
        if not (self.bin is None or self.bin > 0) or not self.smooth >= 0:
            raise InputError("--bin must be above 0, and --smooth 0 or more.")
        if not (self.sample_rate is None or 0 < self.sample_rate < float("inf")):
            raise InputError("--sample-rate must be above 0.")

    @property
    def is_series(self) -> bool:
        return self.condition == "none"

    def subject_names(self, count: int, what: str, source: object) -> list[str]:
        """One of `subjects` for each of `count` things."""
        if len(self.subjects) not in (1, count):
            raise InputError(
                f"{source}: --subjects has {len(self.subjects)} names, for {count} {what}. Give one for each, or one "
                "for all."
            )
        return [str(name) for name in self.subjects] * (count // len(self.subjects))

    def given(self) -> list[str]:
        """The options that differ from their defaults."""
        return [option.name for option in fields(self) if getattr(self, option.name) != option.default]

    def refuse(self, names: Sequence[str], use: str) -> None:
        """Raise if one of these options, which are only for `use`, is given."""
        for name in self.given():
            if name in names:
                raise InputError(f"--{name.replace('_', '-')} is only for {use}, and would be ignored. Leave it out.")

    def named_labels(self) -> dict[str, str]:
        """The stratum and the target, where the user named them."""
        names = {"stratum": self.stratum, "target": self.target}
        return {role: name for role, name in names.items() if name and name != "none" and role not in self.unasked}

    def with_defaults(self) -> Options:
        """As a reader gets them. It looks for the stratum and the target by name, and does without those it lacks."""
        stratum = None if self.stratum == "none" else self.stratum or "stratum"
        target = None if self.target == "none" else self.target or "target"
        unasked = [role for role in ("stratum", "target") if role not in self.named_labels()]
        return replace(self, stratum=stratum, target=target, unasked=unasked)


class Choices(TypedDict, total=False):
    """The fields of `Options` that a caller may set, for editors and type checkers."""

    condition: str
    stratum: str | None
    target: str | None
    units: str | None
    subjects: Sequence[str]
    sheet: str | None
    unit_column: str | None
    value_column: str | None
    subject: str | None
    session: str | None
    fill_zeros: bool
    layer: str | None
    variable: str | None
    axes: str | None
    rdm: bool
    pick: int | None
    intervals: str | None
    trial_table: str | Path | None
    event_table: str | Path | None
    trial_column: str | None
    columns: Sequence[str]
    file_names: Sequence[str]
    time_unit: str | None
    event_unit: str | None
    sample_rate: float | None
    frame_times: str | Path | None
    spikes_from: str | None
    align: Sequence[str]
    relative_to: str | None
    window: tuple[float, float] | None
    beyond_trial: bool
    trials: Sequence[str]
    keep_units: Sequence[str]
    time: str | None
    bin: float | None
    smooth: float
    bins_as: Literal["time", "features", "conditions"] | None


@dataclass(frozen=True)
class Loaded:
    data: FileData
    notes: list[str] = field(default_factory=list)  # what was taken and what was left out
    offers: Sequence[str] = ()  # the names that a label could have, for messages
    has_own_conditions: bool = False  # a file of ours, which had no column for --condition
    took_subjects: bool = False  # its reader gave the names of --subjects to the recordings within it

    def sets(self) -> Sequence[Representations | Rdm]:
        return self.data if isinstance(self.data, list) else [self.data]

    def representations(self) -> Representations:
        """The data, for a use that RDMs cannot serve."""
        if not isinstance(self.data, Representations):
            raise InputError(f"{self.sets()[0].name}: this is an RDM, and recordings of single visits are needed here.")
        return self.data


def check_size(values: float, source: object) -> None:
    if values > MOST_VALUES:
        raise InputError(
            f"{source}: {values:,.0f} values is past the limit of {MOST_VALUES:,}. Keep fewer units or bins."
        )
