"""Columns of millions of rows, kept as a small whole number for each row."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

CODED_TEXT = pa.dictionary(pa.int16(), pa.string())  # each chunk has a dictionary to itself
CHUNK_ROWS = 2**15 - 1
_BLOCK_ROWS = 1 << 18  # of one step of work, which bounds the memory that it takes


def as_coded_text(cells: pa.Array) -> list[pa.Array]:
    starts = range(0, len(cells), CHUNK_ROWS)
    return [cells.slice(start, CHUNK_ROWS).dictionary_encode().cast(CODED_TEXT) for start in starts]


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.string()) if column.type == CODED_TEXT else column


def decoded_table(table: pa.Table) -> pa.Table:
    if CODED_TEXT not in table.schema.types:
        return table
    return pa.table(list(map(decoded, table.columns)), table.column_names, metadata=table.schema.metadata)


def _code_type(count: int) -> np.dtype:
    return np.min_scalar_type(-count - 1)


def narrow(codes: np.ndarray) -> np.ndarray:
    """Whole numbers from -1 up, in the fewest bytes that leave room to add 1."""
    return codes.astype(_code_type(int(codes.max(initial=0)) + 1), copy=False)


def _blocks(length: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, length, _BLOCK_ROWS)]


def distinct_cells(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The values that occur, null among them, and each row's place in those."""
    if not len(column):
        return pa.array([], pa.string()), np.zeros(0, np.int8)
    pieces = [_coded_piece(chunk[block]) for chunk in column.chunks for block in _blocks(len(chunk))]
    merged = pa.concat_arrays([values for values, _, _ in pieces]).dictionary_encode(null_encoding="encode")
    places = narrow(merged.indices.fill_null(0).to_numpy())
    codes, row, value = np.empty(len(column), places.dtype), 0, 0
    for values, occurs, indices in pieces:
        renumbered = np.zeros(len(occurs), places.dtype)
        renumbered[occurs] = places[value : value + len(values)]
        codes[row : row + len(indices)] = renumbered.take(indices)
        row, value = row + len(indices), value + len(values)
    return merged.dictionary, codes


def _coded_piece(cells: pa.Array) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The values that occur, which entries of a dictionary they are, and each row's entry."""
    coded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    entries, indices = coded.dictionary, coded.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(entries))
        entries = pa.concat_arrays([entries, pa.nulls(1, entries.type)])
    rows = indices.to_numpy() if cells.type == CODED_TEXT else narrow(indices.to_numpy())
    occurs = np.bincount(rows, minlength=len(entries)) > 0
    return entries if occurs.all() else entries.filter(occurs), occurs, rows


def combined(*codes: np.ndarray) -> np.ndarray:
    """A code for each combination that occurs, counted in the order of the rows."""
    length = len(codes[0])
    varied = [(part, count) for part in codes if (count := int(part.max()) + 1) > 1]
    size = math.prod(count for _, count in varied)
    if size > length:  # too many combinations to list, so those that occur are found one part at a time
        whole = np.zeros(length, np.int8)
        for part, count in varied:
            whole = narrow(pa.array(whole * np.int64(count) + part).dictionary_encode().indices.to_numpy())
        return whole
    numbers, whole, found = np.full(size, -1, _code_type(size)), np.empty(length, _code_type(size)), 0
    for block in _blocks(length):
        keys = np.zeros(len(whole[block]), np.int64)
        for part, count in varied:
            keys = keys * count + part[block]
        new = pa.array(keys[numbers[keys] < 0]).unique().to_numpy()
        numbers[new] = np.arange(found, found := found + len(new))
        whole[block] = numbers[keys]
    return narrow(whole)


def first_rows(codes: np.ndarray) -> np.ndarray:
    """The first row of each code of `combined`."""
    highest = np.maximum.accumulate(codes)
    return np.searchsorted(highest, np.arange(highest[-1] + 1, dtype=codes.dtype))


def rows_by_code(codes: np.ndarray) -> list[np.ndarray]:
    """The rows of each code that occurs, from the lowest code up."""
    order = pc.sort_indices(pa.array(codes)).to_numpy().view(np.int64)  # it needs half of NumPy's memory
    counts = pc.value_counts(pa.array(codes)).sort(by="values").field("counts").to_numpy()
    return np.split(order, counts.cumsum()[:-1])


def rows_at(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """As `take`, which would first copy each column into one piece."""
    is_taken = np.zeros(len(table), bool)
    is_taken[rows] = True
    return decoded_table(table.filter(is_taken)).take(np.unique(rows, return_inverse=True)[1])


def as_text_column(values: pa.Array | np.ndarray, codes: np.ndarray) -> pa.DictionaryArray:
    """Of one type whatever the values are, so that several files' columns can follow one another."""
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(values).cast(pa.string()).fill_null(""))
