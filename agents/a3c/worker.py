"""One A3C worker for a population: copy the shared parameters, act, and apply the gradients, waiting for no one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from repscope.agents.a3c import tabular
from repscope.agents.a3c.external import ExternalRollouts
from repscope.agents.a3c.losses import actor_critic_loss
from repscope.agents.a3c.shared import Recipe, Shared, copy_rows, count_episode, count_updates, rmsprop
from repscope.agents.actors.network import REWARD_SIZES, ActorNetwork
from repscope.agents.actors.returns import RewardScale, lambda_returns
from repscope.agents.networks.encoder import Sight
from repscope.agents.networks.parameters import Weights
from repscope.envs.tabular import TabularTask
from repscope.seeding import stream
from repscope.simd import keep_freed_memory


def create(recipe: Recipe, path: Path, start: dict[str, np.ndarray] | None = None) -> Shared:
    """Draw the first parameters that `start` does not give, and record the untrained agents on every problem."""
    shared = Shared(recipe, path, create=True)
    shared.load(recipe.initial() | (start or {}))
    recorder = Worker(recipe, shared, 0)
    for problem in range(recipe.problems):
        recorder.problem[:] = problem
        recorder.pull()
        for agent in range(len(recipe.seeds)):
            recorder.record(agent, [0])
    return shared


class Worker:
    """An agent's budget counts the episodes that have ended, so a worker that stalls holds none of it back."""

    def __init__(self, recipe: Recipe, shared: Shared, number: int) -> None:
        self.recipe, self.shared, self.number = recipe, shared, number
        agents, blueprint = len(recipe.seeds), recipe.network
        generators = [stream(*recipe.key, seed, "actions", number) for seed in recipe.seeds]
        self.rollouts: tabular.TabularRollouts | ExternalRollouts
        if isinstance(recipe.task, TabularTask):
            # Of the first layer, only the rows that the agent's problem can reach are copied and updated.
            blueprint = replace(blueprint, sight=Sight(recipe.task.inputs.shape[1:]))
            self.network, self.one_agent = (
                ActorNetwork(blueprint, agents, frozen=recipe.frozen),
                ActorNetwork(blueprint, 1),
            )
            self.rollouts = tabular.TabularRollouts(self.network, recipe.task, generators, recipe.rollout)
        else:
            self.network = ActorNetwork(blueprint, agents, frozen=recipe.frozen)
            self.rollouts = ExternalRollouts(self.network, recipe.task, generators, recipe.rollout)
        self.local = self.network.parameters
        self.local.start_learning(recipe.learning_rate)
        fixed = {REWARD_SIZES, *self.network.trunk_names * recipe.frozen}
        self.learned = [name for name in self.local.entries if name not in fixed]
        self.values, self.squares = _as_matrices(shared.parameters), _as_matrices(shared.squares)
        self.rows = {name: np.tile(np.arange(values.shape[1]), (agents, 1)) for name, values in self.values.items()}
        self.scale = RewardScale(agents, recipe.discount)
        self.problem = np.full(agents, -1)
        self.pulled_at = shared.updates.copy()
        # Of each agent's running episode: return, steps, summed staleness, updates, largest staleness.
        self.tally = np.zeros((agents, 5))
        keep_freed_memory()

    def update(self) -> bool:
        """One rollout and one update of every agent that has budget left. False once none has."""
        recipe, shared = self.recipe, self.shared
        if (moved := (current := shared.problems()) != self.problem).any():
            self.problem, self.tally[moved], self.scale.sums[moved] = current, 0, 0
            self._retire_finished()
            self.rollouts.restart(moved)
            self.pull()
        if (self.problem == recipe.problems).all():
            return False

        steps = self.rollouts.experience(int(self.pulled_at.max()))
        rewards, outputs = steps.rewards, self.network.outputs(steps.features)
        if recipe.network.scales_rewards:
            sizes = shared.parameters[REWARD_SIZES]
            rewards = self.scale.scaled(sizes, rewards, steps.ended, self.problem < recipe.problems)
        returns = lambda_returns(rewards, steps.next_values, steps.ended, recipe.discount, recipe.trace_decay)
        targets = torch.from_numpy(steps.actions), torch.from_numpy(returns)
        losses = actor_critic_loss(
            outputs[:, :-1], outputs[:, -1], *targets, recipe.critic_weight, recipe.entropy_weight
        )
        (losses.sum() + steps.auxiliary_loss).backward()
        self.local.gather_gradients()

        shared.failed[~np.isfinite(losses.detach().numpy()) & (self.problem < recipe.problems)] = True
        # A gradient for a problem that another worker has finished meanwhile is dropped.
        active = (shared.problems() == self.problem) & (self.problem < recipe.problems)
        staleness = self.push(active)
        (self.count_rollout if recipe.by_steps else self.count_episodes)(steps.rewards, steps.ended, staleness, active)
        return True

    def _retire_finished(self) -> None:
        if isinstance(self.rollouts, ExternalRollouts):
            self.rollouts.retire(self.problem == self.recipe.problems)

    def pull(self) -> None:
        if isinstance(task := self.recipe.task, TabularTask):
            self.rows[next(iter(self.rows))] = task.inputs[self.problem % self.recipe.problems]
        self.pulled_at = self.shared.updates.copy()
        for name, entry in self.local.entries.items():
            copy_rows(self.values[name], self.rows[name], self.local.array, entry.start)
        self.local.version += 1

    def push(self, active: np.ndarray) -> np.ndarray:
        """Apply the gradients and pull. Returns their staleness: how many updates others made since the last pull."""
        local, before = self.local, np.empty_like(self.pulled_at)
        count_updates(self.shared.updates, active, before)
        for name in self.learned:
            arrays = self.values[name], self.squares[name], self.rows[name], local.gradient_array, local.array
            rmsprop(*arrays, local.entries[name].start, active, before, self.recipe.learning_rate, self.recipe.decay)
        local.version += 1
        staleness, self.pulled_at = before - self.pulled_at, before + active
        return staleness

    def count_episodes(self, rewards: np.ndarray, ended: np.ndarray, staleness: np.ndarray, active: np.ndarray) -> None:
        """Log the episodes that ended in this rollout, and take the snapshots that they make due."""
        tally = self.tally
        tally[:, :4] += np.column_stack([rewards.sum(axis=1), np.full(len(tally), ended.shape[1]), staleness, active])
        tally[:, 4] = np.maximum(tally[:, 4], staleness)
        for agent, last in np.argwhere(ended & active[:, None]):
            rest = rewards[agent, last + 1 :]
            earned, steps, stale, updates, stalest = tally[agent]
            tally[agent] = rest.sum(), len(rest), staleness[agent], 1, staleness[agent]
            self._log(agent, (earned - tally[agent, 0], steps - len(rest), stale / updates, stalest, self.number))

    def count_rollout(self, rewards: np.ndarray, ended: np.ndarray, staleness: np.ndarray, active: np.ndarray) -> None:
        """Log the rollout, with the returns of the episodes that ended in it."""
        is_unfinished = ~np.logical_or.accumulate(ended[:, ::-1], axis=1)[:, ::-1]
        counts, earned = ended.sum(axis=1), self.tally[:, 0] + rewards.sum(axis=1, dtype=np.float64)
        self.tally[:, 0] = np.where(counts > 0, (rewards * is_unfinished).sum(axis=1, dtype=np.float64), earned)
        for agent in np.flatnonzero(active).tolist():
            returns, stale = earned[agent] - self.tally[agent, 0], staleness[agent]
            self._log(agent, (returns, ended.shape[1], stale, stale, self.number, counts[agent]))

    def _log(self, agent: int, row: tuple[float, ...]) -> None:
        problem = self.problem[agent]
        number = count_episode(self.shared.ended, agent, problem)
        if number < self.recipe.episodes:
            self.shared.episodes[agent, problem, number] = row
            if due := np.flatnonzero(self.shared.snapshot_episodes == number + 1).tolist():
                self.record(agent, due)

    def record(self, agent: int, snapshots: list[int]) -> None:
        where = agent, self.problem[agent], snapshots
        if self.recipe.recorded_task:
            self.one_agent.parameters.array[0] = self.local.array[agent]
            self.one_agent.parameters.version += 1
            features, rewards = tabular.record(self.one_agent, self.recipe.recorded_task)
            self.shared.features[where], self.shared.rewards[where] = features, rewards
            if not np.isfinite(features).all():
                self.shared.failed[agent] = True
        elif between := [snapshot - 1 for snapshot in snapshots if 0 < snapshot < self.recipe.snapshots]:
            for name, weights in self.shared.snapshots.items():
                weights[agent, between] = self.shared.parameters[name][agent]
        self.shared.recorded[where] = True

    def checkpoint(self) -> dict[str, np.ndarray]:
        """With the shared memory, all that `restore` needs to go on exactly as this worker would."""
        return {
            "problem": self.problem,
            "tally": self.tally,
            "discounted": self.scale.sums,
        } | self.rollouts.checkpoint()

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.problem, self.tally = arrays["problem"], arrays["tally"]
        if self.recipe.network.scales_rewards:
            self.scale.sums = arrays["discounted"]
        self.rollouts.restore(arrays)
        self._retire_finished()
        self.pull()


def _as_matrices(arrays: Weights) -> Weights:
    """Views (agents, rows, columns). A user's module may have parameters of any shape."""
    return {name: values if values.ndim == 3 else values.reshape(len(values), 1, -1) for name, values in arrays.items()}
