"""The spikes in one table or array file, as a row for each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from repscope.analysis.readers.coded import as_text_column, combined, distinct_cells, first_rows
from repscope.analysis.readers.columns import coded_labels, crossed_or_blank, find_column, first_column, needed_column
from repscope.analysis.readers.file_kinds import check_file
from repscope.analysis.readers.header import numbers_name
from repscope.analysis.readers.long_form import UNIT_NAMES, VALUE_NAMES
from repscope.analysis.readers.named_tables import (
    NamedTable,
    given_names,
    is_table,
    table_in_file,
    table_in_variable,
    trial_vectors,
    vectors_like,
)
from repscope.analysis.readers.numbers import is_list
from repscope.analysis.readers.options import Options
from repscope.analysis.readers.spike_cells import holds_trains, rows_of_cells
from repscope.analysis.readers.tables import SPREADSHEETS, TEXT_SUFFIXES
from repscope.analysis.readers.time_units import SPIKE_TIME, in_seconds, ticks_per_second
from repscope.analysis.readers.trial_tables import TRIAL_NAMES, Recording, TrialTables, numbers_in
from repscope.analysis.readers.unit_choice import matches
from repscope.analysis.readers.values import Cells, holds_numbers, long_axes
from repscope.analysis.readers.variables import Contents, read_variables
from repscope.errors import InputError, listed

_TIME_NAMES = ("time", "times", "timestamp", "timestamps", "t", "spikes")
_UNIT_NAMES = (*UNIT_NAMES, "units", "neurons", "cluster", "clusters", "cluster_id", "spike_clusters")
_FEWEST_WHOLE = 30  # this many times that are all whole numbers are no chance


@dataclass(frozen=True)
class SpikeFile:
    recording: Recording
    times: np.ndarray  # seconds; a row without one only names a silent unit or trial
    labels: pa.Table  # the rows' other columns, with their units first
    trials: NamedTable | None
    events: NamedTable | None
    options: Options  # with the unit of time that the file states

    @property
    def is_silent(self) -> bool:
        return len(self.times) == 1 and bool(np.isnan(self.times[0]))


def read_spike_file(path: Path, recording: Recording, unit: str, tables: TrialTables) -> SpikeFile:
    """`unit` is the name of its spikes, if it does not tell units apart."""
    options, source = tables.options, str(path)
    contents = (
        Contents(read_variables(path, _needed_variables(options)), source) if check_file(path) == "arrays" else None
    )
    trials, events = (tables.find(name, path, contents) for name in (options.trial_table, options.event_table))
    if contents is None and _is_blank(path):
        table = pa.table({"spike_time": np.empty(0)})
    elif contents is None:
        options.refuse(["variable", "axes"], "arrays")
        is_spreadsheet = path.suffix.lower() in SPREADSHEETS
        found, notes = table_in_file(path, options, "spike_time", options.sheet if is_spreadsheet else None)
        table = found.table
        tables.notes += notes
    else:
        table, trials = _spikes_and_trials(contents, trials, options)

    if not len(table):
        return SpikeFile(recording, np.array([np.nan]), pa.table({"unit": [unit]}), trials, events, options)
    table, unit_at = _with_unit_column(table, options, source)
    time_at = _time_column(table, unit_at is not None, options, source)
    if options.time_unit is None and (named := SPIKE_TIME.fullmatch(table.column_names[time_at])) and named["unit"]:
        options = replace(options, time_unit=named["unit"])
    times = _seconds(table, time_at, options, source)

    others = table.select([at for at in range(table.num_columns) if at not in (time_at, unit_at)])
    if unit_at is None:
        if options.unit_column is None:
            _check_one_unit(others, options, source)
        name, units = "unit", as_text_column(np.array([unit]), np.zeros(len(table), np.int8))
    else:
        name, units = table.column_names[unit_at], table.column(unit_at)
    labels = pa.table([units, *others.columns], [name, *others.column_names])
    return SpikeFile(recording, times, labels, trials, events, options)


def _needed_variables(options: Options) -> list[str]:
    """None, unless the options name every variable that is read."""
    with_columns = [entry.partition("=")[0] for entry in options.columns]
    if not options.trial_table or not (options.variable or any("spike_time" in entry for entry in options.columns)):
        return []
    names = [options.variable, options.trial_table, options.event_table, *with_columns]
    return [str(name) for name in dict.fromkeys(names) if name]


def _is_blank(path: Path) -> bool:
    """Whether it is a silent unit's text file, with at most a header."""
    if path.suffix.lower() not in TEXT_SUFFIXES or path.stat().st_size > 200:
        return False
    return bool(re.fullmatch(rb"\W*([^\d\n]*time[^\d\n]*\s*)?", path.read_bytes(), re.IGNORECASE))


def _with_unit_column(table: pa.Table, options: Options, source: str) -> tuple[pa.Table, int | None]:
    """Several columns, as channel,unit, are crossed into a new last one."""
    if options.unit_column in (None, "none"):
        return table, None if options.unit_column else first_column(table, _UNIT_NAMES, source)
    names = str(options.unit_column).split(",")
    places = [needed_column(table, name, source) for name in names]
    if len(places) == 1:
        return table, places[0]
    parts = [coded_labels(table, place, source) for place in places]
    codes = combined(*(part.codes for part in parts))
    texts = crossed_or_blank([part.at(first_rows(codes)) for part in parts])
    return table.append_column("/".join(names), [as_text_column(texts, codes)]), table.num_columns


def _time_column(table: pa.Table, has_units: bool, options: Options, source: str) -> int:
    """A column merely named time may be that of bins, whose rows must not be counted as spikes."""
    places = [at for at, name in enumerate(table.column_names) if SPIKE_TIME.fullmatch(name)]
    place = places[0] if len(places) == 1 else None
    if options.time or len(places) > 1:
        place = find_column(table, options.time or "spike_time", source)
    elif place is None and table.column_names == [numbers_name(0)]:
        place = 0
    elif place is None and (has_units or table.num_columns == 1):
        place = first_column(table, _TIME_NAMES, source)
        if first_column(table, VALUE_NAMES, source) not in (None, place):
            place = None
    if place is None:
        raise InputError(
            f"{source}: --window counts spikes, and no column is named {options.time or 'spike_time'}. It has "
            f"{listed(table.column_names, 20)}. Name the column of spike times with --time, or all columns with "
            "--columns NAME=a,b,c. For counts or rates, leave --window out."
        )
    if is_list(table.column(place)):
        raise InputError(f"{source}: {table.column_names[place]} holds lists. Give each spike a row, as explode does.")
    return place


def _seconds(table: pa.Table, place: int, options: Options, source: str) -> np.ndarray:
    times = numbers_in(table, place, source)
    sample = times[:: 1 + len(times) // 10_000]
    sample = sample[np.isfinite(sample)]
    if options.time_unit is None and len(sample) >= _FEWEST_WHOLE and (sample == sample.round()).all():
        raise InputError(
            f"{source}: the spike times are whole numbers up to {sample.max():g}, as milliseconds or samples are. Say "
            "what they count with --time-unit s, ms, us or samples. If they are counts, leave --window out."
        )
    return in_seconds(times, ticks_per_second(options.time_unit, options.sample_rate))


def _check_one_unit(others: pa.Table, options: Options, source: str) -> None:
    """Units in a column of some other name would be counted as one, so no column that could be theirs may vary."""
    named = [*options.align, *options.trials, options.condition, options.stratum, options.target, options.trial_column]
    for name, column in zip(others.column_names, others.columns, strict=True):
        is_known = matches(name, ",".join([*TRIAL_NAMES, "session", "subject"])) or any(
            name.casefold() in text.casefold() for text in named if text
        )
        if (
            not is_known
            and not pa.types.is_nested(column.type)
            and 1 < len(distinct_cells(column)[0]) < len(column) / 2
        ):
            raise InputError(
                f"{source}: no column is named unit, and {name} could tell units apart. Name their column with "
                "--unit-column, or add --unit-column none if all of the spikes are one unit's."
            )


def _spikes_and_trials(
    contents: Contents, trials: NamedTable | None, options: Options
) -> tuple[pa.Table, NamedTable | None]:
    name = options.variable or _spike_variable(contents, options)
    found = contents.find(name)
    if found and isinstance(cells := contents[found], Cells):
        return rows_of_cells(cells, trials or trial_vectors(contents, options, found), options, contents.source, found)
    options.refuse(["axes"], "cells of spike times, and arrays of counts")
    if found and _is_vector(contents, found, options):
        spikes = vectors_like(contents, found)
        time_name = found.rpartition(".")[2]
        table = spikes.table.rename_columns({time_name: time_name if SPIKE_TIME.fullmatch(time_name) else "spike_time"})
        vectors = trial_vectors(contents, options, found)
        return table, trials or (vectors if vectors and len(vectors.table) != len(table) else None)
    if (matrix := table_in_variable(contents, name, options)) is None:
        raise InputError(f"{contents.source}: nothing is named {name}. It has {contents.offers()}.")
    return matrix.table, trials or trial_vectors(contents, options, name)


def _is_vector(contents: Contents, name: str, options: Options) -> bool:
    value = contents[name]
    return isinstance(value, np.ndarray) and long_axes(value) <= 1 and not is_table(contents, name, options)


def _spike_variable(contents: Contents, options: Options) -> str:
    for names in _candidates(contents, options):
        if len(names) == 1:
            return names[0]
        if names:
            break
    raise InputError(
        f"{contents.source}: name the spike times with --variable, and a matrix's columns with --columns "
        f"VARIABLE=spike_time,trial. It has {contents.offers()}. For counts or rates, leave --window out."
    )


def _candidates(contents: Contents, options: Options) -> Iterator[list[str]]:
    """From the surest sign to the least sure."""
    values = contents.variables
    columns = {
        name: given_names(name, options) or (value.column_names if isinstance(value, pa.Table) else [])
        for name, value in values.items()
    }
    yield [name for name in values if any(map(SPIKE_TIME.fullmatch, columns[name]))]
    numeric = [name for name, value in values.items() if holds_numbers(value)]
    yield [name for name in numeric if SPIKE_TIME.fullmatch(name.rpartition(".")[2])]
    yield [name for name in numeric if holds_trains(values[name])]
    usual = options.time or ",".join(_TIME_NAMES)
    yield [name for name in numeric if matches(name.rpartition(".")[2], usual)]
    yield list(values)
