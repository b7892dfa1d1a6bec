"""Put data sets on one time axis."""

from collections.abc import Sequence
from copy import copy
from functools import reduce

import numpy as np

from repscope.analysis.alignment import Unanswerable
from repscope.analysis.labels import codes_of, numbered, places_within
from repscope.analysis.representations import Data, Representations
from repscope.analysis.time_courses import course_and_step, shared_steps
from repscope.analysis.trial_order import with_trial_places


def with_time_axis(data: Representations) -> Representations:
    """Conditions named left@0, left@1, ... become steps of one. A trial is the k-th visit to each of its steps."""
    courses, steps = course_and_step(data.condition)
    if data.x.ndim == 3 or courses is data.condition:
        return data
    data = with_trial_places(data)
    trials = numbered(zip(courses.tolist(), places_within(codes_of(data.condition)).tolist(), strict=True))
    first_rows = np.unique(trials, return_index=True)[1]
    time, columns = np.unique(steps, return_inverse=True)
    folded = data.take(first_rows)
    folded.condition, folded.time = courses[first_rows], time.astype(np.float64)
    folded.x = np.full((len(first_rows), len(time), len(data.units)), np.nan)
    folded.x[trials, columns] = data.x
    for role in ("stratum", "target"):
        labels = getattr(data, role)
        if labels is not None and (labels != labels[first_rows][trials]).any():
            setattr(folded, role, None)  # it names the step, and not the trial
    return folded


def has_time_axis(data: Data) -> bool:
    return isinstance(data, Representations) and data.x.ndim == 3


def on_shared_times(sets: Sequence[Data]) -> tuple[list[Data], np.ndarray | None, list[str]]:
    """The data cut to the steps that all with a time axis have, those steps' times, and a note on any loss."""
    folded = [with_time_axis(data) if isinstance(data, Representations) else data for data in sets]
    timed = {index: data for index, data in enumerate(folded) if isinstance(data, Representations) and data.x.ndim == 3}
    if not timed:
        return folded, None, []
    steps = shared_steps(list(timed.values()))
    shared = reduce(np.intersect1d, steps)
    if not len(shared):
        raise Unanswerable("The data sets share no time. Count time from the same event in each.")
    clocks = [data.times()[np.isin(places, shared)] for data, places in zip(timed.values(), steps, strict=True)]
    times = next((clock for clock in clocks if not np.array_equal(clock, shared)), clocks[0])
    for (index, data), places in zip(timed.items(), steps, strict=True):
        folded[index] = cut = copy(data)
        cut.x, cut.time = data.x if len(places) == len(shared) else data.x[:, np.isin(places, shared)], times
    lost = any(len(places) > len(shared) for places in steps)
    return folded, times, [f"Kept the {len(shared)} time steps that every data set has."] * lost


def fullest_window(recorded: np.ndarray) -> slice:
    """The run of steps with the most values in trials that have all of it. `recorded` is (trials, steps)."""
    run, most, window = np.zeros(len(recorded), np.int64), 0, slice(0, 1)
    for step, present in enumerate(recorded.T):
        run = (run + 1) * present
        values = np.bincount(run)[::-1].cumsum()[::-1] * np.arange(run.max() + 1)
        if values.max() > most:
            most, window = int(values.max()), slice(step + 1 - int(values.argmax()), step + 1)
    return window
