"""What a study records of its agents. A recording is keyed by source, snapshot and layer, with the seeds side by side.

A source is a variant, or VARIANT.TASK after a transfer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from repscope.ray_app.study.recordings.replays import Replays

if TYPE_CHECKING:
    from repscope.analysis import Representations
    from repscope.ray_app.cluster.connection import Cluster
    from repscope.ray_app.storage.assembly import Ensemble
    from repscope.ray_app.study.recordings.episodes import Episodes
    from repscope.ray_app.study.runs import Run, Snapshot


class Recording(Protocol):
    def record(self, cluster: Cluster) -> None:
        """The record stage: whatever needs the task, and is not stored yet."""

    def ensembles(self) -> Sequence[Ensemble]:
        """The files of the assemble stage."""


class Labelled(Protocol):
    """A recording that can be held against a user's."""

    def agents(self, snapshot: Snapshot, layer: str) -> Representations | None:
        """None if no agent reached a labelled step."""

    def example(self, run: Run) -> Representations | None:
        """Visits with the labels that the agents' will have, to check a reference before any training."""

    def notes(self, variant: str) -> list[str]:
        """On the conditions that some of the agents missed."""


@dataclass(frozen=True)
class Target:
    """A variable to probe for, at each of the shared states."""

    values: np.ndarray
    is_known: np.ndarray
    is_class: bool


@dataclass(frozen=True)
class StateSet:
    """The part that each of the shared states plays in the properties. Each array of indices points into them."""

    name: str  # agents with one name share their states
    sample: np.ndarray  # where most properties are measured, and the probes are fitted
    following: np.ndarray  # the state that each of those led to, or -1 where it was not seen
    actions: np.ndarray
    rewards: np.ndarray
    terminal: np.ndarray
    action_count: int
    held_out: np.ndarray  # where the probes are scored
    spread: np.ndarray  # where values and decorrelation are measured
    targets: dict[str, Target] = field(default_factory=dict)


class SharedStates(Recording, Protocol):
    """A recording of all the agents on the same states."""

    def state_set(self, run: Run) -> StateSet: ...

    def file(self, snapshot: Snapshot, layer: str) -> str: ...


@dataclass(frozen=True)
class Recordings:
    episodes: Episodes
    states: SharedStates
    labelled: Labelled
    others: Sequence[Recording] = ()

    @cached_property
    def replays(self) -> Replays:
        return Replays(self.episodes.runs, self.episodes.store)

    def all(self) -> list[Recording]:
        return [self.episodes, self.states, self.replays, *self.others]
