"""Time within a trial. Step k of the condition "left" is the cell "left@k", and a condition's cells are its course."""

import re
from collections.abc import Sequence
from copy import copy

import numpy as np

from repscope.analysis.labels import numbered
from repscope.analysis.representations import Data, Rdm, Representations
from repscope.errors import InputError, listed

_CELL = re.compile(r"(.+)@(\d{1,9})")


def course_and_step(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's two parts. Unless all of them are cells, each is a course of one step."""
    if not _CELL.fullmatch(labels[0]):
        return labels, np.zeros(len(labels), np.int64)
    distinct, inverse = np.unique(labels, return_inverse=True)
    cells = [cell for label in distinct.tolist() if (cell := _CELL.fullmatch(label))]
    if len(cells) < len(distinct):
        return labels, np.zeros(len(labels), np.int64)
    return np.array([cell[1] for cell in cells])[inverse], np.array([int(cell[2]) for cell in cells])[inverse]


class Courses:
    """How a list of conditions falls into time courses. Without time, each condition is a course.

    Two courses are of one kind if they have the same steps in the same strata, so that one can stand for the other.
    """

    def __init__(self, conditions: Sequence[str], strata: np.ndarray) -> None:
        names, self.steps = course_and_step(np.array(conditions))
        self.codes, self.names = numbered(names.tolist()), list(dict.fromkeys(names.tolist()))
        by_course = np.lexsort((self.steps, self.codes))
        self.cells = np.split(by_course, np.bincount(self.codes).cumsum()[:-1])
        self.kinds = numbered((self.steps[cells].tobytes(), strata[cells].tobytes()) for cells in self.cells)
        self.has_time = len(self.cells) < len(conditions)

    def notes(self) -> list[str]:
        if not self.has_time:
            return []
        return [f"The conditions are {len(self.cells)} time courses. A relabelling moves each as a whole."]


def on_one_clock(references: list[Data], candidates: list[Data]) -> tuple[list[Data], list[str]]:
    """All the data with two axes, time steps having become cells, or features where only one side has them."""
    sets = references + candidates
    with_axis = [data for data in sets if isinstance(data, Representations) and data.x.ndim == 3]
    if not (all(map(_has_time, references)) and any(map(_has_time, candidates))):
        notes = [
            f"The other side has no time axis, so each time step of {data.name} counts as further units."
            for data in with_axis[:1]
        ]
        return [steps_as_units(data) if data in with_axis else data for data in sets], notes  # type: ignore[arg-type]
    steps = dict(zip(map(id, with_axis), shared_steps(with_axis), strict=True))
    sets = [_as_cells(data, steps[id(data)]) if id(data) in steps else data for data in sets]  # type: ignore[arg-type]
    every_step = np.unique(np.concatenate([course_and_step(data.condition)[1] for data in sets[: len(references)]]))
    notes = [f"{data.name} has no time axis, and is held constant over time." for data in sets if not _has_time(data)]
    return [data if _has_time(data) else _held_constant(data, every_step) for data in sets], notes


def _has_time(data: Data) -> bool:
    has_axis = isinstance(data, Representations) and data.x.ndim == 3
    return has_axis or course_and_step(data.condition)[0] is not data.condition


def shared_steps(sets: list[Representations]) -> list[np.ndarray]:
    """Each set's steps on one count: by their times where all give them, and else by position."""
    clocks = [np.round(data.times(), 9) for data in sets]
    timed = [clock for clock in clocks if not np.array_equal(clock, np.arange(len(clock)))]
    if len({len(clock) for clock in clocks}) <= 1 and all(np.array_equal(clock, timed[0]) for clock in timed):
        return [np.arange(len(clock)) for clock in clocks]
    times = np.unique(np.concatenate(clocks))
    steps = [np.searchsorted(times, clock) for clock in clocks]
    if all(data.time is not None for data in sets) and all((np.diff(places) == 1).all() for places in steps):
        return steps
    offers = "; ".join(f"{data.name} has {listed(clock, 4)}" for data, clock in zip(sets, clocks, strict=True))
    raise InputError(f"The time axes do not match: {offers}. Use one bin width, and give each side its `time`.")


def _as_cells(data: Representations, steps: np.ndarray) -> Representations:
    cells = _repeated(data, steps)
    cells.x, cells.time = data.x.reshape(-1, len(data.units)), None
    recorded = ~np.isnan(cells.x).all(axis=1)
    return cells if recorded.all() else cells.take(recorded)


def _held_constant(data: Data, steps: np.ndarray) -> Data:
    if isinstance(data, Representations):
        return _repeated(data, steps)
    zero_diagonal = copy(data)
    zero_diagonal.matrix = np.where(np.eye(len(data.matrix), dtype=bool), 0, data.matrix)
    repeated: Rdm = zero_diagonal.take(np.repeat(np.arange(len(data.matrix)), len(steps)))
    repeated.condition, repeated.labelled = _cell_labels(data.condition, steps), True
    return repeated


def _repeated(data: Representations, steps: np.ndarray) -> Representations:
    labels = copy(data)
    labels.x = data.x if data.x.ndim == 2 else data.x[:, 0, :0]
    repeated = labels.take(np.repeat(np.arange(len(data.x)), len(steps)))
    repeated.condition = _cell_labels(data.condition, steps)
    return repeated


def _cell_labels(conditions: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return np.strings.add(conditions[:, None], np.array([f"@{step}" for step in steps])).ravel()


def steps_as_units(data: Representations) -> Representations:
    flat, times = copy(data), data.x.shape[1]
    flat.x, flat.time = data.x.swapaxes(1, 2).reshape(len(data.x), -1), None
    flat.units = [f"{unit}@{step}" for unit in data.units for step in range(times)]
    for field, labels in data.unit_labels().items():
        setattr(flat, field, np.repeat(labels, times))
    return flat
