"""The choices that the three questions share."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from analysis import cca, pyrcca_adapter
from analysis.permutations import Null, Runner, run_here
from repscope.errors import InputError

MOST_PERMUTATIONS = 10_000_000


@dataclass(frozen=True)
class Settings:
    permutations: int = 10_000
    null: Null = "conditions"
    seed: int = 0
    components: int = 10
    reg: float = 0.01
    solver: Literal["repscope", "pyrcca"] = "repscope"
    neighbours: int = 5
    splits: int = 20
    decoding_permutations: int = 199
    key: str = ""  # tells the tests of one study apart, so that each has its own random stream
    runner: Runner = run_here

    def __post_init__(self) -> None:
        for name in ("permutations", "components", "neighbours", "splits", "decoding_permutations"):
            value = getattr(self, name)
            if not isinstance(value, Integral) or not 1 <= int(value) <= MOST_PERMUTATIONS:
                raise InputError(f"{name} must be a whole number from 1 to {MOST_PERMUTATIONS:,}, not {value}.")
        if self.null not in ("conditions", "visits"):
            raise InputError(f"null must be conditions or visits, not {self.null}.")
        if self.solver not in ("repscope", "pyrcca"):
            raise InputError(f"solver must be repscope or pyrcca, not {self.solver}.")
        if not self.reg >= 0:
            raise InputError(f"reg must be 0 or more, not {self.reg}.")

    @property
    def solve(self) -> cca.Solver:
        return pyrcca_adapter.solve if self.solver == "pyrcca" else cca.solve
