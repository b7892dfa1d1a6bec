"""Columns of millions of rows, kept as a small whole number for each row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

CODED_TEXT = pa.dictionary(pa.int16(), pa.string())  # each chunk has a dictionary to itself
CHUNK_ROWS = 2**15 - 1


def as_coded_text(cells: pa.Array) -> list[pa.Array]:
    starts = range(0, len(cells), CHUNK_ROWS)
    return [cells.slice(start, CHUNK_ROWS).dictionary_encode().cast(CODED_TEXT) for start in starts]


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.string()) if column.type == CODED_TEXT else column


def decoded_table(table: pa.Table) -> pa.Table:
    if CODED_TEXT not in table.schema.types:
        return table
    return pa.table(list(map(decoded, table.columns)), table.column_names, metadata=table.schema.metadata)


def narrow(codes: np.ndarray) -> np.ndarray:
    """Whole numbers from -1 up, in the fewest bytes that leave room to add 1."""
    return codes.astype(np.min_scalar_type(-2 - int(codes.max(initial=0))), copy=False)


def distinct_cells(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The values that occur, null among them, and each row's place in those."""
    values, places = [], []
    for chunk in column.chunks or [pa.array([], column.type)]:
        is_coded = pa.types.is_dictionary(chunk.type)
        encoded = (chunk.indices if is_coded else chunk).dictionary_encode(null_encoding="encode")
        values.append(chunk.dictionary.take(encoded.dictionary) if is_coded else encoded.dictionary)
        places.append(narrow(encoded.indices.fill_null(0).to_numpy()))
    merged = pa.concat_arrays(values).dictionary_encode(null_encoding="encode")
    renumbered = np.split(narrow(merged.indices.fill_null(0).to_numpy()), np.cumsum(list(map(len, values)))[:-1])
    return merged.dictionary, np.concatenate([new[old] for new, old in zip(renumbered, places, strict=True)])


def combined(*codes: np.ndarray) -> np.ndarray:
    """A code for each combination that occurs, counted in the order of the rows."""
    whole = np.zeros(len(codes[0]), np.int8)
    for part in codes:
        count = int(part.max()) + 1
        keys = whole.astype(np.min_scalar_type(-(int(whole.max()) + 1) * count - 1))
        keys *= count
        keys += part
        whole = narrow(pa.array(keys).dictionary_encode().indices.to_numpy())
    return whole


def first_rows(codes: np.ndarray) -> np.ndarray:
    """The first row of each code of `combined`."""
    highest = np.maximum.accumulate(codes)
    return np.flatnonzero(np.r_[True, highest[1:] > highest[:-1]])


def rows_by_code(codes: np.ndarray) -> list[np.ndarray]:
    """The rows of each code that occurs, from the lowest code up."""
    order = pc.sort_indices(pa.array(codes)).to_numpy().view(np.int64)  # it needs half of NumPy's memory
    ordered = codes[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)


def rows_at(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """As `take`, which would first copy each column into one piece."""
    is_taken = np.zeros(len(table), bool)
    is_taken[rows] = True
    return decoded_table(table.filter(is_taken)).take(np.unique(rows, return_inverse=True)[1])


def as_text_column(texts: np.ndarray, codes: np.ndarray) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(texts.tolist(), pa.string()))
