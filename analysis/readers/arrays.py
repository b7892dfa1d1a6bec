"""Representations and RDMs from named arrays."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from analysis.rdm import square
from analysis.readers.columns import crossed, same_name
from analysis.readers.options import Loaded, Options
from analysis.readers.time_bins import over_time, summed_samples
from analysis.readers.variables import Variables, read_variables
from analysis.representations import MOST_CONDITIONS, Rdm
from repscope.errors import InputError, listed

_AXES = ("condition", "visit", "unit", "time")
_OTHER_NAMES = {
    "trial": "visit",
    "repeat": "visit",
    "neuron": "unit",
    "channel": "unit",
    "feature": "unit",
    "bin": "time",
}


def read_arrays(path: Path, options: Options) -> Loaded:
    variables = read_variables(path)
    name = _choose(variables, options, path)
    array, source = variables[name], str(path)
    has_labels = _lookup(variables, options.condition.split(",")[0], name) is not None
    if options.rdm or (
        not options.axes and ("rdm" in name.lower().rpartition(".")[2] or (not has_labels and _is_rdm(array)))
    ):
        return _as_rdm(variables, name, options, source)

    array, axes = _with_axes(
        array, options.axes, _vector(variables, options.condition, name, source), f"{path}: {name}"
    )
    conditions, visits = array.shape[:2]
    labels: dict[str, Any] = {}
    for role in ("condition", "stratum", "target"):
        if (values := _vector(variables, getattr(options, role), name, source)) is not None:
            if len(values) != (conditions if "condition" in axes else visits):
                raise InputError(
                    f"{path}: {role} has {len(values)} labels, which does not fit {name} {variables[name].shape} as "
                    f"{listed(axes)}."
                )
            labels[role] = np.repeat(values, visits) if "condition" in axes else values
    if "condition" not in labels:
        if "condition" not in axes or options.condition != Options.condition:
            raise InputError(
                f"{path}: nothing is named {options.condition}. It has {_offers(variables)}. Name the labels with "
                "--condition."
            )
        labels["condition"] = np.repeat(np.arange(conditions), visits)
    activity, notes = array.reshape(-1, *array.shape[2:]), [f"{path}: took {name} as {' x '.join(axes)}."]
    if "condition" in axes and (padding := np.isnan(activity).all(axis=(1, 2))).any():
        activity, labels = activity[~padding], {role: values[~padding] for role, values in labels.items()}
        notes.append(f"{path}: left out {padding.sum()} visits that are wholly NaN, as padding.")
    if "time" in axes:
        activity, note = summed_samples(activity, options, source)
        notes.append(note)
    units = [f"unit_{index}" for index in range(activity.shape[1])]
    return Loaded(over_time(activity, labels, units, options, source), notes)


def _offers(variables: Variables) -> str:
    shapes = {
        name: "elements of unequal shapes" if v.dtype == object else "x".join(map(str, v.shape))
        for name, v in variables.items()
    }
    return listed((f"{name} ({shape})" for name, shape in shapes.items()), 30)


def _lookup(variables: Variables, name: str, beside: str = "") -> str | None:
    """A variable by its name, or as a field of the struct that holds `beside`."""
    spellings = f"{beside.rpartition('.')[0]}.{name}", name
    return next((own for spelling in spellings for own in variables if same_name(own, spelling)), None)


def _choose(variables: Variables, options: Options, path: Path) -> str:
    numeric = [name for name, values in variables.items() if values.dtype.kind in "fiub" and values.size > 1]
    if options.variable:
        fields = [name for name in numeric if name.startswith(f"{options.variable}.")]
        found = [name for name in [_lookup(variables, options.variable)] if name in numeric] or fields
    else:
        found = [name for name in numeric if name.lower().rpartition(".")[2] in ("x", "rdm")] or numeric
    if len(found) > 1:  # vectors are labels
        found = [name for name in found if np.squeeze(variables[name]).ndim > 1]
    if len(found) != 1:
        raise InputError(f"{path}: name one array of numbers with --variable. It has {_offers(variables)}.")
    return found[0]


def _vector(variables: Variables, names: str | None, beside: str, source: str) -> np.ndarray | None:
    """Labels from variables of this file, or from .npy files. None if there is no such variable."""
    parts = []
    for name in names.split(",") if names else []:
        if name.lower().endswith(".npy"):
            (values,) = read_variables(Path(name)).values()
        elif found := _lookup(variables, name, beside):
            values = variables[found]
        else:
            return None
        if np.squeeze(values).ndim > 1 or values.dtype == object:
            raise InputError(f"{source}: {name} must hold one label per visit, and none may be empty.")
        parts.append(values.ravel())
    return crossed(parts, str(names), source) if parts else None


def _with_axes(
    array: np.ndarray, text: str | None, labels: np.ndarray | None, source: str
) -> tuple[np.ndarray, list[str]]:
    """The array as (conditions, visits, units, times), and the names of the axes that it came with."""
    if text:
        given = [name.strip().lower().removesuffix("s") for name in text.split(",")]
        axes = [_OTHER_NAMES.get(name, name) for name in given]
    elif array.ndim == 2 and labels is not None and array.shape.count(len(labels)) == 1:
        axes = ["visit", "unit"] if len(array) == len(labels) else ["unit", "visit"]
    else:
        axes = []
    if len(axes) != array.ndim:
        array = np.squeeze(array)
    if len(set(axes) & set(_AXES)) != array.ndim or len(axes) != array.ndim or "unit" not in axes:
        raise InputError(
            f"{source} has shape {array.shape}. Name its {array.ndim} axes with `repscope import --axes`, from "
            f"{listed(_AXES)} (as in visit,unit,time), or add --rdm."
        )
    missing = [name for name in _AXES if name not in axes]
    return array.reshape(array.shape + (1,) * len(missing)).transpose(
        [(axes + missing).index(name) for name in _AXES]
    ), axes


def _is_rdm(array: np.ndarray) -> bool:
    return np.squeeze(array).ndim == 1 or (array.ndim == 2 and array.shape[0] == array.shape[1])


def _as_rdm(variables: Variables, name: str, options: Options, source: str) -> Loaded:
    array = np.squeeze(variables[name])
    if array.ndim == 3 and array.shape[1] != array.shape[2]:
        array = np.moveaxis(array, 2, 0)  # MATLAB's habit: the RDMs along the last axis
    is_square = array.ndim > 1 and array.shape[-1] == array.shape[-2]
    size = array.shape[-1] if is_square else (1 + math.isqrt(1 + 8 * array.shape[-1])) // 2
    if array.ndim > 2 + is_square or not (is_square or size * (size - 1) // 2 == array.shape[-1]):
        raise InputError(f"{source}: {name} has shape {array.shape}, which is neither a square nor a condensed RDM.")
    if size > MOST_CONDITIONS:
        raise InputError(f"{source}: {size:,} rows is past the limit of {MOST_CONDITIONS:,} conditions.")
    stack = array.reshape(-1, size, size) if is_square else np.array([square(own) for own in np.atleast_2d(array)])
    notes = []
    if options.pick is not None:
        if not 1 <= options.pick <= len(stack):
            raise InputError(f"{source}: --pick counts from 1 to {len(stack)}.")
        stack = stack[options.pick - 1 : options.pick]
    elif len(stack) > 1:
        notes.append(f"{source}: averaged the {len(stack)} RDMs in {name}; --pick N takes one of them.")
    condition, stratum = (_vector(variables, own, name, source) for own in (options.condition, options.stratum))
    return Loaded(Rdm(stack.mean(axis=0, dtype=np.float64), condition, stratum, source), notes)
