"""Tables with a column per unit, and a row per visit or per visit and time."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from repscope.analysis.labels import codes_of
from repscope.analysis.readers.coded import combined
from repscope.analysis.readers.columns import check_labels, take_units
from repscope.analysis.readers.numbers import as_numbers, holds_numbers
from repscope.analysis.readers.options import Loaded, Options, check_size
from repscope.analysis.readers.time_bins import from_samples, refuse_time_options, share_a_clock
from repscope.analysis.readers.visits import (
    Recordings,
    column_of,
    labels_of_visits,
    steps_and_times,
    visit_of_rows,
)
from repscope.analysis.representations import Representations
from repscope.analysis.time_courses import course_and_step
from repscope.errors import InputError, listed


def from_wide_form(
    table: pa.Table, labels: dict[str, np.ndarray], used: set[int], options: Options, source: str
) -> Loaded:
    recordings = Recordings.of(table, labels, used, options, source)
    session = recordings.codes(len(table))
    time_at = column_of("time", table, used, options, source)
    if time_at is not None and not (options.time or _is_time_axis(table, time_at, labels, session, source)):
        time_at = None
    others = table.select([at for at in range(table.num_columns) if at not in {*used, *recordings.places, time_at}])
    x, units, left_out = take_units(others, source, options.units, labels.get("condition"), options.is_series)
    notes = [f"{source}: not taken as units: {listed(left_out, 30)}."] if left_out else []
    has_value = ~np.isnan(x)
    is_blank_unit = ~has_value.any(axis=0)
    check_labels(labels, has_value.any(axis=1), source)
    if options.session is None and recordings.has_several_sessions(len(x)) and _share_units(recordings, has_value):
        recordings, session_notes = recordings.without_sessions(source)
        notes += session_notes
    if time_at is None:
        refuse_time_options(options, source)
    else:
        step, times = steps_and_times(table, time_at, source)
        visit = visit_of_rows(labels, step, session)
        _check_one_row_each(visit, step, table.column_names[time_at], source)

    def recording(rows: np.ndarray, name: str) -> Loaded:
        # Another recording's units are no loss to this one, but a unit that none has is named as left out.
        columns = has_value[rows].any(axis=0) | is_blank_unit
        if not has_value[rows].any():
            raise InputError(f"{name}: every value is missing. Check that these are the right data.")
        values = x if len(rows) == len(x) else x[np.ix_(rows, columns)]
        names = np.array(units)[columns].tolist()
        if time_at is None:
            row_labels = {role: texts[rows] for role, texts in labels.items()}
            return Loaded(Representations(values, units=names, name=name, **row_labels))
        _, first_rows, place = np.unique(visit[rows], return_index=True, return_inverse=True)
        check_size(float(len(first_rows)) * len(names) * (step.max() + 1), source)
        activity = np.full((len(first_rows), step.max() + 1, len(names)), np.nan)
        activity[place, step[rows]] = values
        first_labels = labels_of_visits(labels, rows, first_rows, place, source)
        return from_samples(activity.swapaxes(1, 2), times, first_labels, names, options, name)

    loaded = recordings.read(len(x), source, recording)
    return replace(loaded, notes=notes + loaded.notes)


def _is_time_axis(table: pa.Table, place: int, labels: dict[str, np.ndarray], session: np.ndarray, source: str) -> bool:
    """Whether a column that is merely named so holds the time within trials, and not a time for each trial."""
    name, column = table.column_names[place], table.column(place)
    if not holds_numbers(column) or not np.isfinite(as_numbers({name: column}, source)).all():
        return False
    if "condition" in labels and course_and_step(labels["condition"])[1].any():
        return False
    step = steps_and_times(table, place, source)[0]
    visit = visit_of_rows(labels, step, session)
    if step.max() == 0 or combined(visit, step).max() == visit.max():
        return False
    if "visit" not in labels:  # then the rows must be whole courses: one to a condition, or one after another
        is_single = visit.max() == combined(session, codes_of(labels.get("condition", np.full(len(step), "")))).max()
        return bool((np.bincount(visit) == step.max() + 1).all() and (is_single or (np.diff(visit) >= 0).all()))
    if share_a_clock(visit, step):
        return True
    if combined(session, codes_of(labels["visit"])).max() < visit.max():  # a trial passes through several conditions
        return False
    raise InputError(
        f"{source}: a trial has several rows, but the trials share few values of {name}. Count it from an event in "
        "each trial. To take each row as a visit, use `repscope import --time none`."
    )


def _share_units(recordings: Recordings, has_value: np.ndarray) -> bool:
    """Whether each subject's sessions all have values in the same columns."""
    codes, layouts = recordings.codes(len(has_value)), dict[str | None, bytes]()
    for code, row in zip(*np.unique(codes, return_index=True), strict=True):
        layout = has_value[codes == code].any(axis=0).tobytes()
        if layouts.setdefault(None if recordings.subject is None else recordings.subject[row], layout) != layout:
            return False
    return True


def _check_one_row_each(visit: np.ndarray, step: np.ndarray, name: str, source: str) -> None:
    cell = combined(visit, step)
    for first, second in (np.flatnonzero(cell == doubled)[:2] for doubled in np.flatnonzero(np.bincount(cell) > 1)[:1]):
        raise InputError(
            f"{source}: data rows {first + 1} and {second + 1} have the same trial, condition and {name}. If they come "
            "from different recordings, name that column with `repscope import --session` or --subject. To take each "
            "row as a visit, use --time none."
        )
