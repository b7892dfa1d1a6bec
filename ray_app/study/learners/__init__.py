"""The learners. Each is one module with a `Learner`, and one line in `LEARNERS`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from repscope.agents.trajectories import Policy
    from repscope.analysis.properties import Head
    from repscope.ray_app.cluster.jobs import Job
    from repscope.ray_app.storage.store import Store
    from repscope.ray_app.study.model import Model
    from repscope.ray_app.study.runs import Run

LEARNERS = {
    "a3c": "repscope.ray_app.study.learners.a3c:A3C",
    "dqn": "repscope.ray_app.study.learners.dqn:Dqn",
    "ppo": "repscope.ray_app.study.learners.minibatches:Ppo",
    "supervised": "repscope.ray_app.study.learners.minibatches:Supervised",
}
Weights = dict[str, np.ndarray]  # each with a leading agent axis


@dataclass(frozen=True)
class Need:
    """A run, of which the first `seeds` must be trained at this rate."""

    run: Run
    seeds: int
    rate: float


class Learner(Protocol):
    own_settings: set[str]  # the dotted keys that not every learner reads
    unread_before_format_3: set[str]  # those of them that it still ignores in a folder begun in an earlier format
    defaults: dict[str, Any]  # by dotted key, where they are not the schema's. A bundle's come first.
    takes_continuous_actions: bool
    trains_whole_sequences: bool  # in one run, and not in a chain of them

    def unit(self, model: Model) -> str:
        """What its budget for training counts: step or episode. A transfer's always counts steps."""

    def check_settings(self, model: Model) -> None:
        """Raise InputError for those that it cannot follow."""

    def check_run(self, run: Run, will_train: bool) -> None:
        """Build the network and try the user's code, so that their faults show before any training."""

    def layers(self, run: Run) -> list[str]:
        """Those that its policy records."""

    def workers(self, run: Run) -> int:
        """In the team that trains a group of seeds."""

    def wants_gpu(self, run: Run) -> bool: ...

    def bytes_per_agent(self, run: Run) -> tuple[float, float]:
        """Roughly: of one snapshot's weights, and of all else that training holds."""

    def jobs(self, needs: Sequence[Need], store: Store, teams: int) -> Sequence[Job]:
        """For the seeds that are missing. Each stores its groups' snapshots, their curves and their `Group`."""

    def curves(self, run: Run, store: Store, seeds: int) -> pd.DataFrame:
        """A row for each seed and stretch of the budget, of the seeds that did not fail.

        The columns are `seed`, `at` (the budget spent by its end), `steps`, `episodes` and the mean `return`.
        """

    def policy(self, run: Run, weights: Weights, generators: Sequence[np.random.Generator] = ()) -> Policy:
        """On the run's task as a Gymnasium environment: greedy, or sampling with a generator for each agent."""

    def value_heads(self, run: Run, weights: Weights) -> list[dict[str, Head]]:
        """For each agent, its heads from the core to values. The task's own is named value. Without a critic, none."""


@cache
def learner_named(name: str) -> Learner:
    return resolve_name(LEARNERS[name])()
