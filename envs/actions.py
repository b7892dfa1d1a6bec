"""A task's actions: one of several choices, or a vector of numbers."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from repscope.errors import InputError
from repscope.simd import inner, kernel


class Actions:
    """A choice is counted from 0. A vector is flat, and in the task's units unless a name says `scaled`."""

    def __init__(self, task: str, space: Any) -> None:
        self.space = space
        self.are_continuous = isinstance(space, gym.spaces.Box) and np.issubdtype(space.dtype, np.floating)
        if self.are_continuous:
            self.count = math.prod(self.space.shape)
            lowest, highest = (bound.ravel().astype(np.float32) for bound in (self.space.low, self.space.high))
            # A Box often marks an open end with the largest float.
            is_bounded = (np.maximum(abs(lowest), abs(highest)) < 1e30) & (lowest < highest)
            low, high = np.where(is_bounded, lowest, -1), np.where(is_bounded, highest, 1)
            self.centre, self.radius = (low + high) / 2, (high - low) / 2
            self.bounds = np.stack([self.centre, self.radius, lowest, highest])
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
        """Of rows of vectors. From -1 to 1 spans the bounds."""
        return _unscaled(self.bounds, np.ascontiguousarray(scaled, np.float32))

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


@inner
def unscale_into(bounds: np.ndarray, scaled: np.ndarray, out: np.ndarray) -> None:
    """A diverged agent's NaN must not reach the task, and be blamed on it."""
    for at in range(len(scaled)):
        offset = bounds[1, at] * scaled[at] if np.isfinite(scaled[at]) else np.float32(0)
        out[at] = min(max(bounds[0, at] + offset, bounds[2, at]), bounds[3, at])


@kernel
def _unscaled(bounds: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    out = np.empty_like(scaled)
    for row in range(len(scaled)):
        unscale_into(bounds, scaled[row], out[row])
    return out
