"""Which columns of a table are labels, and which are units."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from repscope.analysis.labels import as_labels, distinct_texts, in_order, is_missing
from repscope.analysis.readers.coded import distinct_cells, narrow
from repscope.analysis.readers.numbers import as_numbers, holds_numbers, is_empty, is_list, is_text
from repscope.analysis.readers.parquet import metadata_of
from repscope.analysis.readers.unit_choice import matches
from repscope.analysis.readers.unit_guess import columns_to_leave_out
from repscope.errors import InputError, listed


class CodedLabels(NamedTuple):
    texts: np.ndarray  # each once, in order; "" is a missing label
    codes: np.ndarray  # each row's place in `texts`

    def at(self, rows: np.ndarray | int) -> np.ndarray:
        return self.texts[self.codes[rows]]

    def blanks(self) -> np.ndarray:
        return (self.texts == "")[self.codes]


def same_name(a: str, b: str) -> bool:
    return _plain(a) == _plain(b)


def _plain(name: str) -> str:
    return "_".join(name.casefold().replace("_", " ").split())


def find_column(table: pa.Table, name: str | None, source: str) -> int | None:
    """The place of the column with this name, if there is one."""
    names = table.column_names
    places = [place for place, own in enumerate(names) if own == name]
    places = places or [place for place, own in enumerate(names) if name is not None and same_name(own, name)]
    if len(places) > 1:
        raise InputError(f"{source}: {len(places)} columns are named {name}. Rename all but one.")
    return places[0] if places else None


def needed_column(table: pa.Table, name: str, source: str) -> int:
    if (place := find_column(table, name, source)) is None:
        raise InputError(f"{source}: no column is named {name}. It has {listed(table.column_names, 20)}.")
    return place


def labels_in(table: pa.Table, place: int, source: str) -> np.ndarray:
    return as_labels(labels_or_blanks(table, place, source), len(table), table.column_names[place], source)


def labels_or_blanks(table: pa.Table, place: int, source: str) -> np.ndarray:
    """A column's labels, with "" where one is missing."""
    texts, codes = coded_labels(table, place, source)
    return texts[codes]


def coded_labels(table: pa.Table, place: int, source: str) -> CodedLabels:
    column = table.column(place)
    if pa.types.is_nested(column.type):
        raise InputError(f"{source}: column {table.column_names[place]} holds lists, not labels. Name another column.")
    cells, codes = distinct_cells(column)
    # A float32 keeps its short digits, and -0.0 is 0.0.
    values = cells.to_numpy(zero_copy_only=False) + 0 if pa.types.is_floating(cells.type) else cells.to_pylist()
    is_stored = bool(metadata_of(table.schema, source))  # there, NA is a label that was given as text
    texts = distinct_texts("" if value is None or (is_missing(value) and not is_stored) else value for value in values)
    places = {text: index for index, text in enumerate(in_order(texts))}
    return CodedLabels(np.array(list(places), str), narrow(np.array([places[text] for text in texts], int))[codes])


def check_labels(
    labels: dict[str, np.ndarray], has_values: np.ndarray, source: str, file_rows: np.ndarray | None = None
) -> None:
    """Every row that has values needs each label. `file_rows` has their places, if they are only some of the file's."""
    for role, texts in labels.items():
        for row in np.flatnonzero((texts == "") & has_values)[:1]:
            other_way = (
                f", or do without by --{role} none" if role in ("stratum", "target", "subject", "session") else ""
            )
            raise InputError(
                f"{source}: row {(row if file_rows is None else file_rows[row]) + 1} has no {role}: its cell is empty, "
                f"NA or NaN. Fill it in or remove the row{other_way}."
            )


def first_column(table: pa.Table, names: Sequence[str], source: str) -> int | None:
    return next((place for name in names if (place := find_column(table, name, source)) is not None), None)


def crossed(columns: Sequence[np.ndarray], what: str, source: str) -> np.ndarray:
    """One label per row from one or more columns, as in left/correct."""
    return crossed_or_blank([as_labels(column, len(columns[0]), what, source) for column in columns])


def crossed_or_blank(labels: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(lambda a, b: np.where((a == "") | (b == ""), "", np.strings.add(np.strings.add(a, "/"), b)), labels)


def take_units(
    table: pa.Table, source: str, globs: str | None, condition: np.ndarray | None = None, is_series: bool = False
) -> tuple[np.ndarray, list[str], list[str]]:
    """The units' values and names, and the other columns, each with the reason it was left out."""
    names = table.column_names
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(f"{source}: {count} columns are named {name}. Rename all but one.")
    columns = {name: column for name, column in zip(names, table.columns, strict=True) if name}
    unnamed = [place for place, name in enumerate(names) if not name and not is_empty(table.column(place))]
    left_out = {"a column without a name": "an index"} if unnamed else {}
    if globs is None:
        left_out |= columns_to_leave_out(columns, source, condition, is_series)
    else:
        left_out |= {name: "not in --units" for name in columns if not matches(name, globs)}
    chosen = {name: column for name, column in columns.items() if name not in left_out}
    if not chosen:
        raise InputError(
            f"{source}: no column holds units{f' and matches {globs}' if globs else ''}. "
            f"It has {listed(names, 12) or 'only labels'}. Name the unit columns with --units."
        )
    blocks, units = [], []
    if plain := {name: column for name, column in chosen.items() if not is_list(column)}:
        for name, column in plain.items():
            if not (is_text(column) or holds_numbers(column) or pa.types.is_boolean(column.type) or is_empty(column)):
                raise InputError(
                    f"{source}: column {name} holds {column.type}, not numbers. Leave it out with --units."
                )
        blocks, units = [as_numbers(plain, source)], list(plain)
    for name, column in chosen.items():
        if name not in plain:
            blocks.append(list_values(column, name, source))
            units += [f"{name}[{index}]" for index in range(blocks[-1].shape[1])]
    x = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
    return x, units, [f"{name} ({reason})" for name, reason in left_out.items()]


def list_values(column: pa.ChunkedArray, name: str, source: str) -> np.ndarray:
    lists = column.combine_chunks()
    values = lists.flatten()
    if lists.null_count or len(lists.value_lengths().unique()) > 1 or is_text(values) or not holds_numbers(values):
        raise InputError(f"{source}: column {name} must hold equally many numbers in every row.")
    return values.to_numpy(zero_copy_only=False).reshape(len(lists), -1)
