"""A table of trials or of units, and the filters that pick its rows."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from repscope.analysis.labels import distinct_texts, in_order, match_key
from repscope.analysis.readers.columns import same_name
from repscope.analysis.readers.time_units import in_seconds
from repscope.errors import InputError, listed

_ABSOLUTE = re.compile(r"\s*abs\((.+)\)\s*")
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


@dataclass(frozen=True)
class Records:
    columns: Mapping[str, np.ndarray]  # one number or text per row; `id` is always among them
    row: str  # "trial" or "unit"
    source: str
    unusable: Sequence[str] = field(default_factory=list)  # the columns with several values in a row
    elsewhere: str = ""  # where else a missing column may be
    default_filters: Sequence[str] = ()  # each holds unless the user filters by its column
    per_second: float = 1.0  # the ticks of the clock that its times count
    clock_remedy: str = "Save every time in seconds on the session's clock."

    def __len__(self) -> int:
        return len(self.columns["id"])

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.columns:
            return self.columns[name]
        for column, values in self.columns.items():
            if same_name(column, name):
                return values
        if signed := _ABSOLUTE.fullmatch(name):
            return np.abs(self._needed_numbers(signed[1], "numbers"))
        offers = listed(self.columns, 40)
        if any(same_name(column, name) for column in self.unusable):
            raise InputError(
                f"{self.source}: the column {name} does not hold one number or text per {self.row}. "
                f"Name one that does: {offers}."
            )
        raise InputError(f"{self.source}: the {self.row}s have no column {name}. They have {offers}.{self.elsewhere}")

    def has(self, name: str) -> bool:
        signed = _ABSOLUTE.fullmatch(name)
        return any(same_name(column, signed[1] if signed else name) for column in self.columns)

    def numbers(self, name: str) -> np.ndarray | None:
        """None for a column of text."""
        return self[name] if self[name].dtype.kind in "fiu" else None

    def _needed_numbers(self, name: str, what: str) -> np.ndarray:
        if (numbers := self.numbers(name)) is None:
            raise InputError(f"{self.source}: the column {name} holds no {what}. Name one that does.")
        return numbers

    def times(self, name: str) -> np.ndarray:
        return in_seconds(self._needed_numbers(name, "times"), self.per_second)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """When each trial starts and stops, or NaN."""
        unknown = np.full(len(self), np.nan)
        starts, stops = (self.times(name) if self.has(name) else unknown for name in ("start_time", "stop_time"))
        return starts, stops

    def passing(self, filters: Sequence[str], notes: list[str]) -> np.ndarray:
        """A mask of the rows that pass every filter. Adds a note for each."""
        kept = np.ones(len(self), bool)
        named = [_parsed(text)[0] for text in filters]
        defaults = [
            text for text in self.default_filters if not any(same_name(_parsed(text)[0], name) for name in named)
        ]
        for text in [*defaults, *filters]:
            passes = self._passes(text)
            notes.append(f"{self.source}: {text} left out {(kept & ~passes).sum()} {self.row}s.")
            kept &= passes
            if not kept.any():
                raise InputError(f"{self.source}: no {self.row} is left after {text}. Loosen the filters.")
        return kept

    def _passes(self, text: str) -> np.ndarray:
        name, sign, value = _parsed(text)
        if sign in _COMPARISONS:
            numbers = self.numbers(name)
            if numbers is None or not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", value):
                raise InputError(f"{self.source}: the filter {text!r} needs a column of numbers, and a number.")
            return _COMPARISONS[sign](numbers, float(value))
        column = self[name]
        texts = np.array(distinct_texts(column + 0 if column.dtype.kind == "f" else column))  # -0.0 + 0 is 0.0
        # A brain area's name may itself hold a comma.
        wanted = [value] if _equal(texts, value).any() else value.split(",")
        matches = {label: _equal(texts, label.strip()) for label in wanted}
        if absent := [label for label, rows in matches.items() if not rows.any()]:
            offers = listed(in_order(texts), 20)
            raise InputError(f"{self.source}: no {self.row} has {name} = {listed(absent)}. The values are {offers}.")
        return np.any(list(matches.values()), axis=0) ^ (sign == "!=")


def _parsed(text: str) -> tuple[str, ...]:
    """A filter's column, sign and value."""
    if not (parts := re.fullmatch(r"\s*(.+?)\s*(!=|<=|>=|==?|<|>)\s*(.+?)\s*", text)):
        raise InputError(f"The filter {text!r} is not COLUMN=VALUE, with =, !=, <, <=, > or >=.")
    return parts.groups()


def _equal(texts: np.ndarray, label: str) -> np.ndarray:
    """The rows that are spelt as the label is, or if there are none, those that mean the same."""
    exact = texts == label
    return exact if exact.any() else np.array([match_key(text) == match_key(label) for text in texts])
