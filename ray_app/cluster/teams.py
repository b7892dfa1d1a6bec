"""Training on Ray actors. A team of workers on one node runs one job, a group of seeds, at a time.

The driver hands each worker a slice of time whenever that worker is free, so no update ever waits for another.
When a worker or its node dies, the team is replaced, and its job goes on from the last checkpoint.
"""

import math
import pickle
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from repscope.ray_app.cluster.connection import Cluster, result_of
from repscope.ray_app.cluster.jobs import Curves, Job, Session
from repscope.ray_app.cluster.ray_start import leave_shelter
from repscope.ray_app.progress import console

_SLICE_SECONDS = 0.1, 1.0  # the least and the most; a checkpoint is written only between slices
START_GRACE_SECONDS = 5.0  # a job starts with its whole team, unless a worker is this late
_CURVES_EVERY = 2.0  # seconds, or more where they take long to compute
_MOST_DEATHS = 20  # of one job's teams, without progress between
_SPARE_TEAMS = 64  # asked of a cluster beyond what fits, so that its autoscaler sees the demand


class WorkerActor:
    def __init__(self, number: int) -> None:
        import torch

        leave_shelter()
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        self.number, self.token, self.curves_due = number, "", 0.0
        self.session: Session | None = None

    def warm_up(self, job: bytes) -> None:
        pickle.loads(job).warm_up()

    def create(self, job: bytes) -> str:
        return pickle.loads(job).create()

    def work(self, job: bytes, token: str, seconds: float, all_joined: bool) -> tuple[float, bool, Curves]:
        if token != self.token:
            self.session = None  # frees the last job's memory first
            self.session, self.token = pickle.loads(job).join(token, self.number), token
        if self.session is None:
            return 0, False, {}
        share, complete = self.session.work(time.monotonic() + seconds, all_joined)
        curves, started = {}, time.monotonic()
        if complete or (self.number == 0 and started >= self.curves_due):
            curves = self.session.curves()
            self.curves_due = started + max(_CURVES_EVERY, 200 * (time.monotonic() - started))
        return share, complete, curves

    def save(self) -> None:
        assert self.session is not None
        self.session.save()


@dataclass(eq=False)
class _Ticket:
    """A job, and how far its current attempt has come."""

    job: Job
    counted: float = 0.0
    deaths: int = 0
    token: str = ""
    start_by: float = math.inf
    joined: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.pickled = pickle.dumps(self.job)
        self.slice_seconds = float(np.clip(self.job.checkpoint_seconds, *_SLICE_SECONDS))


class Team:
    def __init__(self, workers: int, cpus_each: float, gpus_each: float) -> None:
        self.bundles = placement_group([{"CPU": cpus_each, "GPU": gpus_each}] * workers, strategy="STRICT_PACK")
        strategy = PlacementGroupSchedulingStrategy(self.bundles)
        actor = ray.remote(num_cpus=cpus_each, num_gpus=gpus_each, scheduling_strategy=strategy)(WorkerActor)
        self.workers = [actor.remote(number) for number in range(workers)]
        self.free: set[int] = set()
        self.ticket: _Ticket | None = None
        self.saving: list[_Ticket] = []


class Trainer:
    """Runs jobs to their saved ends. `advance` is told the cost of the work done, and `watch` the curves so far."""

    def __init__(
        self,
        cluster: Cluster,
        jobs: Sequence[Job],
        workers: int,
        advance: Callable[[float], None],
        gpu: bool = False,
        watch: Callable[[Curves], None] = lambda curves: None,
    ) -> None:
        self.cluster, self.workers, self.advance, self.gpu, self.watch = cluster, workers, advance, gpu, watch
        self.waiting = deque(_Ticket(job) for job in sorted(jobs, key=lambda job: -job.cost))
        self.teams: list[Team] = []
        self.calls: dict[Any, tuple[str, Team, int, _Ticket]] = {}
        self.next_muster = 0.0

    def run(self) -> None:
        try:
            while self.waiting or any(team.ticket or team.saving for team in self.teams):
                self._muster()
                for team in self.teams:
                    self._dispatch(team)
                for call in ray.wait(list(self.calls), timeout=1)[0]:
                    self._receive(call)
        except KeyboardInterrupt:
            if self.cluster.is_private:  # it ends with the run, and the same signal may have ended it already
                self.teams.clear()
            raise
        finally:
            for team in list(self.teams):
                self._disband(team)

    def _muster(self) -> None:
        """Keep as many teams as fit and have work. Where a node has fewer CPUs than a team has workers, they share."""
        idle = [team for team in self.teams if not (team.ticket or team.saving)]
        for team in [] if self.waiting else idle:
            self._disband(team)
        if len(self.waiting) <= len(idle) or (self.teams and time.monotonic() < self.next_muster):
            return
        self.next_muster = time.monotonic() + 2
        nodes = [cpus for cpus in self.cluster.node_cpus() if cpus] or [self.workers]
        cpus_each = min(int(100 * max(nodes) / self.workers) / 100, 1)
        room = sum(int(cpus / (cpus_each * self.workers) + 1e-9) for cpus in nodes)
        if self.cluster.address:
            room = max(room + _SPARE_TEAMS, self.cluster.full_size // self.workers)
        gpus_each = 0.25 if self.gpu and self.cluster.has_cuda() else 0
        for _ in range(min(room - len(self.teams), len(self.waiting) - len(idle))):
            self.teams.append(team := Team(self.workers, cpus_each, gpus_each))
            for number in range(self.workers):
                self._call("warm_up", team, number, self.waiting[0], self.waiting[0].pickled)

    def _call(self, method: str, team: Team, number: int, ticket: _Ticket, *arguments: Any) -> None:
        team.free.discard(number)
        self.calls[getattr(team.workers[number], method).remote(*arguments)] = method, team, number, ticket

    def _dispatch(self, team: Team) -> None:
        if team.ticket is None and self.waiting and team.free:
            team.ticket = ticket = self.waiting.popleft()
            ticket.token, ticket.start_by, ticket.joined = "", math.inf, set()
            self._call("create", team, min(team.free), ticket, ticket.pickled)
        if own := team.ticket:
            if own.token and len(team.free) == self.workers:
                own.start_by = 0
            for number in list(team.free) if time.monotonic() >= own.start_by else []:
                all_joined = len(own.joined) == self.workers
                self._call("work", team, number, own, own.pickled, own.token, own.slice_seconds, all_joined)

    def _receive(self, call: Any) -> None:
        method, team, number, ticket = self.calls.pop(call)
        try:
            result = result_of(call)
        except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError, ray.exceptions.OutOfMemoryError) as error:
            ticket.deaths += 1
            if ticket.deaths > _MOST_DEATHS:
                raise OSError(f"Training workers keep dying, as when memory or disk is full: {error}") from None
            cause = " ".join(str(error).split()).rpartition("The actor is dead because ")[2][:300]
            console.print(f"A training worker was lost, and its seeds go on from their last checkpoint: {cause}")
            self.waiting.extendleft([*team.saving, *([team.ticket] if team.ticket else [])])
            self._disband(team)
            return
        team.free.add(number)
        if method == "create":
            ticket.token, ticket.start_by = result, time.monotonic() + START_GRACE_SECONDS
        elif method == "save":
            team.saving.remove(ticket)
        elif method == "work" and ticket is team.ticket:
            share, complete, curves = result
            self.watch(curves)
            ticket.joined.add(number)
            if (share := 1.0 if complete else share) > ticket.counted:
                self.advance((share - ticket.counted) * ticket.job.cost)
                ticket.counted, ticket.deaths = share, 0
            if complete:
                team.ticket = None
                team.saving.append(ticket)
                self._call("save", team, number, ticket)

    def _disband(self, team: Team) -> None:
        self.teams.remove(team)
        self.calls = {call: entry for call, entry in self.calls.items() if entry[1] is not team}
        remove_placement_group(team.bundles)  # ends the actors too
        self.next_muster = 0
