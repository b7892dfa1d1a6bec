"""Align trials to their events, and cut the window around each into bins. Nothing here knows a file format."""

from collections.abc import Sequence

import numpy as np

from repscope.analysis.labels import is_missing
from repscope.analysis.readers.clocks import SLACK, check_events, check_trials_apart
from repscope.analysis.readers.columns import crossed
from repscope.analysis.readers.options import Loaded, Options, check_size
from repscope.analysis.readers.records import Records
from repscope.analysis.readers.time_bins import TIME_DIGITS, over_time, smoothed
from repscope.errors import InputError, listed

NO_INTERVALS = np.empty((0, 2))


class Windows:
    """Each trial's windows in seconds, the trials that are still in, and notes on all that is left out.

    Where times count `within_trials`, the default event is their 0, and the caller checks the clock.
    """

    def __init__(
        self, trials: Records, units: Records, options: Options, invalid: np.ndarray, within_trials: bool = False
    ) -> None:
        self.trials, self.options, self.source, self.notes = trials, options, trials.source, list[str]()
        if options.window is None or not (options.align or within_trials):
            raise InputError(
                f"{self.source}: `repscope import` needs --align COLUMN, --window START STOP and --condition COLUMN. "
                f"The trials have {listed(trials.columns, 40)}, and the units {listed(units.columns, 20)}."
                f"{trials.elsewhere}"
            )
        self.window, self.bins = options.window, _bin_count(options.window, options.bin)
        self.origins = trials.times(options.spikes_from) if options.spikes_from else np.zeros(len(trials))
        self.events = np.column_stack([trials.times(name) for name in options.align] or [self.origins])
        self.events += trials.times(options.relative_to)[:, None] if options.relative_to else 0
        self.spans = self.events[..., None] + self.window  # (trials, events, 2)
        self._columns = _label_columns(trials, options)

        self.kept = trials.passing(options.trials, self.notes)
        lacking = ~np.isfinite(self.events).all(axis=1) | ~np.isfinite(self.origins)
        for column in (column for parts in self._columns.values() for column in parts):
            lacking |= _unlabelled(column)
        self.leave_out(lacking, "that lack an event or a label")
        self.leave_out((time_within(invalid, self.spans) > SLACK).any(axis=1), "with a window in invalid_times")
        if not within_trials:
            check_trials_apart(trials, self.kept, self.events)
            check_events(trials, self.kept, self.events, options)

    def leave_out(self, mask: np.ndarray | np.bool, which: str) -> None:
        if (lost := self.kept & mask).any():
            self.notes.append(f"{self.source}: left out the trials {which}: {listed(self.trials['id'][lost], 40)}.")
        self.kept = self.kept & ~mask
        if not self.kept.any():
            raise InputError(
                f"{self.source}: no trial is left without those {which}. Check --align, --window and the labels."
            )

    def empty_activity(self, units: int) -> np.ndarray:
        """(kept trials, events, bins, units)."""
        shape = int(self.kept.sum()), self.events.shape[1], self.bins, units
        check_size(float(np.prod(shape, dtype=float)), self.source)
        return np.empty(shape)

    def edges(self) -> np.ndarray:
        """(kept trials, events, bins + 1)."""
        return self.events[self.kept][..., None] + np.linspace(*self.window, self.bins + 1)

    def loaded(self, activity: np.ndarray, units: Sequence[str], subject: str | None, done: str) -> Loaded:
        """`activity` is as `empty_activity` gives it. `done` says how it was filled."""
        options, kept, source = self.options, self.kept, self.source
        start, width = self.window[0], (self.window[1] - self.window[0]) / self.bins
        by_event = smoothed(np.moveaxis(activity, -1, 1), options.smooth / width, source)
        courses = by_event.reshape(len(activity), len(units), -1)
        self.notes.append(
            f"{source}: {done} of {len(units)} units in {kept.sum()} of {len(kept)} trials, in {self.bins} bin(s) of "
            f"{width:g} s from {start:g} s around {listed(options.align) or options.spikes_from or 'time 0'}."
        )
        times = np.round(start + width * np.arange(courses.shape[-1]), TIME_DIGITS) + 0
        if len(options.align) > 1 and options.bins_as in (None, "time"):
            self.notes.append(f"{source}: the events' windows follow one another, and time runs on from the first.")
        labels = {
            role: crossed([column[kept] for column in parts], role, source) for role, parts in self._columns.items()
        }
        labels["visit"] = self.trials["id"][kept]
        if subject:
            labels["subject"] = np.array(subject)
        return Loaded(over_time(courses, times, labels, units, options, source), self.notes, list(self.trials.columns))


def places_of_edges(ordered: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How many of the `ordered` times lie before each edge. One that only rounding puts before it is on it."""
    return np.searchsorted(ordered, edges - np.maximum(10.0**-TIME_DIGITS, 4 * np.spacing(np.abs(edges))))


def _label_columns(trials: Records, options: Options) -> dict[str, list[np.ndarray]]:
    """By role, the columns to cross."""
    columns = {} if options.is_series else {"condition": [trials[name] for name in options.condition.split(",")]}
    for role, names in (("stratum", options.stratum), ("target", options.target)):
        if names and all(map(trials.has, names.split(","))):
            columns[role] = [trials[name] for name in names.split(",")]
    if "target" in columns and "target" not in options.named_labels() and _unlabelled(columns["target"][0]).any():
        del columns["target"]  # a column that merely has this name must cost no trial
    return columns


def _unlabelled(column: np.ndarray) -> np.ndarray:
    return np.array([is_missing(label) for label in column])


def _bin_count(window: tuple[float, float], width: float | None) -> int:
    start, stop = window
    bins = (stop - start) / width if width else 1
    if not (np.isfinite(stop - start) and stop > start) or round(bins) < 1 or abs(bins - round(bins)) > 1e-6:
        raise InputError(f"--window {start:g} {stop:g} must run forward, and hold a whole number of bins (--bin).")
    return round(bins)


def time_within(intervals: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """The seconds of each window (..., 2) that lie in any of the intervals, which may overlap or be open-ended."""
    if len(intervals) == 0:
        return np.zeros(windows.shape[:-1])
    earliest, latest = windows[np.isfinite(windows)].min(), windows[np.isfinite(windows)].max()
    closed = np.clip(np.where(np.isnan(intervals), [earliest, latest], intervals), earliest, latest)
    starts, stops = closed[np.argsort(closed[:, 0])].T
    stops = np.maximum.accumulate(np.maximum(starts, stops))
    starts[1:] = np.maximum(starts[1:], stops[:-1])  # so that no moment counts twice
    totals = np.cumsum(stops - starts)
    corners = np.column_stack([starts, stops]).ravel()
    covered = np.interp(windows, corners, np.column_stack([totals - (stops - starts), totals]).ravel())
    return covered[..., 1] - covered[..., 0]
