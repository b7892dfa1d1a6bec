"""A population of seeds as a job for one actor. On a grid task, that of DQN may join runs that have one recipe."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Protocol

import numpy as np
import pandas as pd
import torch

from repscope.agents.networks.parameters import Key, Parameters, Weights
from repscope.agents.stopping import Rule, Stopping
from repscope.envs.history import History
from repscope.ray_app.cluster.jobs import CheckpointClock
from repscope.ray_app.storage.groups import Group, gathered, group_folder
from repscope.ray_app.storage.histories import write_histories
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.learners import Need
from repscope.ray_app.study.learners.stored import state_file, stored_weights
from repscope.ray_app.study.model import TRAIN
from repscope.ray_app.study.runs import FINAL, Run

_STEPS_AT_A_TIME = 32
_CALL_SECONDS = 170e-6  # what a step costs in Python and PyTorch, whatever the number of seeds


class Trainee(Protocol):
    """A population that learns. `curve` (agents, points, 2) holds each stretch's sum of returns, and their count."""

    steps: int
    curve: np.ndarray
    stopping: Stopping

    @property
    def parameters(self) -> Parameters: ...

    def run(self, steps: int) -> None:
        """At least that many, but not past the budget."""

    def weights(self) -> Weights: ...

    def kept_histories(self) -> list[History]: ...

    def checkpoint(self) -> Weights: ...

    def restore(self, arrays: Weights) -> None: ...

    def go_on_from(self, earlier: Weights, same_task: bool) -> None: ...


class Recipe(Protocol):
    @property
    def steps(self) -> int: ...

    @property
    def first_step(self) -> int: ...

    @property
    def curve_points(self) -> int: ...

    def learner(self, keys: Sequence[Key], rates: list[float], trunk: Weights, freeze: bool, device: str) -> Trainee:
        """`trunk` is the stored weights of earlier agents, or empty."""


@dataclass(frozen=True)
class Cohort:
    """The seeds of one run in a job. They are stored as a group, whichever others they trained beside."""

    run: str  # names the folder and, with the job's `seed`, the random streams
    seeds: list[int]
    learning_rate: float
    trunk_from: str | None = None  # the run whose final trunk each seed starts from
    after: str | None = None  # the run whose agents go on learning here

    @property
    def folder(self) -> str:
        return group_folder(self.run, self.seeds)

    @property
    def checkpoint(self) -> str:
        return f"{self.folder}/resume.npz"


@dataclass(frozen=True)
class PopulationJob:
    recipe: Recipe
    store: Store
    cohorts: list[Cohort]
    seed: int
    snapshots: dict[str, int]  # the step at which each is taken
    step_seconds: float  # a rough cost
    freeze: bool = False
    checkpoint_seconds: float = 60
    keeps_state: bool = False  # at the end, for a later run to go on from
    same_task: bool = False  # as that of the run which it goes on from

    @property
    def agents(self) -> int:
        return sum(len(cohort.seeds) for cohort in self.cohorts)

    @property
    def cost(self) -> float:
        return (self.recipe.steps - self.recipe.first_step + 1) * (self.agents * self.step_seconds + _CALL_SECONDS)

    def warm_up(self) -> None:
        pass

    def create(self) -> str:
        return uuid.uuid4().hex

    def join(self, token: str, number: int) -> _Session:
        return _Session(self)


def job_of(need: Need, store: Store, seeds: list[int], recipe: Recipe, step_seconds: float) -> PopulationJob:
    run = need.run
    trunk_from, after = (origin.name if origin else None for origin in (run.trunk_from, run.after))
    return PopulationJob(
        recipe,
        store,
        [Cohort(run.name, seeds, need.rate, trunk_from, after)],
        run.config.seed,
        {name: run.start + spent for name, spent in run.snapshots.items()},
        step_seconds,
        run.frozen,
        run.config.checkpoint_seconds,
        keeps_state=run.may_go_on,
        same_task=run.after is not None and run.after.task is run.task,
    )


def stop_rule_of(run: Run) -> Rule | None:
    """A transfer is scored on its whole curve, and so never stops."""
    train = run.model.train
    if train.stop_at is None or run.stage != TRAIN:
        return None
    return Rule(train.stop_at, train.stop_episodes, train.stop_every)


def stored_curves(run: Run, store: Store, seeds: int) -> pd.DataFrame:
    """As `Learner.curves` gives them."""
    return _as_stretches(gathered(store, [run.name], seeds, "curves.parquet").drop(columns="variant"))


def _as_stretches(curves: pd.DataFrame) -> pd.DataFrame:
    steps = curves.step - curves.groupby("seed").step.shift(fill_value=0)
    return curves.rename(columns={"step": "at"}).assign(steps=steps)


class _Session:
    """The cohorts are one population, unless a fault has left their checkpoints at different steps."""

    def __init__(self, job: PopulationJob) -> None:
        by_step: dict[int, list[Cohort]] = {}
        for cohort in job.cohorts:
            resumed = job.store.exists(cohort.checkpoint)
            step = int(job.store.read_arrays(cohort.checkpoint, "steps")["steps"]) if resumed else -1
            by_step.setdefault(step, []).append(cohort)
        self.job = job
        self.populations = [_Population(replace(job, cohorts=own), step >= 0) for step, own in by_step.items()]

    def work(self, until: float, all_joined: bool) -> tuple[float, bool]:
        for population in self.populations:
            population.train(until)
        first = self.job.recipe.first_step
        done = sum((population.learner.steps - first) * population.job.agents for population in self.populations)
        total = (self.job.recipe.steps - first) * self.job.agents
        return done / max(total, 1), done == total

    def curves(self) -> dict[str, pd.DataFrame]:
        by_run: dict[str, list[pd.DataFrame]] = {}
        for population in self.populations:
            for cohort, rows in population.parts:
                by_run.setdefault(cohort.run, []).append(_as_stretches(population.curves(cohort, rows)))
        return {run: pd.concat(frames) for run, frames in by_run.items()}

    def save(self) -> None:
        for population in self.populations:
            population.save()


class _Population:
    def __init__(self, job: PopulationJob, resumed: bool) -> None:
        import ray

        self.job, self.clock, store = job, CheckpointClock(job.checkpoint_seconds), job.store
        ends = accumulate(len(cohort.seeds) for cohort in job.cohorts)
        self.parts = [(own, slice(end - len(own.seeds), end)) for own, end in zip(job.cohorts, ends, strict=True)]
        if len(job.cohorts) == 1:  # only a grid task's checkpoint has a row per agent
            self.parts = [(job.cohorts[0], slice(None))]
        trunks = [stored_weights(store, one.trunk_from, FINAL, one.seeds) for one in job.cohorts if one.trunk_from]
        in_all = set.intersection(*map(set, trunks)) if trunks else set()  # auxiliary heads differ between variants
        trunk = _joined([{name: values for name, values in one.items() if name in in_all} for one in trunks])
        keys = [(job.seed, cohort.run, seed) for cohort in job.cohorts for seed in cohort.seeds]
        # Outside Ray, asking for the GPUs would start it.
        device = "cuda" if ray.is_initialized() and ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
        rates = [cohort.learning_rate for cohort in job.cohorts for _ in cohort.seeds]
        self.learner = job.recipe.learner(keys, rates, trunk, job.freeze, device)
        if resumed:
            self.learner.restore(_joined([store.read_arrays(cohort.checkpoint) for cohort in job.cohorts]))
        else:
            if earlier := job.cohorts[0].after:
                state = store.read_arrays(state_file(group_folder(earlier, job.cohorts[0].seeds)))
                self.learner.go_on_from(state, job.same_task)
            self._take_snapshots(after=-1)

    def _take_snapshots(self, after: int) -> None:
        job = self.job
        for name, step in job.snapshots.items():
            if after < step <= self.learner.steps:
                weights = self.learner.weights()
                for cohort, rows in self.parts:
                    arrays = {"seeds": cohort.seeds, **_part(weights, rows)}
                    job.store.write_arrays(f"{cohort.folder}/weights-{name}.npz", arrays)

    def train(self, until: float) -> None:
        job, learner, total = self.job, self.learner, self.job.recipe.steps
        while learner.steps < total and time.monotonic() < until:
            before = learner.steps
            stop = min(step for step in (*job.snapshots.values(), total) if step > before)
            learner.run(min(_STEPS_AT_A_TIME, stop - before))
            self._take_snapshots(before)
        if learner.steps < total and self.clock.due():
            arrays = learner.checkpoint()
            for cohort, rows in self.parts:
                job.store.write_arrays(cohort.checkpoint, _part(arrays, rows))
            self.clock.written()

    def curves(self, cohort: Cohort, rows: slice) -> pd.DataFrame:
        """Of the stretches that have ended. Steps count from this run's first."""
        recipe, learner = self.job.recipe, self.learner
        ends = -(-(recipe.steps - recipe.first_step) * np.arange(1, recipe.curve_points + 1) // recipe.curve_points)
        index = pd.MultiIndex.from_product([cohort.seeds, ends], names=["seed", "step"])
        sums, episodes = learner.curve[rows].reshape(-1, 2).T
        columns = {"return": sums / np.where(episodes > 0, episodes, np.nan), "episodes": episodes.astype(int)}
        columns["stopped_at"] = learner.stopping.stopped_at[rows].repeat(recipe.curve_points)
        curves = pd.DataFrame(columns, index).reset_index()
        return curves[curves.step <= learner.steps - recipe.first_step]

    def save(self) -> None:
        job, learner = self.job, self.learner
        state, histories = learner.checkpoint() if job.keeps_state else {}, learner.kept_histories()
        for cohort, rows in self.parts:
            job.store.write_frame(f"{cohort.folder}/curves.parquet", self.curves(cohort, rows))
            if state:
                job.store.write_arrays(state_file(cohort.folder), _part(state, rows), compressed=True)
            write_histories(job.store, cohort.folder, histories[rows])
            failed = np.array(cohort.seeds)[learner.parameters.diverged()[rows]].tolist()
            Group(cohort.folder, cohort.seeds, failed, list(job.snapshots)).commit(job.store)
        for cohort in job.cohorts:
            job.store.remove(cohort.checkpoint)


def _part(arrays: Weights, rows: slice) -> Weights:
    """Some agents' share. A plain number, such as the step, is everyone's."""
    return {name: own[rows] if own.ndim else own for name, own in arrays.items()}


def _joined(parts: list[Weights]) -> Weights:
    if len(parts) < 2:
        return parts[0] if parts else {}
    return {name: np.concatenate([part[name] for part in parts]) if own.ndim else own for name, own in parts[0].items()}
