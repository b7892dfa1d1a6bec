"""Data as the analyses over time take them: individuals apart, each a list of sessions without holes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from repscope.analysis.alignment import Unanswerable, align
from repscope.analysis.dynamics.clock import fullest_window, has_time_axis, on_shared_times
from repscope.analysis.dynamics.variables import Variables, variables_of
from repscope.analysis.labels import codes_of, places_within
from repscope.analysis.lineup import subjects_of
from repscope.analysis.representations import Data, Rdm, Representations, named
from repscope.analysis.trial_order import trial_places, with_trial_places
from repscope.errors import InputError, listed

Individuals = Representations | Sequence[Representations]  # an entry per subject or agent, unless the units name theirs


@dataclass(frozen=True)
class Session:
    """Units that were recorded together. `places` is each trial's place in the order of the session."""

    x: np.ndarray  # (trials, times, units)
    conditions: np.ndarray  # a code for each trial
    places: np.ndarray
    units: list[str]

    def take(self, trials: np.ndarray) -> Self:
        return replace(self, x=self.x[trials], conditions=self.conditions[trials], places=self.places[trials])

    def repeats(self) -> np.ndarray:
        """For each trial, how many trials its condition has."""
        return np.bincount(self.conditions)[self.conditions]

    def random_ranks(self, generator: np.random.Generator) -> np.ndarray:
        """Each trial's place in a random order of its condition's trials."""
        order, ranks = generator.permutation(len(self.x)), np.empty(len(self.x), np.int64)
        ranks[order] = places_within(self.conditions[order])
        return ranks


@dataclass(frozen=True)
class Population:
    """The units of one animal or one agent. `size` counts the condition codes, of which it may lack some."""

    name: str
    sessions: list[Session]
    size: int

    def counts(self) -> np.ndarray:
        """Trials (sessions, conditions)."""
        return np.array([np.bincount(session.conditions, minlength=self.size) for session in self.sessions])

    def widths(self) -> np.ndarray:
        return np.array([len(session.units) for session in self.sessions])

    @property
    def has_repeats(self) -> bool:
        return bool(self.counts().max() > 1)

    def where(self, kept: Callable[[Session], np.ndarray]) -> Self:
        """The trials that `kept` marks in each session."""
        masks = [(session, kept(session)) for session in self.sessions]
        return replace(
            self, sessions=[whole if mask.all() else whole.take(mask) for whole, mask in masks if mask.any()]
        )

    def with_repeats(self, fewest: int) -> Self:
        """Each session's conditions that have this many trials."""
        if self.counts().max() < fewest:
            raise Unanswerable(f"It needs {fewest} or more trials of a condition, and {self.name} has fewer.")
        return self.where(lambda session: session.repeats() >= fewest)

    def in_conditions(self, conditions: np.ndarray) -> Self:
        return self.where(lambda session: np.isin(session.conditions, conditions))

    def split(self, generator: np.random.Generator) -> list[Self]:
        """Two random halves of each condition's trials. An odd one goes to the first."""
        sides = [(session, session.random_ranks(generator) % 2) for session in self.sessions]
        return [replace(self, sessions=[one.take(parity == side) for one, parity in sides]) for side in (0, 1)]

    def regrouped(self, groups: np.ndarray) -> Self:
        """With each condition replaced by its group."""
        sessions = [replace(session, conditions=groups[session.conditions]) for session in self.sessions]
        return replace(self, sessions=sessions, size=int(groups.max()) + 1)


@dataclass(frozen=True)
class Cohort:
    """Individuals on the same conditions and times. Without a time axis there is one step, at the time NaN."""

    populations: list[Population]
    conditions: list[str]
    times: np.ndarray
    variables: Variables
    kind: str  # what the individuals are: "subjects" or "seeds"
    notes: list[str]

    def each(self, prepare: Callable[[Population], Population]) -> Self:
        """Individuals whose data are too few are left out and named, unless all are."""
        populations, reasons, notes = [], [], []
        for population in self.populations:
            try:
                populations.append(prepared := prepare(population))
            except Unanswerable as reason:
                reasons.append(str(reason))
                continue
            if prepared.counts().sum() < population.counts().sum():
                notes.append(_loss(population, prepared))
        if not populations:
            raise Unanswerable(reasons[0])
        notes = (
            [f"Conditions with too few trials, or in too few sessions, were left out. That kept {listed(notes, 4)}."]
            if notes
            else []
        )
        return replace(self, populations=populations, notes=[*self.notes, *notes, *(f"Left out. {r}" for r in reasons)])


def _loss(whole: Population, kept: Population) -> str:
    before, after = ((one.counts().sum(), one.counts().any(axis=0).sum(), one.widths().sum()) for one in (whole, kept))
    parts = zip(after, before, ("trials", "conditions", "units"), strict=True)
    return " and ".join(f"{left:,} of {had:,} {what}" for left, had, what in parts if left < had) + f" in {whole.name}"


def cohort_of(data: Individuals, variables: Sequence[str] | None = None) -> Cohort:
    subjects = subjects_of(named(data, "the data") if isinstance(data, Representations | Rdm) else data)
    sets = [agent for subject in subjects for agent in activity_of(subject).by_seed().values()]
    if len({has_time_axis(on_shared_times([one])[0][0]) for one in sets}) > 1:
        raise InputError("Some of these data sets have a time axis, and others have none. Analyse them apart.")
    cohort = lined_up(sets, variables)
    notes = [
        f"{one.name} joins {len(one.session_names())} recordings without subjects, which count as one animal's."
        for one in sets
        if one.seed is None and one.subject is None and len(one.session_names()) > 1
    ]
    if lacking := [one.name for one in cohort.populations if not one.counts().any(axis=0).all()]:
        notes.append(f"These lack some conditions, and are analysed on those they have: {listed(lacking)}.")
    return replace(cohort, notes=cohort.notes + notes)


def activity_of(data: Data) -> Representations:
    if isinstance(data, Rdm):
        raise Unanswerable(f"It needs activity, and {data.name} is an RDM.")
    if data.is_series:
        raise Unanswerable(f"It needs conditions, and {data.name} has none. Give each trial's condition.")
    return data


def lined_up(sets: Sequence[Representations], variables: Sequence[str] | None = None) -> Cohort:
    """A population for each data set, in their order. One without a time axis is held constant."""
    timed, times, notes = on_shared_times([with_trial_places(data) for data in sets])
    aligned = align(list(map(activity_of, timed)), parts=len(timed))
    times = np.array([np.nan]) if times is None else times
    sessions = [_sessions(data, aligned.conditions, len(times)) for data in aligned.sets]
    recorded = np.vstack([~np.isnan(session.x[..., 0]) for some in sessions for session in some])
    populations = [Population(d.name, some, len(aligned.conditions)) for d, some in zip(sets, sessions, strict=True)]
    if not recorded.all():
        window = fullest_window(recorded)
        populations, times = [_within(population, window) for population in populations], times[window]
        notes.append(
            f"Trials differ in length. Kept the times from {times[0]:g} to {times[-1]:g}, and the "
            f"{recorded[:, window].all(axis=1).sum():,} of {len(recorded):,} trials that have them all."
        )
    kind = "seeds" if all(data.seed is not None for data in sets) else "subjects"
    found = variables_of(aligned.sets, aligned.conditions, variables)
    return Cohort(populations, aligned.conditions, times, found, kind, aligned.notes + notes)


def _sessions(data: Representations, conditions: list[str], steps: int) -> list[Session]:
    x = data.x if data.x.ndim == 3 else np.broadcast_to(data.x[:, None], (len(data.x), steps, len(data.units)))
    codes, places, sessions = codes_of(data.condition, conditions), trial_places(data), []
    for index, units in enumerate(data.session_units()):
        rows = np.flatnonzero(~np.isnan(x[..., units[0]]).all(axis=1))
        block = np.ascontiguousarray(x[..., units][rows])
        sessions.append(Session(block, codes[rows], places[rows, index], [data.units[unit] for unit in units]))
    return [session for session in sessions if len(session.x)]


def _within(population: Population, window: slice) -> Population:
    cut = replace(population, sessions=[replace(one, x=one.x[:, window].copy()) for one in population.sessions])
    whole = cut.where(lambda session: ~np.isnan(session.x[..., 0]).any(axis=1))
    if not whole.sessions:
        raise Unanswerable(f"No trial of {population.name} spans the times that the others share. Analyse it apart.")
    return whole
