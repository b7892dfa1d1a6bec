"""A3C on Ray. A team of worker actors on one node trains one group of seeds at a time, through shared memory.

The driver hands each worker a slice of time whenever that worker is free, so no update ever waits for another.
"""

import math
import os
import pickle
import tempfile
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from agents.a3c.shared import Recipe, Shared, count_episode
from ray_app.cluster import Cluster, result_of

GROUP_SIZE = 20  # enough agents to hide PyTorch's cost per call, and few enough to stay in the cache
SLICE_SECONDS = 1.0
START_GRACE_SECONDS = 5.0  # a group starts with its whole team, unless a worker is this late


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    save: Callable[[Recipe, Shared], None]

    @property
    def episodes(self) -> int:
        return len(self.recipe.seeds) * self.recipe.problems * self.recipe.episodes


class WorkerActor:
    def __init__(self, number: int) -> None:
        import torch

        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        self.number, self.path = number, ""

    def warm_up(self, job: bytes) -> None:
        """Load or compile the kernels on a throwaway agent, so that no gradient goes stale behind a compiler."""
        from agents.a3c.worker import Worker, create

        recipe = replace(pickle.loads(job).recipe, seeds=(0,), problems=1, episodes=1, snapshots=1)
        with tempfile.TemporaryDirectory() as folder:
            worker = Worker(recipe, create(recipe, Path(folder, "shared")), self.number)
            worker.update()
            count_episode(worker.shared.ended, 0, 0)

    def create(self, job: bytes) -> str:
        from agents.a3c.worker import create

        handle, path = tempfile.mkstemp(prefix="repscope-a3c-")
        os.close(handle)
        create(pickle.loads(job).recipe, Path(path))
        return path

    def train(self, job: bytes, path: str, all_joined: bool) -> tuple[int, bool]:
        """Train for a slice of time. Returns how many episodes have ended, and whether the group is complete."""
        from agents.a3c.worker import Worker

        if path != self.path:
            recipe = pickle.loads(job).recipe
            try:
                self.worker, self.path = Worker(recipe, Shared(recipe, Path(path)), self.number), path
            except FileNotFoundError:  # this worker stalled, and the others finished without it
                return 0, False
        if all_joined:
            Path(path).unlink(missing_ok=True)  # the memory lives on, and a killed run leaves no file behind
        stop = time.monotonic() + SLICE_SECONDS
        while (working := self.worker.update()) and time.monotonic() < stop:
            pass
        shared = self.worker.shared
        if not working and not shared.complete():
            time.sleep(0.01)  # another worker is taking the last snapshot
        return int(shared.ended.clip(max=self.worker.recipe.episodes).sum()), shared.complete()

    def save(self, job: bytes) -> None:
        Path(self.path).unlink(missing_ok=True)
        pickle.loads(job).save(self.worker.recipe, self.worker.shared)


@dataclass(eq=False)
class _Attempt:
    job: Job
    pickled: bytes
    path: str | None = None
    joined: set[int] = field(default_factory=set)
    counted: int = 0
    start_by: float = math.inf

    def may_start(self, team: "Team") -> bool:
        if self.path and len(team.free) == len(team.workers):
            self.start_by = 0
        return time.monotonic() >= self.start_by


class Team:
    def __init__(self, workers: int, cpus_each: float) -> None:
        self.bundles = placement_group([{"CPU": cpus_each}] * workers, strategy="STRICT_PACK")
        actor = ray.remote(num_cpus=cpus_each, scheduling_strategy=PlacementGroupSchedulingStrategy(self.bundles))
        self.workers = [actor(WorkerActor).remote(number) for number in range(workers)]
        self.attempt: _Attempt | None = None
        self.free: set[int] = set()

    def disband(self) -> None:
        remove_placement_group(self.bundles)  # ends the actors too


def form_teams(cluster: Cluster, workers: int, most: int) -> list[Team]:
    """As many teams as fit. Where a node has fewer CPUs than a team has workers, they share its CPUs."""
    nodes = [cpus for cpus in cluster.node_cpus() if cpus] or [workers]
    cpus_each = min(int(100 * max(nodes) / workers) / 100, 1)
    count = sum(int(cpus / (cpus_each * workers) + 1e-9) for cpus in nodes)
    return [Team(workers, cpus_each) for _ in range(min(count, most))]


def train(teams: list[Team], jobs: list[Job], advance: Callable[[float], None]) -> None:
    """Run every job to its saved end. `advance` is told the episodes that have ended."""
    waiting, unsaved = deque(jobs), len(jobs)
    calls: dict[Any, tuple[str, Team, int, _Attempt]] = {}
    first = _Attempt(jobs[0], pickle.dumps(jobs[0]))
    for team in teams:
        for number, worker in enumerate(team.workers):
            calls[worker.warm_up.remote(first.pickled)] = "warm up", team, number, first
    while unsaved:
        for team in teams:
            if team.attempt is None and waiting and team.free:
                job, number = waiting.popleft(), team.free.pop()
                team.attempt = _Attempt(job, pickle.dumps(job))
                calls[team.workers[number].create.remote(team.attempt.pickled)] = "create", team, number, team.attempt
            while (attempt := team.attempt) and attempt.may_start(team) and team.free:
                number, all_joined = team.free.pop(), len(attempt.joined) == len(team.workers)
                call = team.workers[number].train.remote(attempt.pickled, attempt.path, all_joined)
                calls[call] = "train", team, number, attempt

        for call in ray.wait(list(calls), timeout=1)[0]:
            kind, team, number, attempt = calls.pop(call)
            result = result_of(call)
            team.free.add(number)
            if kind == "create":
                attempt.path, attempt.start_by = result, time.monotonic() + START_GRACE_SECONDS
            elif kind == "save":
                unsaved -= 1
            elif attempt is team.attempt:
                ended, complete = result
                attempt.joined.add(number)
                ended = attempt.job.episodes if complete else max(ended, attempt.counted)
                advance(ended - attempt.counted)
                attempt.counted = ended
                if complete:
                    team.attempt = None
                    team.free.remove(number)
                    calls[team.workers[number].save.remote(attempt.pickled)] = "save", team, number, attempt
