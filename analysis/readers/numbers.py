"""Numbers from cells of text, with the decimal mark judged from the whole file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from repscope.errors import InputError

_LOOKS_NUMERIC = r"^[-+\x{2212}]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?$"
_SPACE = r"[ \x{a0}\x{202f}']"
_MISSING = r"(?i)^(|nan|na|n/a|#n/a|null|none|-|[-+]?inf)$"
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def holds_numbers(column: pa.ChunkedArray) -> bool:
    """True too where a few cells are not numbers, so that they are reported and the column is not lost."""
    if not is_text(column):
        return pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)
    if _holds(column.slice(0, 8), _LOOKS_NUMERIC).all():
        return True
    return 2 * _holds(column, _LOOKS_NUMERIC).sum() > (~_holds(column, _MISSING)).sum()


def is_empty(column: pa.ChunkedArray) -> bool:
    def blank(cells: pa.ChunkedArray) -> bool:
        return bool((_holds(cells, "^$") if is_text(cells) else cells.is_null(nan_is_null=True).to_numpy()).all())

    return blank(column.slice(0, 1)) and blank(column)


def as_numbers(columns: dict[str, pa.ChunkedArray], source: str) -> np.ndarray:
    """The columns side by side as float64, with NaN for a missing cell."""
    numbers: dict[str, pa.ChunkedArray] = {}
    for name, column in columns.items():
        try:
            numbers[name] = column.cast(pa.float64(), safe=False)
        except pa.ArrowInvalid:
            texts = {name: _without_spaced_thousands(own) for name, own in columns.items() if is_text(own)}
            mark = _decimal_mark(texts, source)
            return as_numbers(columns | {name: _parse(own, mark, name, source) for name, own in texts.items()}, source)
    return np.array([column.to_numpy() for column in numbers.values()]).T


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


def _parse(column: pa.ChunkedArray, mark: str, name: str, source: str) -> pa.ChunkedArray:
    thousands = "." if mark == "," else ","
    cells = pc.replace_substring(column.fill_null(""), "\u2212", "-")
    cells = pc.if_else(_holds(cells, _grouped(thousands, mark)), pc.replace_substring(cells, thousands, ""), cells)
    mixed = _holds(cells, f"[{thousands}]")
    cells, missing = pc.replace_substring(cells, mark, "."), _holds(cells, _MISSING)
    for row in np.flatnonzero(mixed | ~(missing | _holds(cells, _PLAIN)))[:1]:
        raise InputError(
            f"{source}: column {name} holds {column[row].as_py()!r} in data row {row + 1}, which is not a number "
            f"with the decimal mark {mark!r}. Correct it, or name the unit columns with --units."
        )
    return pc.if_else(missing, "nan", cells).cast(pa.float64())
