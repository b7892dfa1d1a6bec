"""MATLAB cells that each hold the spike times of one unit, or of one unit in one trial."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from repscope.analysis.readers.axes import parse_axes
from repscope.analysis.readers.named_tables import NamedTable
from repscope.analysis.readers.options import Options
from repscope.analysis.readers.time_units import in_seconds
from repscope.analysis.readers.trial_tables import trial_ids
from repscope.analysis.readers.values import Cells, Value, described, holds_numbers, is_empty, leaves, long_axes
from repscope.errors import InputError


def holds_trains(value: Value) -> bool:
    """Whether it is cells of vectors that differ in length."""
    if not isinstance(value, Cells) or not holds_numbers(value) or not all(map(_is_train, leaves(value))):
        return False
    sizes = {leaf.size for leaf in leaves(value) if isinstance(leaf, np.ndarray)}
    return len(sizes) > 1 and max(sizes) > 1


def rows_of_cells(
    cells: Cells, trials: NamedTable | None, options: Options, source: str, name: str
) -> tuple[pa.Table, NamedTable | None]:
    """A row per spike, and one without a time for an empty cell; and the trials, whose order is that of the cells."""
    what = f"{source}: {name} ({described(cells)})"
    if not all(map(_is_train, leaves(cells))):
        raise InputError(f"{what} must hold one vector of spike times in each cell. For counts, leave --window out.")
    places, trains = zip(*_trains(cells, ()), strict=True)
    shape = tuple(int(length) + 1 for length in np.max(places, axis=0)) if len(set(map(len, places))) == 1 else ()
    if np.prod(shape) != len(places):
        raise InputError(
            f"{what} has other trials for some units. Save units that were recorded apart in separate files."
        )
    lengths = dict(zip(parse_axes(options.axes), shape, strict=False))
    if trials is None and options.is_series and "visit" in lengths:  # a series needs no labels
        trials = NamedTable(pa.table({"trial": np.arange(lengths["visit"]) + 1}), source)
    if trials is None:
        raise InputError(
            f"{what} needs its trials. Name the vectors of their labels and events with --condition and --align, or "
            "give --trial-table."
        )
    along = dict(zip(_axes(shape, len(trials.table), options, what), np.transpose(places), strict=True))
    trains = tuple(train if len(train) else np.array([np.nan]) for train in trains)
    cell = np.repeat(np.arange(len(trains), dtype=np.int32), list(map(len, trains)))
    columns: dict[str, np.ndarray | pa.Array] = {"spike_time": np.concatenate(trains)}
    if "unit" in along:
        names = [f"unit_{place}" for place in range(along["unit"].max() + 1)]
        columns["unit"] = pa.DictionaryArray.from_arrays(along["unit"].astype(np.int32)[cell], names)
    if "visit" in along:
        if (ids := trial_ids(trials.table, options, trials.source)) is None:
            ids = (np.arange(len(trials.table)) + trials.first_number).astype(str)
            trials = replace(trials, table=trials.table.append_column("trial", pa.array(ids)))
        columns["trial"] = pa.DictionaryArray.from_arrays(along["visit"].astype(np.int32)[cell], ids)
    return pa.table(columns), trials


def _is_train(leaf: Value) -> bool:
    return isinstance(leaf, np.ndarray) and (is_empty(leaf) or (holds_numbers(leaf) and long_axes(leaf) <= 1))


def _trains(value: Value, place: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    if not isinstance(value, Cells):
        yield place, in_seconds(np.asarray(value).ravel())
        return
    for inner, element in zip(np.ndindex(value.shape[::-1]), value.elements, strict=True):
        yield from _trains(element, place + (inner[::-1] if len(value.elements) > 1 else ()))


def _axes(shape: tuple[int, ...], trials: int, options: Options, what: str) -> list[str]:
    """Without --axes, the one that is as long as the trials is theirs. With events, it could still be the units'."""
    axes = parse_axes(options.axes)
    if not axes and shape.count(trials) <= 1 and not (shape == (trials,) and options.align):
        axes = ["visit" if length == trials else "unit" for length in shape]
    fits = len(set(axes)) == len(axes) == len(shape) and set(axes) <= {"unit", "visit"}
    if not fits or ("visit" in axes and shape[axes.index("visit")] != trials):
        raise InputError(
            f"{what}: there are {trials} trials. Name the cells' axes with --axes unit, visit, unit,visit or "
            "visit,unit, where visit is as long as the trials."
        )
    return axes
