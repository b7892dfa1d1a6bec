"""Activity over time: binned and smoothed, and then kept as an axis, or laid out as features or as conditions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from repscope.analysis.labels import as_labels, codes_of, places_within
from repscope.analysis.readers.options import Loaded, Options
from repscope.analysis.representations import Representations
from repscope.errors import InputError

TIME_DIGITS = 9  # so that 0.1 + 0.2 and 0.3 are one time


def refuse_time_options(options: Options, source: str) -> None:
    """For data without a time axis."""
    for name in options.given():
        if name in ("bin", "smooth", "bins_as"):
            raise InputError(
                f"{source}: the data have no time axis, so --{name.replace('_', '-')} would be ignored. Leave it out, "
                "or name the time: with --time for a table's column, or in --axes for an array."
            )


def smoothed(activity: np.ndarray, sigma_bins: float, source: str) -> np.ndarray:
    """A Gaussian along the last axis, over each trial's own length. Its edges are mirrored, to keep the total."""
    if not sigma_bins:
        return activity
    if activity.shape[-1] == 1:
        raise InputError(f"{source}: all of the time is in one bin, so --smooth would be ignored. Give --bin too.")
    from scipy.ndimage import gaussian_filter1d

    courses, sigma = activity.reshape(-1, activity.shape[-1]).astype(float), min(sigma_bins, 10 * activity.shape[-1])
    recorded = ~np.isnan(courses)
    spans = np.column_stack([recorded.argmax(axis=1), courses.shape[1] - recorded[:, ::-1].argmax(axis=1)])
    if (recorded.any(axis=1) & (recorded.sum(axis=1) < np.diff(spans)[:, 0])).any():
        raise InputError(f"{source}: some trials lack times in their middle, so they cannot be smoothed. Fill them in.")
    for start, stop in np.unique(spans, axis=0):
        alike = (spans == (start, stop)).all(axis=1)
        courses[alike, start:stop] = gaussian_filter1d(courses[alike, start:stop], sigma)
    return courses.reshape(activity.shape)


def from_samples(
    activity: np.ndarray,
    times: np.ndarray | None,
    labels: Mapping[str, Any],
    units: Sequence[str],
    options: Options,
    source: str,
    are_bins: bool = True,
) -> Loaded:
    """From (visits, units, samples). Without --bin, samples that `are_bins` already are kept, and raw ones summed."""
    samples = activity.shape[-1]
    if samples == 1:
        refuse_time_options(options, source)
        return Loaded(over_time(activity, times, labels, units, options, source))
    is_kept = options.bins_as in ("time", "conditions") or (are_bins and options.bins_as is None)
    width = options.bin or (1 if is_kept else samples)
    if width != int(width) or samples % width:
        raise InputError(f"{source}: --bin counts samples here, and must divide the {samples} on the time axis.")
    width, notes = int(width), []
    if width > 1:
        _check_summable(activity, width, source)
        activity = activity.reshape(*activity.shape[:-1], -1, width).sum(axis=-1, dtype=np.float64)
        notes.append(f"{source}: summed the {samples} time samples into {samples // width} bin(s); --bin changes that.")
    activity, starts = smoothed(activity, options.smooth / width, source), None if times is None else times[::width]
    return Loaded(over_time(activity, starts, labels, units, options, source), notes)


def _check_summable(activity: np.ndarray, width: int, source: str) -> None:
    """A bin that a trial does not fill is missing. With no bin left, a short trial would vanish."""
    if activity.dtype.kind != "f":
        return
    missing, samples = np.isnan(activity), activity.shape[-1]
    counts, has_no_bin = missing.sum(axis=-1), missing.reshape(*missing.shape[:-1], -1, width).any(axis=-1).all(axis=-1)
    for visit, unit in np.argwhere(has_no_bin & (counts < samples))[:1]:
        raise InputError(
            f"{source}: unit {unit}, counted from 0, is NaN in {counts[visit, unit]} of the {samples} time samples of "
            f"data row {visit + 1}. Cut every visit to the samples that all of them have, or give a --bin that each "
            "visit fills."
        )


def over_time(
    activity: np.ndarray,
    times: np.ndarray | None,
    labels: Mapping[str, Any],
    units: Sequence[str],
    options: Options,
    source: str,
) -> Representations:
    """From (visits, units, bins), as --bins-as says. A single bin is no time axis."""
    visits, _, bins = activity.shape
    if bins == 1:
        return Representations(activity[..., 0], units=units, name=source, **labels)
    if options.bins_as in (None, "time"):
        return Representations(activity.swapaxes(1, 2), units=units, name=source, time=times, **labels)
    labels = dict(labels)
    if options.bins_as == "features":
        for role in {"seed", "subject", "session"}.intersection(labels):
            labels[role] = np.repeat(np.broadcast_to(labels[role], len(units)), bins)
        names = [f"{unit}@{index}" for unit in units for index in range(bins)]
        return Representations(activity.reshape(visits, -1), units=names, name=source, **labels)
    if "condition" not in labels:
        raise InputError(f"{source}: a series of trials has no conditions for --bins-as conditions. Leave it out.")
    for role in {"condition", "stratum", "visit", "target"}.intersection(labels):
        labels[role] = as_labels(labels[role], visits, role, source)
    labels.setdefault("visit", places_within(codes_of(labels["condition"])))
    for role in {"condition", "stratum", "visit", "target", "trial"}.intersection(labels):
        labels[role] = np.repeat(labels[role], bins, axis=0)
    steps = np.tile([f"@{step}" for step in range(bins)], visits)
    labels |= {role: np.strings.add(labels.get(role, "bin"), steps) for role in ("condition", "stratum")}
    return Representations(activity.swapaxes(1, 2).reshape(visits * bins, -1), units=units, name=source, **labels)


def rebinned(data: Representations, options: Options) -> Loaded:
    """Data that were stored whole, changed only as the options of time ask."""
    if data.x.ndim == 2:
        refuse_time_options(options, data.name)
    if not (options.bin or options.smooth or options.bins_as):
        return Loaded(data)
    labels = {name: values for name, values in data.to_numpy().items() if name not in ("x", "time")}
    return from_samples(
        data.x.swapaxes(1, 2), data.time, labels | {"notes": data.notes}, data.units, options, data.name
    )


def share_a_clock(trial: np.ndarray, step: np.ndarray) -> bool:
    """Whether times count within trials: some time is then in most of them. Both are codes, with one for each row."""
    trials, step = int(trial.max()) + 1, step.astype(np.int64)
    return bool(2 * np.bincount(np.unique(step * trials + trial) // trials).max() > trials)
