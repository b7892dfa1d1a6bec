"""The agents' activity at each odor of a greedy episode, at every snapshot on every problem."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from repscope.agents.trajectories import record_episodes
from repscope.analysis.readers.parquet import from_lists, to_lists
from repscope.envs.odor import CONDITIONS, trial_labels, trials
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.storage.assembly import Ensemble, representation_file, write_features
from repscope.ray_app.storage.groups import Group, finished_groups
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.learners.stored import stored_weights
from repscope.ray_app.study.runs import Run, Runs
from repscope.ray_app.study.tasks import Task


def snapshot_name(problem: str, snapshot: int) -> str:
    return f"{problem}-{snapshot:02d}"


def snapshot_names(run: Run) -> list[str]:
    """Snapshot 0 of each problem is the untrained agent on it."""
    return [snapshot_name(problem, at) for problem in run.phases for at in range(run.model.train.snapshots + 1)]


def snapshot_labels(order: str, name: str) -> dict[str, Any]:
    problem, _, snapshot = name.partition("-")
    return {"problem": problem, "snapshot": int(snapshot), **trial_labels(order)}


def order_of(run: Run) -> str:
    return run.task.env.options["order"]


def conditions_right(rewards: np.ndarray, order: str) -> np.ndarray:
    """From trial rewards (..., trials): in how many conditions both actions were right on every visit."""
    episode = trials(order)
    right = rewards == np.array([trial.rewarded for trial in episode])
    by_condition = [right[..., [trial == condition for trial in episode]].all(axis=-1) for condition in CONDITIONS]
    return np.sum(by_condition, axis=0)


def write_visits(
    store: Store, run: Run, folder: str, seeds: list[int], features: np.ndarray, rewards: np.ndarray
) -> None:
    """A group's `features` (seeds, snapshots, visits, units), a row group per snapshot, and how well it acted."""
    _, snapshots, visits, units = features.shape
    names = pa.DictionaryArray.from_arrays(np.repeat(np.arange(snapshots), len(seeds) * visits), snapshot_names(run))
    columns = {
        "snapshot": names,
        "seed": np.tile(np.repeat(np.array(seeds, np.int32), visits), snapshots),
        "row": np.tile(np.arange(visits, dtype=np.int32), snapshots * len(seeds)),
        "features": to_lists(features.swapaxes(0, 1).reshape(-1, units)),
    }
    store.write_table(f"{folder}/snapshots.parquet", pa.table(columns), rows_per_group=len(seeds) * visits)
    count = run.model.train.snapshots
    index = pd.MultiIndex.from_product([seeds, run.phases, range(count + 1)], names=["seed", "problem", "snapshot"])
    evaluations = {
        "episode": -(-run.setting * index.get_level_values("snapshot").to_numpy() // count),
        "return": rewards.sum(axis=-1).ravel(),
        "conditions_right": conditions_right(rewards, order_of(run)).ravel(),
    }
    store.write_frame(f"{folder}/evaluations.parquet", pd.DataFrame(evaluations, index).reset_index())


def _play(store: Store, run: Run, task: Task, group: Group) -> None:
    """From the stored weights, for a learner that does not record as it trains. A trial is a light and an odor."""
    untrained, features, rewards = run.model.untrained_weights, [], []
    points = [(run.first.name, untrained), *((run.name, name) for name in run.snapshots if name != untrained)]
    for source, name in points:
        policy = run.learner.policy(run, stored_weights(store, source, name, group.seeds))
        steps = record_episodes(
            task.source, policy, len(group.seeds), ["core"], 1, task.env.time_limit, run.config.seed
        )
        features.append(steps["core"].reshape(len(group.seeds), -1, 2, steps["core"].shape[1])[:, :, 1])
        rewards.append(steps["reward"].reshape(len(group.seeds), -1, 2).sum(axis=2))
    write_visits(store, run, group.folder, group.seeds, np.stack(features, axis=1), np.stack(rewards, axis=1))


@dataclass(frozen=True)
class Visits:
    runs: Runs
    store: Store

    def _runs(self) -> list[Run]:
        return [run for run in self.runs.training if run.budget]

    def _groups(self, run: Run) -> list[Group]:
        return finished_groups(self.store, run.name, run.config.seeds)

    def record(self, cluster: Cluster) -> None:
        calls = []
        for run in self._runs():
            for group in self._groups(run):
                if not self.store.exists(f"{group.folder}/evaluations.parquet"):
                    task = self.runs.tasks.of(
                        run.model.env_with({"problem": run.phase, "always_odor": True}), run.task.feedback
                    )
                    calls.append(partial(_play, self.store, run, task, group))
        cluster.run_all("Recording the visits", calls)

    def ensembles(self) -> list[Ensemble]:
        files = []
        for run in self._runs():
            made_with = self.runs.lineage(run, self.store)
            for name in snapshot_names(run):
                files.append(
                    Ensemble(representation_file(run.variant.name, name), partial(self._join, run, name), made_with)
                )
        return files

    def _join(self, run: Run, name: str) -> None:
        features: dict[int, np.ndarray] = {}
        for group in self._groups(run):
            table = self.store.read_table(f"{group.folder}/snapshots.parquet", snapshot_names(run).index(name))
            order = np.lexsort((table["row"].to_numpy(), table["seed"].to_numpy()))
            by_seed = np.split(from_lists(table["features"])[order], len(group.seeds))
            features |= dict(zip(group.seeds, by_seed, strict=True))
        source, sound = run.variant.name, {seed: features[seed] for seed in self.runs.sound_seeds(run, self.store)}
        write_features(
            self.store, representation_file(source, name), source, snapshot_labels(order_of(run), name), sound
        )
