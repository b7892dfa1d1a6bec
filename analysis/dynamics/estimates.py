"""A statistic's mean over individuals with its interval, and tests that are corrected over time bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from repscope.analysis.answers import FEWEST_SUBJECTS, Answer
from repscope.analysis.dynamics.populations import Cohort
from repscope.analysis.dynamics.resampling import DRAWS, Statistic, session_errors, trial_errors
from repscope.analysis.permutations import Outcome
from repscope.errors import InputError
from repscope.seeding import stream


@dataclass(frozen=True)
class Estimates:
    """`table` has the mean over the subjects or agents, with a 95% interval from `low` to `high`.

    The interval holds for other trials, sessions, subjects or seeds, as the column `over` says. `individuals` has each
    one's values, and `notes` names what was left out.
    """

    table: pd.DataFrame
    individuals: pd.DataFrame
    notes: list[str]


def grid(**axes: Sequence[object] | np.ndarray) -> pd.DataFrame:
    """A row for each combination, in the order of a flattened array with these axes."""
    return pd.MultiIndex.from_product(list(axes.values()), names=list(axes)).to_frame(index=False)


def check_count(name: str, value: int) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be a whole number from 1, not {value}.")


def mean_of(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """Over those that are defined, and NaN where none is."""
    counts = np.isfinite(values).sum(axis=axis)
    return np.nansum(values, axis=axis) / np.where(counts, counts, np.nan)


def estimated(
    cohort: Cohort,
    statistic: Statistic,
    keys: pd.DataFrame,
    column: str,
    fewest: int,
    seed: int,
    bounds: tuple[float, float] = (-np.inf, np.inf),
    pools_sessions: bool = False,
) -> Estimates:
    """`statistic` gives a value for each row of `keys`, or NaN, from `fewest` or more trials of each condition.

    `pools_sessions` says that it is a mean over the units that have each condition.
    """
    populations, notes = cohort.populations, list(cohort.notes)
    values = np.array([statistic(population).ravel() for population in populations])
    mean, counts = mean_of(values), np.isfinite(values).sum(axis=0)
    if len(populations) >= FEWEST_SUBJECTS:
        freedom = np.where(counts >= FEWEST_SUBJECTS, counts - 1, np.nan)
        over, reach = cohort.kind, stdtrit(freedom, 0.975) * np.sqrt(mean_of((values - mean) ** 2) / freedom)
    else:
        variances, freedom, sources = np.full(values.shape, np.nan), np.array(DRAWS - 1), set()
        for index, population in enumerate(populations):
            errors = session_errors(population, statistic) if pools_sessions else None
            sources.add("trials" if errors is None else "sessions")
            if errors is None:
                errors = trial_errors(population, statistic, fewest, stream(seed, "halves", index))
            if errors is None:
                notes.append(f"{population.name} has too few trials of each condition for an interval.")
                continue
            variances[index], freedom = (errors**2).mean(axis=0).ravel(), np.minimum(freedom, len(errors) - 1)
        variance = np.where(np.isfinite(values), variances, 0).sum(axis=0) / np.maximum(counts, 1) ** 2
        over, reach = "trials" if "trials" in sources else "sessions", stdtrit(freedom, 0.975) * np.sqrt(variance)
    low, high = np.clip([mean - reach, mean + reach], *bounds)
    table = keys.assign(**{column: mean}, low=low, high=high, over=np.where(np.isnan(low), "", over))
    each = [keys.assign(individual=one.name, **{column: row}) for one, row in zip(populations, values, strict=True)]
    individuals = pd.concat(each).dropna(subset=column)
    return Estimates(table[counts > 0].reset_index(drop=True), individuals.reset_index(drop=True), notes)


def corrected(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """A row for each test, held against the most extreme of all of them under each relabelling.

    So the chance of any false yes is the level, however alike neighbouring bins are.
    """
    sign = outcomes[0].sign
    extremes = sign * np.fmax.reduce([sign * outcome.null for outcome in outcomes])
    answers = [
        Answer.of_test(Outcome(outcome.statistic, extremes, outcome.exact, sign, outcome.excesses), "", "", "")
        for outcome in outcomes
    ]
    return pd.DataFrame(
        {
            "null_mean": [float(mean_of(outcome.null)) for outcome in outcomes],
            "p_corrected": np.array([answer.p_value for answer in answers], dtype=float),
            "verdict": pd.array([answer.verdict for answer in answers], dtype="boolean"),
        }
    )
