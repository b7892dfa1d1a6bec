"""Everything that a population's workers share, in one memory-mapped file, read and written without locks."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from repscope.agents.actors.network import ActorNetwork, Blueprint
from repscope.agents.networks.layers import matrix_at
from repscope.agents.networks.parameters import Weights
from repscope.envs.source import Source
from repscope.envs.tabular import TabularTask
from repscope.simd import VECTOR_BYTES, fetch_add, inner

EPISODE_COLUMNS = ("return", "steps", "staleness_mean", "staleness_max", "worker")
ROLLOUT_COLUMNS = (*EPISODE_COLUMNS, "episodes")  # `return` is the sum over the episodes that ended in the rollout


@dataclass(frozen=True)
class Recipe:
    """What a population learns, and how. Each agent's random streams come from `key` and its seed."""

    network: Blueprint
    task: TabularTask | Source
    recorded_task: TabularTask | None  # on which the snapshots are taken
    seeds: tuple[int, ...]
    key: tuple[str | int, ...] = ()
    problems: int = 1
    episodes: int = 100  # per problem, shared by an agent's workers
    snapshots: int = 15  # per problem, besides snapshot 0 of the untrained agent
    rollout: int = 120
    learning_rate: float = 1e-3
    decay: float = 0.9
    discount: float = 0.5
    trace_decay: float = 0.9
    critic_weight: float = 1.0
    entropy_weight: float = 0.3
    by_steps: bool = False  # then rollouts are budgeted, counted and logged in place of episodes
    frozen: bool = False  # then only the heads learn

    @property
    def columns(self) -> tuple[str, ...]:
        return ROLLOUT_COLUMNS if self.by_steps else EPISODE_COLUMNS

    def initial(self) -> Weights:
        parameters = ActorNetwork(self.network, len(self.seeds)).parameters
        parameters.draw([(*self.key, seed) for seed in self.seeds])
        return parameters.export()

    def snapshot_episodes(self) -> np.ndarray:
        """How many of a problem's episodes have ended at each snapshot."""
        return -(-self.episodes * np.arange(self.snapshots + 1) // max(self.snapshots, 1))


class Shared:
    """Arrays with a leading agent axis. The first process passes `create`; the others open the same `path`."""

    def __init__(self, recipe: Recipe, path: Path, create: bool = False) -> None:
        agents, visits = len(recipe.seeds), recipe.recorded_task.visits if recipe.recorded_task else 0
        snapshots = (agents, recipe.problems, recipe.snapshots + 1)
        shapes = recipe.network.shapes
        layout: dict[Any, tuple[tuple[int, ...], Any]] = {
            (role, name): ((agents, *shape), np.float32)
            for role in ("value", "square")
            for name, shape in shapes.items()
        }
        layout |= {
            "updates": ((agents,), np.int64),
            "failed": ((agents,), np.bool_),
            "ended": ((agents, recipe.problems), np.int64),
            "episodes": ((agents, recipe.problems, recipe.episodes, len(recipe.columns)), np.float32),
            "recorded": (snapshots, np.bool_),
            "rewards": ((*snapshots, visits), np.float32),
            "features": ((*snapshots, visits, shapes["heads.weight"][0]), np.float32),
            "checkpoints": ((1,), np.int64),  # how many worker 0 has begun; format 1 lacks it and what follows
        }
        between = 0 if recipe.recorded_task else max(recipe.snapshots - 1, 0)
        layout |= {("snapshot", name): ((agents, between, *shape), np.float32) for name, shape in shapes.items()}
        sizes = [math.prod(shape) * np.dtype(kind).itemsize for shape, kind in layout.values()]
        starts = np.cumsum([0] + [-(-size // VECTOR_BYTES) * VECTOR_BYTES for size in sizes])
        self.snapshot_episodes = recipe.snapshot_episodes()
        self.memory = memory = np.asarray(np.memmap(path, np.uint8, "w+" if create else "r+", shape=int(starts[-1])))
        arrays = {
            name: memory[start : start + size].view(kind).reshape(shape)
            for (name, (shape, kind)), start, size in zip(layout.items(), starts, sizes, strict=False)
        }
        self.parameters = {name: arrays["value", name] for name in shapes}
        self.squares = {name: arrays["square", name] for name in shapes}  # RMSProp's running means
        # Where no task is recorded, the weights at each snapshot between the first and the last.
        self.snapshots = {name: arrays["snapshot", name] for name in shapes}
        self.updates, self.failed, self.ended = arrays["updates"], arrays["failed"], arrays["ended"]
        self.episodes, self.recorded = arrays["episodes"], arrays["recorded"]
        self.rewards, self.features = arrays["rewards"], arrays["features"]
        self.checkpoints = arrays["checkpoints"]

    def optimiser_state(self) -> dict[str, np.ndarray]:
        return {f"square.{name}": values for name, values in self.squares.items()} | {"updates": self.updates}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        """Any of the parameters and of `optimiser_state`, by name."""
        targets = self.parameters | self.optimiser_state()
        for name, values in arrays.items():
            targets[name][:] = values

    def checkpoint(self) -> dict[str, np.ndarray]:
        return {"memory": self.memory.copy()}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """A copy may catch another worker between counting an episode and logging it. That episode is run again."""
        self.memory[: len(arrays["memory"])] = arrays["memory"]
        logged = np.logical_and.accumulate(self.episodes[..., 1] > 0, axis=2).sum(axis=2)
        unrecorded = np.where(self.recorded, logged[..., None], self.snapshot_episodes - 1).min(axis=2)
        self.ended[:] = np.minimum(logged, unrecorded)

    def problems(self) -> np.ndarray:
        """The problem that each agent is on; the number of problems once it has finished or failed."""
        finished = np.logical_and.accumulate(self.ended >= self.episodes.shape[2], axis=1).sum(axis=1)
        return np.where(self.failed, self.ended.shape[1], finished)

    def busiest_worker(self) -> int:
        """The one that logged the most episodes."""
        logged = self.episodes[self.episodes[..., 1] > 0]
        return int(np.bincount(logged[:, EPISODE_COLUMNS.index("worker")].astype(int), minlength=1).argmax())

    def complete(self) -> bool:
        return bool((self.recorded.all(axis=(1, 2)) & self.episodes[..., 1].all(axis=(1, 2)) | self.failed).all())


@inner
def count_updates(updates: np.ndarray, active: np.ndarray, before: np.ndarray) -> None:
    """Count an update of each active agent, and leave in `before` how many it had had."""
    for agent in range(len(updates)):
        before[agent] = fetch_add(updates, agent, np.int64(active[agent]))


@inner
def count_episode(ended: np.ndarray, agent: int, problem: int) -> int:
    """Take the next number, from 0, among the agent's episodes of this problem."""
    return fetch_add(ended, (agent, problem), 1)


@inner
def copy_rows(shared: np.ndarray, rows: np.ndarray, local: np.ndarray, start: int) -> None:
    """`local` holds all of a worker's parameters, and this one from `start`."""
    for agent in range(len(local)):
        matrix = matrix_at(local[agent], start, rows.shape[1], shared.shape[2])
        for row in range(len(matrix)):
            source, target = shared[agent, rows[agent, row]], matrix[row]
            for j in range(len(target)):
                target[j] = source[j]


@inner
def rmsprop(
    values: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    local: np.ndarray,
    start: int,
    active: np.ndarray,
    before: np.ndarray,
    learning_rate: float,
    decay: float,
) -> None:
    """Bias-corrected RMSProp on the given rows of the active agents, which have had `before` updates.

    Each element is read once and written once, so a step is bounded even when another worker writes between. The new
    values also go to the worker's `local` copy, which spares a second pass over memory that other cores write.
    """
    rate, keep, blend = np.float32(learning_rate), np.float32(decay), np.float32(1 - decay)
    for agent in range(len(gradients)):
        if active[agent]:
            correction = np.float32(1 / (1 - decay ** (before[agent] + 1.0)))
            of_rows = matrix_at(gradients[agent], start, rows.shape[1], values.shape[2])
            copies = matrix_at(local[agent], start, rows.shape[1], values.shape[2])
            for row in range(len(copies)):
                value, square = values[agent, rows[agent, row]], squares[agent, rows[agent, row]]
                gradient, copy = of_rows[row], copies[row]
                for j in range(len(gradient)):
                    mean = keep * square[j] + blend * gradient[j] * gradient[j]
                    square[j] = mean
                    copy[j] = value[j] = value[j] - rate * gradient[j] / (np.sqrt(mean * correction) + np.float32(1e-8))
