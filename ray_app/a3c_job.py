"""A group of A3C agents as a job. Its workers share the parameters through a memory-mapped file on their node."""

import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from agents.a3c.shared import EPISODE_COLUMNS, Recipe, Shared, count_episode
from agents.a3c.worker import Worker, create
from ray_app.jobs import CheckpointClock
from ray_app.store import Store

GROUP_SIZE = 20  # enough agents to hide PyTorch's cost per call, and few enough to stay in the cache


@dataclass(frozen=True)
class A3CJob:
    recipe: Recipe
    store: Store
    folder: str
    save: Callable[[Recipe, Shared], None]
    episode_seconds: float  # a rough cost
    checkpoint_seconds: float = 60

    @property
    def episodes(self) -> int:
        return len(self.recipe.seeds) * self.recipe.problems * self.recipe.episodes

    @property
    def cost(self) -> float:
        return self.episodes * self.episode_seconds

    @property
    def checkpoint(self) -> str:
        return f"{self.folder}/resume.npz"

    def warm_up(self) -> None:
        """On a throwaway agent, so that no gradient goes stale behind a compiler."""
        recipe = replace(self.recipe, seeds=(0,), problems=1, episodes=1, snapshots=1)
        with tempfile.TemporaryDirectory() as folder:
            worker = Worker(recipe, create(recipe, Path(folder, "shared")), 0)
            worker.update()
            count_episode(worker.shared.ended, 0, 0)

    def create(self) -> str:
        handle, path = tempfile.mkstemp(prefix="repscope-a3c-")
        os.close(handle)
        if self.store.exists(self.checkpoint):
            Shared(self.recipe, Path(path), create=True).restore(self.store.read_arrays(self.checkpoint))
        else:
            create(self.recipe, Path(path))
        return path

    def join(self, token: str, number: int) -> "_Session | None":
        try:
            shared = Shared(self.recipe, Path(token))
        except FileNotFoundError:
            return None
        return _Session(self, Worker(self.recipe, shared, number), Path(token))


def save_training(store: Store, folder: str, problems: list[str], recipe: Recipe, shared: Shared) -> None:
    """The final weights, and the log of every episode."""
    store.write_arrays(f"{folder}/weights-final.npz", {"seeds": recipe.seeds, **shared.parameters})
    levels = [recipe.seeds, problems, range(1, recipe.episodes + 1)]
    index = pd.MultiIndex.from_product(levels, names=["seed", "problem", "episode"])
    episodes = pd.DataFrame(shared.episodes.reshape(len(index), -1), index, EPISODE_COLUMNS)
    store.write_frame(f"{folder}/episodes.parquet", episodes.astype({"steps": int, "worker": int}).reset_index())


class _Session:
    """Worker 0 writes the checkpoints, with its own state. After a fault, the others start new episodes."""

    def __init__(self, job: A3CJob, worker: Worker, path: Path) -> None:
        self.job, self.worker, self.path, self.clock = job, worker, path, CheckpointClock(job.checkpoint_seconds)
        if worker.number == 0 and job.store.exists(job.checkpoint):
            worker.restore(job.store.read_arrays(job.checkpoint))

    def work(self, until: float, all_joined: bool) -> tuple[float, bool]:
        job, worker, shared = self.job, self.worker, self.worker.shared
        if all_joined:
            self.path.unlink(missing_ok=True)  # the memory lives on, and a killed run leaves no file behind
        while (working := worker.update()) and time.monotonic() < until:
            pass
        if not working and not shared.complete():
            time.sleep(0.01)  # another worker is taking the last snapshot
        elif working and worker.number == 0 and self.clock.due():
            job.store.write_arrays(job.checkpoint, shared.checkpoint() | worker.checkpoint())
            self.clock.written()
        return shared.ended.clip(max=job.recipe.episodes).sum() / job.episodes, shared.complete()

    def save(self) -> None:
        self.path.unlink(missing_ok=True)
        self.job.save(self.job.recipe, self.worker.shared)
        self.job.store.remove(self.job.checkpoint)
