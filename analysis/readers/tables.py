"""Tables of any format, and the representations or the RDM in one."""

from pathlib import Path

import pyarrow as pa

from repscope.analysis.labels import as_text
from repscope.analysis.readers.coded import decoded_table
from repscope.analysis.readers.columns import labels_in, same_name
from repscope.analysis.readers.delimited import read_cells, read_delimited
from repscope.analysis.readers.header import numbers_name
from repscope.analysis.readers.long_form import from_long_form, unit_column
from repscope.analysis.readers.numbers import as_numbers
from repscope.analysis.readers.options import Loaded, Options
from repscope.analysis.readers.parquet import read_parquet
from repscope.analysis.readers.stored import from_stored, is_stored
from repscope.analysis.readers.time_bins import refuse_time_options
from repscope.analysis.readers.time_units import COUNT_SPIKES, SPIKE_TIME
from repscope.analysis.readers.visits import conditions_and_labels
from repscope.analysis.readers.wide_form import from_wide_form
from repscope.analysis.representations import Rdm
from repscope.errors import InputError, listed

SPREADSHEETS, _PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *SPREADSHEETS, *_PARQUET)
_MOST_EXCEL_BYTES = 100 << 20


def read_any_table(path: Path, key: str | None, sheet: str | None = None) -> tuple[pa.Table, list[str]]:
    """The file's columns, and notes on the rows left out. `key` is a column that helps to find the header."""
    table, notes = read_coded_table(path, key, sheet)
    return decoded_table(table), notes


def read_coded_table(path: Path, key: str | None, sheet: str | None = None) -> tuple[pa.Table, list[str]]:
    """As `read_any_table`, but text that repeats itself stays coded."""
    if path.suffix.lower() in _PARQUET:
        return read_parquet(path), []
    if path.suffix.lower() not in SPREADSHEETS:
        return read_delimited(path, key, str(path))
    return read_cells(_sheet_rows(path, sheet), key, str(path))


def _sheet_rows(path: Path, sheet: str | None) -> list[list]:
    from python_calamine import CalamineError, CalamineWorkbook

    if path.stat().st_size > _MOST_EXCEL_BYTES:
        raise InputError(f"{path}: past the limit of 100 MB for a spreadsheet. Save it as CSV.")
    try:
        book = CalamineWorkbook.from_path(path)
        names = [name for name in book.sheet_names if sheet is None or same_name(name, sheet)]
        filled = [own for name in names if (own := book.get_sheet_by_name(name, load_merged_cells=False)).height]
    except (CalamineError, OSError) as error:
        raise InputError(f"{path}: cannot be read as a spreadsheet ({error}). Save it again.") from None
    if len(filled) != 1:
        raise InputError(
            f"{path}: name one sheet with `repscope import --sheet`. It has {listed(book.sheet_names, 20)}."
        )
    return [
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in filled[0].to_python()
    ]


def from_table(table: pa.Table, source: str, options: Options) -> Loaded:
    """An absent stratum or target stays None, as the other side of a comparison may have it."""
    if len(table) == 0:
        raise InputError(f"{source}: the table has no rows. Give one row per visit.")
    if is_stored(table, source):
        return from_stored(table, source, options)
    if not options.value_column and not options.units and any(map(SPIKE_TIME.fullmatch, table.column_names)):
        raise InputError(f"{source}: it has a row per spike. {COUNT_SPIKES}")
    is_bare_rdm = _is_bare_square(table) and options.condition == Options.condition
    if options.rdm or _is_labelled_square(table) or is_bare_rdm:
        refuse_time_options(options, source)
        return Loaded(_rdm(decoded_table(table), source))
    if (place := unit_column(table, options, source)) is not None:
        return from_long_form(table, place, options, source)
    options.refuse(["fill_zeros"], "tables in long form")
    table = decoded_table(table)
    return from_wide_form(table, *conditions_and_labels(table, source, options), options, source)


def _is_labelled_square(table: pa.Table) -> bool:
    if table.num_columns != len(table) + 1 or pa.types.is_nested(table.column(0).type):
        return False
    return list(map(as_text, table.column(0).to_pylist())) == list(map(as_text, table.column_names[1:]))


def _is_bare_square(table: pa.Table) -> bool:
    return len(table) == table.num_columns and table.column_names == list(map(numbers_name, range(len(table))))


def _counts_of(table: pa.Table) -> list[list[str]]:
    return [[str(first + row) for row in range(len(table))] for first in (0, 1)]


def _rdm(table: pa.Table, source: str) -> Rdm:
    names = table.column_names
    columns = {f"{place + 1} ({name})": table.column(place) for place, name in enumerate(names)}
    if _is_labelled_square(table):
        return Rdm(as_numbers(dict(list(columns.items())[1:]), source), labels_in(table, 0, source), name=source)
    if len(names) == len(table) + 1 and not names[0] and labels_in(table, 0, source).tolist() in _counts_of(table):
        return _rdm(table.remove_column(0), source)  # R and pandas number the rows
    if len(names) == len(table):
        return Rdm(as_numbers(columns, source), None if _is_bare_square(table) else names, name=source)
    raise InputError(f"{source}: an RDM table has the same labels across and down, in one order, or none at all.")
