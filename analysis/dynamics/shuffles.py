"""Chance for a task variable: whole trials trade labels with near neighbours that agree in every other variable."""

from collections.abc import Iterator, Sequence

import numpy as np

from repscope.analysis.dynamics.populations import Session
from repscope.analysis.labels import numbered, places_within
from repscope.analysis.permutations import Outcome, Relabellings

_STRETCH = 8  # trials, or twice the levels if that is more. Drift that is slower than this stays in the null.
_LEAST_MIXING = 0.5  # of the changes of level that a random order of the trials has
_BLOCK = 50
_BLOCKED = (
    "Its levels come in blocks of trials, so slow drift would look the same. If the rows were only sorted, give the "
    "trial numbers as visit."
)


class Shuffles:
    """Sessions with the same trials in the same order meet the same shuffles, as agents may share their inputs."""

    def __init__(
        self, sessions: Sequence[Session], contexts: np.ndarray, count: int, key: tuple[str | int, ...]
    ) -> None:
        self.contexts = contexts
        self.layouts = numbered(session.conditions.tobytes() + session.places.tobytes() for session in sessions)
        self.distinct = [sessions[index] for index in np.unique(self.layouts, return_index=True)[1]]
        length = max(_STRETCH, 2 * int(np.bincount(contexts).max()))
        stretches = [_stretches(session, contexts, length) for session in self.distinct]
        self.starts = np.cumsum([0, *map(len, stretches)])
        strata = np.concatenate([codes + start for codes, start in zip(stretches, self.starts, strict=False)])
        self.relabellings = Relabellings(strata, count, key)

    def __iter__(self) -> Iterator[list[np.ndarray]]:
        """In batches: for each session, the trial (batch, trials) that takes each trial's label."""
        for index in range(-(-self.relabellings.count // _BLOCK)):
            orders = self.relabellings.block(index, _BLOCK)
            yield [orders[:, self.starts[at] : self.starts[at + 1]] - self.starts[at] for at in self.layouts]

    def outcome(self, observed: np.ndarray, null: np.ndarray) -> Outcome:
        """From each individual's value, and its values (shuffles, individuals) by chance."""
        excesses = observed - null.mean(axis=0)
        return Outcome(float(observed.mean()), null.mean(axis=1), self.relabellings.exact, excesses=excesses)

    def fault(self) -> str | None:
        """Why a test by these shuffles would not hold."""
        changes, expected = np.sum([_changes(session, self.contexts) for session in self.distinct], axis=0)
        return _BLOCKED if changes < _LEAST_MIXING * expected else None


def _stretches(session: Session, contexts: np.ndarray, length: int) -> np.ndarray:
    """A code for each run of a context's trials."""
    context, order = contexts[session.conditions], np.argsort(session.places, kind="stable")
    sizes, runs = np.bincount(context)[context[order]], np.empty(len(context), np.int64)
    runs[order] = places_within(context[order]) * np.maximum(sizes // length, 1) // sizes
    return np.unique(context * len(context) + runs, return_inverse=True)[1]


def _changes(session: Session, contexts: np.ndarray) -> tuple[int, float]:
    """How often the level changes from one trial of a context to the next, and how often it would in random order."""
    context = contexts[session.conditions]
    order = np.lexsort((session.places, context))
    changes = (np.diff(session.conditions[order]) != 0) & (np.diff(context[order]) == 0)
    return int(changes.sum()), float((1 - session.repeats() / np.bincount(context)[context]).sum())
