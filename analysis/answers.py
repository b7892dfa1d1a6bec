"""What a question returns: its numbers, a verdict, and the verdict in words."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from analysis.permutations import Outcome

ALPHA = 0.05


@dataclass
class Answer:
    """`verdict` is True for evidence of agreement, False for none found, and None where the test cannot tell."""

    statistic: float | None = None
    p_value: float | None = None
    p_holm: float | None = None
    verdict: bool | None = None
    answer: str = ""
    skipped: str | None = None
    null: str | None = None
    permutations: int = 0
    exact: bool = False
    null_mean: float | None = None
    null_interval: list[float] | None = None
    ceiling: float | None = None
    controls: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def skip(cls, reason: str) -> "Answer":
        return cls(skipped=reason, answer=f"Skipped. {reason}")

    @classmethod
    def of_test(cls, outcome: Outcome, null: str, yes: str, no: str, alpha: float = ALPHA) -> "Answer":
        result = cls(outcome.statistic, outcome.p_value, null=null, permutations=len(outcome.null), exact=outcome.exact)
        if len(defined := outcome.null[np.isfinite(outcome.null)]):
            result.null_mean = float(defined.mean())
            result.null_interval = np.quantile(defined, (0.025, 0.975)).tolist()
        if outcome.exact and len(outcome.null) == 1:
            result.p_value = None
            result.answer = "No verdict. This null has one relabelling, as each stratum holds a single condition."
        elif outcome.least_p_value > alpha:
            result.answer = f"No verdict. With {len(outcome.null)} relabellings, p cannot reach {alpha}."
        else:
            result.verdict = outcome.p_value <= alpha
            result.answer = yes if result.verdict else no
        return result

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, with the question's own details beside the shared fields."""
        fields = asdict(self)
        details = fields.pop("details")
        return plain(fields | details)


def plain(value: Any) -> Any:
    """`value` with NumPy's types as Python's, and None for what is undefined."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


VISITS_YES = (
    "The candidate tells conditions apart: it matches the reference better than with its visits shuffled. "
    "This null does not test whether the two arrange the conditions alike."
)
VISITS_NO = "No evidence that the candidate matches the reference better than with its visits shuffled."
