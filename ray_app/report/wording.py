"""How the terminal and the reports name the questions and print numbers."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from repscope.analysis.answers import p_in_digits
from repscope.analysis.ranking_words import CONTROL_NAMES
from repscope.analysis.similarities import Dsa

TITLES = {
    "geometry": "Geometry: are the conditions arranged alike?",
    "latent": "Latent factors: do shared factors rebuild that arrangement?",
    "decoding": "Decoding: does a decoder carry over from one space to the other?",
    "prediction": "Prediction: does the candidate predict activity that the fit never saw?",
}


def title_of(question: str, answer: dict[str, Any]) -> str:
    return "Dynamics: how far apart are the two systems?" if answer.get("measure") == Dsa.title else TITLES[question]


def _undefined(value: float | None) -> bool:
    return value is None or math.isnan(value)


def number(value: float | None, digits: int = 3) -> str:
    return "n/a" if _undefined(value) else f"{value:z.{digits}f}"


def p_text(value: float | None) -> str:
    return "n/a" if value is None or math.isnan(value) else p_in_digits(value)


_two_digits = partial(number, digits=2)


def span(values: Iterable[float | None], write: Callable[[float | None], str] = _two_digits) -> str:
    """The range of some numbers: "0.41 to 0.58"."""
    defined = [value for value in values if value is not None and not math.isnan(value)]
    low, high = write(min(defined, default=None)), write(max(defined, default=None))
    return low if low == high else f"{low} to {high}"


def with_range(value: float | None, low: float | None, high: float | None) -> str:
    """As in 0.512 (0.481 to 0.550), or the value alone where there is no interval."""
    return number(value) + ("" if _undefined(low) else f" ({number(low)} to {number(high)})")


def mean_and_sd(values: Any) -> str:
    return (
        ""
        if values.count() == 0
        else number(values.mean()) + (f" ({number(values.std())})" if values.count() > 1 else "")
    )


def verdict_text(verdict: Any) -> str:
    return {"True": "yes", "False": "no evidence"}.get(str(verdict), "cannot tell")


def behind_text(is_behind: Any) -> str:
    return {"True": "behind", "False": "cannot be told apart"}.get(str(is_behind), "no test possible")


def control_name(key: str) -> str:
    """Ours in words, and a user's as it was typed."""
    return CONTROL_NAMES.get(key, key)
