"""Count spikes in the bins around the events of trials. Nothing here knows a file format."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from repscope.analysis.readers.clocks import SLACK, SURE_SILENCE, Extent, check_spikes, starts_of
from repscope.analysis.readers.options import Loaded, Options
from repscope.analysis.readers.records import Records
from repscope.analysis.readers.time_units import in_seconds
from repscope.analysis.readers.trial_clocks import TrialExtents
from repscope.analysis.readers.trial_tables import check_event_unit
from repscope.analysis.readers.windows import NO_INTERVALS, Windows, places_of_edges, time_within
from repscope.errors import InputError, listed


@dataclass(frozen=True)
class Session:
    """Times are seconds. Intervals are rows of (start, stop). Units are asked for by row, one by one."""

    trials: Records
    units: Records
    spike_times: Callable[[int], np.ndarray]  # in any order
    observed: Callable[[int], np.ndarray] = lambda row: NO_INTERVALS  # when a unit was watched; none means always
    invalid: np.ndarray = field(default_factory=lambda: NO_INTERVALS)  # the intervals that are not to be analysed
    subject: str | None = None
    unit_prefix: str = "unit_"
    # Where each trial has a clock to itself: each spike's row in `trials`, or -1. A NaN time marks a silent trial.
    spike_trials: Callable[[int], np.ndarray] | None = None


def count_spikes(session: Session, options: Options) -> Loaded:
    units = session.units
    windows = Windows(session.trials, units, options, session.invalid, session.spike_trials is not None)
    chosen = _watched_units(session, units.passing(options.keep_units, windows.notes), windows)
    counted, counts = windows.kept, windows.empty_activity(len(chosen))
    if session.spike_trials is None:
        options.refuse(["spikes_from"], "spikes that are timed within their trials")
        _count_on_one_clock(session, chosen, windows, counts)
    else:
        _count_within_trials(session, session.spike_trials, chosen, windows, counts)
    names = [f"{session.unit_prefix}{unit_id}" for unit_id in units["id"][chosen]]
    counts = counts if windows.kept[counted].all() else counts[windows.kept[counted]]
    if (silent := ~counts.any(axis=(0, 1, 2))).any():
        windows.notes.append(f"{units.source}: kept, with no spike in any window: {listed(np.array(names)[silent])}.")
    return windows.loaded(counts, names, session.subject, "counted spikes")


def _count_on_one_clock(session: Session, rows: np.ndarray, windows: Windows, counts: np.ndarray) -> None:
    edges, extents, untimed, trials = windows.edges(), [], 0, session.trials
    for place, row in enumerate(rows.tolist()):
        spikes = in_seconds(session.spike_times(row))
        ordered = np.sort(spikes[np.isfinite(spikes)])
        untimed += len(spikes) - len(ordered)
        counts[..., place] = np.diff(places_of_edges(ordered, edges))
        extents.append(Extent.of(ordered))
    _note_untimed(untimed, windows)
    _check_any_spike(sum(extent.count for extent in extents), session, rows)
    check_spikes(extents, session.units["id"][rows], trials, starts_of(trials, windows.events), edges)
    duration = max(extent.last for extent in extents) - min(extent.first for extent in extents)
    check_event_unit(trials, windows.spans[windows.kept], duration, windows.options)
    _leave_out_unrecorded(extents, windows)


def _count_within_trials(
    session: Session, spike_trials: Callable[[int], np.ndarray], rows: np.ndarray, windows: Windows, counts: np.ndarray
) -> None:
    """The trials are laid end to end, with a gap for the spikes that lie outside every window."""
    zeros = windows.events[:, 0] - windows.origins
    edges = windows.edges() - windows.events[windows.kept, :1, None]
    earliest, latest = edges.min() - 1, edges.max() + 1
    shifts = np.arange(len(zeros)) * np.ceil(latest - earliest)
    edges += shifts[windows.kept, None, None]
    extents = TrialExtents(windows)
    for place, row in enumerate(rows.tolist()):
        trials, spikes = spike_trials(row), session.spike_times(row)
        is_kept = (trials >= 0) & windows.kept[trials]
        trials, offsets = extents.add(trials[is_kept], spikes[is_kept] - zeros[trials[is_kept]])
        ordered = np.sort(np.clip(offsets, earliest, latest) + shifts[trials])
        counts[..., place] = np.diff(places_of_edges(ordered, edges))
    _note_untimed(extents.untimed, windows)
    _check_any_spike(int(extents.counts.sum()), session, rows)
    extents.check(session.units["id"][rows])


def _note_untimed(count: int, windows: Windows) -> None:
    if count:
        windows.notes.append(f"{windows.source}: left out {count} spike times that are empty, NaN or infinite.")


def _check_any_spike(count: int, session: Session, rows: np.ndarray) -> None:
    if not count:
        ids = listed(session.units["id"][rows])
        raise InputError(f"{session.trials.source}: none of the units {ids} has a spike. Keep other units.")


def _watched_units(session: Session, wanted: np.ndarray, windows: Windows) -> np.ndarray:
    """Leaves out the trials in which no unit was observed. Returns the rows of the units observed in all others."""
    rows, source = np.flatnonzero(wanted), session.units.source
    watched = np.ones((len(rows), len(windows.spans)), bool)
    length = windows.window[1] - windows.window[0]
    for place, row in enumerate(rows.tolist()):
        if len(intervals := session.observed(row)):
            watched[place] = (time_within(intervals, windows.spans) >= length - SLACK).all(axis=1)
    windows.leave_out(~watched.any(axis=0), "with a window outside every unit's obs_intervals")
    missed = windows.kept & ~watched
    partial = missed.any(axis=1)
    if partial.all():
        best = missed.sum(axis=1).argmin()
        raise InputError(
            f"{source}: no unit's obs_intervals cover every window. The nearest, unit "
            f"{session.units['id'][rows[best]]}, misses trial {listed(session.trials['id'][missed[best]])}. "
            "Keep fewer trials with --trials, or shorten --window."
        )
    if partial.any():
        windows.notes.append(
            f"{source}: left out the units not observed in every window: {listed(session.units['id'][rows[partial]])}."
        )
    return rows[~partial]


def _leave_out_unrecorded(extents: list[Extent], windows: Windows) -> None:
    """Counts from before or after the recording are zeros that mean nothing."""
    first, last = min(extent.first for extent in extents), max(extent.last for extent in extents)
    spans = windows.spans
    silence = np.maximum(first - spans[..., 1], spans[..., 0] - last).max(axis=1)
    spikes = sum(extent.count for extent in extents)
    windows.leave_out(
        silence * (spikes - 1) > SURE_SILENCE * (last - first), "from long before the first spike or after the last"
    )
    if (doubtful := windows.kept & ((spans[..., 0] < first) | (spans[..., 1] > last)).any(axis=1)).any():
        windows.notes.append(
            f"{windows.source}: trial {listed(windows.trials['id'][doubtful])} reaches past the first or "
            "last spike. If the recording was off, leave them out with --trials 'id!=...'."
        )
