"""A logistic fit of a choice on a variable, and its point of indifference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from repscope.analysis.intervals import FEWEST_GROUPS
from repscope.analysis.jackknife import spread
from repscope.analysis.labels import as_labels
from repscope.errors import InputError

_CLEAR_TREND = 3  # standard errors; a flat curve crosses one half anywhere


@dataclass(frozen=True)
class ChoiceFit:
    """The chance of the choice is 1 / (1 + exp(-slope * (variable - indifference))). `note` explains any NaN."""

    indifference: float
    low: float  # of its 95% interval
    high: float
    slope: float
    trials: int  # that were fitted
    over: str  # what the interval generalises over
    note: str = ""


def fit_choices(variable: ArrayLike, chose: ArrayLike, session: ArrayLike | None = None) -> ChoiceFit:
    """Fit one subject's choices, with an entry per trial. `chose` says whether it took the option in question.

    Trials without a finite variable are left out, such as forced ones on a log ratio. With three or more sessions,
    the interval holds for other sessions, and else only for other trials.
    """
    try:
        values, hits = np.asarray(variable, float), np.asarray(chose, float)
    except TypeError, ValueError:
        raise InputError('variable must hold numbers, and chose truth values, as from choice == "B".') from None
    if values.ndim != 1 or values.shape != hits.shape or not np.isin(hits, (0, 1)).all():
        raise InputError("variable and chose need one entry per trial, and each of chose must be true or false.")
    sessions = np.zeros(len(hits)) if session is None else as_labels(session, len(hits), "session", "fit_choices")
    is_finite = np.isfinite(values)
    has_sessions = len(np.unique(sessions[is_finite])) >= FEWEST_GROUPS
    groups, over = (sessions, "sessions") if has_sessions else (np.arange(len(hits)), "trials")
    return fit_in_groups(values[is_finite], hits[is_finite], [groups[is_finite]], over)


def fit_in_groups(values: np.ndarray, hits: np.ndarray, groupings: Sequence[np.ndarray], over: str) -> ChoiceFit:
    def unknown(note: str) -> ChoiceFit:
        return ChoiceFit(np.nan, np.nan, np.nan, np.nan, len(hits), over, note)

    levels, level = np.unique(values, return_inverse=True)
    if (
        len(levels) < 2
        or hits.min() == hits.max()
        or np.corrcoef(values, hits)[0, 1] ** 2 * len(hits) < _CLEAR_TREND**2
    ):
        return unknown("The choice does not clearly depend on the variable.")

    def fitted(kept: np.ndarray) -> tuple[float, float]:
        counts = (np.bincount(level, weights, len(levels)) for weights in (kept, kept * hits))
        return _logistic(levels, *counts)

    point, slope = fitted(np.ones(len(hits), bool))
    if not levels[0] <= point <= levels[-1]:
        return unknown("The curve does not cross one half within the variable's range.")
    if np.isinf(slope):
        note = "The choice switches without overlap, so this is the middle of the gap, and has no interval."
        return ChoiceFit(point, np.nan, np.nan, slope, len(hits), over, note)
    variance, quantile = spread(lambda kept: fitted(kept)[0], groupings)
    reach = quantile * variance**0.5
    note = "The data are too few for an interval." if np.isnan(reach) else ""
    return ChoiceFit(point, point - reach, point + reach, slope, len(hits), over, note)


def _logistic(levels: np.ndarray, trials: np.ndarray, hits: np.ndarray) -> tuple[float, float]:
    """The point of indifference and the slope of most likelihood, by Newton's method."""
    taken, passed = levels[hits > 0], levels[hits < trials]
    if not (len(taken) and len(passed)) or np.count_nonzero(trials) < 2:
        return np.nan, np.nan
    for below, above, slope in ((passed, taken, np.inf), (taken, passed, -np.inf)):
        if below[-1] <= above[0]:
            return float(below[-1] + above[0]) / 2, slope
    centre, scale = np.average(levels, weights=trials), np.ptp(levels)
    design, weights = np.stack([np.ones(len(levels)), (levels - centre) / scale]), np.zeros(2)

    def loss(at: np.ndarray) -> float:
        return trials @ np.logaddexp(0, at @ design) - hits @ (at @ design)

    for _ in range(100):
        chance = expit(weights @ design)
        curvature = design * (trials * chance * (1 - chance)) @ design.T
        step = np.linalg.solve(curvature, design @ (hits - trials * chance))
        if step @ curvature @ step < 1e-14:
            return float(centre - scale * weights[0] / weights[1]), float(weights[1] / scale)
        ceiling = loss(weights) * (1 + 1e-12)
        while loss(weights + step) > ceiling:
            step /= 2
        weights += step
    return np.nan, np.nan
