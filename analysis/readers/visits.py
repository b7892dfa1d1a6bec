"""What each row of a table belongs to: its condition, trial, time, subject and session."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from repscope.analysis.labels import codes_of, places_within
from repscope.analysis.readers.coded import combined, distinct_cells, first_rows, narrow
from repscope.analysis.readers.columns import (
    check_labels,
    crossed_or_blank,
    find_column,
    first_column,
    labels_in,
    labels_or_blanks,
)
from repscope.analysis.readers.numbers import as_numbers, holds_numbers
from repscope.analysis.readers.options import Loaded, Options
from repscope.analysis.readers.sessions import joined_recordings, of_subject
from repscope.analysis.readers.time_bins import TIME_DIGITS
from repscope.errors import InputError, listed

USUAL_NAMES = {
    "time": ("time", "bin", "time_bin"),
    "subject": ("subject", "subject_id"),
    "session": ("session", "session_id"),
}
_VISIT_NAMES = ("visit", "trial", "trial_id", "repeat")


def visit_labels(table: pa.Table, source: str, options: Options) -> tuple[dict[str, np.ndarray], set[int]]:
    """The labels by role, and the places of their columns. A row without values may lack them, so blanks pass."""
    labels: dict[str, np.ndarray] = {}
    used: set[int] = set()
    for role in ("condition", "stratum", "target"):
        if not (places := _label_columns(table, role, options, source)):
            continue
        texts = crossed_or_blank([labels_or_blanks(table, place, source) for place in places])
        has_gaps = ((texts == "") & (labels.get("condition", texts) != "")).any()
        if role == "target" and role in options.unasked and has_gaps:  # it may merely have that name
            continue
        labels[role] = texts
        used.update(places)
    if (place := first_column(table, _VISIT_NAMES, source)) is not None:
        labels["visit"] = labels_or_blanks(table, place, source)
        used.add(place)
    return {role: texts for role, texts in labels.items() if role == "condition" or (texts != "").any()}, used


def conditions_and_labels(table: pa.Table, source: str, options: Options) -> tuple[dict[str, np.ndarray], set[int]]:
    """As `visit_labels`, for a table that must have its conditions."""
    labels, used = visit_labels(table, source, options)
    if "condition" not in labels and not options.is_series:
        raise InputError(
            f"{source}: no column is named {options.condition}. It has {listed(table.column_names, 12)}. "
            "Name the right one with --condition, or take the rows as a series of trials with --condition none."
        )
    return labels, used


def _label_columns(table: pa.Table, role: str, options: Options, source: str) -> list[int]:
    """The columns that are crossed for this role. None, unless the table has them all."""
    text = None if role == "condition" and options.is_series else getattr(options, role)
    names = [] if text is None else [text] if find_column(table, text, source) is not None else text.split(",")
    places = [place for name in names if (place := find_column(table, name, source)) is not None]
    return places if len(places) == len(names) else []


def label_columns(table: pa.Table, options: Options, source: str) -> set[int]:
    """All that could say which visit and recording a row belongs to."""
    places = [column_of(role, table, set(), options, source) for role in ("subject", "session")]
    places += [at for role in ("condition", "stratum", "target") for at in _label_columns(table, role, options, source)]
    return {place for place in (*places, first_column(table, _VISIT_NAMES, source)) if place is not None}


def column_of(role: str, table: pa.Table, used: set[int], options: Options, source: str) -> int | None:
    """The column of the time, the subject or the session: the one named, or else a free one of the usual name."""
    name = getattr(options, role)
    if name is None:
        place = first_column(table, USUAL_NAMES[role], source)
        return None if place in used or place is None or pa.types.is_nested(table.column(place).type) else place
    if name == "none":
        return None
    if (place := find_column(table, name, source)) is None:
        raise InputError(f"{source}: no column is named {name}, the {role}. It has {listed(table.column_names, 20)}.")
    return place


def steps_and_times(table: pa.Table, place: int, source: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's step, and the steps' times. Steps that are named, as early and late, have none."""
    name, column = table.column_names[place], table.column(place)
    if not holds_numbers(column):
        return codes_of(labels_in(table, place, source)), None
    cells, codes = distinct_cells(column)
    try:
        values = as_numbers({name: pa.chunked_array([cells])}, source)[:, 0]
    except InputError:
        as_numbers({name: column}, source)  # the same fault, with its row in the file
        raise
    for row in np.flatnonzero(~np.isfinite(values)[codes])[:1]:
        raise InputError(f"{source}: row {row + 1} has no {name}. Fill it in or remove the row.")
    distinct, steps = np.unique(values, return_inverse=True)
    if column.type == pa.float32():  # its 0.1 is the time 0.1
        distinct = distinct.astype(np.float32).astype(str).astype(float)
    times, merged = np.unique(np.round(distinct, TIME_DIGITS), return_inverse=True)
    return narrow(merged[steps])[codes], times


def visit_of_rows(labels: dict[str, np.ndarray], cell: np.ndarray, *apart: np.ndarray) -> np.ndarray:
    """Each row's visit. Without trial numbers, the k-th row of a `cell` in a condition is its k-th visit."""
    keys = [*apart, codes_of(labels["condition"])] if "condition" in labels else list(apart)
    return combined(*keys, codes_of(labels["visit"]) if "visit" in labels else places_within(combined(*keys, cell)))


def labels_of_visits(
    labels: dict[str, np.ndarray],
    rows: np.ndarray,
    starts: np.ndarray,
    visit: np.ndarray,
    source: str,
    file_rows: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """From the `rows` of one recording, each in a `visit`. `starts` has each visit's first place among them.

    `file_rows` has each row's place in the file, if the labels are only of some.
    """
    for role in {"stratum", "target"}.intersection(labels):
        texts = labels[role][rows]
        for place in np.flatnonzero((texts != texts[starts[visit]]) & (texts != ""))[:1]:
            row = rows[place] if file_rows is None else file_rows[rows[place]]
            raise InputError(
                f"{source}: the {role} changes within a trial, in data row {row + 1}. Give each trial one, or "
                f"do without by --{role} none."
            )
    return {role: texts[rows[starts]] for role, texts in labels.items()}


@dataclass(frozen=True)
class Recordings:
    """Each row's subject and session, where the table has them."""

    subject: np.ndarray | None
    session: np.ndarray | None
    places: set[int]

    @classmethod
    def of(
        cls,
        table: pa.Table,
        labels: dict[str, np.ndarray],
        used: set[int],
        options: Options,
        source: str,
        file_rows: np.ndarray | None = None,
    ) -> Recordings:
        """A column that merely has the name is passed over: an empty one, or one with a condition to each value."""
        found, places = {}, set()
        is_long = file_rows is not None and "condition" not in labels  # each of these rows then stands for many
        for role in ("subject", "session"):
            if (place := column_of(role, table, used, options, source)) is None:
                continue
            texts = labels_or_blanks(table, place, source)
            if getattr(options, role) or ((texts != "").any() and (is_long or _are_recordings(texts, labels))):
                check_labels({role: texts}, np.ones(len(texts), bool), source, file_rows)
                found[role] = texts
                places.add(place)
        return cls(found.get("subject"), found.get("session"), places)

    def codes(self, length: int) -> np.ndarray:
        """Each row's recording, in the order of the subjects and then of the sessions."""
        subject, session = (
            np.zeros(length, np.int64) if texts is None else codes_of(texts) for texts in (self.subject, self.session)
        )
        return np.unique(subject * (session.max() + 1) + session, return_inverse=True)[1]

    def without_sessions(self, source: str) -> tuple[Recordings, list[str]]:
        """For sessions that share all their units, and so may have followed the same ones."""
        return replace(self, session=None), [further_trials_note(source)]

    def read(self, length: int, source: str, recording: Callable[[np.ndarray, str], Loaded]) -> Loaded:
        """Call `recording` with the rows and the name of each, and join them."""
        codes = self.codes(length)
        groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        subjects = [None if self.subject is None else str(self.subject[rows[0]]) for rows in groups]
        names = [str(subject) for subject in subjects]
        if self.session is not None:
            sessions = [str(self.session[rows[0]]) for rows in groups]
            is_unique = len(set(sessions)) == len(sessions)
            names = sessions if is_unique else [f"{a}/{b}" for a, b in zip(names, sessions, strict=True)]
        parts = []
        for rows, subject, name in zip(groups, subjects, names, strict=True):
            loaded = recording(rows, source if len(groups) == 1 else f"{source} ({name})")
            parts.append(replace(loaded, data=of_subject(loaded.representations(), subject)))
        if len(parts) > 1:
            return joined_recordings(parts, source, names)
        if self.session is not None:
            data = parts[0].representations()
            data.session = np.repeat(names, len(data.units))
        return parts[0]

    def has_several_sessions(self, length: int) -> bool:
        """Whether some subject has several sessions."""
        subjects = 1 if self.subject is None else len(np.unique(self.subject))
        return bool(self.codes(length).max() >= subjects)


def sessions_go_on(subject: np.ndarray, session: np.ndarray, unit: np.ndarray, trial: np.ndarray) -> bool:
    """Whether each subject's sessions go on with one recording: the same units, and no trial number twice."""
    subject = combined(subject)

    def per_subject(*codes: np.ndarray) -> np.ndarray:
        return np.bincount(subject[first_rows(combined(subject, *codes))])

    sessions = per_subject(session)
    if sessions.max() == 1 or (per_subject(session, unit) != sessions * per_subject(unit)).any():
        return False
    return bool((per_subject(session, trial) == per_subject(trial)).all())


def further_trials_note(source: str) -> str:
    return (
        f"{source}: the sessions name the same units, so they are taken as further trials of those units. If each "
        "recorded its own, name the column with `repscope import --session`."
    )


def _are_recordings(texts: np.ndarray, labels: dict[str, np.ndarray]) -> bool:
    codes = codes_of(texts)
    varied = combined(codes, codes_of(labels["condition"])) if "condition" in labels else np.arange(len(codes))
    return bool(codes.max() == 0 or varied.max() > codes.max())
