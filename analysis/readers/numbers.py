"""Numbers from cells of text, with the decimal mark judged from the whole file."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from repscope.analysis.readers.coded import CODED_TEXT, decoded
from repscope.errors import InputError

_LOOKS_NUMERIC = "^[-+\u2212]?[0-9.,]*[0-9][0-9.,]*([eE][-+]?[0-9]+)?$"
_SPACE = r"[ \x{a0}\x{202f}']"
_MISSING = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-")
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_REMEDY = "Correct it, or name the unit columns with --units."


def looks_numeric(cell: str) -> bool:
    return bool(re.match(_LOOKS_NUMERIC, cell))


def looks_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_list(column: pa.ChunkedArray) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def holds_numbers(column: pa.ChunkedArray) -> bool:
    """True too where a few cells are not numbers, so that they are reported and the column is not lost."""
    if column.type == CODED_TEXT:
        column = pa.chunked_array([chunk.dictionary for chunk in column.chunks], pa.string())
    if not is_text(column):
        return pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)
    if all(looks_numeric(cell or "") for cell in column.slice(0, 8).to_pylist()):
        return True
    return 2 * _holds(_without_spaced_thousands(column), _LOOKS_NUMERIC).sum() > (~_missing(column)).sum()


def is_empty(column: pa.ChunkedArray) -> bool:
    """Whether every cell is blank, NA or NaN."""
    return bool(_missing(column.slice(0, 1)).all() and _missing(column).all())


def as_numbers(columns: dict[str, pa.ChunkedArray], source: str, remedy: str = _REMEDY) -> np.ndarray:
    """The columns side by side as float64, with NaN for a missing cell."""
    numbers = np.empty((len(columns), max(map(len, columns.values()))))
    for place, column in enumerate(columns.values()):
        try:
            start = 0
            for chunk in column.chunks:  # one at a time, so that a long column is not held twice
                numbers[place, start : start + len(chunk)] = _plain_numbers(decoded(pa.chunked_array([chunk])))
                start += len(chunk)
        except pa.ArrowInvalid:
            columns = {name: decoded(cells) for name, cells in columns.items()}
            texts = {name: _without_spaced_thousands(cells) for name, cells in columns.items() if is_text(cells)}
            mark = _decimal_mark(texts, source)
            parsed = {name: _parse(cells, mark, name, source, remedy) for name, cells in texts.items()}
            return as_numbers(columns | parsed, source)
    return numbers.T


def _plain_numbers(column: pa.ChunkedArray) -> np.ndarray:
    try:
        return column.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowInvalid:  # most often a missing cell, which is far quicker to mend than a decimal comma
        return pc.if_else(_missing(column), "nan", column).cast(pa.float64()).to_numpy()


def _missing(column: pa.ChunkedArray) -> np.ndarray:
    if is_text(column):
        return pc.is_in(pc.ascii_lower(column.fill_null("")), pa.array(_MISSING)).to_numpy()
    return column.is_null(nan_is_null=True).to_numpy()


def _holds(column: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(column.fill_null(""), pattern).to_numpy()


def _without_spaced_thousands(column: pa.ChunkedArray) -> pa.ChunkedArray:
    spaced = _holds(column, rf"^[-+]?\d{{1,3}}({_SPACE}\d{{3}})+([.,]\d*)?$")
    return pc.if_else(spaced, pc.replace_substring_regex(column, _SPACE, ""), column)


def _grouped(thousands: str, mark: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{mark}]\d*)?$"


def _decimal_mark(columns: dict[str, pa.ChunkedArray], source: str) -> str:
    cells = pa.chunked_array([chunk.cast(pa.string()) for column in columns.values() for chunk in column.chunks])
    commas = cells.filter(_holds(cells, r"^[-+\x{2212}]?[\d.]*,\d[\d,.eE+-]*$"))
    if len(commas) == 0:
        return "."
    if not _holds(commas, _grouped(",", ".")).all():
        return ","
    if _holds(cells, r"\.").any() or _holds(commas, ",.*,").any():
        return "."
    raise InputError(
        f"{source}: {commas[0].as_py()} could have a decimal comma or a thousands separator. "
        "Save the numbers with a decimal point and no separator."
    )


def _parse(column: pa.ChunkedArray, mark: str, name: str, source: str, remedy: str) -> pa.ChunkedArray:
    thousands = "." if mark == "," else ","
    cells = pc.replace_substring(column.fill_null(""), "\u2212", "-")
    cells = pc.if_else(_holds(cells, _grouped(thousands, mark)), pc.replace_substring(cells, thousands, ""), cells)
    mixed = _holds(cells, f"[{thousands}]")
    cells, missing = pc.replace_substring(cells, mark, "."), _missing(cells)
    for row in np.flatnonzero(mixed | ~(missing | _holds(cells, _PLAIN)))[:1]:
        raise InputError(
            f"{source}: column {name} holds {column[row].as_py()!r} in data row {row + 1}, which is not a number "
            f"with the decimal mark {mark!r}. {remedy}"
        )
    return pc.if_else(missing, "nan", cells).cast(pa.float64())
