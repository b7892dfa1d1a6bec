"""CSV as people save it: any usual separator, titles above the header, empty rows, decimal commas."""

import csv
import tempfile
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from repscope.analysis.readers.coded import CHUNK_ROWS, CODED_TEXT, as_coded_text, decoded
from repscope.analysis.readers.header import SEPARATORS, Header, find_header, split_at_spaces
from repscope.errors import InputError

_SAMPLE_LINES = 60
_MOST_LONG_COLUMNS = 32  # a wider table has a column per unit, and gains nothing by coding
_SUMMARY_WORDS = ["total", "totals", "grand total", "sum", "mean", "average"]


def read_delimited(
    path: Path, key: str | None, source: str, separators: str = SEPARATORS
) -> tuple[pa.Table, list[str]]:
    """Every column as trimmed text, coded where it repeats itself, and notes on the rows left out."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header = find_header(list(islice(file, _SAMPLE_LINES)), separators, key, source)
            if header.separator == " ":  # Arrow would take each space of a run for a cell
                file.seek(0)
                return read_cells(split_at_spaces(file, len(header.names)), key, source)
        table, notes = _read_rows(path, header, source)
        pa.default_memory_pool().release_unused()  # the parser's buffers, which NumPy could not reuse
    except UnicodeDecodeError:
        raise InputError(f"{source}: the text is not UTF-8. Save it again as 'CSV UTF-8'.") from None
    except (pa.ArrowInvalid, csv.Error, OSError) as error:
        raise InputError(f"{source}: cannot be read as CSV ({error}). Save it again as 'CSV UTF-8'.") from None

    if len(table) > 1 and all(column[0].as_py() in ("", "-") for column in table.columns):  # a rule below the header
        table = table.slice(1)
    while len(table) > 1 and _ends_in_footer(table):
        notes.append(f"{source}: left out a last row that starts {table.column(0)[-1].as_py()!r}.")
        table = table.slice(0, len(table) - 1)
    return table, header.notes + notes


def read_cells(rows: Iterable[Sequence[object]], key: str | None, source: str) -> tuple[pa.Table, list[str]]:
    """Rows that are already split. As text, they get the same care for titles and empty rows."""
    with tempfile.TemporaryDirectory() as folder:
        with (text := Path(folder, "cells.tsv")).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t").writerows(rows)
        return read_delimited(text, key, source, "\t")


def _ends_in_footer(table: pa.Table) -> bool:
    first = table.column(0)[-1].as_py()
    is_remark = " " in first and table.num_columns > 2 and not any(column[-1].as_py() for column in table.columns[1:])
    if not (is_remark or first.casefold().rstrip(":") in _SUMMARY_WORDS):
        return False
    is_label = first in table.column_names or pc.sum(pc.equal(decoded(table.column(0)), first)).as_py() > 1
    return not is_label


def _read_rows(path: Path, header: Header, source: str) -> tuple[pa.Table, list[str]]:
    separator, names = header.separator, header.names
    ragged: list[arrow_csv.InvalidRow] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(separator + ' \t"'):
            ragged.append(row)
        return "skip"

    places = [str(place) for place in range(len(names))]
    is_long = len(names) <= _MOST_LONG_COLUMNS
    block = 1 << 19 if is_long else 32 << 20
    reader = arrow_csv.open_csv(
        path,
        arrow_csv.ReadOptions(skip_rows=header.lines, column_names=places, use_threads=False, block_size=block),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
    )
    chunks: list[list[pa.Array]] = [[] for _ in names]
    types = [pa.string()] * len(names)
    with reader:
        for batch in reader:
            for place, cells in enumerate(_data_cells(batch, names)):
                if is_long and not chunks[place] and _repeats_itself(cells):
                    types[place] = CODED_TEXT
                chunks[place] += as_coded_text(cells) if types[place] == CODED_TEXT else [cells]
    notes = []
    for row in ragged:
        if not (row.text.startswith(("#", "```")) or (row.actual_columns == 1 and " " in row.text.strip())):
            raise InputError(
                f"{source}: the row that starts {row.text[:40]!r} has {row.actual_columns} cells, and the table has "
                f"{row.expected_columns} columns. Give every row the same cells."
            )
        notes.append(f"{source}: left out the remark {row.text[:40]!r}.")
    return pa.table(list(map(pa.chunked_array, chunks, types, strict=True)), names=names), notes


def _repeats_itself(cells: pa.Array) -> bool:
    sample = cells.slice(0, CHUNK_ROWS)
    return 2 * len(sample.unique()) < len(sample)


def _data_cells(batch: pa.RecordBatch, names: list[str]) -> list[pa.Array]:
    """Its columns, without the empty rows and those that repeat the header."""
    columns = [_trimmed(column) for column in batch.columns]
    is_filled, repeats_header = np.zeros(len(batch), bool), np.ones(len(batch), bool)
    for column, name in zip(columns, names, strict=True):
        if not is_filled.all():
            is_filled |= pc.binary_length(column).to_numpy() > 0
        if repeats_header.any():
            repeats_header &= pc.equal(column, pa.scalar(name, pa.string())).to_numpy(zero_copy_only=False)
    is_data = is_filled & ~repeats_header
    return columns if is_data.all() else [column.filter(is_data) for column in columns]


def _trimmed(column: pa.Array) -> pa.Array:
    text = column.buffers()[2].to_pybytes()
    if not any(space in text for space in (b" ", b"\t", b"\xa0")):  # far quicker than to trim each cell
        return column
    if pc.any(pc.starts_with(column, ' "')).as_py():  # after a space, Arrow keeps the quotes around a cell
        column = pc.replace_substring_regex(column, r'^ "(.*)"\s*$', r"\1")
    return pc.utf8_trim(column, " \t\u00a0")
