"""Read users' files into `Representations` and `Rdm`. No reader unpickles."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from analysis.readers.columns import Columns, to_representations
from analysis.readers.delimited import read_delimited
from analysis.readers.parquet import read_parquet
from analysis.representations import MOST_CONDITIONS, Rdm, Representations
from repscope.errors import InputError

MOST_BYTES = 4 << 30
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq")

__all__ = ["TABLE_SUFFIXES", "Columns", "Loaded", "load", "read_array", "read_table", "to_representations"]


@dataclass(frozen=True)
class Loaded:
    data: Representations | Rdm
    notes: list[str] = field(default_factory=list)  # what was taken and what was left out


def load(path: str | Path, columns: Columns = Columns()) -> Loaded:  # noqa: B008 (frozen)
    """A table with a row per visit (CSV or Parquet), or a square RDM (.npy)."""
    path = Path(path)
    if path.suffix.lower() == ".npy":
        matrix = read_array(path)
        if matrix.ndim == 2 and len(matrix) > MOST_CONDITIONS:
            raise InputError(f"{path}: {len(matrix):,} rows is past the limit of {MOST_CONDITIONS:,} conditions.")
        strata = read_array(Path(columns.stratum)).ravel() if str(columns.stratum).endswith(".npy") else None
        return Loaded(Rdm(matrix, stratum=strata, name=str(path)), [f"{path}: an RDM of {len(matrix)} conditions."])
    table, notes = read_table(path, columns.condition)
    data, taken = to_representations(table, str(path), columns)
    return Loaded(data, taken + notes)


def read_table(path: Path, key: str | None) -> tuple[pa.Table, list[str]]:
    """The file's columns, and notes on the rows left out. `key` is a column that helps to find a text's header."""
    _check_file(path)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path}: this kind of file cannot be read. Save it as .csv, .parquet or, for an RDM, .npy.")
    return (read_parquet(path), []) if path.suffix.lower() in (".parquet", ".pq") else read_delimited(path, key)


def read_array(path: Path) -> np.ndarray:
    _check_file(path)
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, OSError) as error:
        raise InputError(f"{path}: not a plain NumPy array ({error}). Save numbers with numpy.save.") from None


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'this is a folder' if path.is_dir() else 'no such file'}. Name a data file.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: past the limit of {MOST_BYTES >> 30} GB. Keep fewer units or visits.")
