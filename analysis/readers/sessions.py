"""The recordings within one file, or of several, as one data set that knows each unit's subject and session."""

from collections import Counter
from collections.abc import Sequence
from copy import copy

import numpy as np

from repscope.analysis.joining import join
from repscope.analysis.labels import as_labels, codes_of
from repscope.analysis.readers.options import Loaded, check_size
from repscope.analysis.representations import Representations

_MOST_NOTES = 12  # about single recordings, of which there may be hundreds


def of_subject(data: Representations, subject: str | None) -> Representations:
    if subject is None:
        return data
    labelled = copy(data)
    labelled.subject = as_labels([subject] * len(data.units), len(data.units), "subject", data.name)
    return labelled


def joined_recordings(parts: Sequence[Loaded], source: str, sessions: Sequence[str] | None = None) -> Loaded:
    """`sessions` names each part's session. Without it they are numbered from 1."""
    sets = [part.representations() for part in parts]
    _check_joined_size(sets, source)
    joined, join_notes = join(sets, source)
    if sessions is not None:
        joined.session = np.repeat(sessions, [len(data.units) for data in sets])
        joined.trial = None if joined.trial is None else joined.trial[:, np.argsort(codes_of(np.array(sessions)))]
        if len(set(units := [unit for data in sets for unit in data.units])) == len(units):
            joined.units = units
    joined.notes = few_notes(join_notes, source)
    about = [[note.replace(data.name, source) for note in part.notes] for part, data in zip(parts, sets, strict=True)]
    shared = [note for note in about[0] if all(note in notes for notes in about)]
    single = [
        note
        for part, notes in zip(parts, about, strict=True)
        for note, general in zip(part.notes, notes, strict=True)
        if general not in shared
    ]
    return Loaded(joined, shared + few_notes(single, source))


def _check_joined_size(sets: Sequence[Representations], source: str) -> None:
    most_visits = Counter[str]()
    for data in sets:
        most_visits |= Counter(data.condition.tolist())
    check_size(float(most_visits.total()) * sum(data.x[0].size for data in sets), source)


def few_notes(notes: list[str], source: str) -> list[str]:
    if len(notes) <= _MOST_NOTES:
        return notes
    return [*notes[:3], f"{source}: and {len(notes) - 3} more notes on single recordings, such as those above."]
