"""Likely errors of a statistic of one population, from parts of its data."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from repscope.analysis.dynamics.populations import Population

Statistic = Callable[[Population], np.ndarray]
DRAWS = 30
_FEWEST_SESSIONS, _MOST_GROUPS = 5, 20
_LEAST_SEEN = 0.5  # of the variance that the share of trials should add


def trial_errors(
    population: Population,
    statistic: Statistic,
    fewest: int,
    generator: np.random.Generator,
    draws: int = DRAWS,
    share: float = 0.5,
) -> np.ndarray | None:
    """Likely errors (draws, ...) of the statistic, or None where the conditions have too few trials to spare any.

    The statistic of a random half strays from the whole's about as that does from the truth, and another `share` is
    scaled to match. No trial is drawn twice, as a copy would leak across folds and pass for signal. A condition keeps
    `fewest` trials.
    """

    def kept(counts: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum((counts * share).astype(np.int64), fewest), counts)

    counts = population.counts()
    widths, counts = np.broadcast_to(population.widths()[:, None], counts.shape)[counts > 0], counts[counts > 0]
    seen, aim = widths @ (1 / kept(counts) - 1 / counts) / (widths @ (1 / counts)), 1 / share - 1
    if seen < _LEAST_SEEN * aim:
        return None
    parts = (population.where(lambda one: one.random_ranks(generator) < kept(one.repeats())) for _ in range(draws))
    values = np.array([statistic(part) for part in parts])
    return (values - values.mean(axis=0)) * np.sqrt(draws / (draws - 1) / min(seen, aim))


def session_errors(population: Population, statistic: Statistic) -> np.ndarray | None:
    """Likely errors (groups, ...) by the jackknife over sessions, where they have different conditions.

    Which units had which conditions is then a source of error too. None where no session can be spared.
    """
    recorded = population.counts() > 0
    recorded, count = recorded[:, recorded.any(axis=0)], min(len(recorded), _MOST_GROUPS)
    kept = np.arange(len(recorded)) % count != np.arange(count)[:, None]
    if recorded.all() or count < _FEWEST_SESSIONS or not all((recorded[on].T @ recorded[on]).all() for on in kept):
        return None
    values = np.array([statistic(replace(population, sessions=list(compress(population.sessions, on)))) for on in kept])
    return (values - values.mean(axis=0)) * np.sqrt(count - 1)
