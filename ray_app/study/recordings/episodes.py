"""Episodes of each agent on its task: every step, and the labelled ones joined across the seeds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from repscope.agents.trajectories import LABELS, random_policy, record_episodes
from repscope.analysis import Representations
from repscope.analysis.reach import reach_notes
from repscope.analysis.readers.parquet import to_lists
from repscope.analysis.readers.steps import checked_visits, join_steps
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.cluster.messages import relaying
from repscope.ray_app.storage.assembly import (
    STEPS,
    Ensemble,
    read_representation,
    representation_file,
    steps_prefix,
    write_ensemble,
    write_representation,
)
from repscope.ray_app.storage.derived import claim
from repscope.ray_app.storage.groups import Group, finished_groups
from repscope.ray_app.storage.histories import read_histories
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.learners.stored import stored_weights
from repscope.ray_app.study.recordings.trials import is_task_column, task_columns, trials_of
from repscope.ray_app.study.runs import FINAL, Run, Runs, Snapshot
from repscope.ray_app.study.tasks import Task
from repscope.seeding import stream


def steps_file(group: Group, snapshot: Snapshot, sampled: bool = False) -> str:
    return f"{steps_prefix(group.folder)}{snapshot.weights}{'-sampled' * sampled}.parquet"


@dataclass(frozen=True)
class Episodes:
    """Without `joins_labels`, only each run's last agents play, and another recording gives the labelled visits."""

    runs: Runs
    store: Store
    joins_labels: bool = True

    def snapshots(self) -> list[Snapshot]:
        return [snapshot for snapshot in self.runs.snapshots() if self.joins_labels or snapshot.weights == FINAL]

    @property
    def are_sampled(self) -> bool:
        return self.runs.config.record.actions == "sampled"

    def _settings(self) -> dict[str, object]:
        keys = {"layers", "episodes", "most_steps", *["actions"] * self.are_sampled}
        return self.runs.config.record.model_dump(include=keys)

    def _groups(self, snapshot: Snapshot) -> list[Group]:
        return finished_groups(self.store, snapshot.run.name, self.runs.config.seeds)

    def record(self, cluster: Cluster) -> None:
        calls = {
            steps_file(group, snapshot, sampled): partial(record_group, self.store, snapshot, group, sampled)
            for snapshot in self.snapshots()
            for group in self._groups(snapshot)
            # The last agents play greedily in any case, for their greedy return.
            for sampled in {self.are_sampled, self.are_sampled and snapshot.weights != FINAL}
        }
        # Steps from before format 3 lack the task's values, and are recorded again.
        claim(self.store, STEPS, self._settings() | {"task_values": True}, calls)
        with relaying(self.store):
            cluster.run_all("Recording", [call for file, call in calls.items() if not self.store.exists(file)])

    def steps_by_seed(self, snapshot: Snapshot, greedy: bool = False) -> Iterator[tuple[int, pa.Table]]:
        sound = self.runs.sound_seeds(snapshot.run, self.store)
        for group in self._groups(snapshot):
            table = self.store.read_table(steps_file(group, snapshot, self.are_sampled and not greedy))
            for seed in group.seeds:
                if seed in sound:
                    yield seed, table.filter(pc.field("seed") == seed)

    def trials(self, run: Run) -> pd.DataFrame:
        """Of the run's last agents. Empty where the task puts nothing in its info."""
        snapshot, layers = Snapshot(run, FINAL, FINAL), self.runs.config.record.layers
        files = [steps_file(group, snapshot, self.are_sampled) for group in self._groups(snapshot)]
        if not any(self.store.read_columns(file, is_task_column).num_columns for file in files):
            return pd.DataFrame()
        tables = [self.store.read_columns(file, lambda name: name not in layers) for file in files]
        steps = pd.concat([table.to_pandas() for table in tables], ignore_index=True)
        return trials_of(steps[steps.seed.isin(self.runs.sound_seeds(run, self.store))], run.task.source.action_space)

    def ensembles(self) -> list[Ensemble]:
        return [
            Ensemble(
                representation_file(snapshot.source, f"{snapshot.label}-{layer}"),
                partial(self._join, snapshot, layer),
                [self._settings(), self.runs.lineage(snapshot.run, self.store)],
            )
            for snapshot in (self.snapshots() if self.joins_labels else [])
            for layer in self.runs.config.record.layers
        ]

    def _join(self, snapshot: Snapshot, layer: str) -> None:
        name, joined = (
            f"{snapshot.label}-{layer}",
            join_steps(dict(self.steps_by_seed(snapshot)), layer, snapshot.source),
        )
        if joined is None:  # an empty file says that the snapshot was looked at
            write_representation(self.store, snapshot.source, name, {}, np.empty((0, 1)), seeds=[])
        else:
            write_ensemble(self.store, snapshot.source, name, joined)

    def _joined(self, snapshot: Snapshot, layer: str) -> tuple[Representations | None, list[int]]:
        name = f"{snapshot.label}-{layer}"
        if not len(self.store.read_table(representation_file(snapshot.source, name))):
            return None, []
        data, metadata = read_representation(self.store, snapshot.source, name)
        return data, metadata["seeds"]

    def agents(self, snapshot: Snapshot, layer: str) -> Representations | None:
        return self._joined(snapshot, layer)[0]

    def example(self, run: Run) -> Representations | None:
        return explore(run.task, run.config.seed)

    def notes(self, variant: str) -> list[str]:
        snapshots = self.runs.training_snapshots(variant)
        reached = {
            snapshot: {
                seed: set(steps["condition"].drop_null().unique().to_pylist())
                for seed, steps in self.steps_by_seed(snapshot)
            }
            for snapshot in dict.fromkeys([snapshots[0], snapshots[-1]])
        }
        conditions = {condition for by_seed in reached.values() for met in by_seed.values() for condition in met}
        notes = []
        for snapshot, by_seed in reached.items():
            joined = self._joined(snapshot, self.runs.config.record.layers[0])[1]
            notes += reach_notes(f"{variant}, {snapshot.label}", by_seed, conditions, joined)
        return notes


def explore(task: Task, seed: int) -> Representations | None:
    """The labelled steps of some random play. It also tells the task how long its episodes are."""
    policy = random_policy(task.source.action_space, stream(seed, "exploring"))
    steps = record_episodes(task.source, policy, 1, [], 200, 2000, seed)
    task.episode_steps = len(steps["ended"]) / max(steps["ended"].sum(), 1)
    return checked_visits(_steps_table(steps), "values", f"{task.source.name} under random actions")


def _steps_table(columns: dict[str, np.ndarray]) -> pa.Table:
    arrays = {name: to_lists(values) if values.ndim == 2 else values for name, values in columns.items()}
    of_the_task = task_columns(arrays.pop("info", ()), arrays.pop("outcome", ()))
    return pa.table(arrays | {name: pa.array(columns[name], pa.string()) for name in LABELS} | of_the_task)


def record_group(store: Store, snapshot: Snapshot, group: Group, sampled: bool = False) -> None:
    run, settings = snapshot.run, snapshot.run.config.record
    generators = [stream(run.config.seed, "sampling", run.name, seed) for seed in group.seeds if sampled]
    source, weights = run.task.source, stored_weights(store, run.name, snapshot.weights, group.seeds)
    policy = run.learner.policy(run, weights, generators)
    histories = read_histories(store, group.folder) if snapshot.weights == FINAL and source.keeps_state else []
    limits = settings.episodes, settings.most_steps
    columns = record_episodes(
        source, policy, len(group.seeds), settings.layers, *limits, run.config.seed, histories, with_task_values=True
    )
    seeds = np.array(group.seeds)[columns.pop("agent")]
    store.write_table(
        steps_file(group, snapshot, sampled),
        _steps_table({"seed": seeds, **columns}),
        failed=group.failed,
        discount=run.model.train.discount,
        seed=run.config.seed,
    )
