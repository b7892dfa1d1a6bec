"""Read users' files into `Representations` and `Rdm`, and write ours. No reader unpickles."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pyarrow as pa

from repscope.analysis.labels import in_order, look_alikes
from repscope.analysis.readers.arrays import read_arrays
from repscope.analysis.readers.file_kinds import check_file
from repscope.analysis.readers.file_names import sources_in
from repscope.analysis.readers.options import Choices, FileData, Loaded, Options
from repscope.analysis.readers.rdm_sets import averaged, by_subject
from repscope.analysis.readers.saving import save, was_saved
from repscope.analysis.readers.sessions import joined_recordings, of_subject
from repscope.analysis.readers.tables import from_table, read_coded_table
from repscope.analysis.readers.timed_sources import read_timed
from repscope.analysis.readers.unit_choice import chosen_units
from repscope.analysis.representations import Rdm, Representations
from repscope.errors import InputError, listed
from repscope.replacing import check_replaceable

__all__ = ["check_file", "import_recordings", "load", "read", "read_rows", "read_together", "save", "summary"]

_ONLY_FOR = {  # the kinds of file that take some options, where no file of spike times is among the sources
    "NWB files": (["NWB files"], ["intervals"]),
    "spike times and calcium traces, with --window": (
        ["NWB files"],
        [
            *("align", "relative_to", "window", "beyond_trial", "trials", "keep_units", "trial_table", "event_table"),
            *("trial_column", "columns", "time_unit", "event_unit", "sample_rate", "spikes_from"),
        ],
    ),
    "spike files, Phy and suite2p": ([], ["file_names", "frame_times"]),
    "arrays": (["arrays"], ["axes", "pick"]),
    "arrays and calcium traces": (["arrays", "NWB files"], ["variable"]),
    "tables": (["tables"], ["sheet", "unit_column", "value_column", "subject", "session", "fill_zeros"]),
}
_ONE_POPULATION = (
    "No source names its subject, so they are one pseudo-population, as sessions of one animal are. "
    "To score each animal, name them with --subjects A,B,..."
)


def read(path: Path, options: Options) -> Loaded:
    """One file, with notes that start with what it holds."""
    return read_together([path], options)[0]


def read_together(paths: Sequence[Path], options: Options, each: Sequence[Options] = ()) -> list[Loaded]:
    """The one way from files to data. A stratum or target that `options` names is in the first, or in all the rest.

    `each` has the options as they apply to each file, where those differ.
    """
    kinds = [check_file(path) for path in paths]
    for use, (takers, names) in _ONLY_FOR.items():
        if not set(takers).intersection([*kinds, "tables"] if options.trial_table else kinds):
            options.refuse(names, use)
    if options.time and set(kinds) == {"NWB files"}:
        raise InputError("--time is only for tables and arrays, and would be ignored. Leave it out.")
    readings = [reading.with_defaults() for reading in each or [options] * len(paths)]
    parts = list(map(_read_file, paths, kinds, readings, strict=True))
    if options.condition != Options.condition and all(part.has_own_conditions for part in parts):
        raise InputError(
            f"{paths[0]}: repscope wrote this file, and it keeps its own conditions, so --condition "
            f"{options.condition} would be ignored. Leave it out, or import the recordings again."
        )
    if options.units and not any(isinstance(part.data, Representations) for part in parts):
        raise InputError(f"{paths[0]}: an RDM has no units, so --units would be ignored. Leave it out.")
    if options.layer and not any(options.layer.casefold() in map(str.casefold, part.offers) for part in parts):
        raise InputError(f"{paths[0]}: --layer is only for a study's steps, and would be ignored. Leave it out.")
    _check_named_labels(parts, options)
    return parts


def _check_named_labels(parts: Sequence[Loaded], options: Options) -> None:
    for role, name in options.named_labels().items():
        lacking = [part for part in parts if role not in part.sets()[0].labels()]
        if lacking and lacking[0] is parts[0] and (len(lacking) > 1 or len(parts) == 1):
            sources = " and ".join(part.sets()[0].name for part in lacking)
            offers = list(dict.fromkeys(offer for part in lacking for offer in part.offers if offer))
            remedy = f"The names there are {listed(offers, 20)}." if offers else "Check its name."
            raise InputError(f"{sources}: nothing is named {name}, the {role}. {remedy}")


def _read_file(path: Path, kind: str, options: Options) -> Loaded:
    if kind == "NWB files":
        from repscope.analysis.readers.nwb import read_nwb  # pynwb is slow to import

        return _finished(read_nwb(path, options), options)
    if kind == "arrays":
        return _finished(read_arrays(path, options), options)
    table, notes = read_coded_table(path, options.condition.split(",")[0], options.sheet)
    loaded = from_table(table, str(path), options)
    return _finished(replace(loaded, notes=loaded.notes + notes, offers=table.column_names), options)


def read_rows(table: pa.Table, source: str, options: Options) -> Loaded:
    """A table that is already in memory, read as a file's is."""
    return _finished(from_table(table, source, options.with_defaults()), options)


def _finished(loaded: Loaded, options: Options) -> Loaded:
    """What follows every reader."""
    if options.subjects and not loaded.took_subjects:
        sets = loaded.sets()
        loaded = _with_subjects(loaded, options.subject_names(len(sets), "recording(s)", sets[0].name))
    notes = [*loaded.notes, *(note for data in loaded.sets() for note in data.notes)]
    if options.units and isinstance(loaded.data, Representations):
        chosen, unit_notes = chosen_units(loaded.data, options.units)
        loaded, notes = replace(loaded, data=chosen), notes + unit_notes
    for data in loaded.sets():
        if alike := [" and ".join(group) for group in look_alikes(np.unique(data.condition))]:
            notes.append(f"{data.name}: kept as different conditions, though they look alike: {listed(alike)}.")
    return replace(loaded, notes=list(dict.fromkeys([summary(loaded.data), *notes])))


def _with_subjects(loaded: Loaded, subjects: list[str]) -> Loaded:
    """`subjects` has a name for each of its data sets."""
    if isinstance(loaded.data, Representations):
        return replace(loaded, data=of_subject(loaded.data, subjects[0]))
    return replace(loaded, data=by_subject(_rdms([loaded]), subjects).data)


def summary(data: FileData) -> str:
    if isinstance(data, list):
        conditions = len({condition for rdm in data for condition in rdm.condition})
        return f"An RDM for each subject, of {conditions} conditions. Subjects: {listed(rdm.name for rdm in data)}."
    if isinstance(data, Rdm):
        return f"{data.name}: an RDM of {len(data.matrix)} conditions."
    visits = f"{len(data.x)} visits to {len(set(data.condition))} conditions"
    sentences = [f"{data.name}: {f'a series of {len(data.x)} trials' if data.is_series else visits}."]
    if data.x.ndim == 3:
        span = "" if data.time is None else f", from {data.time[0]:g} to {data.time[-1]:g}"
        sentences.append(f"{data.x.shape[1]} time steps{span}.")
    sentences.append(f"Units: {listed(data.units)}.")
    for role, labels in data.unit_labels().items():
        if role != "session" or data.seed is None:  # an ensemble's sessions are its seeds
            sentences.append(f"{role.capitalize()}s: {listed(in_order(labels))}.")
    return " ".join(sentences)


def load(path: str | Path, **options: Unpack[Choices]) -> FileData:
    """The data in one file or folder. `options` are those of `import_recordings`."""
    return _read_sources([Path(path)], Options(**options)).data


def import_recordings(
    sources: str | Path | Sequence[str | Path], out: str | Path | None = None, **options: Unpack[Choices]
) -> Loaded:
    """Read one or more recordings, join them, and write the result to `out` as Parquet.

    `options` are the flags of `repscope import`. The result has the `data`, and `notes` on all that was left out.
    """
    paths = [Path(source) for source in ([sources] if isinstance(sources, str | Path) else sources)]
    if len({path.resolve() for path in paths}) < len(paths) or not paths:
        raise InputError("Name one or more sources, each of them once.")
    if out is not None and (Path(out).suffix.lower() != ".parquet" or Path(out).resolve() in map(Path.resolve, paths)):
        raise InputError(f"--out {out}: name a .parquet file that is not one of the sources.")
    if out is not None:
        check_replaceable(Path(out), was_saved)

    loaded = _read_sources(paths, Options(**options), None if out is None else Path(out))
    data, notes = loaded.data, list(loaded.notes)
    if isinstance(data, Representations) and not data.is_series:
        counts = dict(zip(*np.unique(data.condition, return_counts=True), strict=True))
        notes.append(f"Visits per condition: {listed((f'{name}: {counts[name]}' for name in in_order(counts)), 40)}.")
    if out is not None:
        save(data, out)
    return Loaded(data, list(dict.fromkeys(notes)))


def _read_sources(sources: list[Path], options: Options, out: Path | None = None) -> Loaded:
    if {path.name for path in sources} == {"spike_times.npy", "spike_clusters.npy"} and len(sources) == 2:
        sources = sorted({path.parent for path in sources})
    notes: list[str] = []
    within = [sources_in(source, options, out, notes) for source in sources]
    paths = [path for found in within for path in found]
    subjects: Sequence[str] = options.subjects
    if len(subjects) == len(sources) < len(paths):  # a folder's name is for all of its files
        subjects = [name for name, found in zip(subjects, within, strict=True) for _ in found]
    options = replace(options, subjects=subjects)
    has_nwb = any(path.suffix.lower() == ".nwb" for path in paths)
    if has_nwb or not (options.window or options.trial_table or any(path.is_dir() for path in paths)):
        loaded = read(paths[0], options) if len(paths) == 1 else _read_joined(paths, options)
    else:
        names = options.subject_names(len(paths), "sources", sources[0]) if subjects else [None] * len(paths)
        name = str(sources[0]) if len(sources) == 1 else "joined"
        loaded = _finished(read_timed(paths, names, options.with_defaults(), name), options)
        _check_named_labels([loaded], options)
        if (data := loaded.representations()).subject is None and len(data.session_names()) > 1:
            notes.append(_ONE_POPULATION)
    return replace(loaded, notes=[*loaded.notes, *notes])


def _read_joined(paths: list[Path], options: Options) -> Loaded:
    subjects = options.subject_names(len(paths), "sources", paths[0]) if options.subjects else []
    parts = read_together(paths, replace(options, subjects=()))
    notes = [note for part in parts for note in part.notes]
    parts = [
        _with_subjects(part, [name] * len(part.sets())) for part, name in zip(parts, subjects, strict=False)
    ] or parts
    if all(isinstance(part.data, Representations) for part in parts):
        joined = joined_recordings([Loaded(part.data) for part in parts], "joined").representations()
        notes += [*joined.notes, summary(joined)]
        if joined.subject is None and joined.seed is None:
            notes.append(_ONE_POPULATION)
        return Loaded(joined, notes)
    rdms = _rdms(parts)
    if any(isinstance(part.data, list) for part in parts):
        apart = by_subject(rdms, [rdm.name for rdm in rdms])
        return Loaded(apart.data, [*notes, *apart.notes, summary(apart.data)])
    mean, mean_notes = averaged(rdms, "averaged")
    return Loaded(mean, [*notes, *mean_notes, f"Averaged the {len(rdms)} RDMs; --subjects A,B,... keeps them apart."])


def _rdms(parts: Sequence[Loaded]) -> list[Rdm]:
    sets = [data for part in parts for data in part.sets()]
    rdms = [data for data in sets if isinstance(data, Rdm)]
    if len(rdms) < len(sets):
        raise InputError("RDMs cannot be joined with recordings of single visits. Import them apart.")
    return rdms
