"""A task's actions: one of several choices, or a vector of numbers."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from repscope.errors import InputError


class Actions:
    """A choice is counted from 0. A vector is flat, and in the task's units unless a name says `scaled`."""

    def __init__(self, task: str, space: Any) -> None:
        self.space = space
        self.are_continuous = isinstance(space, gym.spaces.Box) and np.issubdtype(space.dtype, np.floating)
        if self.are_continuous:
            self.count = math.prod(self.space.shape)
            self.low, self.high = (bound.ravel().astype(np.float32) for bound in (self.space.low, self.space.high))
            # A Box often marks an open end with the largest float.
            is_bounded = (np.maximum(abs(self.low), abs(self.high)) < 1e30) & (self.low < self.high)
            low, high = np.where(is_bounded, self.low, -1), np.where(is_bounded, self.high, 1)
            self.centre, self.radius = (low + high) / 2, (high - low) / 2
        elif isinstance(space, gym.spaces.Discrete):
            self.count, self.first = int(space.n), int(space.start)
        else:
            raise InputError(
                f"{task} has the actions {space}, which no learner takes. All take a Discrete, and ppo and supervised "
                "also a Box of floats. Convert them with gymnasium.wrappers.TransformAction."
            )

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Actions) and other.are_continuous == self.are_continuous
        return is_alike and other.count == self.count  # type: ignore[attr-defined]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one action."""
        return (self.count,) * self.are_continuous

    def unscaled(self, scaled: np.ndarray) -> np.ndarray:
        """From -1 to 1 spans the bounds. A diverged agent's NaN must not reach the task, and be blamed on it."""
        return np.clip(self.centre + self.radius * np.nan_to_num(scaled, posinf=0, neginf=0), self.low, self.high)

    def scaled(self, vectors: Any) -> np.ndarray:
        return (np.asarray(vectors, np.float32) - self.centre) / self.radius

    def random(self, generator: np.random.Generator, size: int) -> np.ndarray:
        if self.are_continuous:
            return self.unscaled(generator.uniform(-1, 1, (size, self.count)).astype(np.float32))
        return generator.integers(self.count, size=size)

    def for_step(self, action: Any) -> Any:
        """One action, as the task's `step` takes it."""
        if self.are_continuous:
            return np.array(action, self.space.dtype).reshape(self.space.shape)
        return action + self.first
