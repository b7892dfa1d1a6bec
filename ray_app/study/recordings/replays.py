"""Each variant's first and last agents on the animals' own trials."""

import hashlib
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from repscope.agents.replays import Imposition, Script, respond
from repscope.agents.trajectories import Decision, random_policy, record_episodes
from repscope.analysis.labels import as_text
from repscope.analysis.readers.animal_trials import AnimalTrials, read_animal_trials
from repscope.analysis.readers.parquet import to_lists
from repscope.errors import InputError
from repscope.ray_app.storage.assembly import Ensemble, replay_folder
from repscope.ray_app.storage.derived import claim
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.learners.stored import stored_weights
from repscope.ray_app.study.runs import FINAL, Run, Runs, Snapshot
from repscope.ray_app.study.tasks import Task
from repscope.seeding import stream

if TYPE_CHECKING:
    from repscope.ray_app.cluster.connection import Cluster

_MOST_COPIES, _BYTES_OF_COPIES = 256, 32 << 20
_MOST_STORED_STEPS = 5_000_000  # of all agents together: 640 MB for a layer of 32 units
_KEYS = ["subject", "session", "trial"]


class Replays:
    """The constructor plays the trials, so that a task that cannot follow them is refused before any training."""

    def __init__(self, runs: Runs, store: Store) -> None:
        self.runs, self.store, self.reference = runs, store, runs.config.reference
        self.animals: AnimalTrials | None = None
        self.digest: str | None = None
        self._scripts: dict[Task, Script] = {}
        if not (reference := self.reference).trials:
            return
        path, variable = Path(reference.trials), runs.config.record.curve_variable
        self.animals = read_animal_trials(path, reference.choice, reference.subject, variable, reference.replay or ())
        self.digest = hashlib.sha256(path.read_bytes()).hexdigest()
        for run in [snapshot.run for snapshot in runs.trained()] if reference.replay else []:
            self._check(run)
            if run.task not in self._scripts:
                self._scripts[run.task] = self._script(run.task, self.animals)

    def _check(self, run: Run) -> None:
        source = run.task.source
        if source.action_space.are_continuous:
            raise InputError(f"reference.replay needs Discrete actions, and {source.name} has a Box. Remove it.")
        if "train.epsilon" not in run.model.unread() and run.model.train.epsilon == 0:
            raise InputError("reference.replay needs a train.epsilon above 0, or all but one choice are impossible.")
        if source.shows_state:
            raise InputError(
                f"reference.replay: an episode of {source.name} depends on earlier ones, so the options alone do not "
                "set a trial. Make a whole session one episode, whose trials end with new_trial in the info."
            )

    def _script(self, task: Task, animals: AnimalTrials) -> Script:
        frame, seed, wait = animals.frame, self.runs.config.seed, self.reference.wait
        if not task.source.action_space.space.contains(wait):
            raise InputError(f"reference.wait is {wait}, but the actions are {task.source.action_space.space}.")
        by_session = any(
            outcome.get("new_trial") and not ended
            for steps in sample_play(task, wait, seed)
            for outcome, ended in zip(steps["outcome"], steps["ended"], strict=True)
        )
        imposed = Imposition(task.source, animals.options, frame.choice.tolist(), wait, by_session, cache(as_text))
        sessions = [rows.tolist() for rows in frame.groupby(["subject", "session"]).indices.values()]
        if by_session and "trial" in frame:
            numbers = pd.to_numeric(frame.trial, errors="coerce").to_numpy()
            if any((np.diff(numbers[rows]) < 0).any() for rows in sessions):
                raise InputError(f"{self.reference.trials}: a session's trials are out of order. Sort the rows.")
        imposed.check_options_are_followed()
        script = imposed.play(sessions if by_session else [[row] for row in range(len(frame))], seed)
        variable = self.runs.config.record.curve_variable
        _check_echoes(task, script, animals.options | ({variable: frame.variable.tolist()} if variable else {}))
        return script

    def _files(self, variant: str) -> Iterator[tuple[str, Snapshot, int]]:
        snapshots = self.runs.training_snapshots(variant)
        for label, snapshot in ({"untrained": snapshots[0], FINAL: snapshots[-1]}).items():
            if label == FINAL or snapshot.at == 0:
                for seed in self.runs.sound_seeds(snapshot.run, self.store):
                    yield f"{replay_folder(variant)}/{label}-seed-{seed}.parquet", snapshot, seed

    def keeps_activity(self) -> bool:
        """The likelihoods are kept in any case."""
        steps = {
            task: max(np.isfinite(script.times).sum(), len(script.choice_steps))
            for task, script in self._scripts.items()
        }
        # Each agent plays twice: trained, and untrained.
        total = 2 * self.runs.config.seeds * sum(steps.get(last.run.task, 0) for last in self.runs.trained())
        return total <= _MOST_STORED_STEPS

    def record(self, cluster: Cluster) -> None:
        if not (self.animals and self._scripts):
            return
        keys, calls = self.animals.frame.filter(_KEYS), []
        settings = self.reference.model_dump(include={"subject", "choice", "replay", "wait"})
        layers = self.runs.config.record.layers if self.keeps_activity() else []
        for last in self.runs.trained():
            files, script = list(self._files(last.source)), self._scripts[last.run.task]
            made_with = [self.digest, settings, layers, self.runs.lineage(last.run, self.store)]
            claim(self.store, replay_folder(last.source), [*made_with, keys.subject[0]], [file for file, *_ in files])
            calls += [
                partial(_replay, self.store, script, keys, layers, *one)
                for one in files
                if not self.store.exists(one[0])
            ]
        cluster.run_all("Replaying the animals' trials", calls)

    def ensembles(self) -> list[Ensemble]:
        return []

    def likelihoods(self) -> pd.DataFrame:
        """A row for each trained agent and each of the animals' trials. `chance` is the log-likelihood of a guess."""
        if not (self.animals and self._scripts):
            return pd.DataFrame(columns=["variant", "seed", "row", "subject", "session", "choice", "log_likelihood"])
        frames, wanted = [], {"row", "log_likelihood", "value"}
        for last in self.runs.trained():
            script = self._scripts[last.run.task]
            chance = pd.Series(-np.log(script.offered.sum(axis=1)), script.rows[script.choice_steps])
            trials = self.animals.frame.filter([*_KEYS, "choice"]).assign(chance=chance).reset_index(names="row")
            for file, _, seed in self._files(last.source):
                if Path(file).name.startswith(FINAL):
                    steps = self.store.read_columns(file, wanted.__contains__).to_pandas()
                    scored = trials.merge(steps.dropna(subset="log_likelihood"), "left", "row")
                    frames.append(scored.assign(variant=last.source, seed=seed))
        return pd.concat(frames, ignore_index=True).set_index(["variant", "seed"]).reset_index()


def sample_play(task: Task, wait: int, seed: int) -> list[dict[str, np.ndarray]]:
    """Some steps of random play, and some of waiting, as random play may break off every trial."""
    space = task.source.action_space
    policies = [random_policy(space, stream(seed, "exploring"))]
    if not space.are_continuous and space.space.contains(wait):
        policies.append(lambda *_: Decision(np.array([wait - space.first]), np.zeros((1, 1)), {}))
    return [record_episodes(task.source, policy, 1, [], 200, 2000, seed, with_task_values=True) for policy in policies]


def _check_echoes(task: Task, script: Script, columns: dict[str, list]) -> None:
    """Where the task reports a value under a column's name, it must be that of the row. Files round their numbers."""
    names = columns.keys() & script.infos[0].keys()  # a key that comes only later may tell of the trial before
    for row, info in zip(script.rows[script.choice_steps].tolist(), script.infos, strict=True):
        for name in sorted(names & info.keys()):
            said, given = info[name], columns[name][row]
            if isinstance(said, str) or isinstance(given, str):
                differs = as_text(said) != as_text(given)
            else:
                differs = abs(said - given) > 0.006 + 0.001 * min(abs(said), abs(given))
            if differs:
                raise InputError(
                    f"Row {row + 1} of reference.trials has {name} = {given}, but replayed, {task.source.name} says "
                    f"{said} in its info. Set the trial from the options of reset, and define {name} alike in both."
                )


def _replay(
    store: Store, script: Script, keys: pd.DataFrame, layers: list[str], file: str, snapshot: Snapshot, seed: int
) -> None:
    run = snapshot.run
    if not layers and snapshot.weights != FINAL:  # only the trained agents' likelihoods are read
        store.write_table(file, pa.table({"row": np.empty(0, np.int64)}), seed=seed)
        return
    weights = stored_weights(store, run.name, snapshot.weights, [seed])
    size = sum(values.nbytes for values in weights.values())
    copies = max(min(_MOST_COPIES, _BYTES_OF_COPIES // size, len(script.starts)), 1)
    policy = run.learner.policy(run, {name: values.repeat(copies, axis=0) for name, values in weights.items()})
    columns = respond(script, policy, copies, layers)
    if not layers:
        columns = {name: values[~np.isnan(columns["log_likelihood"])] for name, values in columns.items()}
    arrays = {name: to_lists(values) if values.ndim == 2 else values for name, values in columns.items()}
    labels = {name: pa.array(keys[name], pa.string()).take(columns["row"]) for name in keys}
    store.write_table(file, pa.table(labels | arrays), seed=seed)
