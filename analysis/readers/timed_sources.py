"""Files of spike times, and the folders of Phy and suite2p, as one data set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from repscope.analysis.readers.coded import as_text_column, distinct_cells
from repscope.analysis.readers.columns import coded_labels, find_column, first_column
from repscope.analysis.readers.file_kinds import is_phy
from repscope.analysis.readers.file_names import fields_of
from repscope.analysis.readers.options import Loaded, Options
from repscope.analysis.readers.phy import read_phy
from repscope.analysis.readers.records import Records
from repscope.analysis.readers.sessions import few_notes
from repscope.analysis.readers.spike_files import SpikeFile, read_spike_file
from repscope.analysis.readers.spike_rows import SpikeRows
from repscope.analysis.readers.spikes import count_spikes
from repscope.analysis.readers.suite2p import read_suite2p
from repscope.analysis.readers.traces import average_traces
from repscope.analysis.readers.trial_tables import Recording, TrialTables
from repscope.analysis.readers.visits import USUAL_NAMES, Recordings
from repscope.errors import InputError, listed

_FOR_SPIKE_FILES = ("unit_column", "time", "axes")


def read_timed(paths: Sequence[Path], subjects: Sequence[str | None], options: Options, source: str) -> Loaded:
    """`subjects` has the name that the user gave each path, if any."""
    options.refuse(["intervals"], "NWB files")
    options.refuse(["rdm", "pick", "layer", "value_column", "fill_zeros"], "counts, rates or RDMs")
    if all(path.is_dir() for path in paths):
        options.refuse(_FOR_SPIKE_FILES, "tables and arrays")
    if all(path.is_file() or is_phy(path) for path in paths):
        options.refuse(["frame_times"], "suite2p")
    tables = TrialTables(options)
    recordings, parts = zip(*_recordings(paths, subjects, tables), strict=True)
    is_named = len(parts) > 1 or recordings[0].session is not None
    has_subjects = any(recording.subject for recording in recordings)
    owners = Recordings(
        np.array([recording.subject or recording.stem for recording in recordings]) if has_subjects else None,
        _session_names(recordings) if is_named else None,
        set(),
    )
    loaded = owners.read(len(parts), source, lambda rows, _: parts[rows[0]])
    notes = [*few_notes(tables.notes, source), *loaded.notes]
    return Loaded(loaded.data, notes, parts[0].offers, took_subjects=True)


def _recordings(
    paths: Sequence[Path], subjects: Sequence[str | None], tables: TrialTables
) -> Iterator[tuple[Recording, Loaded]]:
    options = tables.options
    sessions: list[list[SpikeFile]] = []
    for path, subject in zip(paths, subjects, strict=True):
        if (fields := fields_of(path, options.file_names)) is None:
            raise InputError(f"{path}: its name does not fit {listed(options.file_names)}. Change --file-names.")
        stem = path.resolve().name if path.is_dir() else path.stem
        recording = Recording(str(path), subject or fields.get("subject"), fields.get("session"), stem)
        if not path.is_dir():
            file = read_spike_file(path, recording, fields.get("unit", stem), tables)
            if (together := next((files for files in sessions if _share_trials(files[0], file)), None)) is None:
                sessions.append(together := [])
            together.append(file)
            together.sort(key=lambda file: file.is_silent)  # the first speaks for all, and a silent one has no columns
        elif is_phy(path):
            session = read_phy(path, recording, tables)
            yield _owned(recording, session.trials, options), count_spikes(session, options)
        else:
            imaging = read_suite2p(path, recording, tables)
            yield _owned(recording, imaging.trials, options), average_traces(imaging, options)
    while sessions:
        rows = SpikeRows(_merged(sessions.pop(0), tables.notes), tables)
        for recording, session in rows.sessions():
            yield _owned(recording, session.trials, options), count_spikes(session, rows.options)


def _owned(recording: Recording, trials: Records, options: Options) -> Recording:
    """With the subject that its trials name, if nothing else does."""
    names = [name for name in ([options.subject] if options.subject else USUAL_NAMES["subject"]) if trials.has(name)]
    if recording.subject or not names:
        return recording
    return replace(recording, subject=str(trials[names[0]][0]) or None)


def _share_trials(first: SpikeFile, second: SpikeFile) -> bool:
    """Whether two files hold units of the same sessions: by their names, their columns or one table of trials."""
    one, other = first.recording, second.recording
    if (one.subject, one.session) != (other.subject, other.session):
        return False
    is_alike = first.options == second.options and _label_names(first) == _label_names(second)
    if not (is_alike or first.is_silent or second.is_silent):
        return False
    pairs = (first.trials, second.trials), (first.events, second.events)
    if not all(a is b or (a and b and a.table.equals(b.table)) for a, b in pairs):
        return False
    names = [first.options.session] if first.options.session else USUAL_NAMES["session"]
    if one.session or first_column(first.labels, names, one.source) is not None:
        return True
    trials = first.trials
    return trials is not None and trials is second.trials and first_column(trials.table, names, trials.source) is None


def _label_names(file: SpikeFile) -> list[str]:
    return sorted(name.casefold() for name in file.labels.column_names[1:])


def _merged(files: list[SpikeFile], notes: list[str]) -> SpikeFile:
    """Where files use one name for a unit, each unit is named after its file too."""
    first = files[0]
    if len(files) == 1:
        return first
    recording = replace(first.recording, source=f"{first.recording.source} and {len(files) - 1} more")
    notes.append(f"{recording.source}: taken as units that were recorded together.")
    units = [coded_labels(file.labels, 0, file.recording.source) for file in files]
    names = [name for texts, _ in units for name in texts.tolist() if name]
    tables = []
    for file, (texts, codes) in zip(files, units, strict=True):
        if len(set(names)) < len(names):
            texts = np.where(texts == "", "", f"{file.recording.stem}/" + texts)
        columns = [as_text_column(texts, codes), *(_labels_named(name, file) for name in first.labels.column_names[1:])]
        tables.append(pa.table(columns, first.labels.column_names))
    times = np.concatenate([file.times for file in files])
    return replace(first, recording=recording, times=times, labels=pa.concat_tables(tables))


def _labels_named(name: str, file: SpikeFile) -> pa.DictionaryArray:
    place = find_column(file.labels, name, file.recording.source)
    if place is None or pa.types.is_nested(file.labels.column(place).type):
        return as_text_column(np.array([""]), np.zeros(len(file.times), np.int8))
    return as_text_column(*distinct_cells(file.labels.column(place)))


def _session_names(recordings: Sequence[Recording]) -> np.ndarray:
    """Recordings of one session that have different trials are numbered."""
    keys = [(recording.subject, recording.session or recording.stem) for recording in recordings]
    uses, seen, names = Counter(keys), Counter[tuple[str | None, str]](), []
    for key in keys:
        seen[key] += 1
        names.append(key[1] if uses[key] == 1 else f"{key[1]}/{seen[key]}")
    return np.array(names)
