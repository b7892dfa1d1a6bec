"""A population of DQN seeds as a job for one actor."""

import time
import uuid
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from agents.dqn.learner import Learner, Recipe, Weights
from ray_app.groups import Group, finished_groups, group_folder
from ray_app.jobs import CheckpointClock
from ray_app.store import Store
from repscope.plugins import users_fault

_STEPS_AT_A_TIME = 32
_CALL_SECONDS = 170e-6  # what a step costs in Python and PyTorch, whatever the number of seeds


@dataclass(frozen=True)
class DqnJob:
    recipe: Recipe
    store: Store
    run: str  # names the folder and, with `seed`, the random streams
    seeds: list[int]
    seed: int
    snapshots: dict[str, int]  # the step at which each is taken
    step_seconds: float  # a rough cost
    trunk_from: tuple[str, str] | None = None  # the run and the snapshot that each seed's trunk starts from
    freeze: bool = False
    checkpoint_seconds: float = 60

    @property
    def folder(self) -> str:
        return group_folder(self.run, self.seeds)

    @property
    def cost(self) -> float:
        return (self.recipe.steps + 1) * (len(self.seeds) * self.step_seconds + _CALL_SECONDS)

    def warm_up(self) -> None:
        pass

    def create(self) -> str:
        return uuid.uuid4().hex

    def join(self, token: str, number: int) -> "_Session":
        return _Session(self)


def try_out(recipe: Recipe, what: str) -> None:
    """Two updates here, so that a fault in a user's code shows before any training."""
    with users_fault(what):
        Learner(recipe, [(0,), (1,)]).run(2)


def stored_weights(store: Store, run: str, snapshot: str, seeds: list[int], prefix: str | tuple[str, ...]) -> Weights:
    """The parameters whose names start with `prefix`, for these seeds of a finished run."""
    rows: dict[int, Weights] = {}
    for group in finished_groups(store, run, max(seeds) + 1):
        if set(group.seeds) & set(seeds):
            arrays = store.read_arrays(f"{group.folder}/weights-{snapshot}.npz", prefix)
            rows |= {seed: {name: own[at] for name, own in arrays.items()} for at, seed in enumerate(group.seeds)}
    return {name: np.stack([rows[seed][name] for seed in seeds]) for name in rows[seeds[0]]}


class _Session:
    def __init__(self, job: DqnJob) -> None:
        self.job, self.clock = job, CheckpointClock(job.checkpoint_seconds)
        self.trunk = stored_weights(job.store, *job.trunk_from, job.seeds, "trunk") if job.trunk_from else {}
        keys = [(job.seed, job.run, seed) for seed in job.seeds]
        import ray

        device = "cuda" if job.recipe.task.general_trunk and ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
        self.learner, self.checkpoint = (
            Learner(job.recipe, keys, self.trunk, job.freeze, device),
            f"{job.folder}/resume.npz",
        )
        if job.store.exists(self.checkpoint):
            self.learner.restore(job.store.read_arrays(self.checkpoint))
        else:
            self._take_snapshots()

    def _take_snapshots(self) -> None:
        job = self.job
        for name, step in job.snapshots.items():
            if step == self.learner.steps:
                kept = () if step == job.recipe.steps else ("trunk", "value")  # the auxiliary heads only at the end
                weights = self.trunk | self.learner.online.parameters.export(*kept)
                job.store.write_arrays(f"{job.folder}/weights-{name}.npz", {"seeds": job.seeds, **weights})

    def work(self, until: float, all_joined: bool) -> tuple[float, bool]:
        job, learner, total = self.job, self.learner, self.job.recipe.steps
        while learner.steps < total and time.monotonic() < until:
            stop = min(step for step in (*job.snapshots.values(), total) if step > learner.steps)
            learner.run(min(_STEPS_AT_A_TIME, stop - learner.steps))
            self._take_snapshots()
        if learner.steps < total and self.clock.due():
            job.store.write_arrays(self.checkpoint, learner.checkpoint())
            self.clock.written()
        return learner.steps / max(total, 1), learner.steps == total

    def save(self) -> None:
        job, points = self.job, self.job.recipe.curve_points
        ends = -(-job.recipe.steps * np.arange(1, points + 1) // points)
        index = pd.MultiIndex.from_product([job.seeds, ends], names=["seed", "step"])
        curves = {"return": self.learner.returns().ravel(), "episodes": self.learner.curve[..., 1].ravel().astype(int)}
        job.store.write_frame(f"{job.folder}/curves.parquet", pd.DataFrame(curves, index).reset_index())
        Group(job.folder, job.seeds, np.array(job.seeds)[self.learner.diverged()].tolist(), list(job.snapshots)).commit(
            job.store
        )
        job.store.remove(self.checkpoint)
