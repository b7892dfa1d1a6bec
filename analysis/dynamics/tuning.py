"""Single units: their mean in each condition, and whether it depends on each task variable."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from repscope.analysis.answers import ALPHA
from repscope.analysis.dynamics.estimates import check_count, grid
from repscope.analysis.dynamics.populations import Cohort, Individuals, Session, cohort_of
from repscope.analysis.dynamics.shuffles import Shuffles
from repscope.analysis.dynamics.signal import means_and_errors
from repscope.analysis.dynamics.variables import cells_of, contexts_of

_ROUNDING = 1e-10


@dataclass(frozen=True)
class Tuning:
    """`units` has a row per unit and variable. `curves` has each unit's `mean` by condition and time.

    `share` is what the variable explains of a unit's variance over trials, with the other variables held equal.
    `tuned` is one test over all the time bins. It is not corrected over units, so 5% of untuned ones pass.
    """

    units: pd.DataFrame
    curves: pd.DataFrame
    notes: list[str]


def tuning(
    data: Individuals, variables: Sequence[str] | None = None, *, permutations: int = 999, seed: int = 0
) -> Tuning:
    """Test each unit on its own session's trials, and give its tuning curves."""
    check_count("permutations", permutations)
    cohort = cohort_of(data, variables)
    cells, by_cell = cells_of(cohort.variables)
    names = [population.name for population in cohort.populations for _ in population.sessions]
    sessions = [session for population in cohort.populations for session in population.regrouped(cells).sessions]
    units = pd.DataFrame(
        [(name, unit) for name, session in zip(names, sessions, strict=True) for unit in session.units],
        columns=["individual", "unit"],
    )
    tables, notes = [], list(cohort.notes)
    for name in by_cell:
        contexts = contexts_of(by_cell, name)
        effects = [_Effect(session, contexts) for session in sessions]
        shares = np.concatenate([effect.share() for effect in effects])
        shuffles = Shuffles(sessions, contexts, permutations, (seed, "tuning"))
        p_values = np.full(len(units), np.nan)
        if np.isnan(shares).all():
            notes.append(f"No verdict on {name}. It needs repeated trials of two levels, with the others equal.")
        elif fault := shuffles.fault():
            notes.append(f"No verdict on {name}. {fault}")
        else:
            p_values = np.where(np.isnan(shares), np.nan, _p_values(effects, shuffles))
        can_pass = shuffles.relabellings.count + (not shuffles.relabellings.exact) >= 1 / ALPHA
        tuned = pd.Series(p_values <= ALPHA, dtype="boolean").where(np.isfinite(p_values) & can_pass)
        tables.append(units.assign(variable=name, share=shares, p_value=p_values, tuned=tuned))
    return Tuning(pd.concat(tables, ignore_index=True), _curves(cohort), notes)


class _Effect:
    """Sums of squares between one session's cells, within their contexts and summed over time."""

    def __init__(self, session: Session, contexts: np.ndarray) -> None:
        cells, self.codes = np.unique(session.conditions, return_inverse=True)
        groups = np.unique(contexts[session.conditions], return_inverse=True)[1]
        x = session.x - session.x[0]
        in_context = np.eye(groups.max() + 1)[groups].T
        self.x = x - np.tensordot(in_context / in_context.sum(axis=1, keepdims=True), x, 1)[groups]
        self.members = np.eye(len(cells))[self.codes].T / np.sqrt(np.bincount(self.codes))[:, None]
        self.total = (self.x**2).sum(axis=(0, 1))
        self.total[self.total <= 1e-24 * (session.x**2).sum(axis=(0, 1))] = np.inf  # only rounding varies
        self.between_freedom, self.within_freedom = len(cells) - len(in_context), len(x) - len(cells)

    def explained(self, orders: np.ndarray | None = None) -> np.ndarray:
        """The plain share (batch, units), as the trials are, or under each of the `orders`."""
        members = self.members[None] if orders is None else self.members[:, orders.argsort(axis=1)].swapaxes(0, 1)
        sums = np.tensordot(members, self.x, 1)
        return np.einsum("bctu,bctu->bu", sums, sums) / self.total

    def share(self) -> np.ndarray:
        """Less what chance explains (epsilon squared)."""
        if not self.between_freedom or not self.within_freedom:
            return np.full(len(self.total), np.nan)
        plain = self.explained()[0]
        return np.where(np.isinf(self.total), 0, plain - (1 - plain) * self.between_freedom / self.within_freedom)


def _p_values(effects: list[_Effect], shuffles: Shuffles) -> np.ndarray:
    observed = np.hstack([effect.explained() for effect in effects])
    reached = np.zeros(observed.size)
    for orders in shuffles:
        null = np.hstack([effect.explained(some) for effect, some in zip(effects, orders, strict=True)])
        reached += (null >= observed - _ROUNDING).sum(axis=0)
    drawn = not shuffles.relabellings.exact
    return (reached + drawn) / (shuffles.relabellings.count + drawn)


def _curves(cohort: Cohort) -> pd.DataFrame:
    frames = []
    for population in cohort.populations:
        for session in population.sessions:
            conditions, counts = np.unique(session.conditions, return_counts=True)
            means, errors, members = means_and_errors(session, conditions)
            reach = stdtrit(counts - 1, 0.975)[:, None, None] * np.sqrt(np.tensordot(members, errors**2, 1))
            labels = [cohort.conditions[code] for code in conditions]
            keys = grid(individual=[population.name], condition=labels, time=cohort.times, unit=session.units)
            columns = {"mean": means, "low": means - reach, "high": means + reach}
            keys = keys.assign(**{name: values.ravel() for name, values in columns.items()})
            frames.append(keys.assign(trials=np.repeat(counts, means[0].size)))
    return pd.concat(frames, ignore_index=True)
