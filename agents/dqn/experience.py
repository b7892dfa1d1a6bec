"""A population's environments, its choice of actions, and its replay."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from repscope.envs.grid import Rules, World, first_state, move
from repscope.envs.history import History
from repscope.seeding import below, uniform
from repscope.simd import inlined, inner


class Transitions(NamedTuple):
    """Each is (agents, rows), and the states may have more axes."""

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    continues: np.ndarray  # 0 where the next state is terminal, and 1 elsewhere, a time-out included

    @classmethod
    def zeros(cls, rows: int, like: np.ndarray, action_type: type = np.int64) -> Transitions:
        """Room for `rows` transitions between states such as `like` (agents, 1, ...)."""
        shape = len(like), rows
        states, next_states = (np.zeros(shape + like.shape[2:], like.dtype) for _ in range(2))
        return cls(states, np.zeros(shape, action_type), np.zeros(shape, "f4"), next_states, np.zeros(shape, "f4"))


class Environments(Protocol):
    """One environment per agent. `step` fills `last` and `ended`, and restarts the episodes that ended."""

    states: np.ndarray  # (agents, 1, ...)
    last: Transitions  # one row
    ended: np.ndarray

    def step(self) -> None:
        """Take the actions in `last.actions`."""

    def checkpoint(self) -> dict[str, np.ndarray]: ...

    def restore(self, arrays: dict[str, np.ndarray]) -> None: ...

    def kept_histories(self) -> list[History]: ...


class GridEnvironments:
    def __init__(self, world: World, random: np.ndarray) -> None:
        self.rules, self.random = world.rules, random
        self.states = np.array([[first_state(self.rules, own)] for own in random])
        self.last, self.ended = Transitions.zeros(1, self.states), np.zeros(len(random), np.bool_)
        self.ages = np.zeros(len(random), np.int64)

    def step(self) -> None:
        _step_grids(self.rules, self.random, self.states, self.ages, self.last, self.ended)

    def checkpoint(self) -> dict[str, np.ndarray]:
        return {"states": self.states, "ages": self.ages, "random": self.random}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        for name, own in self.checkpoint().items():
            own[:] = arrays[name]

    def kept_histories(self) -> list[History]:
        return []


@inner
def _step_grids(
    rules: Rules, random: np.ndarray, states: np.ndarray, ages: np.ndarray, last: Transitions, ended: np.ndarray
) -> None:
    for agent in range(len(states)):
        state, reward, terminal = move(rules, states[agent, 0], last.actions[agent, 0])
        last.states[agent, 0], last.next_states[agent, 0] = states[agent, 0], state
        last.rewards[agent, 0], last.continues[agent, 0] = reward, not terminal
        ages[agent] += 1
        ended[agent] = terminal or ages[agent] >= rules.time_limit
        if ended[agent]:
            state, ages[agent] = first_state(rules, random[agent]), 0
        states[agent, 0] = state


class SeenThrough:
    """Environments whose states are a frozen trunk's features, so that each is computed once and replayed."""

    def __init__(self, source: Environments, features: Callable[[np.ndarray], np.ndarray]) -> None:
        self.source, self.features, self.ended = source, features, source.ended
        self.states = features(source.states)
        self.last = source.last

    def step(self) -> None:
        self.source.step()
        reached = self.features(self.source.last.next_states)
        self.last = self.source.last._replace(states=self.states, next_states=reached)
        self.states = self.features(self.source.states) if self.ended.any() else reached

    def checkpoint(self) -> dict[str, np.ndarray]:
        return self.source.checkpoint()

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.source.restore(arrays)
        self.states = self.features(self.source.states)

    def kept_histories(self) -> list[History]:
        return self.source.kept_histories()


@inner
def choose(values: np.ndarray, epsilon: float, random: np.ndarray, actions: np.ndarray) -> None:
    """Epsilon-greedy `actions` (agents, 1) for `values` (agents, 1, actions), with ties broken at random."""
    for agent in range(len(values)):
        own, best, ties = values[agent, 0], 0, 1
        if uniform(random[agent]) < epsilon:
            best = below(random[agent], len(own))
        else:
            for action in range(1, len(own)):
                if own[action] > own[best]:
                    best, ties = action, 1
                elif own[action] == own[best]:
                    ties += 1
                    best = action if below(random[agent], ties) == 0 else best
        actions[agent, 0] = best


class Replay:
    """A ring of each agent's latest transitions. A grid world's takes 26 bytes per step."""

    def __init__(
        self, capacity: int, batch: int, like: np.ndarray, random: np.ndarray, are_binary: bool = False
    ) -> None:
        self.ring = Transitions.zeros(capacity, like.astype(bool) if are_binary else like, np.int16)
        self.batch = Transitions.zeros(batch, like)
        self.random, self._rows = random, (_with_flat_states(self.ring), _with_flat_states(self.batch))

    def add_and_sample(self, last: Transitions, added_before: int) -> Transitions:
        """Draw with replacement, the newest transition included. The next call reuses the arrays."""
        _add_and_sample(_with_flat_states(last), *self._rows, added_before, self.random)
        return self.batch


def _with_flat_states(transitions: Transitions) -> Transitions:
    states, actions, rewards, next_states, continues = transitions
    shape = *actions.shape, -1
    return Transitions(states.reshape(shape), actions, rewards, next_states.reshape(shape), continues)


@inner
def _add_and_sample(last: Transitions, ring: Transitions, batch: Transitions, added: int, random: np.ndarray) -> None:
    agents, capacity = ring.actions.shape
    for agent in range(agents):
        _copy(last, 0, ring, added % capacity, agent)
        for row in range(batch.actions.shape[1]):
            _copy(ring, below(random[agent], min(added + 1, capacity)), batch, row, agent)


@inlined
def _copy(source: Transitions, at: int, target: Transitions, to: int, agent: int) -> None:
    target.actions[agent, to], target.rewards[agent, to] = source.actions[agent, at], source.rewards[agent, at]
    target.continues[agent, to] = source.continues[agent, at]
    _copy_state(source.states[agent, at], target.states[agent, to])
    _copy_state(source.next_states[agent, at], target.next_states[agent, to])


@inlined
def _copy_state(source: np.ndarray, target: np.ndarray) -> None:
    for j in range(len(source)):
        target[j] = source[j]
