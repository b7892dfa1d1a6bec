"""A group of A3C agents as a job. Its workers share the parameters through a memory-mapped file on their node."""

import os
import re
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import pandas as pd

from repscope.agents.a3c.external import ExternalRollouts
from repscope.agents.a3c.shared import Recipe, Shared, count_episode
from repscope.agents.a3c.worker import Worker, create
from repscope.envs.history import History
from repscope.ray_app.cluster.connection import node_scratch
from repscope.ray_app.cluster.jobs import CheckpointClock
from repscope.ray_app.storage.histories import write_histories
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.learners import Weights


class GroupFiles(Protocol):
    @property
    def folder(self) -> str: ...

    def start(self, recipe: Recipe) -> Weights:
        """The parameters and the optimiser's state that are not drawn anew."""

    def histories(self) -> list[History]: ...

    def curves(self, shared: Shared) -> dict[str, pd.DataFrame]: ...

    def save(self, recipe: Recipe, shared: Shared) -> None: ...


@dataclass(frozen=True)
class A3CJob:
    recipe: Recipe
    store: Store
    files: GroupFiles
    episode_seconds: float  # a rough cost
    checkpoint_seconds: float = 60

    @property
    def folder(self) -> str:
        return self.files.folder

    @property
    def agents(self) -> int:
        return len(self.recipe.seeds)

    @property
    def episodes(self) -> int:
        return len(self.recipe.seeds) * self.recipe.problems * self.recipe.episodes

    @property
    def cost(self) -> float:
        return max(self.episodes, 1) * self.episode_seconds

    @property
    def checkpoint(self) -> str:
        return f"{self.folder}/resume.npz"

    def checkpoint_of(self, worker: int) -> str:
        """Worker 0's holds the shared memory too."""
        return f"{self.folder}/resume-worker-{worker}.npz" if worker else self.checkpoint

    def remove_workers_checkpoints(self) -> None:
        for name in self.store.names(self.folder):
            if re.fullmatch(r"resume-worker-\d+\.npz", name):
                self.store.remove(f"{self.folder}/{name}")

    def warm_up(self) -> None:
        """On a throwaway agent, so that no gradient goes stale behind a compiler."""
        recipe = replace(self.recipe, seeds=(0,), problems=1, episodes=1, snapshots=1)
        worker = Worker(recipe, create(recipe, path := _new_file()), 0)
        _unlink_mapped(path)
        worker.update()
        count_episode(worker.shared.ended, 0, 0)

    def create(self) -> str:
        path = _new_file()
        if self.store.exists(self.checkpoint):
            Shared(self.recipe, path, create=True).restore(self.store.read_arrays(self.checkpoint))
        else:
            self.remove_workers_checkpoints()
            create(self.recipe, path, self.files.start(self.recipe))
        return str(path)

    def join(self, token: str, number: int) -> _Session | None:
        try:
            shared = Shared(self.recipe, Path(token))
        except FileNotFoundError:
            return None
        return _Session(self, Worker(self.recipe, shared, number), Path(token))


def _new_file() -> Path:
    handle, path = tempfile.mkstemp(prefix="repscope-a3c-", dir=node_scratch())
    os.close(handle)
    return Path(path)


def _unlink_mapped(path: Path) -> None:
    with suppress(PermissionError):  # Windows keeps a file that is mapped, and it goes with Ray's folder
        path.unlink(missing_ok=True)


class _Session:
    """Worker 0 decides when to write a checkpoint. Each other worker then adds its own tasks and random streams."""

    def __init__(self, job: A3CJob, worker: Worker, path: Path) -> None:
        self.job, self.worker, self.path, self.clock = job, worker, path, CheckpointClock(job.checkpoint_seconds)
        self.checkpoints = int(worker.shared.checkpoints[0])  # the last that this worker took part in
        if job.store.exists(checkpoint := job.checkpoint_of(worker.number)):
            worker.restore(job.store.read_arrays(checkpoint))
        elif isinstance(worker.rollouts, ExternalRollouts):
            worker.rollouts.environments.replay(job.files.histories())

    def work(self, until: float, all_joined: bool) -> tuple[float, bool]:
        job, worker, shared = self.job, self.worker, self.worker.shared
        if all_joined:
            _unlink_mapped(self.path)  # the memory lives on, and a killed run leaves no file behind
        while working := worker.update():
            if worker.number and self.checkpoints != shared.checkpoints[0]:
                self.checkpoints = int(shared.checkpoints[0])
                job.store.write_arrays(job.checkpoint_of(worker.number), worker.checkpoint())
            if time.monotonic() >= until:
                break
        if working and worker.number == 0 and self.clock.due():
            shared.checkpoints[0] += 1
            job.store.write_arrays(job.checkpoint, shared.checkpoint() | worker.checkpoint())
            self.clock.written()
        complete = shared.complete() and self._may_save()
        if not working and not complete:
            time.sleep(0.01)  # another worker is taking the last snapshot, or will save
        return shared.ended.clip(max=job.recipe.episodes).sum() / max(job.episodes, 1), complete

    def curves(self) -> dict[str, pd.DataFrame]:
        return self.job.files.curves(self.worker.shared)

    def _may_save(self) -> bool:
        """Each worker has copies of a Gymnasium task. Recording goes on from those that the agents met the most."""
        worker = self.worker
        return not isinstance(worker.rollouts, ExternalRollouts) or worker.number == worker.shared.busiest_worker()

    def save(self) -> None:
        job, rollouts = self.job, self.worker.rollouts
        _unlink_mapped(self.path)
        if isinstance(rollouts, ExternalRollouts) and job.episodes:
            write_histories(job.store, job.folder, rollouts.environments.kept_histories())
        job.files.save(job.recipe, self.worker.shared)
        job.store.remove(job.checkpoint)
        job.remove_workers_checkpoints()
