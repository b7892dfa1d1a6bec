"""Tables with a row per unit and visit, and perhaps time."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from repscope.analysis.labels import codes_of, in_order, places_within
from repscope.analysis.readers.coded import combined, first_rows, narrow, rows_at, rows_by_code
from repscope.analysis.readers.columns import (
    CodedLabels,
    check_labels,
    coded_labels,
    find_column,
    first_column,
    labels_in,
    list_values,
    needed_column,
)
from repscope.analysis.readers.numbers import as_numbers, holds_numbers, is_list
from repscope.analysis.readers.options import Loaded, Options, check_size
from repscope.analysis.readers.time_bins import from_samples
from repscope.analysis.readers.time_units import COUNT_SPIKES
from repscope.analysis.readers.unit_choice import matches
from repscope.analysis.readers.visits import (
    Recordings,
    column_of,
    conditions_and_labels,
    label_columns,
    labels_of_visits,
    sessions_go_on,
    steps_and_times,
)
from repscope.analysis.representations import Representations
from repscope.analysis.trial_order import trial_places
from repscope.errors import InputError, listed

UNIT_NAMES = [
    f"{name}{end}" for name in ("unit", "neuron", "cell", "channel", "voxel", "roi") for end in ("", "_id", "id")
]
VALUE_NAMES = ["count", "counts", "spike_count", "spikes", "rate", "firing_rate", "activity", "activation", "value"]

type Rows = slice | np.ndarray


def unit_column(table: pa.Table, options: Options, source: str) -> int | None:
    """The column that names each row's unit, if the table is in long form."""
    if options.unit_column is None:
        names_columns = options.units and any(matches(name, options.units) for name in table.column_names)
        return None if names_columns else first_column(table, UNIT_NAMES, source)
    return needed_column(table, options.unit_column, source)


def from_long_form(table: pa.Table, unit_at: int, options: Options, source: str) -> Loaded:
    """A row holds one value, or a list of them over time."""
    rows = _LongRows(table, unit_at, options, source)
    loaded = rows.recordings.read(len(rows.starts), source, rows.recording)
    return replace(loaded, notes=rows.notes + loaded.notes)


class _LongRows:
    """The rows may be millions, so each has only small codes. Rows with the same labels are of one `kind`.

    `labels` and `recordings` have an entry for each kind, and `starts` has its first row.
    """

    seeds: CodedLabels | None
    step: np.ndarray
    times: np.ndarray | None

    def __init__(self, table: pa.Table, unit_at: int, options: Options, source: str) -> None:
        self.options, self.source, self.notes = options, source, list[str]()
        places = label_columns(table, options, source)
        self.kind = combined(np.zeros(len(table), np.int8), *(coded_labels(table, at, source).codes for at in places))
        self.starts = first_rows(self.kind)
        heads = rows_at(table, self.starts)
        self.labels, used = conditions_and_labels(heads, source, options)
        self.recordings = Recordings.of(heads, self.labels, used, options, source, self.starts)
        time_at = column_of("time", table, used, options, source)
        self.units = coded_labels(table, unit_at, source)
        if "" in self.units.texts:
            labels_in(table, unit_at, source)  # names the row
        seed_at, self.seeds = _seeds_of_rows(table, self.units.codes, used, source)
        taken = {*used, *self.recordings.places, unit_at} | {at for at in (time_at, seed_at) if at is not None}
        self.values = self._values(table, unit_at, taken, has_times=time_at is not None)
        has_values = np.zeros(len(heads), bool)
        has_values[self.kind[~np.isnan(self.values).all(axis=1)]] = True
        check_labels(self.labels, has_values, source, self.starts)
        no_steps = np.zeros(len(table), np.int8), None
        self.step, self.times = no_steps if time_at is None else steps_and_times(table, time_at, source)
        if options.session is None and self._sessions_go_on():
            self.recordings, session_notes = self.recordings.without_sessions(source)
            self.notes += session_notes
        codes = narrow(self.recordings.codes(len(heads)))
        self.rows_of = dict(zip(np.unique(codes, return_index=True)[1].tolist(), _spans(codes[self.kind]), strict=True))
        self.visit = self._visits(codes)

    def _values(self, table: pa.Table, unit_at: int, taken: set[int], has_times: bool) -> np.ndarray:
        source, names = self.source, table.column_names
        value_at = _value_column(table, taken, self.options, source)
        name, column = names[value_at], table.column(value_at)
        if is_list(column) and has_times:
            raise InputError(f"{source}: both {name} and a column of times run over time. Add --time none.")
        self.notes.append(f"{source}: long form, with units in {names[unit_at]} and their values in {name}.")
        if others := [other for at, other in enumerate(names) if other and at not in {*taken, value_at}]:
            self.notes.append(f"{source}: not used: {listed(others, 30)}.")
        values = list_values(column, name, source) if is_list(column) else as_numbers({name: column}, source)
        with np.errstate(invalid="ignore"):
            counts = values.astype(np.uint8)
        return counts if (counts == values).all() else values  # most spike counts need only a byte

    def _sessions_go_on(self) -> bool:
        if "visit" not in self.labels or self.recordings.session is None:
            return False
        subject = replace(self.recordings, session=None).codes(len(self.starts))
        kinds = subject, codes_of(self.recordings.session), codes_of(self.labels["visit"])
        subject, session, trial = (narrow(codes)[self.kind] for codes in kinds)
        return sessions_go_on(subject, session, self.units.codes, trial)

    def _visits(self, recording: np.ndarray) -> np.ndarray:
        """Without trial numbers, a unit's k-th row at a time in a condition is of its k-th visit."""
        group = combined(
            recording, *(codes_of(self.labels[role]) for role in ("condition", "visit") if role in self.labels)
        )
        if "visit" in self.labels:
            return self.kind if group.max() + 1 == len(group) else group[self.kind]
        if self.options.fill_zeros:
            raise InputError(
                f"{self.source}: --fill-zeros needs a trial column, to tell which rows are missing. Add it."
            )
        return combined(
            group[self.kind], narrow(places_within(combined(group[self.kind], self.units.codes, self.step)))
        )

    def recording(self, kinds: np.ndarray, name: str) -> Loaded:
        rows = self.rows_of[kinds[0]]
        visits = combined(self.visit[rows])
        starts, unit_starts = first_rows(visits), first_rows(combined(self.units.codes[rows]))
        unit_starts = unit_starts[np.argsort(self.units.codes[rows][unit_starts])]
        unit_rows, unit_codes = _file_rows(rows, unit_starts), self.units.codes[rows][unit_starts]
        unit_names = self.units.at(unit_rows).tolist()
        has_one_kind = self.visit is self.kind
        pairs = starts if has_one_kind else first_rows(combined(visits, self.kind[rows]))
        labels = labels_of_visits(
            self.labels, self.kind[rows][pairs], first_rows(visits[pairs]), visits[pairs], self.source, self.starts
        )
        # A visit without values needs no labels, and has no say in the order of the others.
        is_valued = np.zeros(len(starts), bool)
        is_valued[visits[~np.isnan(self.values[rows]).all(axis=1)]] = True
        valued = np.flatnonzero(is_valued | ~is_valued.any())
        order, labels = _sorted({role: texts[valued] for role, texts in labels.items()}, len(valued), name)
        order = np.r_[valued[order], np.setdiff1d(np.arange(len(starts)), valued)]

        shape = len(starts), int(self.step.max()) + 1, len(unit_names)
        check_size(np.prod(shape, dtype=float) * self.values.shape[1], self.source)
        unit_places = np.zeros(len(self.units.texts), int)
        unit_places[unit_codes] = np.arange(len(unit_codes))
        places = narrow(np.argsort(order))[visits], self.step[rows], narrow(unit_places)[self.units.codes[rows]]
        starts = _file_rows(rows, starts[order])
        if self.options.fill_zeros:
            _check_one_condition_each(labels["visit"], name)
        activity = self._filled(shape, places, rows, starts, unit_names, name)

        # The rows of the result are not the file's, so blanks are named here, where the file's rows are known.
        has_value = ~np.isnan(activity)
        has_unit = np.any(has_value, axis=(0, 1, 3))
        faulty = ~np.isfinite(activity) & has_value.any(axis=2, keepdims=True) & has_unit[:, None]
        for gap in _file_rows(rows, np.flatnonzero(faulty.any(axis=3)[places])[:1]):
            raise InputError(
                f"{self.source}: unit {self.units.at(gap)} is {self.values[gap][~np.isfinite(self.values[gap])][0]} in "
                f"data row {gap + 1}. Fill the value in, or remove that visit or unit."
            )
        blank_notes = []
        if len(valued) < len(starts):
            blank_rows = listed(np.sort(starts[len(valued) :]) + 1, 20)
            blank_notes = [f"{name}: left out the visits that have no values, which start in data rows {blank_rows}."]
            activity = activity[: len(valued)]
        if self.seeds is not None:
            labels["seed"] = self.seeds.at(unit_rows)
        courses = activity.swapaxes(1, 2).reshape(len(activity), len(unit_names), -1)
        loaded = from_samples(courses, self.times, labels, unit_names, self.options, name)
        return replace(loaded, notes=blank_notes + loaded.notes)

    def _filled(
        self,
        shape: tuple[int, int, int],
        places: tuple[np.ndarray, ...],
        rows: Rows,
        starts: np.ndarray,
        unit_names: list[str],
        name: str,
    ) -> np.ndarray:
        """(visits, steps, units, values in a row). A trial may lack a time, if all of its units do."""
        has_row = np.zeros(shape, bool)
        has_row[places] = True
        is_lacking = ~has_row & has_row.any(axis=2, keepdims=True)
        if has_row.sum() < len(places[0]) or (is_lacking.any() and not self.options.fill_zeros):
            counts = np.bincount(np.ravel_multi_index(places, shape), minlength=has_row.size).reshape(shape)
            place = tuple(np.argwhere((counts > 1) | (is_lacking & (not self.options.fill_zeros)))[0])
            found = f"{name}: unit {unit_names[place[2]]} has {counts[place]} rows"
            raise self._miscounted(found, rows, starts[place[0]], is_lacking=counts[place] == 0)
        activity = np.full((*shape, self.values.shape[1]), 0.0 if self.options.fill_zeros else np.nan)
        activity[places] = self.values[rows]
        return activity

    def _miscounted(self, found: str, rows: Rows, first: int, is_lacking: bool) -> InputError:
        labels, kinds, kind = self.labels, np.unique(self.kind[rows]), self.kind[first]
        visit, doubt = "a trial", ""
        if "condition" in labels:
            visit = f"a visit to condition {labels['condition'][kind]}"
            trial = kinds[labels["visit"][kinds] == labels["visit"][kind]] if "visit" in labels else [kind]
            if len(conditions := in_order(labels["condition"][trial])) > 1:
                doubt = f" Its trial has rows in the conditions {listed(conditions)}."
        zeros = " If a missing row is a count of 0, add --fill-zeros." if is_lacking else ""
        spikes = "" if is_lacking else f" {COUNT_SPIKES}"
        return InputError(
            f"{found} for {visit} (see data row {first + 1}), and needs one.{doubt} If the units come from different "
            "recordings, name that column with `repscope import --session`, or for different animals --subject."
            f"{zeros}{spikes}"
        )


def _check_one_condition_each(trials: np.ndarray, source: str) -> None:
    """A slip in one row's condition would become a trial of zeros. Numbers that start anew repeat far more often."""
    distinct, uses = np.unique(trials, return_counts=True)
    if 1 < uses.mean() < 1.5:
        raise InputError(
            f"{source}: trial {distinct[uses.argmax()]} has rows in {uses.max()} conditions, so its missing rows may "
            "not be zeros. Give each trial one condition, or name the column of recordings with --session."
        )


def _spans(recording: np.ndarray) -> list[Rows]:
    """The rows of each recording. Where they lie together, as is usual, a slice spares an index."""
    starts = np.flatnonzero(np.r_[True, recording[1:] != recording[:-1]])
    if len(starts) > int(recording.max()) + 1:
        return list(rows_by_code(recording))
    spans = list(map(slice, starts, [*starts[1:], len(recording)], strict=True))
    return [spans[place] for place in np.argsort(recording[starts])]


def _file_rows(rows: Rows, places: np.ndarray) -> np.ndarray:
    return places + rows.start if isinstance(rows, slice) else rows[places]


def _sorted(labels: dict[str, np.ndarray], count: int, source: str) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The visits by condition and then by number. Where only the file's order told when each was run, `trial` does."""
    keys = [codes_of(labels[role]) for role in ("visit", "condition") if role in labels]
    if not keys:
        return np.arange(count), labels
    order = np.lexsort(keys)
    kept = {role: texts[order] for role, texts in labels.items()}
    visits = Representations(np.zeros((count, 1)), labels.get("condition"), visit=labels.get("visit"), name=source)
    places = trial_places(visits)[order]
    if not visits.is_series and places.min() >= 0 and (places != trial_places(visits.take(order))).any():
        kept["trial"] = places
    return order, kept


def _seeds_of_rows(
    table: pa.Table, unit: np.ndarray, used: set[int], source: str
) -> tuple[int, CodedLabels] | tuple[None, None]:
    """The column named seed and its labels, if it gives each unit one."""
    place = find_column(table, "seed", source)
    if place is None or place in used:
        return None, None
    seeds = coded_labels(table, place, source)
    is_per_unit = "" not in seeds.texts and combined(unit, seeds.codes).max() == unit.max()
    return (place, seeds) if is_per_unit else (None, None)


def _value_column(table: pa.Table, used: set[int], options: Options, source: str) -> int:
    free = [at for at, name in enumerate(table.column_names) if name and at not in used]
    free = [at for at in free if holds_numbers(table.column(at)) or is_list(table.column(at))]
    wanted = [options.value_column] if options.value_column else VALUE_NAMES
    found = [at for at in (find_column(table, name, source) for name in wanted) if at in free]
    if len(found := found or ([] if options.value_column else free)) != 1:
        raise InputError(
            f"{source}: the table is in long form. Name the column of values with `repscope import --value-column`; "
            f"it has {listed(table.column_names, 20)}. If it has a column per unit instead, name those with --units."
        )
    return found[0]
