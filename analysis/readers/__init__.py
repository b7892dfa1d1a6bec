"""Read users' files into `Representations` and `Rdm`, and write ours. No reader unpickles."""

import os
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from analysis.alignment import align
from analysis.joining import join
from analysis.labels import in_order
from analysis.readers.arrays import read_arrays
from analysis.readers.nwb import read_nwb
from analysis.readers.options import MOST_BYTES, Loaded, Options
from analysis.readers.parquet import to_lists, with_metadata, write_parquet
from analysis.readers.tables import TABLE_SUFFIXES, from_table, read_any_table
from analysis.representations import Rdm, Representations
from repscope.errors import InputError, listed

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
_ONLY_FOR = {
    "NWB files": ("align", "relative_to", "window", "beyond_trial", "trials", "keep_units"),
    "arrays": ("variable", "axes", "pick"),
    "tables": ("units", "sheet", "unit_column", "value_column", "subject"),
}


def check_file(path: Path) -> str:
    """Returns the kind of file."""
    if not path.is_file():
        raise InputError(f"{path}: {'this is a folder' if path.is_dir() else 'no such file'}. Name a data file.")
    if (suffix := path.suffix.lower()) == ".nwb":
        return "NWB files"  # only its tables are read, so it may be of any size
    if suffix not in TABLE_SUFFIXES + ARRAY_SUFFIXES:
        raise InputError(
            f"{path}: this kind of file cannot be read. The kinds are "
            f"{listed([*TABLE_SUFFIXES, *ARRAY_SUFFIXES, '.nwb'], 20)}."
        )
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: past the limit of {MOST_BYTES >> 30} GB. Keep fewer units or visits.")
    return "arrays" if suffix in ARRAY_SUFFIXES else "tables"


def read(path: Path, options: Options) -> Loaded:
    """One file, with notes that start with what it holds."""
    if (kind := check_file(path)) == "tables":
        table, notes = read_any_table(path, options.condition.split(",")[0], options.sheet)
        loaded = from_table(table, str(path), options)
    else:
        loaded, notes = (read_arrays if kind == "arrays" else read_nwb)(path, options), []
    return Loaded(loaded.data, [summary(loaded.data), *loaded.notes, *notes])


def summary(data: Representations | Rdm) -> str:
    if isinstance(data, Rdm):
        return f"{data.name}: an RDM of {len(data.matrix)} conditions."
    return f"{data.name}: {len(data.x)} visits to {len(set(data.condition))} conditions. Units: {listed(data.units)}."


def load(path: str | Path, **options: Any) -> Representations | Rdm:
    """The data in one file. `options` are those of `import_recordings`; a stored stratum and target come along."""
    return read(Path(path), replace(Options(stratum="stratum", target="target"), **options)).data


def import_recordings(
    sources: str | Path | Sequence[str | Path], out: str | Path | None = None, **options: Any
) -> Loaded:
    """Read one or more recordings, join them, and write the result to `out` as Parquet.

    `options` are the flags of `repscope import`. The result has the `data`, and `notes` on all that was left out.
    """
    paths, settings = (
        [Path(own) for own in ([sources] if isinstance(sources, str | Path) else sources)],
        Options(**options),
    )
    if len({path.resolve() for path in paths}) < len(paths) or not paths:
        raise InputError("Name one or more sources, each of them once.")
    if out is not None and (Path(out).suffix.lower() != ".parquet" or Path(out).resolve() in map(Path.resolve, paths)):
        raise InputError(f"--out {out}: name a .parquet file that is not one of the sources.")
    kinds, given = (
        {check_file(path) for path in paths},
        [f.name for f in fields(Options) if getattr(settings, f.name) != f.default],
    )
    for kind, names in _ONLY_FOR.items():
        if kind not in kinds and (unused := [name for name in given if name in names]):
            raise InputError(f"--{unused[0].replace('_', '-')} is only for {kind}, and would be ignored. Leave it out.")

    parts = [read(path, settings) for path in paths]
    for part in parts:
        for role in ("stratum", "target"):
            if (name := getattr(settings, role)) and getattr(part.data, role, None) is None:
                raise InputError(f"{part.data.name}: nothing is named {name}, the {role}. {' '.join(part.notes)}")
    data, notes = (parts[0].data, []) if len(parts) == 1 else _combined([part.data for part in parts])
    if isinstance(data, Representations):
        counts = dict(zip(*np.unique(data.condition, return_counts=True), strict=True))
        notes.append(f"Visits per condition: {listed((f'{name}: {counts[name]}' for name in in_order(counts)), 40)}.")
    if out is not None:
        save(data, out)
    return Loaded(data, [note for part in parts for note in part.notes] + notes)


def _combined(sets: list[Any]) -> tuple[Representations | Rdm, list[str]]:
    if all(isinstance(own, Representations) for own in sets):
        joined, notes = join(sets)
        return joined, [*notes, summary(joined)]
    if not all(isinstance(own, Rdm) for own in sets):
        raise InputError("RDMs cannot be joined with recordings of single visits. Import them apart.")
    aligned = align(sets)
    first, mean = aligned.sets[0], np.mean([own.matrix for own in aligned.sets], axis=0)
    averaged = Rdm(mean, first.condition if any(own.labelled for own in sets) else None, first.stratum, "averaged")
    return averaged, [*aligned.notes, f"Averaged the {len(sets)} RDMs."]


def save(data: Representations | Rdm, path: str | Path) -> None:
    """Write our Parquet. A file that is there is replaced only once the new one is whole."""
    if isinstance(data, Rdm):
        table = with_metadata(
            pa.table({**data.labels(), "dissimilarities": to_lists(data.matrix)}), kind="rdm", labelled=data.labelled
        )
    else:
        if np.abs(data.x.astype(np.float32) - data.x).max() > 1e-3 * np.ptp(data.x, axis=0).max():
            raise InputError(
                f"{data.name}: the values vary too little beside their size for float32. Subtract their offset."
            )
        table = with_metadata(pa.table({**data.labels(), "features": to_lists(data.x)}), units=data.units)
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_parquet(table, draft := path.with_name(f".{path.name}.{os.getpid()}.draft"))
    draft.replace(path)
