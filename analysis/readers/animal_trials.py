"""A table of the animals' behaviour, with a row per trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from repscope.analysis.readers.columns import find_column, labels_in, labels_or_blanks, needed_column
from repscope.analysis.readers.file_kinds import check_file
from repscope.analysis.readers.numbers import as_numbers, holds_numbers
from repscope.analysis.readers.tables import TABLE_SUFFIXES, read_any_table
from repscope.errors import InputError, listed

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_REMEDY = "Correct it."


@dataclass(frozen=True)
class AnimalTrials:
    frame: pd.DataFrame  # subject, session and choice, and any of trial, correct and variable
    options: dict[str, list[float | int | bool | str]]  # the columns for the task
    notes: list[str]


def read_animal_trials(
    path: Path, choice: str, subject: str | None, variable: str | None, options: Sequence[str]
) -> AnimalTrials:
    """Without a column of subjects or of sessions, all rows are of one."""
    check_file(path)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path}: the trials must be a table. The kinds are {listed(TABLE_SUFFIXES, 20)}.")
    (table, notes), source = read_any_table(path, choice), str(path)
    if not len(table):
        raise InputError(f"{source}: the table has no rows. Give one row per trial.")
    frame = pd.DataFrame({"subject": path.stem, "session": "1"}, range(len(table)))
    for role in ("subject", "session", "trial"):
        if (place := find_column(table, role, source)) is not None:
            frame[role] = labels_in(table, place, source)
    if subject and find_column(table, "subject", source) is None:
        frame["subject"] = labels_in(table, needed_column(table, subject, source), source)
    if "trial" in frame and (repeats := frame.duplicated()).any():
        raise InputError(
            f"{source}: row {repeats.argmax() + 1} repeats a trial. Give one row per trial, and tell recordings apart "
            "by the columns subject and session."
        )
    frame["choice"] = labels_in(table, needed_column(table, choice, source), source)
    if (place := find_column(table, "correct", source)) is not None:
        texts = pd.Series(labels_or_blanks(table, place, source)).str.lower()
        if strange := sorted(set(texts) - {"", *_TRUTHS}):
            raise InputError(f"{source}: the column correct holds {listed(strange)}. Use true and false, or 1 and 0.")
        frame["correct"] = texts.map(_TRUTHS).astype("boolean")
    if variable:
        column = table.column(needed_column(table, variable, source))
        frame["variable"] = as_numbers({variable: column}, source, _REMEDY)[:, 0]
    return AnimalTrials(frame, {name: _cells(table, name, source) for name in options}, notes)


def _cells(table: pa.Table, name: str, source: str) -> list[float | int | bool | str]:
    """With the same types from any kind of file. A column of whole numbers gives integers."""
    place = needed_column(table, name, source)
    texts = labels_in(table, place, source)
    if set(np.strings.lower(texts)) <= {"true", "false"}:
        return (np.strings.lower(texts) == "true").tolist()
    if not holds_numbers(table.column(place)):
        return texts.tolist()
    numbers = as_numbers({name: table.column(place)}, source, _REMEDY)[:, 0]
    is_whole = np.isfinite(numbers).all() and (numbers == numbers.round()).all()
    return (numbers.astype(int) if is_whole else numbers).tolist()
