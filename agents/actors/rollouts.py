"""Rollouts on a Gymnasium task, and the way back through them."""

from collections.abc import Sequence

import numpy as np
import torch

from repscope.agents.actors.network import LOG_SPREAD, ActorNetwork
from repscope.agents.actors.one_by_one import OneByOne, single_kernel_of
from repscope.agents.actors.stepping import sample_all
from repscope.agents.dqn.auxiliary import Batch
from repscope.envs.answers import gts_of
from repscope.envs.external import Environments
from repscope.envs.vector import VectorEnvironments


class Rollouts:
    """Its arrays are (environments, steps, ...), with an agent's copies of the task adjacent. `collect` refills them.

    Each agent's actions and noise come from its own generator.
    """

    def __init__(
        self,
        network: ActorNetwork,
        environments: Environments | VectorEnvironments,
        generators: Sequence[np.random.Generator],
        steps: int,
        keeps_answers: bool = False,
    ) -> None:
        self.network, self.environments, self.generators, self.steps = network, environments, generators, steps
        observations, architecture = environments.observations, network.blueprint.architecture
        self.copies, self.space = len(observations) // len(generators), environments.source.action_space
        self.memory, shape = network.new_memory(self.copies), (len(observations), steps)
        self.seen = np.zeros(shape + observations.shape[1:], observations.dtype)
        self.reached = np.zeros_like(self.seen) if network.auxiliary else None
        self.memories = np.zeros(shape + self.memory.shape[2:], np.float32) if network.core else None  # before the step
        self.outputs = np.zeros((*shape, network.output_count), np.float32)
        self.actions = np.zeros(shape + self.space.shape, np.float32 if self.space.are_continuous else np.int64)
        self.rewards, self.next_values = np.zeros((2, *shape), np.float32)
        self.terminal, self.ended, self.idle = np.zeros((3, *shape), bool)
        self.gts: list[list[object]] | None = [[] for _ in observations] if keeps_answers else None
        self.noise = np.zeros((*shape, network.width), np.float32) if architecture.noise else None
        self._one_by_one, encoder = None, single_kernel_of(network)
        if encoder and self.copies == 1 and isinstance(environments, Environments) and observations.dtype == np.float32:
            self._one_by_one = OneByOne(self, environments, encoder)

    def restart(self, agents: np.ndarray) -> None:
        self.environments.restart(np.flatnonzero(np.repeat(agents, self.copies)).tolist())
        self.memory[agents] = 0

    def checkpoint(self) -> dict[str, np.ndarray]:
        return {"core": self.memory} | self.environments.checkpoint()

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.memory[:] = arrays["core"].reshape(self.memory.shape)
        self.environments.restore(arrays)

    @torch.no_grad()
    def collect(self) -> None:
        is_valued_apart = np.zeros_like(self.ended)
        for gts in self.gts or ():
            gts.clear()
        (self._one_by_one.collect if self._one_by_one else self._collect_together)(self._draw(), is_valued_apart)
        np.copyto(self.next_values[:, :-1], self.outputs[:, 1:, -1], where=~is_valued_apart[:, :-1])
        self.next_values[self.terminal] = 0

    def _collect_together(self, draws: np.ndarray, is_valued_apart: np.ndarray) -> None:
        environments, count = self.environments, self.space.count
        memory, has_critic = self.memory.reshape(-1, *self.memory.shape[2:]), self.network.blueprint.critic
        for t in range(self.steps):
            self.seen[:, t] = environments.observations
            if self.memories is not None:
                self.memories[:, t] = memory
            noise = None if self.noise is None else self.noise[:, t]
            self.outputs[:, t] = outputs = self._step(environments.observations, self.memory, noise)
            if self.space.are_continuous:
                self.actions[:, t] = outputs[:, :count] + draws[:, t]
                outcome = environments.step(self.space.unscaled(self.actions[:, t]))
            else:
                sample_all(outputs[:, :count], draws[:, t], self.actions[:, t])
                outcome = environments.step(self.actions[:, t])
            reached, self.rewards[:, t], self.terminal[:, t], self.ended[:, t] = outcome
            self._keep_extras(t, reached)
            # A time-out is not the task's end, so the state that it stopped in is valued too.
            is_cut = ~outcome.terminal if t == self.steps - 1 else outcome.ended > outcome.terminal
            if has_critic and is_cut.any():
                self.next_values[:, t], is_valued_apart[:, t] = self._step(reached, self.memory.copy())[:, -1], is_cut
            memory[outcome.ended] = 0

    def _draw(self) -> np.ndarray:
        """The core's noise, and for each action a quantile, or else an offset from the mean."""
        shape, architecture = (self.copies, self.steps), self.network.blueprint.architecture
        if self.noise is not None:
            normal = [
                generator.standard_normal((*shape, self.network.width), np.float32) for generator in self.generators
            ]
            self.noise[:] = np.concatenate(normal) * (architecture.noise * (2 / architecture.leak) ** 0.5)
        if not self.space.are_continuous:
            return np.concatenate([generator.random(shape) for generator in self.generators])
        spreads = self.network.parameters[LOG_SPREAD][..., 0].exp().cpu().numpy()
        return np.concatenate(
            [
                spread * generator.standard_normal((*shape, len(spread)), np.float32)
                for generator, spread in zip(self.generators, spreads, strict=True)
            ]
        )

    def _step(self, observations: np.ndarray, memory: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        seen = observations.reshape(*memory.shape[:2], *observations.shape[1:])
        noise = None if noise is None else noise.reshape(*memory.shape[:2], -1)
        return self.network.step(seen, memory, noise).reshape(len(observations), -1)

    def _keep_extras(self, t: int, reached: np.ndarray) -> None:
        if self.reached is not None:
            self.reached[:, t] = reached
        if isinstance(self.environments, VectorEnvironments):
            self.idle[:, t] = self.environments.idle
        elif self.gts is not None:
            for gts, gt in zip(self.gts, gts_of(self.environments.step_infos), strict=True):
                gts.append(gt)

    def revisit(self, rows: np.ndarray, batch: int, updates: int) -> tuple[torch.Tensor, torch.Tensor | float]:
        """The features of some steps under the present weights, and the weighted auxiliary loss on them.

        `rows` (agents, rows) count through the environments' steps. They are `batch` sequences side by side.
        """
        memory = None if self.memories is None else taken(self.memories, rows[:, :batch])
        seen, noise = taken(self.seen, rows), None if self.noise is None else taken(self.noise, rows)
        features, states = self.network.features(seen, memory, taken(self.ended, rows), noise)
        auxiliary, loss = self.network.auxiliary, self.network.blueprint.auxiliary
        if auxiliary is None or loss is None or self.reached is None:
            return features, 0.0
        with torch.set_grad_enabled(auxiliary.needs_next_features):  # through that one step
            next_features, _ = self.network.features(taken(self.reached, rows), states, np.zeros(rows.shape, bool))
        with torch.no_grad():
            bootstrap = auxiliary.bootstrap(
                next_features, self.network.outputs(next_features).mT[..., : self.space.count]
            )
        continues = (~taken(self.terminal, rows)).astype(np.float32)
        outcome = map(self.network.tensor, (taken(self.actions, rows), taken(self.rewards, rows), continues))
        random = np.array([generator.integers(2**64, size=1, dtype=np.uint64) for generator in self.generators])
        following = next_features if auxiliary.needs_next_features else None
        transitions = Batch(features, following, bootstrap, *outcome, seen, updates, random)  # type: ignore[call-arg, arg-type]
        return features, loss.weight * auxiliary.loss(transitions)


def taken(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Of an array (environments, steps, ...)."""
    return array.reshape(-1, *array.shape[2:]).take(rows, axis=0)
