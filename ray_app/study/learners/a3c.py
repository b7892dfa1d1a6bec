"""Asynchronous actor-critic as a study's learner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from repscope.agents.a3c.shared import EPISODE_COLUMNS, Recipe, Shared
from repscope.agents.actors.network import ActorNetwork
from repscope.envs.history import History
from repscope.errors import InputError
from repscope.ray_app.storage.groups import Group, gathered, group_folder, group_size, missing_seeds
from repscope.ray_app.storage.histories import read_histories
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.learners import Need, Weights
from repscope.ray_app.study.learners.a3c_job import A3CJob
from repscope.ray_app.study.learners.networks import Actors
from repscope.ray_app.study.learners.stored import groups_to_train, state_file, stored_weights
from repscope.ray_app.study.model import AUXILIARY_SETTINGS, Model
from repscope.ray_app.study.runs import FINAL, Run
from repscope.ray_app.study.sections import Agent

GROUP_SIZE = 20  # enough agents to hide PyTorch's cost per call, and few enough to stay in the cache
_MOST_ROLLOUTS = 1_000_000
_COMPILED_STEP_SECONDS, _GYMNASIUM_STEP_SECONDS = 2e-6, 4e-5
_OF_THE_RECIPE = {"rollout", "decay", "trace_decay", "critic_weight", "entropy_weight"}


class A3C(Actors):
    unread_before_format_3 = {"train.scale_rewards", *AUXILIARY_SETTINGS}
    own_settings = unread_before_format_3 | {f"train.{name}" for name in {"episodes", "workers", *_OF_THE_RECIPE}}
    defaults: dict[str, Any] = {}
    trains_whole_sequences = takes_continuous_actions = False

    def unit(self, model: Model) -> str:
        return "step" if model.train.episodes is None else "episode"

    def check_settings(self, model: Model) -> None:
        super().check_settings(model)
        steps = max(model.train.steps * (model.train.episodes is None), model.transfer.steps)
        if steps > _MOST_ROLLOUTS * model.train.rollout:
            raise InputError(
                f"{steps:,} steps are past A3C's limit of {_MOST_ROLLOUTS:,} rollouts. Raise train.rollout"
            )

    def workers(self, run: Run) -> int:
        return run.model.train.workers

    def wants_gpu(self, run: Run) -> bool:
        return False

    def bytes_per_agent(self, run: Run) -> tuple[float, float]:
        weights = 4 * sum(map(math.prod, self.blueprint(run).shapes.values()))
        return weights, weights

    def recipe(self, run: Run, seeds: list[int], rate: float) -> Recipe:
        train, by_steps = run.model.train, run.unit == "step"
        return Recipe(
            self.blueprint(run),
            (fits_tables(run.model) and run.task.tables) or run.task.source,
            None,
            tuple(seeds),
            (run.config.seed, run.name),
            episodes=-(-run.budget // train.rollout) if by_steps else run.budget,
            snapshots=(train.snapshots if run.may_go_on else 1) * bool(run.budget),
            learning_rate=rate,
            discount=train.discount,
            by_steps=by_steps,
            frozen=run.frozen,
            **train.model_dump(include=_OF_THE_RECIPE),
        )

    def jobs(self, needs: Sequence[Need], store: Store, teams: int) -> list[A3CJob]:
        missing = sum(len(missing_seeds(store, need.run.name, need.seeds)) for need in needs)
        size = group_size(GROUP_SIZE, missing, teams)
        return [self.job(need, store, seeds) for need in needs for seeds in groups_to_train(need, store, size)]

    def job(self, need: Need, store: Store, seeds: list[int]) -> A3CJob:
        run = need.run
        steps_each = run.model.train.rollout if run.unit == "step" else run.task.episode_steps
        seconds = steps_each * (_COMPILED_STEP_SECONDS if run.task.tables else _GYMNASIUM_STEP_SECONDS)
        recipe, stored = self.recipe(run, seeds, need.rate), self.stored_group(run, store, seeds)
        return A3CJob(recipe, store, stored, seconds, run.config.checkpoint_seconds)

    def stored_group(self, run: Run, store: Store, seeds: list[int]) -> StoredGroup:
        return StoredGroup(run, store, seeds)

    def curves(self, run: Run, store: Store, seeds: int) -> pd.DataFrame:
        if run.unit == "step":
            return gathered(store, [run.name], seeds, "curves.parquet").drop(columns="variant")
        episodes = gathered(store, [run.name], seeds, "episodes.parquet")
        log = episodes[list(EPISODE_COLUMNS)].to_numpy(np.float32).reshape(-1, run.budget, len(EPISODE_COLUMNS))
        return stretches(run, episodes.seed.unique(), log)


def fits_tables(model: Model) -> bool:
    """Whether the compiled rollouts can run its network."""
    agent = model.agent
    has_more = agent.feedback or model.auxiliary_loss() != "none" or (agent.core == "leaky-rnn" and agent.noise > 0)
    return not (has_more or callable(agent.encoder) or callable(agent.core) or _lacks_a_first_layer(agent))


def _lacks_a_first_layer(agent: Agent) -> bool:
    return agent.core == "none" and not agent.encoder


def stretches(run: Run, seeds: Sequence[int] | np.ndarray, log: np.ndarray) -> pd.DataFrame:
    """The curves of the stretches that are whole, from the `log` (seeds, episodes or rollouts, columns)."""
    count = log.shape[1]
    points = min(run.model.curve_points(run.budget), count)
    starts = -(-count * np.arange(points) // max(points, 1))
    ends = np.append(starts[1:], count)[:points]
    sums = np.add.reduceat(log, starts, axis=1, dtype=np.float64)
    returns, steps, staleness = (
        sums[..., EPISODE_COLUMNS.index(name)] for name in ("return", "steps", "staleness_mean")
    )
    by_steps = run.unit == "step"
    episodes = sums[..., -1] if by_steps else np.broadcast_to(ends - starts, steps.shape)
    columns = {
        "seed": np.repeat(seeds, points),
        "at": np.tile(np.minimum(ends * run.model.train.rollout, run.budget) if by_steps else ends, len(seeds)),
        "steps": steps.astype(int),
        "episodes": episodes.astype(int),
        "return": returns / np.where(episodes > 0, episodes, np.nan),
        "staleness_mean": staleness / (ends - starts),
    }
    is_whole = np.logical_and.reduceat(log[..., EPISODE_COLUMNS.index("steps")] > 0, starts, axis=1)
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})[is_whole.ravel()]


@dataclass(frozen=True)
class StoredGroup:
    """What a job starts from in a run's folder, and what it leaves there."""

    run: Run
    store: Store
    seeds: list[int]

    @property
    def folder(self) -> str:
        return group_folder(self.run.name, self.seeds)

    def start(self, recipe: Recipe) -> Weights:
        run, store = self.run, self.store
        if run.after:
            state = store.read_arrays(state_file(group_folder(run.after.name, self.seeds)))
            return stored_weights(store, run.after.name, FINAL, self.seeds) | state
        if not run.trunk_from:
            return {}
        weights = stored_weights(store, run.trunk_from.name, FINAL, self.seeds)
        return {name: weights[name] for name in ActorNetwork(recipe.network, 1).trunk_names}

    def histories(self) -> list[History]:
        """Of the agents with this very task, where they have met it before."""
        earlier = self.run.after
        return (
            read_histories(self.store, group_folder(earlier.name, self.seeds))
            if earlier and earlier.task is self.run.task
            else []
        )

    def curves(self, shared: Shared) -> dict[str, pd.DataFrame]:
        log = shared.episodes.reshape(len(self.seeds), self.run.budget and -1, shared.episodes.shape[-1])
        return {self.run.name: stretches(self.run, self.seeds, log)}

    def save(self, recipe: Recipe, shared: Shared) -> None:
        self.save_training(recipe, shared)
        Group(self.folder, self.seeds, np.array(self.seeds)[shared.failed].tolist(), list(self.run.snapshots)).commit(
            self.store
        )

    def save_training(self, recipe: Recipe, shared: Shared) -> None:
        run, store = self.run, self.store
        for name in run.snapshots:
            store.write_arrays(
                f"{self.folder}/weights-{name}.npz", {"seeds": self.seeds, **self._weights(name, recipe, shared)}
            )
        if run.may_go_on:
            store.write_arrays(state_file(self.folder), shared.optimiser_state(), compressed=True)
        if recipe.by_steps:
            store.write_frame(f"{self.folder}/curves.parquet", self.curves(shared)[run.name])
            return
        levels = [self.seeds, run.phases, range(1, recipe.episodes + 1)]
        index = pd.MultiIndex.from_product(levels, names=["seed", "problem", "episode"])
        episodes = pd.DataFrame(shared.episodes.reshape(len(index), len(EPISODE_COLUMNS)), index, EPISODE_COLUMNS)
        store.write_frame(
            f"{self.folder}/episodes.parquet", episodes.astype({"steps": int, "worker": int}).reset_index()
        )

    def _weights(self, snapshot: str, recipe: Recipe, shared: Shared) -> Weights:
        if snapshot == FINAL:
            return shared.parameters
        if snapshot != self.run.model.untrained_weights:
            return {name: values[:, int(snapshot) - 1] for name, values in shared.snapshots.items()}
        return recipe.initial()
