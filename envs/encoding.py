"""Observations as the networks take them: an image (rows, columns, channels), a flat vector, or both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from repscope.envs.actions import Actions
from repscope.envs.spaces import Part
from repscope.errors import InputError

Channels = Literal["first", "last"]
_LARGEST_CODE = 63  # bytes that stay this low are codes, such as Minigrid's, and scaling would squeeze them together
_FEW_CHANNELS = 4


def as_input(stored: np.ndarray) -> np.ndarray:
    """Stored observations as float32. Only pixels are stored as bytes, and they are scaled to [-1, 1]."""
    return stored / np.float32(127.5) - np.float32(1) if stored.dtype == np.uint8 else stored


@dataclass(frozen=True)
class Reading:
    """How one part of an observation is read."""

    part: Part
    pixels: bool = False
    axes: tuple[int, ...] = ()  # of an image: the axis of its rows, that of its columns, and then the others

    @property
    def shape(self) -> tuple[int, ...]:
        if not self.axes:
            return (gym.spaces.flatdim(self.part.space),)
        rows, columns, *channels = (self.part.space.shape[axis] for axis in self.axes)  # type: ignore[index]
        return rows, columns, math.prod(channels)

    def __str__(self) -> str:
        kind = "an image of {} rows, {} columns and {} channel(s)" if self.axes else "{} number(s)"
        return f"{self.part.name} as {kind.format(*self.shape)}" + ", scaled from 0..255 to -1..1" * self.pixels


class Encoding:
    """Images of the largest size are stacked as channels. The other parts follow, flattened, `beside` the image.

    Last come `fed_back` numbers: the last action, one-hot or scaled, and the last reward. An episode starts with zeros.
    """

    def __init__(self, readings: Sequence[Reading], fed_back: int = 0) -> None:
        size = max((reading.shape[:2] for reading in readings if reading.axes), key=math.prod, default=None)
        self.images = [reading for reading in readings if reading.shape[:2] == size]
        self.others = [Reading(reading.part, reading.pixels) for reading in readings if reading.shape[:2] != size]
        self.image = (*size, sum(reading.shape[2] for reading in self.images)) if size else ()
        numbers = sum(reading.shape[0] for reading in self.others)
        self.fed_back, self.observed = fed_back, numbers + (math.prod(self.image) if self.image else 0)
        self.beside = numbers + fed_back if self.image else 0
        self.shape = (self.observed + fed_back,) if numbers + fed_back else self.image
        are_pixels = all(reading.pixels for reading in readings) and not fed_back
        self.dtype = np.dtype(np.uint8 if are_pixels else np.float32)
        self.is_binary = all(reading.part.space.dtype == bool for reading in readings) and not fed_back
        self._only = (self.images + self.others)[0] if len(readings) == 1 and not fed_back else None
        part = readings[0].part
        is_box = isinstance(part.space, gym.spaces.Box) and not part.path
        self.is_plain = is_box and not self.image and not readings[0].pixels

    def write(self, observation: Any, row: np.ndarray) -> None:
        """Into an array of this `shape` and `dtype`."""
        # A plain vector goes straight in, as such a task's step may take only microseconds.
        is_ready = self.is_plain and getattr(observation, "shape", None) == (self.observed,)
        row[: self.observed] = observation if is_ready else self._encoded(observation)

    def feed_back(self, rows: np.ndarray, space: Actions, actions: Any, rewards: Any) -> None:
        """Into one row, or into a row for each of several actions."""
        if self.fed_back:
            rows[..., self.observed : -1] = (
                space.scaled(actions) if space.are_continuous else _one_hot(space.count)[actions]
            )
            rows[..., -1] = rewards

    def feed_back_nothing(self, rows: np.ndarray) -> None:
        if self.fed_back:
            rows[..., self.observed :] = 0

    def _encoded(self, observation: Any) -> np.ndarray:
        if self._only:
            return _read(self._only, observation).reshape(self.shape)
        vectors = [self._in_stored_type(_read(reading, observation)).ravel() for reading in self.others]
        if self.images:
            planes = [_read(reading, observation).reshape(*self.image[:2], -1) for reading in self.images]
            vectors.insert(0, np.dstack([self._in_stored_type(plane) for plane in planes]).ravel())
        return np.concatenate(vectors).reshape(-1 if self.fed_back else self.shape)

    def _in_stored_type(self, values: np.ndarray) -> np.ndarray:
        return values if self.dtype == np.uint8 else as_input(values)

    def __str__(self) -> str:
        fed_back = f"; and the last action and reward as {self.fed_back} numbers" * bool(self.fed_back)
        return "; ".join(map(str, self.images + self.others)) + fed_back


@cache
def _one_hot(count: int) -> np.ndarray:
    return np.eye(count, dtype=np.float32)


def _read(reading: Reading, observation: Any) -> np.ndarray:
    space, value = reading.part.space, reading.part.of(observation)
    if not isinstance(space, gym.spaces.Box):
        value = gym.spaces.flatten(space, value)
    values = np.asarray(value, np.uint8 if reading.pixels else np.float32)
    return values.reshape(space.shape).transpose(reading.axes) if reading.axes else values  # type: ignore[arg-type]


def choose_reading(part: Part, samples: Sequence[Any], stacked: bool, channels: Channels | None) -> Reading:
    """`samples` are whole observations. In `stacked` ones, the first axis is known to count frames."""
    space = part.space
    if not isinstance(space, gym.spaces.Box) or len(space.shape) < 2:
        return Reading(part)
    could_be_pixels = space.dtype == np.uint8 and space.high.max() == 255
    pixels = bool(could_be_pixels and max(np.max(part.of(sample)) for sample in samples) > _LARGEST_CODE)
    shape = space.shape
    if len(shape) == 2:
        return Reading(part, pixels, (0, 1) if pixels and not stacked and min(shape) > _FEW_CHANNELS else ())
    if len(shape) == 3:
        first = (channels or ("first" if stacked else _channels_of(part, shape))) == "first"
        return Reading(part, pixels, (1, 2, 0) if first else (0, 1, 2))
    if len(shape) == 4 and (stacked or shape[0] <= sorted(shape)[1]):
        first = (channels or _channels_of(part, shape[1:])) == "first"
        return Reading(part, pixels, (2, 3, 0, 1) if first else (1, 2, 0, 3))
    return Reading(part, pixels)


def _channels_of(part: Part, shape: tuple[int, ...]) -> Channels:
    """An axis looks like channels if it is short, and if the other two make a square."""
    first = (shape[0] <= _FEW_CHANNELS) + (shape[1] == shape[2])
    last = (shape[2] <= _FEW_CHANNELS) + (shape[0] == shape[1])
    if first == last:
        raise InputError(
            f"its {part.name} has the shape {part.space.shape}, which may be {shape[0]} channels of {shape[1]} x "
            f"{shape[2]}, or {shape[2]} channels of {shape[0]} x {shape[1]}. Set env.channels to first or last."
        )
    return "first" if first > last else "last"


def format_1_reading(space: gym.Space) -> Reading:
    """What the agents that were stored in format 1 were trained on."""
    shape, is_bytes = space.shape if isinstance(space, gym.spaces.Box) else (), space.dtype == np.uint8
    if len(shape) == 3:
        return Reading(Part(space), is_bytes, (1, 2, 0) if shape[0] <= 4 < shape[2] else (0, 1, 2))
    return Reading(Part(space), True, (0, 1)) if len(shape) == 2 and is_bytes else Reading(Part(space))
