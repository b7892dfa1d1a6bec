"""Any Gymnasium environment with discrete actions, with its observations as the networks take them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from repscope.errors import InputError
from repscope.plugins import users_fault
from repscope.seeding import generator_states, restore_generators


@dataclass
class Source:
    """Makes the environment. An image becomes (rows, columns, channels), and any other observation a flat vector."""

    name: str
    factory: Callable[..., Any] | None = None  # by default, `name` is a registered id
    options: dict[str, Any] = field(default_factory=dict)
    time_limit: int = 10_000

    def __post_init__(self) -> None:
        with self.make() as env:
            self.space, actions = env.observation_space, env.action_space
        if not isinstance(actions, gym.spaces.Discrete):
            raise InputError(f"{self.name} has the actions {actions}. Only Discrete actions can be trained.")
        if not self.space.is_np_flattenable:
            raise InputError(f"{self.name} observes {self.space}, which has no fixed size. Observe a Box or Discrete.")
        self.actions, self.first_action = int(actions.n), int(actions.start)
        shape = self.space.shape if isinstance(self.space, gym.spaces.Box) else ()
        self.is_image = len(shape) == 3 or (len(shape) == 2 and self.space.dtype == np.uint8)
        self.channels_first = len(shape) == 3 and shape[0] <= 4 < shape[2]
        self.shape = self.encode(self.space.sample()).shape

    def make(self) -> gym.Env:
        with users_fault(self.name):
            env = self.factory(**self.options) if self.factory else gym.make(self.name, **self.options)
        if not isinstance(env, gym.Env):
            raise InputError(f"{self.name} returned {type(env).__name__}. It must return a gymnasium.Env.")
        return env

    def encode(self, observation: Any) -> np.ndarray:
        """A copy for storing. An image of bytes stays bytes."""
        if self.is_image:
            image = np.array(observation, np.uint8 if self.space.dtype == np.uint8 else np.float32)
            return np.moveaxis(image, 0, 2) if self.channels_first else np.atleast_3d(image)
        flat = observation if isinstance(self.space, gym.spaces.Box) else gym.spaces.flatten(self.space, observation)
        return np.array(flat, np.float32).ravel()


def as_input(stored: np.ndarray) -> np.ndarray:
    """Stored observations as float32, with bytes scaled to [-1, 1]."""
    return stored / np.float32(127.5) - np.float32(1) if stored.dtype == np.uint8 else stored


class Outcome(NamedTuple):
    """Of one step of every environment."""

    reached: np.ndarray  # the observations that the actions led to, before any restart
    rewards: np.ndarray
    terminal: np.ndarray
    ended: np.ndarray


class Environments:
    """One per generator. Each episode starts from a drawn seed, so that its seed and actions are its whole state."""

    def __init__(self, source: Source, generators: Sequence[np.random.Generator]) -> None:
        self.source, self.generators, count = source, generators, len(generators)
        self.envs = [source.make() for _ in generators]
        self.observations = np.zeros((count, *source.shape), source.encode(source.space.sample()).dtype)
        self.infos: list[dict[str, Any]] = [{}] * count  # what each environment said of its current observation
        self.histories: list[list[int]] = [[] for _ in generators]  # the seed, and then the actions
        self.restart(range(count))

    def restart(self, indices: Any) -> None:
        with users_fault(self.source.name):
            for index in indices:
                self._reset(index, int(self.generators[index].integers(2**31)))

    def _reset(self, index: int, seed: int) -> None:
        observation, self.infos[index] = self.envs[index].reset(seed=seed)
        self.observations[index], self.histories[index] = self.source.encode(observation), [seed]

    def _step(self, index: int, action: int) -> tuple[float, bool, bool]:
        observation, reward, terminal, truncated, self.infos[index] = self.envs[index].step(
            action + self.source.first_action
        )
        self.observations[index] = self.source.encode(observation)
        self.histories[index].append(action)
        return float(reward), terminal, terminal or truncated or len(self.histories[index]) > self.source.time_limit

    def step(self, actions: np.ndarray) -> Outcome:
        """Episodes that end start again at once."""
        with users_fault(self.source.name):
            rewards, terminal, ended = np.array([self._step(*pair) for pair in enumerate(actions.tolist())]).T
        outcome = Outcome(self.observations.copy(), rewards.astype(np.float32), terminal > 0, ended > 0)
        if ended.any():
            self.restart(np.flatnonzero(ended))
        return outcome

    def checkpoint(self) -> dict[str, np.ndarray]:
        histories = {"histories": np.concatenate(self.histories), "lengths": np.array(list(map(len, self.histories)))}
        return histories | {"resets": generator_states(self.generators)}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        restore_generators(self.generators, arrays["resets"])
        for index, history in enumerate(np.split(arrays["histories"], arrays["lengths"].cumsum()[:-1])):
            self._reset(index, int(history[0]))
            for action in history[1:].tolist():
                self._step(index, action)
