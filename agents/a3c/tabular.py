"""Compiled rollouts on a `TabularTask`. The encoder runs once on its few observations, and the steps look rows up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from repscope.agents.a3c.losses import Experience
from repscope.agents.actors.network import ActorNetwork
from repscope.agents.actors.stepping import Stepper, forward, greedy, sample
from repscope.agents.networks.core_kernels import Trace, carry
from repscope.envs.tabular import TabularTask
from repscope.seeding import generator_states, restore_generators
from repscope.simd import inner


class Recording(NamedTuple):
    features: np.ndarray  # (agents, visits, units)
    rewards: np.ndarray  # (agents, visits): earned since the visit before


class _Steps(NamedTuple):
    """Per agent and step."""

    actions: np.ndarray
    rewards: np.ndarray
    next_values: np.ndarray


class _Tables(NamedTuple):
    next_state: np.ndarray
    reward: np.ndarray
    shown: np.ndarray
    visit: np.ndarray

    @classmethod
    def of(cls, task: TabularTask) -> _Tables:
        return cls(task.next_state, task.reward, task.shown, task.visit)


class TabularRollouts:
    """One environment for each agent of a population, and the core's state between updates."""

    def __init__(self, network: ActorNetwork, task: TabularTask, generators: Sequence[np.random.Generator], steps: int):
        self.network, self.tables, self.generators = network, _Tables.of(task), generators
        agents = len(generators)
        self.observations = np.tile(task.observations, (agents, 1, 1))
        self.state = np.zeros(agents, np.int64)
        self.memory = network.new_memory()[:, 0]
        self.trace = Trace.empty(np.zeros((agents, steps), bool), network.width)
        self.steps = _Steps(*(np.zeros((agents, steps), kind) for kind in (np.int64, np.float32, np.float32)))
        self.draws = np.empty((agents, steps))

    def restart(self, agents: np.ndarray) -> None:
        self.state[agents], self.memory[agents] = 0, 0

    def checkpoint(self) -> dict[str, np.ndarray]:
        return {"state": self.state, "core": self.memory, "generators": generator_states(self.generators)}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.state[:], self.memory[:] = arrays["state"], arrays["core"]
        restore_generators(self.generators, arrays["generators"])

    def experience(self, updates: int) -> Experience:
        """Act for one update's worth of steps, sampling from the policy. The arrays are reused by the next call."""
        for generator, draws in zip(self.generators, self.draws, strict=True):
            generator.random(out=draws)
        drive, stepper = self.network.padded_drive(self.observations), self.network.stepper()
        rows = drive.detach().numpy()
        _act(
            self.tables, stepper, rows, self.draws, self.state, self.memory, self.trace, self.steps, *_scratch(stepper)
        )
        return Experience(self.network.along(self.trace, drive), *self.steps, self.trace.ended)


@torch.no_grad()
def record(network: ActorNetwork, task: TabularTask) -> Recording:
    """One greedy episode of each agent: the core's output at every visit."""
    agents = network.parameters.agents
    drive = network.padded_drive(np.tile(task.observations, (agents, 1, 1))).numpy()
    shape, stepper = (agents, task.visits), network.stepper()
    recording = Recording(np.zeros((*shape, network.width), np.float32), np.zeros(shape, np.float32))
    _record(_Tables.of(task), stepper, drive, recording, *_scratch(stepper))
    return recording


def _scratch(stepper: Stepper) -> tuple[np.ndarray, np.ndarray]:
    _, width, outputs = stepper.head_weight.shape
    return np.zeros((8, width), np.float32), np.zeros(outputs, np.float32)


@inner
def _act(
    task: _Tables,
    net: Stepper,
    drive: np.ndarray,
    draws: np.ndarray,
    states: np.ndarray,
    memories: np.ndarray,
    trace: Trace,
    steps: _Steps,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    actions, length = task.reward.shape[1], draws.shape[1]
    for agent in range(len(states)):
        state, memory = states[agent], memories[agent]
        for t in range(length + 1):
            row = task.shown[state]
            # The pass after the last step only values the state that the rollout stops in.
            after, gates = (trace.after[agent, t], trace.gates[agent, t]) if t < length else (scratch[:2], scratch[4:])
            forward(net, agent, drive[agent, row], memory, after, gates, out)
            if t > 0:
                steps.next_values[agent, t - 1] = 0 if trace.ended[agent, t - 1] else out[actions]
            if t == length:
                break
            action = sample(out[:actions], draws[agent, t])
            trace.row[agent, t], trace.ended[agent, t] = row, task.next_state[state, action] < 0
            steps.actions[agent, t], steps.rewards[agent, t] = action, task.reward[state, action]
            carry(memory, trace.before[agent, t])
            carry(after, memory)
            state = task.next_state[state, action]
            if state < 0:
                state = 0
                memory[:] = 0
        states[agent] = state


@inner
def _record(
    task: _Tables, net: Stepper, drive: np.ndarray, recording: Recording, scratch: np.ndarray, out: np.ndarray
) -> None:
    memory, after, gates = scratch[:2], scratch[2:4], scratch[4:]
    for agent in range(len(drive)):
        memory[:] = 0
        state, earned = 0, 0.0
        while state >= 0:
            forward(net, agent, drive[agent, task.shown[state]], memory, after, gates, out)
            carry(after, memory)
            action, visit = greedy(out[: task.reward.shape[1]]), task.visit[state]
            earned += task.reward[state, action]
            if visit >= 0:
                for unit in range(recording.features.shape[2]):
                    recording.features[agent, visit, unit] = after[0, unit]
                recording.rewards[agent, visit], earned = earned, 0.0
            state = task.next_state[state, action]
