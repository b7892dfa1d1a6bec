"""Find a text table's separator and header in its first lines."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from repscope.analysis.labels import as_text
from repscope.analysis.readers.columns import same_name
from repscope.analysis.readers.numbers import looks_missing, looks_numeric
from repscope.analysis.readers.unit_guess import LABEL_WORDS
from repscope.errors import InputError, listed

SEPARATORS = "\t;|, "  # the comma and the space last, as they also occur within cells
_SURELY_NAMES = 8  # this many rising whole numbers in a row are no chance


@dataclass(frozen=True)
class Header:
    separator: str
    lines: int  # above the data
    names: list[str]
    notes: list[str] = field(default_factory=list)


class _Row(NamedTuple):
    start: int  # the lines above it
    end: int
    cells: list[str]


@dataclass(frozen=True)
class _Split:
    """The first lines, split by one separator."""

    separator: str
    rows: list[_Row]
    width: int  # of most rows
    top: int  # the row that is the header, unless there is none
    has_key: bool

    @property
    def is_regular(self) -> bool:
        below = self.rows[self.top :]
        return 2 * sum(len(row.cells) == self.width for row in below) >= max(len(below), len(self.rows) - 3)

    @property
    def has_only_numbers(self) -> bool:
        return all(looks_numeric(cell) for row in self.rows for cell in row.cells)


def numbers_name(place: int) -> str:
    """What a column of numbers is called in a file without a header."""
    return f"column_{place + 1}"


def split_at_spaces(lines: Iterable[str], width: int) -> Iterator[list[str]]:
    """Without the comments, but for one with a word for each column: NumPy's savetxt writes its header so."""
    for cells in csv.reader(map(str.strip, lines), delimiter=" ", skipinitialspace=True):
        if cells[:1] != ["#"]:
            yield cells
        elif len(cells) == width + 1:
            yield cells[1:]


def find_header(lines: list[str], separators: str, key: str | None, source: str) -> Header:
    """`key` is a name that the header is likely to hold."""
    splits = [split for separator in separators if (split := _split(lines, separator, key))]
    splits = [split for split in splits if split.separator != " " or split.is_regular]
    if not splits and (header := _above_one_column(lines, key)):
        return header
    if not splits:
        raise InputError(f"{source}: no table found. Its cells must be parted by commas, semicolons, tabs or spaces.")
    split = max(splits, key=lambda split: (split.has_key, split.is_regular, split.has_only_numbers))
    if split.separator == " ":
        return Header(" ", 0, [""] * split.width)  # it is looked for again once the runs of spaces are gone
    top = split.top
    if not split.has_key and len(split.rows[top].cells) == split.width:
        body = [row.cells for row in split.rows[top + 1 :] if len(row.cells) == split.width]
        numeric = [place for place, column in enumerate(zip(*body, strict=True)) if _mostly_numbers(column)]
        top = _above_sparse_rows(split, numeric)
        if _is_data(split.rows[top].cells, body, numeric, source):
            return _made_up_header(split, top, numeric, source)
    return Header(split.separator, split.rows[top].end, _names(split, top, source))


def _above_one_column(lines: list[str], key: str | None) -> Header | None:
    """For a list of numbers, such as one neuron's spike times, with or without a name."""
    cells = [line.strip().strip('"') for line in lines]
    start = next((at for at, cell in enumerate(cells) if looks_numeric(cell)), None)
    if start is None:
        return None
    start = next((at + 1 for at, cell in enumerate(cells) if key and same_name(cell, key)), start)
    above = [cell.removeprefix("# ") for cell in cells[:start] if cell]
    return Header("\t", start, above[-1:] or [numbers_name(0)])


def _split(lines: list[str], separator: str, key: str | None) -> _Split | None:
    if separator == " ":
        lines = [line.strip().removeprefix("# ") for line in lines]
    reader, rows, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], 0
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(_Row(start, reader.line_num, [cells[0].removeprefix("# "), *cells[1:]]))
            start = reader.line_num
    except csv.Error:  # with the wrong separator, a long line is one cell past the csv module's limit
        return None
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if not widths:
        return None
    width = max(widths, key=lambda count: (widths[count], count))
    filled = [sum(map(bool, row.cells)) for row in rows]
    keyed = [at for at, row in enumerate(rows) if key and len(row.cells) > 1 and _holds_name(row.cells, key)]
    if keyed:
        return _Split(separator, rows, width, max(keyed, key=filled.__getitem__), True)
    # A title fills few cells. A header fills them all, but for one above an index.
    least = max(count for count, row in zip(filled, rows, strict=True) if len(row.cells) == width) - 1
    full = [at for at, count in enumerate(filled) if count >= max(least, 2)]
    return _Split(separator, rows, width, full[0], False) if full else None


def _holds_name(cells: list[str], name: str) -> bool:
    return any(same_name(cell, name) for cell in cells if len(cell) >= len(name))


def _names(split: _Split, top: int, source: str) -> list[str]:
    names, width = split.rows[top].cells, split.width
    if len(names) >= width:
        return names if any(names[width:]) else names[:width]
    body = [row.cells for row in split.rows[top + 1 :] if len(row.cells) == width]
    unnamed = [place for place in range(len(names), width) if any(cells[place] for cells in body)]
    if not unnamed:  # the rows end in separators
        return names + [""] * (width - len(names))
    if unnamed == [len(names)] and len({cells[0] for cells in body}) == len(body):  # R's row names
        return ["", *names] + [""] * (width - len(names) - 1)
    raise InputError(f"{source}: the header has {len(names)} cells, and the rows have {width}. Name every column.")


def _mostly_numbers(cells: Iterable[str]) -> bool:
    present = [cell for cell in cells if not looks_missing(cell)]
    return 2 * sum(map(looks_numeric, present)) >= len(present)


def _has_words(cells: list[str], numeric: list[int]) -> bool:
    return any(not looks_numeric(cells[place]) and not looks_missing(cells[place]) for place in numeric)


def _above_sparse_rows(split: _Split, numeric: list[int]) -> int:
    """Where the first full row holds numbers, the rows just above it with empty cells belong to the table too."""
    top = split.top
    while top > 0 and numeric and not _has_words(split.rows[top].cells, numeric):
        above = split.rows[top - 1].cells
        if len(above) != split.width or not (any(above[1:]) or looks_numeric(above[0])):
            break
        top -= 1
    return top


def _is_data(first: list[str], body: list[list[str]], numeric: list[int], source: str) -> bool:
    """Whether the first row is like those below. Numbers can also be names: pandas counts columns from 0."""
    if not numeric or _has_words(first, numeric):
        return False
    if _heads_labels(first, body):
        return False
    down = [as_text(cells[0]) for cells in body]
    if len(body) > 1 and all(as_text(cell) == mirror for cell, mirror in zip(first[1:], down, strict=False)):
        return looks_numeric(first[0])  # an RDM, whose corner tells its first row from its labels

    numbers = [first[place] for place in numeric if not looks_missing(first[place])]
    if len(numbers) < 2 or len(set(numbers)) < len(numbers) or not all(map(str.isdecimal, numbers)):
        return True
    rows = [[cells[place] for place in numeric if not looks_missing(cells[place])] for cells in body]
    whole_rows = [row for row in rows if all(map(str.isdecimal, row))]
    rises = _rises(numbers) and 2 * sum(map(_rises, whole_rows)) < len(rows)
    counts_up = rises and int(numbers[0]) <= 1 and int(numbers[-1]) - int(numbers[0]) == len(numbers) - 1
    if (rises and len(numbers) >= _SURELY_NAMES) or (counts_up and not whole_rows):
        return False
    if len(numbers) > 2 and (counts_up or not whole_rows):
        raise InputError(
            f"{source}: the first row, {listed(first)}, could be names or values. "
            "Start the file with a row of names such as n1, n2."
        )
    return True


def _heads_labels(first: list[str], body: list[list[str]]) -> bool:
    """Whether the row has a blank above an index, or a word such as stimulus above a column that lacks it."""
    if not first[0] and all(cells[0] for cells in body):
        return True
    words = [place for place, cell in enumerate(first) if cell.casefold() in LABEL_WORDS]
    return any(all(cells[place] != first[place] for cells in body) for place in words)


def _rises(whole_numbers: list[str]) -> bool:
    return all(int(a) < int(b) for a, b in pairwise(whole_numbers))


def _made_up_header(split: _Split, top: int, numeric: list[int], source: str) -> Header:
    names = [f"label_{place + 1}" for place in range(split.width)]
    if len(numeric) == split.width - 1:
        names = ["condition"] * split.width
    for place in numeric:
        names[place] = numbers_name(place)
    note = f"{source}: it has no header, so its columns are named by their places."
    return Header(split.separator, split.rows[top].start, names, [note])
