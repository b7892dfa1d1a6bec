"""How many dimensions the condition means span, without those that noise adds."""

from dataclasses import replace
from functools import partial

import numpy as np

from repscope.analysis.dynamics.estimates import Estimates, estimated, grid
from repscope.analysis.dynamics.populations import Individuals, Population, cohort_of
from repscope.analysis.dynamics.signal import Signal, noiseless_notes, whole_block, with_signal
from repscope.analysis.dynamics.steadying import steadied
from repscope.seeding import stream

_FEWEST_TRIALS, _SPLITS = 4, 4


def dimensionality(data: Individuals, *, seed: int = 0) -> Estimates:
    """The participation ratio of the true means over conditions and times: (sum of variances)^2 / sum of their squares.

    It is k where k dimensions hold equal variance. It cannot pass the number of units, or of conditions times steps.
    Distances from different units would bend the spectrum, so only sessions and conditions without gaps are used.
    """
    cohort = steadied(cohort_of(data)).each(
        lambda population: with_signal(whole_block(population, _FEWEST_TRIALS), _FEWEST_TRIALS, seed)
    )
    cohort = replace(cohort, notes=cohort.notes + noiseless_notes(cohort.populations))
    keys = grid(measure=["participation ratio"])
    return estimated(cohort, partial(_participation, seed), keys, "dimensions", _FEWEST_TRIALS, seed, (1, np.inf))


def _participation(seed: int, population: Population) -> np.ndarray:
    """The square of an estimate holds the square of its error, so the two factors come from different trials."""
    products = Signal.of(population).products()
    squares = float(np.vdot(products, products))
    if population.has_repeats:
        generator = stream(seed, "dimensionality")
        splits = (population.split(generator) for _ in range(_SPLITS))
        squares = float(np.mean([np.vdot(*(Signal.of(half).products() for half in halves)) for halves in splits]))
    return np.array(products.trace() ** 2 / squares if squares > 0 else np.nan)
