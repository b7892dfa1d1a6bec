"""The shares of a population's variance that are due to time, to each task variable, and to their interactions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.linalg import orth

from repscope.analysis.dynamics.estimates import Estimates, estimated, grid
from repscope.analysis.dynamics.populations import Individuals, Population, cohort_of
from repscope.analysis.dynamics.signal import Signal, noiseless_notes, present, with_signal
from repscope.analysis.dynamics.steadying import steadied
from repscope.analysis.dynamics.variables import Variables, crossing

_FEWEST_TRIALS = 2
_NEGLIGIBLE = 1e-9


def variance_shares(data: Individuals, variables: Sequence[str] | None = None, *, seed: int = 0) -> Estimates:
    """Each term's share of the variance of the true condition means. Conditions weigh equally, and shares sum to 1.

    Noise is taken out, so a share that is truly 0 comes out on either side of it. Where some combinations of levels
    are missing, a term has only what no other could explain, and the rest is `shared`. `other` is what sets apart
    conditions that agree in every variable.
    """
    cohort = steadied(cohort_of(data, variables)).each(lambda population: with_signal(population, _FEWEST_TRIALS, seed))
    cohort = replace(cohort, notes=cohort.notes + noiseless_notes(cohort.populations))
    designs = {tuple(kept): _terms(cohort.variables, kept) for kept in map(present, cohort.populations)}
    terms = [
        term
        for term in next(iter(designs.values()))
        if any(np.abs(design[term]).max() > _NEGLIGIBLE for design in designs.values())
    ]
    has_time = len(cohort.times) > 1

    def shares(population: Population) -> np.ndarray:
        design = designs[tuple(present(population))]
        of_time, steady, changing = Signal.of(population).variances()
        parts = [[np.vdot(design[term], side) / len(side) for term in terms] for side in (steady, changing)]
        variances = np.array([of_time, *parts[0], *parts[1]] if has_time else parts[0])
        return variances / variances.sum()

    names = ["time", *terms, *(f"{term} x time" for term in terms)] if has_time else terms
    return estimated(cohort, shares, grid(term=names), "share", _FEWEST_TRIALS, seed, pools_sessions=True)


def _terms(variables: Variables, conditions: np.ndarray) -> dict[str, np.ndarray]:
    """The matrix that takes each term from the means: what it adds to the terms that do not contain it (type II)."""
    size = len(conditions)
    groups = [group for count in range(len(variables) + 1) for group in combinations(variables, count)]
    columns = {group: np.eye(size)[crossing([variables[name][conditions] for name in group], size)] for group in groups}

    def projection(onto: list[tuple[str, ...]]) -> np.ndarray:
        basis = orth(np.hstack([columns[group] for group in onto]), _NEGLIGIBLE)
        return basis @ basis.T

    terms = {}
    for group in groups[1:]:
        others = [other for other in groups if not set(group) <= set(other)]
        terms[" x ".join(group)] = projection([*others, group]) - projection(others)
    explained = projection(groups[-1:])
    return terms | {"shared": explained - 1 / size - sum(terms.values()), "other": np.eye(size) - explained}
