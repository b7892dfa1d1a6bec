"""Checks of spikes that are timed within their trials."""

import numpy as np

from repscope.analysis.readers.clocks import SLACK, SURE_SILENCE, check_room
from repscope.analysis.readers.windows import Windows
from repscope.errors import InputError, listed

_LONGEST_TRIAL = 100.0  # Few trials last 100 s, and few are as short as 100 ms.
_LEAST_DRIFT = 5.0  # seconds by which the trials' spikes must lie apart to be on the session's clock


class TrialExtents:
    """Each kept trial's first and last spike, in seconds from its first event. Units are added one by one."""

    def __init__(self, windows: Windows) -> None:
        self.windows, self.source, count = windows, windows.source, len(windows.kept)
        self.first, self.last = np.full(count, np.inf), np.full(count, -np.inf)
        self.counts, self.is_listed = np.zeros(count, np.int64), np.zeros(count, bool)
        self.untimed = 0
        self._is_cut_short: list[bool] = []

    def add(self, trials: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns those of the spikes that have a time."""
        self.is_listed[trials] = True
        self.untimed += int((~np.isfinite(offsets)).sum())
        trials, offsets = trials[np.isfinite(offsets)], offsets[np.isfinite(offsets)]
        np.minimum.at(self.first, trials, offsets)
        np.maximum.at(self.last, trials, offsets)
        counts = np.bincount(trials, minlength=len(self.counts))
        self.counts += counts
        self._is_cut_short.append(_is_cut_short(counts[self.windows.kept]))
        return trials, offsets

    def check(self, unit_ids: np.ndarray) -> None:
        windows = self.windows
        spans = (windows.spans - windows.events[:, :1, None])[windows.kept]
        first, last = self.first[self.counts > 0], self.last[self.counts > 0]
        self._check_units(float((last - first).max()), np.abs(spans).max())
        self._check_origin(first, last, spans)
        self._check_room()
        self._check_reach(first.min(), last.max(), spans)
        self._sort_out_silent_trials()
        if any(self._is_cut_short):
            windows.notes.append(
                f"{self.source}: unit {listed(unit_ids[self._is_cut_short])} is silent in many first or last trials, "
                "which count as zeros. If it was not recorded in them, leave it out with --keep-units 'id!=...', or "
                "give a table's units their separate trials with --session."
            )

    def _check_units(self, longest: float, reach: float) -> None:
        options, trials = self.windows.options, self.windows.trials
        if options.time_unit is None and longest > min(_LONGEST_TRIAL, 20 * max(reach, 1)):
            raise InputError(
                f"{self.source}: one trial's spikes lie {longest:g} apart, which is long for seconds. Say what they "
                "count with --time-unit s, ms, us or samples. --window and --bin are always seconds."
            )
        latest = np.abs(self.windows.events[self.windows.kept]).max()
        if options.event_unit is None and trials.per_second != 1 and 0 < latest < longest / 100:
            raise InputError(
                f"{self.source}: read in {options.time_unit}, as the spikes are, no event is later than {latest:g} s. "
                "Say what the trials' times count with --event-unit."
            )

    def _check_origin(self, first: np.ndarray, last: np.ndarray, spans: np.ndarray) -> None:
        """On the session's clock, each trial's spikes lie after those of the one before."""
        outside = (first > spans.max()) | (last < spans.min())
        drift = np.ptp(np.quantile(first, [0.1, 0.9]))
        if 2 * outside.sum() > len(outside) and drift > max((last - first).max(), _LEAST_DRIFT):
            raise InputError(
                f"{self.source}: in {outside.sum()} of {len(outside)} trials, every spike lies outside the window. If "
                "the spikes are on the session's clock, name an event on that clock with --align. If only the events "
                "are, name the column from which the spikes count with --spikes-from."
            )

    def _check_room(self) -> None:
        windows = self.windows
        starts, stops = windows.trials.bounds()
        stray = (windows.events[:, 0] < starts - SLACK) | (windows.events[:, 0] > stops + SLACK)
        if 2 * stray[windows.kept].sum() > windows.kept.sum():  # on another clock, they only tell how long it lasts
            starts, stops = starts - stops, stops - starts
        check_room(windows.trials, windows.kept, windows.events, starts, stops, windows.options)

    def _check_reach(self, first: float, last: float, spans: np.ndarray) -> None:
        """A file may hold only a part of each trial, and the zeros outside that part mean nothing."""
        outside = np.median(np.maximum(first - spans[..., 0], 0) + np.maximum(spans[..., 1] - last, 0), axis=0).max()
        length = np.ptp(spans[0, 0])
        if outside < length and outside * (self.counts.sum() - 1) <= SURE_SILENCE * (last - first):
            return
        found = (
            f"{self.source}: the spikes run from {first:.4g} to {last:.4g} s around the event, and the window from "
            f"{spans.min():.4g} to {spans.max():.4g} s."
        )
        if outside > length / 4 and not self.windows.options.beyond_trial:
            raise InputError(
                f"{found} Shorten --window, or check --align and --time-unit. If the units were recorded and silent "
                "there, add --beyond-trial."
            )
        self.windows.notes.append(f"{found} The rest counts as silence.")

    def _sort_out_silent_trials(self) -> None:
        windows = self.windows
        if np.median(self.counts[self.counts > 0]) >= SURE_SILENCE:
            windows.leave_out(
                ~self.is_listed, "without any spike, where the others have too many for that to be chance"
            )
        if (silent := windows.kept & (self.counts == 0)).any():
            ids = listed(windows.trials["id"][silent])
            windows.notes.append(f"{self.source}: kept as zeros the trials without any spike: {ids}.")


def _is_cut_short(counts: np.ndarray) -> bool:
    """Whether a unit with these counts by trial seems to have been found late, or lost early."""
    if len(active := np.flatnonzero(counts)) == 0:
        return False
    silent = max(active[0], len(counts) - 1 - active[-1])
    return bool(silent > 2 and silent * len(active) > SURE_SILENCE / 5 * (active[-1] - active[0] + 1))
