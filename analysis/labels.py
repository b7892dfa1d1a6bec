"""Labels as text, so that 1, 1.0 and "1" name the same thing, in an order that rows cannot change."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from repscope.errors import InputError

_WHOLE_NUMBER = re.compile(r"[+-]?\d+(\.0*)?")


def as_text(label: Any) -> str:
    """With spaces of any kind as one space, and accents in one form."""
    text = " ".join(unicodedata.normalize("NFC", label.decode() if isinstance(label, bytes) else str(label)).split())
    return str(int(text.partition(".")[0])) if _WHOLE_NUMBER.fullmatch(text) else text


def as_labels(values: Any, length: int, what: str, source: str) -> np.ndarray:
    """One text label per row. Raises where the count is wrong or a label is missing."""
    array = np.asarray(values)
    if array.shape != (length,):
        raise InputError(f"{source}: {what} must hold one label for each of the {length} rows, not {array.shape}.")
    distinct, codes = np.unique(array.astype(str), return_inverse=True)
    labels = np.array([as_text(label) for label in distinct], dtype=str)[codes]
    missing = labels == ""
    if array.dtype.kind in "fO":
        missing |= [not isinstance(value, str) and str(value) in ("None", "nan", "<NA>") for value in array]
    if missing.any():
        raise InputError(f"{source}: row {missing.argmax() + 1} has no {what}. Fill it in or remove the row.")
    return labels


def in_order(labels: Iterable[str]) -> list[str]:
    """The distinct labels, numbers by their value: -5, 2, 10, a2, a10."""
    return sorted({str(label) for label in labels}, key=_sort_key)


def _sort_key(label: str) -> tuple[float, list[Any], str]:
    number = float(label) if re.fullmatch(r"[+-]?\d*\.?\d+", label) else np.inf
    parts = re.split(r"(\d+)", label.casefold())
    return number, [int(part) if index % 2 else part for index, part in enumerate(parts)], label


def codes_of(labels: np.ndarray, order: list[str] | None = None) -> np.ndarray:
    """Each label's place in `order` (by default, `in_order`), or -1."""
    distinct, inverse = np.unique(labels, return_inverse=True)
    place = {label: index for index, label in enumerate(in_order(distinct) if order is None else order)}
    return np.array([place.get(label, -1) for label in distinct], dtype=np.int64)[inverse]


def places_within(codes: np.ndarray) -> np.ndarray:
    """How many earlier rows have each row's code."""
    order, places = np.argsort(codes, kind="stable"), np.empty(len(codes), np.int64)
    places[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return places
