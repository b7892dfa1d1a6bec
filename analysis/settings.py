"""The choices that the questions and the ranking share."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Literal

import numpy as np

from repscope.analysis import cca, pyrcca_adapter
from repscope.analysis.alignment import Unsupported
from repscope.analysis.answers import ALPHA
from repscope.analysis.distances import COSINE, DISTANCES
from repscope.analysis.labels import numbered
from repscope.analysis.permutations import Null, Runner, run_here
from repscope.analysis.reduction import Reduce, check_amount
from repscope.analysis.similarities import SIMILARITIES, Custom, Dsa, OverKnownPairs, Similarity
from repscope.errors import InputError, listed

MOST_PERMUTATIONS = 10_000_000
Measure = str | Callable[[np.ndarray, np.ndarray], float]
Procedure = Literal["default", "paper"]
_MEASURES = SIMILARITIES | {"dsa": Dsa}
Solver = Literal["repscope", "pyrcca"]


@dataclass(frozen=True)
class Settings:
    permutations: int = 10_000
    null: Null = "conditions"
    seed: int = 0
    distance: str = "angular"  # or the reference's and the candidate's, as in "crossnobis,euclidean"
    similarity: Measure = "spearman"
    procedure: Procedure = "default"
    by_trial: bool = False
    over_conditions: bool = False
    components: int = 10
    reg: float = 0.01
    solver: Solver = "repscope"
    neighbours: int = 5
    splits: int = 20
    decoding_permutations: int = 199
    dsa_delays: int | None = None  # by default, these two follow from the reference
    dsa_rank: int | None = None
    family: int = 1  # how many tests are adjusted together
    key: str = ""  # tells the tests of one study apart, so that each has its own random stream
    runner: Runner = run_here

    def __post_init__(self) -> None:
        for name in ("permutations", "components", "neighbours", "splits", "decoding_permutations", "family"):
            value = getattr(self, name)
            if not isinstance(value, Integral) or not 1 <= int(value) <= MOST_PERMUTATIONS:
                raise InputError(f"{name} must be a whole number from 1 to {MOST_PERMUTATIONS:,}, not {value}.")
        for name in ("dsa_delays", "dsa_rank"):
            if (value := getattr(self, name)) is not None and not (isinstance(value, Integral) and int(value) >= 1):
                raise InputError(f"{name} must be a whole number from 1, not {value}.")
        if self.compares_dynamics and self.over_conditions:
            raise InputError("dsa fits one system to all the conditions. Leave over_conditions out.")
        if self.null not in ("conditions", "visits"):
            raise InputError(f"null must be conditions or visits, not {self.null}.")
        if self.procedure not in ("default", "paper"):
            raise InputError(f"procedure must be default or paper, not {self.procedure}.")
        if self.solver not in ("repscope", "pyrcca"):
            raise InputError(f"solver must be repscope or pyrcca, not {self.solver}.")
        if not set(self.distance.split(",")) <= set(DISTANCES) or self.distance.count(",") > 1:
            raise InputError(f"distance must be one of {listed(DISTANCES)}, or two of them, not {self.distance}.")
        if not self.is_custom and self.similarity not in _MEASURES:
            raise InputError(f"similarity must be one of {listed(_MEASURES)}, or a function, not {self.similarity}.")
        if self.kind().uses_shape and not set(self.distance.split(",")) <= {"angular", "euclidean"}:
            raise InputError(f"{self.similarity} compares the condition means themselves. Leave the distance out.")
        if not self.reg >= 0:
            raise InputError(f"reg must be 0 or more, not {self.reg}.")

    def check_reduction(self, amount: Reduce) -> None:
        if isinstance(amount, str):
            if amount != "auto":
                raise InputError(f"reduce is a number, None or 'auto', not {amount!r}.")
            return
        check_amount(amount)
        if amount is not None and self.compares_dynamics:
            raise InputError("dsa keeps its own leading components. Leave reduce out, and set dsa_rank if need be.")
        if amount is not None and "correlation" in self.distances():
            raise InputError(
                "The correlation distance runs across units, which a reduction would mix. Leave reduce out."
            )

    def enough(self, permutations: int) -> int:
        """As many as were asked for, or more, so that the best of a family can pass with room to spare."""
        return permutations if self.family == 1 else max(permutations, round(2 * self.family / ALPHA) - 1)

    @property
    def is_custom(self) -> bool:
        return callable(self.similarity)

    @property
    def compares_dynamics(self) -> bool:
        return self.similarity == "dsa"

    def within_range(self, interval: list[float] | None) -> list[float] | None:
        """Cut to the values that the similarity can take."""
        if interval is None or self.is_custom:
            return interval
        return np.clip(interval, 0 if self.kind().uses_shape else -1, 1).tolist()

    def kind(self) -> type[Similarity]:
        return _MEASURES[self.similarity] if isinstance(self.similarity, str) else Custom

    def measure(self, reference: np.ndarray, gaps: bool = False) -> Similarity:
        """`gaps` says that NaN in either RDM marks a missing pair, and not an RDM that is undefined."""
        if not isinstance(self.similarity, str):
            return Custom(self.similarity, reference)
        if gaps and self.kind().uses_shape:
            raise Unsupported(f"{self.similarity} needs every distance, and an RDM lacks some. Use another similarity.")
        return OverKnownPairs(self.kind(), reference) if gaps else self.kind()(reference)

    def scores(self, references: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """The similarity (references, candidates) of each two condensed RDMs, over the pairs that both have."""
        gaps = bool(np.isnan(references).any() or np.isnan(candidates).any())
        first = self.measure(references[0], gaps)
        if isinstance(first, OverKnownPairs):
            return self._scores_over_known_pairs(references, candidates)
        if first.is_linear:
            return first.reference_vectors(references) @ first.vectors(candidates).T
        return np.array([self.measure(reference, gaps).of(candidates) for reference in references])

    def _scores_over_known_pairs(self, references: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """RDMs with the same gaps are scored together, so that each is ranked once."""
        table = np.full((len(references), len(candidates)), np.nan)
        for rows, columns in product(_by_gaps(references), _by_gaps(candidates)):
            known = ~np.isnan(references[rows[0]] + candidates[columns[0]])
            if known.sum() >= 3:
                sides = references[np.ix_(rows, known)], candidates[np.ix_(columns, known)]
                table[np.ix_(rows, columns)] = self.scores(*sides)
        return table

    def paired_scores(self, references: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """As `scores`, of each reference with the candidate in its row."""
        first = self.measure(references[0])
        if first.is_linear and not np.isnan(references + candidates).any():
            return (first.reference_vectors(references) * first.vectors(candidates)).sum(axis=1)
        return np.array([self.scores(a[None], b[None])[0, 0] for a, b in zip(references, candidates, strict=True)])

    def distances(self) -> list[str]:
        """What to compute of the reference, and of the candidate."""
        if self.kind().uses_shape:
            return ["euclidean"] * 2
        names = (self.distance.split(",") * 2)[:2]
        return [COSINE if name == "angular" and self.kind().uses_ranks else name for name in names]

    @property
    def solve(self) -> cca.Solver:
        return pyrcca_adapter.solve if self.solver == "pyrcca" else cca.solve


def _by_gaps(rdms: np.ndarray) -> list[np.ndarray]:
    codes = numbered(gaps.tobytes() for gaps in np.isnan(rdms))
    return [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
