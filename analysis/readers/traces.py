"""Average calcium traces in the bins around the events of trials. Nothing here knows a file format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from repscope.analysis.readers.clocks import SLACK
from repscope.analysis.readers.options import Loaded, Options
from repscope.analysis.readers.records import Records
from repscope.analysis.readers.trial_tables import check_event_unit
from repscope.analysis.readers.windows import NO_INTERVALS, Windows, places_of_edges
from repscope.errors import InputError


@dataclass(frozen=True)
class Plane:
    """Cells that were imaged at the same times."""

    times: np.ndarray  # of each frame, in seconds
    cells: int
    frames: Callable[[slice], np.ndarray]  # (frames, cells)


@dataclass(frozen=True)
class Imaging:
    trials: Records
    units: Records  # the planes' cells, one plane after another
    planes: Sequence[Plane]
    signal: str  # what the values are
    invalid: np.ndarray = field(default_factory=lambda: NO_INTERVALS)
    subject: str | None = None


def average_traces(imaging: Imaging, options: Options) -> Loaded:
    options.refuse(["spikes_from"], "spikes that are timed within their trials")
    windows = Windows(imaging.trials, imaging.units, options, imaging.invalid)
    chosen = imaging.units.passing(options.keep_units, windows.notes)
    wanted = np.split(chosen, np.cumsum([plane.cells for plane in imaging.planes])[:-1])
    planes = [(plane, cells) for plane, cells in zip(imaging.planes, wanted, strict=True) if cells.any()]
    for plane, _ in planes:
        _leave_out_unimaged(plane.times, windows)
    means, start = windows.empty_activity(int(chosen.sum())), 0
    edges = windows.edges()
    for plane, cells in planes:
        places, columns = places_of_edges(plane.times, edges), slice(start, start := start + cells.sum())
        for window in np.ndindex(places.shape[:2]):
            bounds = places[window]
            values = plane.frames(slice(bounds[0], bounds[-1]))[:, cells].astype(np.float64)
            means[window][:, columns] = _means(values, bounds[:-1] - bounds[0])
    if not means.any():
        raise InputError(f"{windows.source}: {imaging.signal} is 0 in every window. Name another with --variable.")
    names = [f"roi_{cell}" for cell in imaging.units["id"][chosen]]
    return windows.loaded(means, names, imaging.subject, f"averaged {imaging.signal}")


def _means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Over the frames from each start to the next, without those that are NaN."""
    is_known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(np.where(is_known, values, 0), starts) / np.add.reduceat(is_known, starts, dtype=int)


def _leave_out_unimaged(times: np.ndarray, windows: Windows) -> None:
    source, spans = windows.source, windows.spans
    if len(times) < 2 or not (np.diff(times) > 0).all():
        raise InputError(f"{source}: the frames' times must rise from each to the next. Correct them.")
    interval, width = np.median(np.diff(times)), np.ptp(windows.window) / windows.bins
    check_event_unit(windows.trials, spans[windows.kept], times[-1] - times[0], windows.options)
    outside = ((spans[..., 0] <= times[0] - interval + SLACK) | (spans[..., 1] > times[-1] + interval + SLACK)).any(1)
    if 4 * (outside & windows.kept).sum() > windows.kept.sum():
        raise InputError(
            f"{source}: the frames run from {times[0]:g} to {times[-1]:g} s, and {(outside & windows.kept).sum()} of "
            f"{windows.kept.sum()} trials lie outside that. Check --align, and that the frame rate is one plane's; or "
            f"keep the imaged trials with --trials. {windows.trials.clock_remedy}"
        )
    if width < interval - SLACK:
        raise InputError(
            f"{source}: the frames are {interval:.4g} s apart, so some bins of {width:g} s would hold none. "
            "Widen --bin."
        )
    windows.leave_out(outside, "with a window before the first frame or after the last")
    has_gap = np.zeros_like(outside)
    has_gap[windows.kept] = (np.diff(places_of_edges(times, windows.edges())) == 0).any(axis=(1, 2))
    windows.leave_out(has_gap, "with a bin that holds no frame, which a wider --bin may keep")
