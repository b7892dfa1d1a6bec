"""CSV as people save it: any usual separator, titles above the header, empty rows, decimal commas."""

import csv
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from analysis.readers.columns import same_name
from repscope.errors import InputError

_SEPARATORS = "\t;|,"  # the comma last, as it may also be a decimal mark
_SAMPLE_LINES = 60
_SUMMARY_WORDS = ["total", "totals", "grand total", "sum", "mean", "average"]


def read_delimited(path: Path, key: str | None, source: str) -> tuple[pa.Table, list[str]]:
    """Every column as trimmed text, and notes on the rows left out."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(islice(file, _SAMPLE_LINES))
        separator, skipped, names = _find_header(lines, key, source)
        table, notes = _read_rows(path, separator, skipped, names, source)
    except UnicodeDecodeError:
        raise InputError(f"{source}: the text is not UTF-8. Save it again as 'CSV UTF-8'.") from None
    except (pa.ArrowInvalid, csv.Error, OSError) as error:
        raise InputError(f"{source}: cannot be read as CSV ({error}). Save it again as 'CSV UTF-8'.") from None

    filled = np.sum([pc.binary_length(column).to_numpy() > 0 for column in table.columns], axis=0)
    repeats_header = np.all(
        [pc.equal(column, name).to_numpy() for column, name in zip(table.columns[:3], names, strict=False)], axis=0
    )
    rows = np.flatnonzero((filled > 0) & ~repeats_header)
    while len(rows) > 1 and _is_footer(table.slice(rows[-1], 1), int(filled[rows[-1]])):
        notes.append(f"{source}: left out a last row that starts {table.column(0)[rows[-1]].as_py()!r}.")
        rows = rows[:-1]
    return (table if len(rows) == len(table) else table.take(rows)), notes


def _is_footer(row: pa.Table, filled: int) -> bool:
    first = row.column(0)[0].as_py()
    return first.casefold().rstrip(":") in _SUMMARY_WORDS or (filled == 1 and row.num_columns > 2 and " " in first)


def _find_header(lines: list[str], key: str | None, source: str) -> tuple[str, int, list[str]]:
    """The separator, the number of lines up to the header's end, and the column names."""
    found = []
    for separator in _SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if any(map(str.strip, row))]
        widths = Counter(len(row) for _, row in rows if len(row) > 1)
        if not widths:
            continue
        width = max(widths, key=lambda own: (widths[own], own))
        # A title fills few cells. A header fills them all, but for one above an index.
        least = max(sum(map(bool, row)) for _, row in rows if len(row) == width) - 1
        full = [(end, row) for end, row in rows if sum(map(bool, row)) >= max(least, 2)]
        named = [(end, row) for end, row in rows if key and len(row) > 1 and any(same_name(c, key) for c in row)]
        named.sort(key=lambda entry: -sum(map(bool, entry[1])))
        for end, row in (named or full)[:1]:
            names = row + [""] * (width - len(row)) if any(row[width:]) or len(row) < width else row[:width]
            found.append((bool(named), 2 * widths[width] > len(rows), separator, end, names))
    if not found:
        raise InputError(f"{source}: no table found. It needs a header row, and cells parted by commas or tabs.")
    return max(found, key=lambda entry: entry[:2])[2:]


def _read_rows(path: Path, separator: str, skipped: int, names: list[str], source: str) -> tuple[pa.Table, list[str]]:
    ragged: list[arrow_csv.InvalidRow] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(separator + ' \t"'):
            ragged.append(row)
        return "skip"

    places = [str(place) for place in range(len(names))]
    table = arrow_csv.read_csv(
        path,
        arrow_csv.ReadOptions(skip_rows=skipped, column_names=places, use_threads=False, block_size=32 << 20),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
    )
    notes = []
    for row in ragged:
        if not (row.text.startswith(("#", "```")) or (row.actual_columns == 1 and " " in row.text.strip())):
            raise InputError(
                f"{source}: the row that starts {row.text[:40]!r} has {row.actual_columns} cells, and the table has "
                f"{row.expected_columns} columns. Give every row the same cells."
            )
        notes.append(f"{source}: left out the remark {row.text[:40]!r}.")
    trimmed = [pc.utf8_trim(column, ' \t\u00a0"') for column in table.columns]
    return pa.table(trimmed, names=names), notes
