"""Representations and RDMs from the variables of a NumPy or MATLAB file."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from repscope.analysis.labels import is_missing
from repscope.analysis.rdm import square
from repscope.analysis.readers.axes import RECORDING_AXES, Labels, from_axes, parse_axes, with_axes
from repscope.analysis.readers.columns import crossed
from repscope.analysis.readers.exported import exported
from repscope.analysis.readers.options import Loaded, Options
from repscope.analysis.readers.rdm_sets import by_subject
from repscope.analysis.readers.sessions import joined_recordings, of_subject
from repscope.analysis.readers.spike_cells import holds_trains
from repscope.analysis.readers.tables import from_table
from repscope.analysis.readers.time_bins import TIME_DIGITS, rebinned, refuse_time_options
from repscope.analysis.readers.time_units import COUNT_SPIKES
from repscope.analysis.readers.values import (
    Cells,
    Value,
    as_array,
    as_vector,
    described,
    holds_numbers,
    is_empty,
    long_axes,
    long_shape,
    shape_range,
)
from repscope.analysis.readers.variables import Contents, read_variables
from repscope.analysis.representations import MOST_CONDITIONS, Rdm
from repscope.errors import InputError

LabelValues = dict[str, dict[str, Value]]  # as `Labels`, before they are cut to one recording


def read_arrays(path: Path, options: Options) -> Loaded:
    source = str(path)
    contents = Contents(read_variables(path), source)
    if (data := exported(contents, options)) is not None:
        return replace(rebinned(data, options), offers=list(contents.variables))
    try:
        return _from_variables(contents, options)
    except InputError as error:
        if not _may_hold_spike_times(contents):
            raise
        raise InputError(f"{error} {COUNT_SPIKES}") from None


def _may_hold_spike_times(contents: Contents) -> bool:
    values = contents.variables
    are_vectors = all(long_axes(value) <= 1 for value in values.values())
    return any(map(holds_trains, values.values())) or (are_vectors and any("time" in name.lower() for name in values))


def _from_variables(contents: Contents, options: Options) -> Loaded:
    name, source = contents.data_name(options), contents.source
    value, axes = contents[name], parse_axes(options.axes)
    if isinstance(value, pa.Table):
        return replace(from_table(value, f"{source}: {name}", options), offers=value.column_names)

    labels = _find_labels(contents, name, options)
    has_labels = contents.find(options.condition.split(",")[0], name) is not None
    named_rdm = "rdm" in name.lower().rpartition(".")[2]
    seems_rdm = named_rdm or (not has_labels and _looks_like_rdm(value))
    is_rdm = options.rdm or (set(axes) <= set(RECORDING_AXES) if axes else seems_rdm)
    numbered = (is_rdm or "condition" in axes) and options.condition == Options.condition
    if "condition" not in labels and not (numbered or options.is_series):
        raise InputError(
            f"{source}: nothing is named {options.condition}. It has {contents.offers()}. Name the labels of {name} "
            "with --condition, or its condition axis with `repscope import --axes`."
        )
    times = _times(contents, name, options)
    if is_rdm:
        refuse_time_options(options, source)
        loaded = _as_rdm(value, axes, _vectors(labels, source), name, options, source)
    elif recordings := _recordings(value, axes, labels, f"{source}: {name}"):
        loaded = _joined(recordings, axes, labels, times, name, options, source)
    elif options.pick is None:
        loaded = from_axes(value, axes, _vectors(labels, source), times, name, options, source)
    else:
        raise InputError(f"{source}: --pick takes one of several RDMs or subjects. Name the subject axis in --axes.")
    return replace(loaded, offers=list(contents.variables))


def _times(contents: Contents, beside: str, options: Options) -> np.ndarray | None:
    found = None if options.time == "none" else contents.find(options.time or "time", beside)
    if found and holds_numbers(contents[found]) and long_axes(contents[found]) == 1:
        times = as_vector(contents[found], f"{contents.source}: {found}")
        return np.round(times.astype(str).astype(float), TIME_DIGITS)  # by way of text, a float32 keeps its digits
    if options.time not in (None, "none"):
        raise InputError(
            f"{contents.source}: no vector of numbers is named {options.time}. It has {contents.offers()}."
        )
    return None


def _find_labels(contents: Contents, beside: str, options: Options) -> LabelValues:
    """From variables of this file, or from .npy files. A role is absent if one of its variables is."""
    labels: LabelValues = {}
    for role, names in (("condition", options.condition), ("stratum", options.stratum), ("target", options.target)):
        values: dict[str, Value] = {}
        for name in names.split(",") if names else []:
            if name.lower().endswith(".npy"):
                (values[name],) = read_variables(Path(name)).values()
            elif found := contents.find(name, beside):
                values[found] = contents[found]
            else:
                values = {}
                break
        if values:
            labels[role] = values
    if "target" in labels and "target" not in options.named_labels():
        (target,) = labels["target"].values()
        shapes = [long_shape(value) for value in labels.get("condition", {}).values()]
        if not (long_shape(target) in shapes if shapes else long_axes(target) == 1):
            del labels["target"]  # it merely has this name, as the targets' positions might
    for found in filter(None, (contents.find(name, beside) for name in ("visit", "trial", "trial_id"))):
        vectors = value.elements if isinstance(value := contents[found], Cells) else [value]
        if all(map(_are_numbers, vectors)):
            labels.setdefault("visit", {found: value})
    return labels


def _are_numbers(value: Value) -> bool:
    """Whether it could number trials: a vector, without gaps."""
    return isinstance(value, np.ndarray) and long_axes(value) <= 1 and not any(map(is_missing, value.flat))


def _vectors(labels: LabelValues, source: str) -> Labels:
    return {
        role: {name: _blank_where_missing(as_vector(value, f"{source}: {name}")) for name, value in values.items()}
        for role, values in labels.items()
    }


def _blank_where_missing(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind != "U":
        return labels
    return np.where(np.isin(labels, [label for label in np.unique(labels) if is_missing(label)]), "", labels)


def _per_subject(labels: Value, subjects: int) -> list[Value] | None:
    """Each subject's labels, if these are cells with a vector for each."""
    if isinstance(labels, Cells) and len(labels.elements) == subjects and any(map(long_axes, labels.elements)):
        return labels.elements
    return None


def _recordings(value: Value, axes: list[str], labels: LabelValues, source: str) -> list[tuple[int | None, Value]]:
    """Those along the axes of subjects and sessions, each after its subject's place.

    Cells that each have their own labels are subjects, named so or not.
    """
    outer = [axis for axis in RECORDING_AXES if axis in axes]
    if isinstance(value, Cells) and len(value.shape) == 1:
        conditions = labels.get("condition", {}).values()
        labelled_apart = any(_per_subject(condition, len(value.elements)) for condition in conditions)
        if axes[:1] == outer if outer else labelled_apart:
            return [(None if outer == ["session"] else place, cell) for place, cell in enumerate(value.elements)]
    if isinstance(value, Cells) and len(value.shape) == len(outer) == 2 and set(axes[:2]) == set(outer):
        subjects = np.indices(value.shape)[axes.index("subject")].ravel(order="F").tolist()
        return list(zip(subjects, value.elements, strict=True))
    if not outer:
        return []
    array = np.moveaxis(with_axes(value, axes, source), [axes.index(axis) for axis in outer], range(len(outer)))
    return [(place[0] if "subject" in outer else None, array[place]) for place in np.ndindex(array.shape[: len(outer)])]


def _joined(
    recordings: list[tuple[int | None, Value]],
    axes: list[str],
    labels: LabelValues,
    times: np.ndarray | None,
    name: str,
    options: Options,
    source: str,
) -> Loaded:
    what = "session" if recordings[0][0] is None else "subject"
    owners = [place if subject is None else subject for place, (subject, _) in enumerate(recordings)]
    count, inner_axes = max(owners) + 1, [axis for axis in axes if axis not in RECORDING_AXES]
    names: Sequence[str | None] = [str(place + 1) if what == "subject" else None for place in range(count)]
    if options.subjects:
        names = options.subject_names(count, f"{what}s", source)
    parts, picked = [], _picked(range(count), options.pick, source)
    for place, (owner, (_, value)) in enumerate(zip(owners, recordings, strict=True)):
        if owner not in picked or (len(recordings) > count and is_empty(value)):
            continue
        recording_labels: LabelValues = {role: {} for role in labels}
        for role, values in labels.items():
            for label, vector in values.items():
                apart = _per_subject(vector, len(recordings))
                recording_labels[role][label] = apart[place] if apart else vector
        where = f"{source} ({what} {owner + 1})"
        part = from_axes(value, inner_axes, _vectors(recording_labels, where), times, name, options, where)
        parts.append(replace(part, data=of_subject(part.representations(), names[owner])))
    if len(parts) == 1:
        return replace(parts[0], took_subjects=True)
    joined = joined_recordings(parts, source)
    note = f"{source}: joined the {len(picked)} {what}s in {name}; --pick N takes one of them."
    return replace(joined, notes=[*joined.notes, note], took_subjects=True)


def _picked[Item](items: Sequence[Item], pick: int | None, source: str) -> Sequence[Item]:
    if pick is not None and not 1 <= pick <= len(items):
        raise InputError(f"{source}: --pick counts from 1 to {len(items)}.")
    return items if pick is None else items[pick - 1 : pick]


def _looks_like_rdm(value: Value) -> bool:
    shape = shape_range(value)[1]
    return long_axes(value) == 1 or (len(shape) == 2 and shape[0] == shape[1] > 1)


def _as_rdm(value: Value, axes: list[str], labels: Labels, name: str, options: Options, source: str) -> Loaded:
    shortest, longest = shape_range(value)
    if shortest != longest:
        raise InputError(f"{source}: the RDMs in {name} ({described(value)}) differ in size. Name one, as {name}{{1}}.")
    array = np.squeeze(as_array(value, f"{source}: {name}", flat=True))
    grid = value.shape if isinstance(value, Cells) else ()
    if array.ndim == 4:  # a plain array, with an axis of subjects and one of sessions
        is_first = np.array_equal(array, array.swapaxes(0, 1), equal_nan=True) or array.shape[2] != array.shape[3]
        array = array.transpose(2, 3, 0, 1) if is_first else array
        grid, array = array.shape[:2], array.reshape(-1, *array.shape[2:], order="F")
    elif array.ndim == 3 and array.shape[1] != array.shape[2]:
        array = np.moveaxis(array, 2, 0)  # MATLAB's habit: the RDMs along the last axis
    array = np.atleast_1d(array)
    is_square = array.ndim > 1 and array.shape[-1] == array.shape[-2]
    size = array.shape[-1] if is_square else (1 + math.isqrt(1 + 8 * array.shape[-1])) // 2
    if array.ndim > 2 + is_square or not (is_square or size * (size - 1) // 2 == array.shape[-1]):
        raise InputError(f"{source}: {name} has shape {array.shape}, which is neither a square nor a condensed RDM.")
    if size > MOST_CONDITIONS:
        raise InputError(f"{source}: {size:,} rows is past the limit of {MOST_CONDITIONS:,} conditions.")
    stack = list(array.reshape(-1, size, size)) if is_square else [square(row) for row in np.atleast_2d(array)]
    texts = {role: crossed(list(vectors.values()), role, source) for role, vectors in labels.items() if role != "visit"}
    condition, stratum = texts.get("condition"), texts.get("stratum")
    if "subject" in axes or options.subjects:
        places = _subjects_of_rdms(grid, len(stack), axes, f"{source}: {name} ({described(value)})")
        count = places.max() + 1
        names = options.subject_names(count, "subjects", source) if options.subjects else np.arange(1, count + 1)
        kept = np.flatnonzero(np.isin(places, _picked(range(count), options.pick, source)))
        rdms = [Rdm(stack[index], condition, stratum, f"{source} (RDM {index + 1})") for index in kept]
        return replace(by_subject(rdms, [str(names[place]) for place in places[kept]]), took_subjects=True)
    matrices = _picked(stack, options.pick, source)
    note = (
        f"{source}: averaged the {len(matrices)} RDMs in {name}; --pick N takes one of them, and --axes subject (or "
        "subject,session) keeps the subjects apart."
    )
    mean = np.mean(matrices, axis=0, dtype=np.float64)
    return Loaded(Rdm(mean, condition, stratum, source), [note] * (len(matrices) > 1))


def _subjects_of_rdms(grid: tuple[int, ...], count: int, axes: list[str], source: str) -> np.ndarray:
    """The place of each RDM's subject. `axes` name those along which the RDMs lie."""
    shape = grid if grid and math.prod(grid) == count else (count,)
    if not axes:
        return np.arange(count)
    if len(axes) != len(shape) or len(set(axes)) < len(axes) or not set(axes) <= set(RECORDING_AXES):
        raise InputError(f"{source} has its RDMs along {len(shape)} axes. Name each in --axes, as subject or session.")
    return np.indices(shape)[axes.index("subject") if "subject" in axes else 0].ravel(order="F")
