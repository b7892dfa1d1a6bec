"""Tables from files, from matrices whose columns the user names, and from vectors of one length."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from repscope.analysis.readers.columns import same_name
from repscope.analysis.readers.file_kinds import check_file
from repscope.analysis.readers.header import numbers_name
from repscope.analysis.readers.options import Options
from repscope.analysis.readers.tables import read_coded_table
from repscope.analysis.readers.unit_choice import matches
from repscope.analysis.readers.values import Cells, Value, as_vector, described, leaves, long_axes
from repscope.analysis.readers.variables import Contents, read_variables
from repscope.errors import InputError, listed


@dataclass(frozen=True)
class NamedTable:
    table: pa.Table
    source: str
    first_number: int = 1  # of its rows, where no column numbers them
    is_indexed: bool = False  # vectors, which a trial's number may index
    is_of_one_recording: bool = False  # whatever its columns of subjects and sessions say


def given_names(name: str, options: Options) -> list[str] | None:
    """What --columns calls the columns of this variable or file."""
    for entry in options.columns:
        pattern, is_named, names = entry.partition("=")
        if not is_named:
            raise InputError(f"--columns {entry}: put the variable or file first, as in spikes=spike_time,trial.")
        if matches(name, pattern):
            return [column.strip() for column in names.split(",")]
    return None


def table_in_file(
    path: Path, options: Options, key: str | None = None, sheet: str | None = None
) -> tuple[NamedTable, list[str]]:
    """A table file, or the one table, matrix or set of vectors in an array file. `key` helps to find the header."""
    if check_file(path) == "tables":
        table, notes = read_coded_table(path, key, sheet)
        source = f"{path}: {sheet}" if sheet else str(path)
        return NamedTable(_renamed(table, given_names(path.name, options), source), source), notes
    contents = Contents(read_variables(path), str(path))
    tables = [name for name in contents.variables if is_table(contents, name, options)]
    found = table_in_variable(contents, tables[0], options) if len(tables) == 1 else trial_vectors(contents, options)
    if found is None:
        raise InputError(
            f"{path}: no table of trials is found. It has {contents.offers()}. Name a matrix's columns with --columns "
            "VARIABLE=a,b,c, or vectors with --align and --condition."
        )
    return found, []


def is_table(contents: Contents, name: str, options: Options) -> bool:
    return isinstance(contents[name], pa.Table) or given_names(name, options) is not None


def table_in_variable(contents: Contents, wanted: str, options: Options) -> NamedTable | None:
    """A MATLAB table, a matrix, or a struct whose fields are the columns."""
    if (name := contents.find(wanted)) is None:
        fields = [name for name in contents.variables if same_name(name.rpartition(".")[0], wanted)]
        return vectors_like(contents, max(fields, key=lambda name: _length(contents[name]))) if fields else None
    value, source = contents[name], f"{contents.source}: {name}"
    if isinstance(value, np.ndarray) and value.ndim <= 2:
        names = given_names(name, options) or []
        matrix = value.reshape(-1, 1) if value.ndim == 1 or (len(names) <= 1 and len(value) == 1) else value
        matrix = np.empty((0, len(names) or 1)) if value.size == 0 else matrix
        if matrix.shape[1] > max(len(matrix), 100):
            raise InputError(f"{source} ({described(value)}) has more columns than rows. Save it transposed.")
        value = pa.table(list(map(_column, matrix.T)), list(map(numbers_name, range(matrix.shape[1]))))
    if not isinstance(value, pa.Table):
        raise InputError(f"{source} ({described(value)}) is no table. Name a matrix, a table or a struct of vectors.")
    return NamedTable(_renamed(value, given_names(name, options), source), source, _first_number(contents), True)


def trial_vectors(contents: Contents, options: Options, beside: str = "") -> NamedTable | None:
    """The vectors that are as long as the first which the options name."""
    names = [*options.align, *options.condition.replace("abs(", "").replace(")", "").split(",")]
    found = [name for name in (contents.find(name, beside) for name in names) if name and _length(contents[name])]
    return vectors_like(contents, found[0]) if found else None


def vectors_like(contents: Contents, model: str) -> NamedTable:
    """The vectors that are as long as `model`. The fields of its struct go by their last names."""
    holder, length = model.rpartition(".")[0], _length(contents[model])
    vectors = {
        name.removeprefix(f"{holder}."): _column(as_vector(value, f"{contents.source}: {name}"))
        for name, value in sorted(contents.variables.items(), key=lambda item: item[0].startswith(f"{holder}."))
        if name == model or (length and _length(value) == length)
    }
    return NamedTable(pa.table(vectors), contents.source, _first_number(contents), True)


def _first_number(contents: Contents) -> int:
    return 1 if contents.source.lower().endswith(".mat") else 0


def _length(value: Value) -> int:
    """Of a vector, or of cells with one value each. Anything else has none."""
    if isinstance(value, Cells):
        are_single = [isinstance(leaf, np.ndarray) and leaf.size <= 1 for leaf in leaves(value)]
        return len(are_single) if all(are_single) and (len(are_single),) == value.shape else 0
    return value.size if isinstance(value, np.ndarray) and value.dtype.kind in "fiubUS" and long_axes(value) < 2 else 0


def _column(vector: np.ndarray) -> pa.Array:
    return pa.array(vector.astype(vector.dtype.newbyteorder("="), copy=False))


def _renamed(table: pa.Table, names: list[str] | None, source: str) -> pa.Table:
    """An empty name, or none at the end, leaves a column's name as it is."""
    if names is None:
        return table
    if len(names) > table.num_columns:
        raise InputError(f"{source} has {table.num_columns} columns, and --columns names {listed(names)}. Name fewer.")
    padded = names + [""] * (table.num_columns - len(names))
    return table.rename_columns([new or old for new, old in zip(padded, table.column_names, strict=True)])
