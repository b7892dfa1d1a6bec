"""Simulated recordings with two task variables and a time axis, and systems whose dynamics are known."""

from dataclasses import dataclass

import numpy as np

from benchmarks.calibration.designs import Generator, slow_series, smooth
from repscope.analysis import Representations, join
from repscope.analysis.labels import places_within

VARIABLES = ("side", "size")
STEPS, ONSET = 6, 3


@dataclass(frozen=True)
class Task:
    """Two sides times some sizes. Noise has a standard deviation of 1, and is smooth in time and shared among units."""

    counts: tuple[int, ...] = (40, 8, 12, 24)  # by side, then by size: the two variables are correlated
    units: int = 24
    sessions: int = 1
    lacking: int = 0  # how many conditions each session lacks
    animals: int = 1
    drift: float = 0.0
    block: int = 0  # how many trials of one side are run together, if any
    in_rounds: bool = False  # each holds every condition once, in a new order
    is_sorted: bool = False  # by condition, without trial numbers
    spikes: bool = False

    def labels(self) -> np.ndarray:
        return np.array([f"{side}/{size}" for side in "LR" for size in range(len(self.counts) // 2)])

    def tuning(self, generator: Generator, side: float, size: float, mixed: float = 0.0) -> np.ndarray:
        """(conditions, steps, units). The variables act from the onset on, beside a course that all share."""
        sizes, after = len(self.counts) // 2, (np.arange(STEPS) >= ONSET)[:, None]
        parts = [
            scale * generator.normal(size=(*shape, 1, self.units))
            for scale, shape in ((side, (2, 1)), (size, (1, sizes)), (mixed, (2, sizes)))
        ]
        course = 0.5 * smooth(generator.normal(size=(1, STEPS, self.units)), 1)
        return course + sum(parts).reshape(2 * sizes, 1, self.units) * after

    def sample(self, tuning: np.ndarray, generator: Generator) -> Representations:
        parts = [self._session(part, generator) for part in np.array_split(tuning, self.sessions, axis=2)]
        return parts[0] if len(parts) == 1 else join(parts, subjects=["one"] * len(parts))[0]

    def record(self, generator: Generator, side: float, size: float, mixed: float = 0.0) -> list[Representations]:
        return [self.sample(self.tuning(generator, side, size, mixed), generator) for _ in range(self.animals)]

    def _session(self, tuning: np.ndarray, generator: Generator) -> Representations:
        counts = np.array(self.counts)
        counts[generator.permutation(len(counts))[: self.lacking]] = 0
        condition = generator.permutation(np.repeat(np.arange(len(counts)), counts))
        if self.in_rounds:
            condition = condition[np.lexsort((generator.random(len(condition)), places_within(condition)))]
        if self.block:
            is_right = condition >= len(counts) // 2
            turn = np.where(is_right, is_right.cumsum(), (~is_right).cumsum()) - 1
            condition = condition[np.lexsort((is_right, turn // self.block))]
        shape = (len(condition), *tuning.shape[1:])
        noise = smooth(generator.normal(size=shape) + 0.5 * generator.normal(size=(*shape[:2], 1)), 1)
        x = tuning[condition] + noise
        if self.spikes:
            x = generator.poisson(np.exp(tuning[condition]))
        if self.drift:
            walk = slow_series(len(x), shape[2], 1, generator)
            x = x + self.drift * ((walk - walk.mean(axis=0)) / walk.std(axis=0))[:, None]
        rows = np.argsort(condition, kind="stable") if self.is_sorted else np.arange(len(x))
        return Representations(x[rows], self.labels()[condition[rows]], visit=None if self.is_sorted else rows)


def rotating(turns: tuple[float, ...], starts: np.ndarray, steps: int, decay: float = 1.0) -> np.ndarray:
    """States (conditions, steps, 2 per turn) that go round in planes by `turns` radians a step, from complex starts."""
    states = starts[:, None] * (decay * np.exp(1j * np.array(turns))) ** np.arange(steps)[:, None]
    return np.concatenate([states.real, states.imag], axis=2)
