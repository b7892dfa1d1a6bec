"""The table of trials that goes with spikes or traces, and the table of events that adds to it."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from repscope.analysis.labels import match_key
from repscope.analysis.readers.coded import decoded_table, rows_by_code
from repscope.analysis.readers.columns import (
    coded_labels,
    crossed_or_blank,
    find_column,
    first_column,
    labels_or_blanks,
    same_name,
)
from repscope.analysis.readers.file_kinds import located
from repscope.analysis.readers.named_tables import NamedTable, table_in_file, table_in_variable
from repscope.analysis.readers.numbers import as_numbers, holds_numbers, is_empty
from repscope.analysis.readers.options import Options
from repscope.analysis.readers.records import Records
from repscope.analysis.readers.tables import SPREADSHEETS
from repscope.analysis.readers.time_units import in_seconds, ticks_per_second
from repscope.analysis.readers.variables import Contents
from repscope.analysis.readers.visits import USUAL_NAMES
from repscope.errors import InputError, listed

TRIAL_NAMES = ("trial", "trials", "trial_id", "trial_number", "trial_index", "visit")
_LONGEST_SPACING = 200.0  # Trials are seldom 200 s apart, or less than 200 ms.
_CLOCK_REMEDY = "Say what the times count with --time-unit, or for the trials' alone --event-unit."


@dataclass(frozen=True, kw_only=True)
class TableRecords(Records):
    """Its columns are labels as the file spells them. One becomes numbers only where it is used so."""

    table: pa.Table
    table_source: str  # `source` is that of the spikes or traces

    def numbers(self, name: str) -> np.ndarray | None:
        if same_name(name, "id") and all(map(str.isdecimal, self["id"].tolist())):
            return self["id"].astype(float)
        if self[name].dtype.kind != "U" or (place := find_column(self.table, name, self.source)) is None:
            return super().numbers(name)
        column = self.table.column(place)
        return numbers_in(self.table, place, self.table_source) if holds_numbers(column) or is_empty(column) else None


def numbers_in(table: pa.Table, place: int, source: str) -> np.ndarray:
    column = table.column(place)
    if column.type == pa.float32():
        return np.concatenate([in_seconds(chunk.to_numpy(zero_copy_only=False)) for chunk in column.chunks])
    return as_numbers({table.column_names[place]: column}, source, "Correct it.")[:, 0]


def table_records(table: pa.Table, ids: np.ndarray, row: str, source: str) -> TableRecords:
    uses = Counter(table.column_names)
    columns = {
        name: labels_or_blanks(table, place, source)
        for place, name in enumerate(table.column_names)
        if name not in ("", "id") and uses[name] == 1 and not pa.types.is_nested(table.column(place).type)
    }
    unusable = [name for name in uses if name not in ("", "id", *columns)]
    return TableRecords({"id": ids, **columns}, row, source, unusable, table=table, table_source=source)


def trial_columns(table: pa.Table, options: Options, source: str) -> list[int]:
    """The columns that together name each row's trial, if the table has them."""
    if options.trial_column not in (None, "none"):
        places = [find_column(table, name, source) for name in str(options.trial_column).split(",")]
        if None not in places:
            return [place for place in places if place is not None]
    return [] if (place := first_column(table, TRIAL_NAMES, source)) is None else [place]


def trial_ids(table: pa.Table, options: Options, source: str) -> np.ndarray | None:
    places = trial_columns(table, options, source)
    return crossed_or_blank([labels_or_blanks(table, place, source) for place in places]) if places else None


def rows_of_labels(wanted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The row of each wanted label among those of another table, or -1."""
    spelt = {label: row for row, label in enumerate(labels.tolist()) if label}
    meant = {match_key(label): row for label, row in spelt.items()}
    return np.array([spelt.get(label, meant.get(match_key(label), -1)) for label in wanted.tolist()], np.int32)


@dataclass(frozen=True)
class Recording:
    """What a set of units that were recorded together is called, as far as anything says."""

    source: str
    subject: str | None = None
    session: str | None = None
    stem: str = ""  # of its file or folder, which a table of trials may give as the session


@dataclass
class TrialTables:
    """Finds the tables that the options name, and gives each recording its rows of them."""

    options: Options
    notes: list[str] = field(default_factory=list)
    _files: dict[tuple[Path, str | None], NamedTable] = field(default_factory=dict)
    _users: dict[tuple[str, bytes], Recording] = field(default_factory=dict)

    def find(self, name: str | Path | None, beside: Path, contents: Contents | None = None) -> NamedTable | None:
        """A variable or sheet of the source, or else a file."""
        if name is None:
            return None
        if contents and (table := table_in_variable(contents, str(name), self.options)):
            return table
        path, sheet = located(name, beside), self.options.sheet
        if beside.suffix.lower() in SPREADSHEETS:  # then --sheet is that of the spikes
            path, sheet = (path, None) if path.suffix else (beside, str(name))
        if not path.is_file():
            offers = f", nor a variable of {beside}, which has {contents.offers()}" if contents else ""
            raise InputError(f"{name}: no such file{offers}. Check --trial-table and --event-table.")
        if (path, sheet) not in self._files:
            key, is_spreadsheet = self.options.condition.split(",")[0], path.suffix.lower() in SPREADSHEETS
            found, notes = table_in_file(path, self.options, key, sheet if is_spreadsheet else None)
            self._files[path, sheet] = replace(found, table=decoded_table(found.table))
            self.notes += notes
        return self._files[path, sheet]

    def beside(self, path: Path, recording: Recording, sample_rate: float | None = None) -> Records:
        """The trials of a source that holds no table."""
        trials, events = (self.find(name, path) for name in (self.options.trial_table, self.options.event_table))
        return self.records(trials, events, recording, self.options, sample_rate)

    def records(
        self,
        trials: NamedTable | None,
        events: NamedTable | None,
        recording: Recording,
        options: Options,
        sample_rate: float | None = None,
    ) -> TableRecords:
        if trials is None:
            raise InputError(
                f"{recording.source}: its times are on the session's clock, so it needs a table with a row per trial. "
                "Give `repscope import` --trial-table FILE, --align COLUMN and --window START STOP."
            )
        table = self._rows_for(trials, recording)
        ids = trial_ids(table, options, trials.source)
        if ids is not None:
            for row in np.flatnonzero(ids == "")[:1]:
                raise InputError(f"{trials.source}: row {row + 1} has no trial. Fill it in or remove the row.")
        if events is not None:
            table = _with_events(table, ids, replace(events, table=self._rows_for(events, recording)), options)
        ids = np.arange(trials.first_number, trials.first_number + len(table)).astype(str) if ids is None else ids
        per_second = ticks_per_second(options.event_unit or options.time_unit, sample_rate or options.sample_rate)
        elsewhere = "" if trials.source.startswith(recording.source) else f" They are in {trials.source}."
        records = table_records(table, ids, "trial", trials.source)
        return replace(
            records, source=recording.source, per_second=per_second, clock_remedy=_CLOCK_REMEDY, elsewhere=elsewhere
        )

    def _rows_for(self, named: NamedTable, recording: Recording) -> pa.Table:
        if named.is_of_one_recording:
            return named.table
        table, is_taken = named.table, np.ones(len(named.table), bool)
        owners = {"session": recording.session, "subject": recording.subject}
        for role, label in sorted(owners.items(), key=lambda owner: owner[1] is None):
            choice = getattr(self.options, role)
            place = first_column(table, [choice] if choice else USUAL_NAMES[role], named.source)
            if place is None or choice == "none":
                continue
            labels = labels_or_blanks(table, place, named.source)
            found = np.unique(labels[is_taken])
            at = rows_of_labels(np.array([label or recording.stem]), found)[0]
            if at >= 0:
                is_taken &= labels == found[at]
            elif label or len(found) > 1:
                raise InputError(
                    f"{named.source}: its {role}s are {listed(found)}, and {recording.source} is of "
                    f"{label or 'none of them'}. Give both the same {role}, by a column or by --file-names, or do "
                    f"without by --{role} none."
                )
        user = self._users.setdefault((named.source, is_taken.tobytes()), recording)
        if (user.subject, user.session) != (recording.subject, recording.session):
            raise InputError(
                f"{named.source}: the same rows would serve {user.source} and {recording.source}. Give the table the "
                "columns subject and session, to say whose each trial is."
            )
        if not len(table):
            raise InputError(f"{named.source}: the table has no rows. Give one row per trial.")
        return table.filter(is_taken)


def _with_events(trials: pa.Table, ids: np.ndarray | None, events: NamedTable, options: Options) -> pa.Table:
    """With a column of times for each code that --align or the like names."""
    table, source = events.table, events.source
    time_at = first_column(table, ["time", "event_time", "timestamp"], source)
    code_at = first_column(table, ["code", "event", "event_code"], source)
    event_ids = trial_ids(table, options, source)
    if time_at is None or code_at is None or event_ids is None or ids is None:
        raise InputError(
            f"{source}: a table of events needs the columns trial, time and code, and the table of trials the column "
            f"trial. They have {listed(table.column_names)}, and {listed(trials.column_names)}."
        )
    distinct, inverse = np.unique(event_ids, return_inverse=True)
    trial, times = rows_of_labels(distinct, ids)[inverse], numbers_in(table, time_at, source)
    codes, needed = coded_labels(table, code_at, source), [*options.align, options.relative_to, options.spikes_from]
    for code, rows in zip(codes.texts.tolist(), rows_by_code(codes.codes), strict=True):
        rows = rows[trial[rows] >= 0]
        column, counts = np.full(len(ids), np.nan), np.bincount(trial[rows], minlength=1)
        column[trial[rows]] = times[rows]
        if counts.max() <= 1:
            trials = trials.append_column(code, pa.array(column))
        elif match_key(code) in [match_key(name) for name in needed if name]:
            raise InputError(
                f"{source}: trial {ids[counts.argmax()]} has the event {code} {counts.max()} times. Align to an event "
                "that a trial has once, or keep one row of it in each."
            )
    return trials


def check_event_unit(trials: Records, spans: np.ndarray, duration: float, options: Options) -> None:
    """For trials from a plain table, on the clock of a recording of this `duration`. Nothing there fixes the unit."""
    if not isinstance(trials, TableRecords) or options.event_unit or len(spans) < 2:
        return
    starts, length = np.sort(spans[:, 0, 0]), np.ptp(spans[0, 0])
    spacing = np.median(np.diff(starts))
    if options.time_unit is None and spacing > _LONGEST_SPACING:
        raise InputError(
            f"{trials.source}: the trials are {spacing:g} apart, which is long for seconds. {_CLOCK_REMEDY}"
        )
    if spacing < length / 4 and np.ptp(starts) < duration / 4:
        raise InputError(
            f"{trials.source}: all events lie within {np.ptp(starts):.3g} s of a recording of {duration:.4g} s. If "
            f"they count from each trial's start, add --relative-to COLUMN. {_CLOCK_REMEDY}"
        )
