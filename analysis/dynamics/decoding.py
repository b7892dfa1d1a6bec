"""Decoding of each task variable: over time, across times, and across the levels of the other variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from repscope.analysis.alignment import Unanswerable
from repscope.analysis.dynamics.estimates import Estimates, check_count, corrected, estimated, grid, mean_of
from repscope.analysis.dynamics.populations import Cohort, Individuals, Population, cohort_of
from repscope.analysis.dynamics.readout import FEWEST_TRIALS, Readout, contrasts_of
from repscope.analysis.dynamics.shuffles import Shuffles
from repscope.analysis.dynamics.steadying import steadied
from repscope.analysis.dynamics.variables import cells_of, contexts_of

MOST_CONTRASTS = 2_000


@dataclass(frozen=True)
class Decoding(Estimates):
    """`across_times` has the accuracy of each bin's decoder in every other bin."""

    across_times: pd.DataFrame


@dataclass(frozen=True)
class _Variable:
    name: str
    levels: np.ndarray  # of each cell
    contexts: np.ndarray
    contrasts: np.ndarray

    def readout(self, population: Population, seed: int, generalises: bool = False) -> Readout:
        return Readout(population, self.levels, self.contrasts, seed, generalises)


def decoding_over_time(
    data: Individuals, variables: Sequence[str] | None = None, *, permutations: int = 999, seed: int = 0
) -> Decoding:
    """How well held-out trials give away each variable, in each time bin, with the other variables held equal.

    `accuracy` is in telling two levels apart, so chance is 0.5. `p_corrected` allows for all the time bins.
    """
    check_count("permutations", permutations)
    cohort, readable, notes = _readable(cohort_of(data, variables), seed, generalises=False)
    keys = grid(variable=[variable.name for variable in readable], time=cohort.times)
    found = _estimated(cohort, readable, (False,), keys, seed)
    tests, across = [], []
    for variable in readable:
        readouts = [variable.readout(population, seed) for population in cohort.populations]
        test, fault = _tested(cohort, variable, readouts, permutations, seed)
        tests.append(test)
        notes += [f"No verdict on {variable.name}. {fault}"] if fault else []
        across.append(mean_of(np.array([readout.across_times() for readout in readouts])))
    times = grid(variable=[variable.name for variable in readable], trained=cohort.times, tested=cohort.times)
    table = found.table.join(pd.concat(tests, ignore_index=True))
    return Decoding(table, found.individuals, found.notes + notes, times.assign(accuracy=np.ravel(across)))


def cross_condition_generalisation(
    data: Individuals, variables: Sequence[str] | None = None, *, seed: int = 0
) -> Estimates:
    """The accuracy of each variable's decoder in a context, or combination of the other variables, that it never saw.

    The rows whose `context` is "seen" are for comparison: their decoder was trained on every context.
    """
    cohort, readable, notes = _readable(cohort_of(data, variables), seed, generalises=True)
    keys = grid(variable=[variable.name for variable in readable], context=["unseen", "seen"], time=cohort.times)
    found = _estimated(cohort, readable, (True, False), keys, seed)
    return Estimates(found.table, found.individuals, found.notes + notes)


def _readable(cohort: Cohort, seed: int, generalises: bool) -> tuple[Cohort, list[_Variable], list[str]]:
    """The cohort by cells, the variables that some individual can be tested on, and notes on the others."""
    if generalises and len(cohort.variables) < 2:
        raise Unanswerable("It needs two task variables. Name the parts of the conditions' labels as variables.")
    cells, variables = cells_of(cohort.variables)
    cohort = steadied(cohort, blind=True).each(
        lambda population: population.regrouped(cells).with_repeats(FEWEST_TRIALS)
    )
    readable, notes = [], []
    for name, levels in variables.items():
        contexts = contexts_of(variables, name)
        sizes = np.bincount(contexts)
        if sizes @ (sizes - 1) // 2 > MOST_CONTRASTS:
            notes.append(f"{name} has too many levels to decode. Bin it, or name the parts of its labels as variables.")
            continue
        variable = _Variable(name, levels, contexts, contrasts_of(levels, contexts))
        if any(variable.readout(population, seed, generalises).parts for population in cohort.populations):
            readable.append(variable)
        else:
            notes.append(
                f"{name} cannot be decoded: it needs {FEWEST_TRIALS} trials each of two levels in a session, with the "
                f"other variables equal{', in each of two contexts' * generalises}."
            )
    if not readable:
        raise Unanswerable(" ".join(notes))
    return cohort, readable, notes


def _estimated(
    cohort: Cohort, variables: list[_Variable], generalising: tuple[bool, ...], keys: pd.DataFrame, seed: int
) -> Estimates:
    statistic = partial(_accuracies, variables, seed, generalising)
    found = estimated(cohort, statistic, keys, "accuracy", FEWEST_TRIALS, seed, (0, 1))
    # Where no trial is misread, no part of them is either, so the interval is at least the binomial one.
    surest = 0.025 ** (1 / sum(population.counts().sum(axis=1).max() for population in cohort.populations))
    found.table["low"], found.table["high"] = found.table.low.clip(upper=surest), found.table.high.clip(1 - surest)
    return found


def _accuracies(
    variables: list[_Variable], seed: int, generalising: tuple[bool, ...], population: Population
) -> np.ndarray:
    return np.array([[one.readout(population, seed, apart).over_time() for apart in generalising] for one in variables])


def _tested(
    cohort: Cohort, variable: _Variable, readouts: list[Readout], permutations: int, seed: int
) -> tuple[pd.DataFrame, str | None]:
    """A row for each time, and the reason if there can be no verdict."""
    taking_part = [(one, readout) for one, readout in zip(cohort.populations, readouts, strict=True) if readout.parts]
    sessions = [session for population, _ in taking_part for session in population.sessions]
    starts = np.cumsum([0, *(len(population.sessions) for population, _ in taking_part)])
    shuffles = Shuffles(sessions, variable.contexts, permutations, (seed, "decoding over time"))
    if fault := shuffles.fault():
        blank = pd.DataFrame(np.nan, range(len(cohort.times)), ["null_mean", "p_corrected", "verdict"])
        return blank.astype({"verdict": "boolean"}), fault
    observed = np.vstack([readout.over_time() for _, readout in taking_part])
    batches = [
        [readout.over_time(orders[start:]) for (_, readout), start in zip(taking_part, starts, strict=False)]
        for orders in shuffles
    ]
    null = np.concatenate(batches, axis=1)  # (individuals, shuffles, times)
    return corrected(
        [shuffles.outcome(observed[:, step], null[..., step].T) for step in range(len(cohort.times))]
    ), None
