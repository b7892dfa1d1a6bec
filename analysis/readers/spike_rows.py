"""Rows of spikes, sorted into their sessions, units and trials."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pyarrow as pa

from repscope.analysis.readers.coded import combined, first_rows, rows_at, rows_by_code
from repscope.analysis.readers.columns import CodedLabels, coded_labels, find_column, needed_column
from repscope.analysis.readers.named_tables import NamedTable
from repscope.analysis.readers.records import Records
from repscope.analysis.readers.spike_files import SpikeFile
from repscope.analysis.readers.spikes import Session
from repscope.analysis.readers.trial_tables import (
    Recording,
    TrialTables,
    rows_of_labels,
    table_records,
    trial_columns,
    trial_ids,
)
from repscope.analysis.readers.visits import column_of, further_trials_note, sessions_go_on
from repscope.errors import InputError, listed

_SAMPLE_ROWS = 10_000
_ORIGINS = re.compile(  # names of columns that tell where a spike was recorded
    r"(animal|mouse|monkey|rat|day|date|recording|probe|shank|tetrode|electrode|channel)[ _]?(id|name|number)?",
    re.IGNORECASE,
)


class SpikeRows:
    """Each row has a code for its recording, and one for its unit and its trial, which no two recordings share."""

    def __init__(self, file: SpikeFile, tables: TrialTables) -> None:
        self.file, self.tables, self.options = file, tables, file.options
        self.table, self.source = file.labels, file.recording.source
        pa.default_memory_pool().release_unused()  # what held the times as text
        self._labels = cache(partial(coded_labels, self.table, source=self.source))
        if not np.isfinite(file.times).any():
            raise InputError(f"{self.source}: it holds no spike. Give one row per spike, or leave the file out.")
        self.units = self._labels(0)
        self._check_filled(self.units.blanks() & np.isfinite(file.times), "unit")
        self.trial_keys = self._trial_keys()
        self.owners = self._owners()
        self.recording = combined(np.zeros(len(self.table), np.int8), *(key.codes for key in self.owners.values()))
        self.unit = combined(self.recording, self.units.codes)
        self.trial = combined(self.recording, *(key.codes for key in self.trial_keys))
        if self.trial_keys and file.trials is None:
            self._part_trials_by_condition()

    def sessions(self) -> Iterator[tuple[Recording, Session]]:
        unit_rows, trial_rows = first_rows(self.unit), first_rows(self.trial)
        units = self._constant_columns(self.unit, unit_rows)
        trials = self._constant_columns(self.trial, trial_rows)
        self._check_origins(units.column_names, trials.column_names)
        spikes = rows_by_code(self.unit)
        for code, row in enumerate(first_rows(self.recording).tolist()):
            recording = self._named(row)
            cells = np.flatnonzero(self.recording[unit_rows] == code)
            cells = cells[np.argsort(self.units.codes[unit_rows[cells]])]
            trains = [spikes[cell] for cell in cells]
            if "" in self.units.at(unit_rows[cells]) and len(cells) > 1:  # rows that only name a trial
                blank = self.units.at(unit_rows[cells]).tolist().index("")
                cells, naming = np.delete(cells, blank), trains.pop(blank)
                trains[0] = np.concatenate([trains[0], naming])
            unit_records = self._told_of_others(
                table_records(units.take(cells), self.units.at(unit_rows[cells]), "unit", recording.source)
            )
            codes = np.flatnonzero(self.recording[trial_rows] == code)
            if self.trial_keys:
                codes = codes[np.lexsort([key.codes[trial_rows[codes]] for key in reversed(self.trial_keys)])]
            yield recording, self._session(recording, unit_records, trains, trials.take(codes), codes)

    def _session(
        self, recording: Recording, units: Records, trains: Sequence[np.ndarray], found: pa.Table, codes: np.ndarray
    ) -> Session:
        """`found` has a row for each trial that the spikes name, and `codes` has its code."""
        file, named = self.file, self.file.trials
        if not self.trial_keys:
            trials = self.tables.records(named, file.events, recording, self.options)
            return Session(trials, units, lambda row: file.times[trains[row]], unit_prefix="")
        ids = np.asarray(trial_ids(found, self.options, self.source))
        rows = np.full(int(self.trial.max()) + 1, -1, np.int32)
        if named is None:
            implied = NamedTable(found.filter(ids != ""), recording.source, is_of_one_recording=True)
            trials = self._told_of_others(self.tables.records(implied, file.events, recording, self.options))
            rows[codes[ids != ""]] = np.arange(len(trials))
        else:
            trials = self.tables.records(named, file.events, recording, self.options)
            rows[codes] = rows_of_labels(ids, trials["id"])
            is_numbered = bool(trial_columns(named.table, self.options, named.source))
            _check_trials_match(ids, rows[codes], trials, named, is_numbered)
        counts = np.zeros(len(rows), np.int64)
        for train in trains:
            counts += np.bincount(self.trial[train][np.isfinite(file.times[train])], minlength=len(rows))
        if strays := counts[rows < 0].sum():
            self.tables.notes.append(f"{recording.source}: left out {strays} spikes that are in none of its trials.")
        if named is None:
            self._check_gaps(trials, counts[rows >= 0])
        return Session(
            trials,
            units,
            lambda row: file.times[trains[row]],
            unit_prefix="",
            spike_trials=lambda row: rows[self.trial[trains[row]]],
        )

    def _check_origins(self, of_units: list[str], of_trials: list[str]) -> None:
        """Such a column may part one name into several units, or say that a unit was not recorded in some trials."""
        for place, name in enumerate(self.table.column_names):
            if self.options.unit_column or not _ORIGINS.fullmatch(name) or (name in of_units) != (name in of_trials):
                continue
            if combined(self.recording, self._labels(place).codes).max() > self.recording.max():
                unit = self.table.column_names[0]
                raise InputError(
                    f"{self.source}: {name} may tell recordings or units apart. If it does, add --subject {name}, "
                    f"--session {name} or --unit-column {name},{unit}. If not, add --unit-column {unit}."
                )

    def _check_filled(self, is_blank: np.ndarray, role: str) -> None:
        if is_blank.any():
            raise InputError(
                f"{self.source}: row {is_blank.argmax() + 1} has no {role}: its cell is empty, NA or NaN. Fill it "
                "in or remove the row."
            )

    def _trial_keys(self) -> list[CodedLabels]:
        """None, where the spikes are on the session's clock."""
        wanted = self.options.trial_column
        if wanted == "none":
            return []
        for name in wanted.split(",") if wanted else []:
            needed_column(self.table, name, self.source)
        return [self._labels(at) for at in trial_columns(self.table, self.options, self.source)]

    def _owners(self) -> dict[str, CodedLabels]:
        """The rows' subjects and sessions, where the table has them."""
        owners = {}
        for role in ("subject", "session"):
            if (place := column_of(role, self.table, set(), self.options, self.source)) is None:
                continue
            if (labels := self._labels(place)).texts.tolist() != [""]:
                self._check_filled(labels.blanks(), role)
                owners[role] = labels
        if "session" in owners and self.options.session is None and self.trial_keys and self.file.trials is None:
            subject = owners["subject"].codes if "subject" in owners else np.zeros(len(self.table), np.int8)
            trial = combined(*(key.codes for key in self.trial_keys))
            if sessions_go_on(subject, owners["session"].codes, self.units.codes, trial):
                self.tables.notes.append(further_trials_note(self.source))
                del owners["session"]
        return owners

    def _part_trials_by_condition(self) -> None:
        """Trials may be numbered anew in each condition. Some unit then fires in nearly every pair of the two."""
        places = [find_column(self.table, name, self.source) for name in self.options.condition.split(",")]
        conditions = [self._labels(place) for place in places if place is not None]
        if self.options.is_series or not conditions:
            return
        condition = combined(*(labels.codes for labels in conditions))
        visit = combined(self.trial, condition)
        if visit.max() == self.trial.max():
            return
        fullest_unit = np.bincount(self.unit[first_rows(combined(self.unit, visit))]).max()
        most_visits = np.bincount(self.recording[first_rows(visit)]).max()
        if fullest_unit < 0.9 * most_visits or visit.max() < 1.75 * self.trial.max():
            starts = first_rows(self.trial)[self.trial]
            row = int((condition != condition[starts]).argmax())
            raise InputError(
                f"{self.source}: data rows {starts[row] + 1} and {row + 1} give one trial two conditions. Correct it. "
                "If trials are numbered anew in each block or condition, name both columns, as in --trial-column "
                "condition,trial. If the rows are of different recordings, name that column with --session."
            )
        self.trial, self.trial_keys = visit, [*conditions, *self.trial_keys]

    def _constant_columns(self, codes: np.ndarray, firsts: np.ndarray) -> pa.Table:
        """A row for each code, with the columns that have one label in all of its rows."""

        def is_constant(place: int) -> bool:
            if pa.types.is_nested(self.table.column(place).type):
                return False
            sample = coded_labels(self.table.slice(0, _SAMPLE_ROWS), place, self.source).codes
            if (sample != sample[firsts[codes[:_SAMPLE_ROWS]]]).any():  # so a spike's amplitude is never read whole
                return False
            labels = self._labels(place).codes
            return bool((labels == labels[firsts][codes]).all())

        return rows_at(self.table.select(list(filter(is_constant, range(self.table.num_columns)))), firsts)

    def _told_of_others[Table: Records](self, records: Table) -> Table:
        """So that a message can say why a column of the file is not among its own."""
        return replace(records, unusable=[name for name in self.table.column_names if not records.has(name)])

    def _named(self, row: int) -> Recording:
        found = {role: str(labels.at(row)) for role, labels in self.owners.items()}
        whole = self.file.recording
        source = f"{self.source} ({'/'.join(found.values())})" if self.recording.max() else self.source
        return Recording(source, whole.subject or found.get("subject"), found.get("session", whole.session), whole.stem)

    def _check_gaps(self, trials: Records, counts: np.ndarray) -> None:
        """A trial without a spike has no row, and to lose just those trials would raise every mean."""
        if not all(number.isdecimal() for number in trials["id"].tolist()):
            return
        numbers = np.unique(trials["id"].astype(float))
        if not (gaps := int(np.ptp(numbers)) + 1 - len(numbers)):
            return
        found = f"{trials.source}: {gaps} trial numbers from {numbers[0]:.0f} to {numbers[-1]:.0f} have no row"
        remedy = "List the trials with --trial-table, or give each silent trial a row without a spike time."
        if len(numbers) >= 10 and (counts == 1).sum() >= 3 and counts.min() > 0:
            raise InputError(f"{found}, and spikes are so few that those trials may have been silent. {remedy}")
        self.tables.notes.append(f"{found}, and are taken as not run. If they were: {remedy}")


def _check_trials_match(
    ids: np.ndarray, rows: np.ndarray, trials: Records, named: NamedTable, is_numbered: bool
) -> None:
    """`ids` are the trials that the spikes name, and `rows` their places in `trials`."""
    distinct, uses = np.unique(trials["id"], return_counts=True)
    if uses.max() > 1:
        raise InputError(
            f"{named.source}: trial {distinct[uses.argmax()]} has {uses.max()} rows, and needs one. If the numbers "
            "start anew, name the columns that tell the trials apart, as in --trial-column block,trial."
        )
    if not is_numbered and not named.is_indexed:
        raise InputError(f"{named.source}: no column is named trial, so no spike can be given to its trial. Add one.")
    unlisted = (rows < 0) & (ids != "")
    is_shifted = (
        unlisted.sum() == 1 and ids[unlisted][0] in ("0", str(len(trials))) and len(set(rows[rows >= 0])) < len(trials)
    )
    if (rows < 0).all() or is_shifted or (unlisted.any() and not is_numbered):
        raise InputError(
            f"{trials.source}: the spikes are in the trials {listed(ids[ids != ''], 5)}, and {named.source} has "
            f"{listed(trials['id'], 5)}. Number the trials alike in both, from the same start."
        )
