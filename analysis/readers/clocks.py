"""Checks that trials, events and spikes are all timed in seconds from one origin."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from repscope.analysis.readers.options import Options
from repscope.analysis.readers.records import Records
from repscope.errors import InputError, listed

SURE_SILENCE = 50  # A silence in which this many spikes were due means that nothing was recorded.
SLACK = 1e-6  # seconds of rounding that a comparison of times forgives
_LONG_GAP = 5.0  # Most gaps between a neuron's spikes are under 5 s, and over 5 ms or 5 samples.
_FAR = 100  # Milliseconds are 1,000 times larger than seconds, and samples larger still.


@dataclass(frozen=True)
class Extent:
    """What the checks need to know of one unit's spikes."""

    first: float
    last: float
    count: int
    is_slow: bool  # most gaps are longer than a neuron's are in seconds

    @classmethod
    def of(cls, ordered: np.ndarray) -> Self:
        if len(ordered) == 0:
            return cls(np.inf, -np.inf, 0, True)
        gaps = np.diff(ordered)
        return cls(ordered[0], ordered[-1], len(ordered), 2 * int((gaps > _LONG_GAP).sum()) >= len(gaps))


def starts_of(trials: Records, events: np.ndarray) -> np.ndarray:
    """Where the table does not say when each trial starts, its first event stands in."""
    return trials.times("start_time") if trials.has("start_time") else events[:, 0]


def check_trials_apart(trials: Records, kept: np.ndarray, events: np.ndarray) -> None:
    starts, sharing = np.unique(starts_of(trials, events)[kept], return_counts=True, equal_nan=False)
    _, copies = np.unique(events[kept], axis=0, return_counts=True)
    if sharing.max() > max(1, kept.sum() / 2):
        raise InputError(
            f"{trials.source}: {sharing.max()} of {kept.sum()} trials start at {starts[sharing.argmax()]:g} s, as if "
            f"each had a clock of its own. No spike can then be given to its trial. {trials.clock_remedy}"
        )
    if sharing.max() > 1 and 2 * copies[copies > 1].sum() > kept.sum():
        raise InputError(
            f"{trials.source}: most trials have the times of another, and would count the same spikes. If a trial has "
            f"several rows, keep one with --trials. Or else the clock starts anew within the session. "
            f"{trials.clock_remedy}"
        )


def check_events(trials: Records, kept: np.ndarray, events: np.ndarray, options: Options) -> None:
    """Trials without stop times may overlap, so most events need only lie within three spacings of the start."""
    starts, stops = trials.bounds()
    gaps = np.diff(np.sort(starts))
    reach = 3 * np.maximum(np.diff(starts, append=starts[-1]), np.median(gaps)) if len(gaps) else np.inf
    latest = np.where(np.isnan(stops), starts + reach, stops)
    for name, times in zip(options.align, events.T, strict=True):
        stray = kept & ((times < starts - SLACK) | (times > latest + SLACK))
        if 2 * stray.sum() > kept.sum():
            at, remedy = stray.argmax(), "If its times count from the start of the trial, add --relative-to start_time."
            if options.relative_to:
                remedy = "If its times count from the start of the recording, leave --relative-to out."
            raise InputError(
                f"{trials.source}: {name} lies outside its trial in {stray.sum()} of {kept.sum()} trials: trial "
                f"{trials['id'][at]} starts at {starts[at]:g} s, and the event would be at {times[at]:g} s. {remedy}"
            )
    check_room(trials, kept, events, starts, stops, options)


def check_room(
    trials: Records, kept: np.ndarray, events: np.ndarray, starts: np.ndarray, stops: np.ndarray, options: Options
) -> None:
    before, after = options.window or (0, 0)
    for name, times in zip(options.align or ["time 0"], events.T, strict=True):
        spills = kept & ((times + before < starts - SLACK) | (times + after > stops + SLACK))
        if spills.any() and not options.beyond_trial:
            at = spills.argmax()
            raise InputError(
                f"{trials.source}: the window around {name} does not fit {spills.sum()} of {kept.sum()} trials: trial "
                f"{trials['id'][at]} has room from {starts[at] - times[at]:.3g} to {stops[at] - times[at]:.3g} s. "
                "Shorten --window, filter with --trials, or add --beyond-trial if spikes were recorded between "
                "trials."
            )


def check_spikes(
    extents: Sequence[Extent], unit_ids: np.ndarray, trials: Records, starts: np.ndarray, edges: np.ndarray
) -> None:
    """`edges` are those of the bins, as (trials, events, bins + 1)."""
    starts = np.unique(starts[np.isfinite(starts)])
    trials_end = starts.max(initial=edges.max())
    first, last = min(extent.first for extent in extents), max(extent.last for extent in extents)

    # A unit that fires at an ordinary rate shows that the recording really lasts until its last spike.
    session_end = max([trials_end, 1.0, *(extent.last for extent in extents if not extent.is_slow)])
    if (late := np.array([extent.last > _FAR * session_end for extent in extents])).any():
        raise InputError(
            f"{trials.source}: the spikes of unit {listed(unit_ids[late])} run to {last:g}, and the trials only to "
            f"{trials_end:g} s. Their clock seems to count milliseconds or samples. {trials.clock_remedy}"
        )
    spacing = np.median(np.diff(starts)) if len(starts) > 1 else 0
    window = edges[0, 0, -1] - edges[0, 0, 0]
    all_slow = all(extent.is_slow for extent in extents) and sum(extent.count for extent in extents) >= 100
    if all_slow and spacing > _FAR * max(window, _LONG_GAP):
        raise InputError(
            f"{trials.source}: the trials start {spacing:g} apart, and most spikes are over {_LONG_GAP:g} apart. The "
            f"file's clock seems to count milliseconds or samples, where the window is in seconds. "
            f"{trials.clock_remedy}"
        )
    if 2 * ((edges[..., -1] < first) | (edges[..., 0] > last)).any(axis=1).sum() > len(edges):
        raise InputError(
            f"{trials.source}: the spikes run from {first:g} to {last:g} s, and most windows, which run from "
            f"{edges.min():g} to {edges.max():g} s, lie outside that. Check --align and --relative-to, or keep the "
            f"recorded trials with --trials. Or else spikes and trials are on different clocks. "
            f"{trials.clock_remedy}"
        )
