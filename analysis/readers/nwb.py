"""The trials, units and spike times or calcium traces of an NWB file."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from pynwb import NWBHDF5IO, NWBFile
from pynwb.epoch import TimeIntervals

from repscope.analysis.readers.columns import same_name
from repscope.analysis.readers.nwb_tables import as_records
from repscope.analysis.readers.nwb_traces import chosen_series, plane_of, regions_of, response_series
from repscope.analysis.readers.options import Loaded, Options
from repscope.analysis.readers.records import Records
from repscope.analysis.readers.spikes import Session, count_spikes
from repscope.analysis.readers.traces import Imaging, average_traces
from repscope.analysis.readers.trial_tables import Recording, TrialTables
from repscope.analysis.readers.windows import NO_INTERVALS
from repscope.errors import InputError, listed


def read_nwb(path: Path, options: Options) -> Loaded:
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.simplefilter("ignore")  # about schema versions
        try:
            file = stack.enter_context(NWBHDF5IO(str(path), "r")).read()
        except Exception as error:  # HDF5, HDMF and pynwb each raise their own kinds
            raise InputError(f"{path}: cannot be read as NWB ({str(error)[:200]}). Get the file again.") from None
        subject, gaps = None if file.subject is None else file.subject.subject_id, file.invalid_times
        invalid = NO_INTERVALS if gaps is None else np.column_stack([gaps["start_time"][:], gaps["stop_time"][:]])
        trials, notes = _trials(file, Recording(str(path), subject, stem=path.stem), options)
        traces = response_series(file)
        if traces and (options.variable or file.units is None or "spike_times" not in file.units.colnames):
            chosen = chosen_series(traces, options.variable, path)
            planes = [plane_of(series, path) for series in chosen.values()]
            imaging = Imaging(trials, regions_of(chosen, path), planes, listed(chosen), invalid, subject)
            loaded = average_traces(imaging, options)
        elif options.variable:
            raise InputError(f"{path}: it has no calcium traces, so --variable would be ignored. Leave it out.")
        else:
            loaded = count_spikes(replace(_session(file, trials, path), invalid=invalid, subject=subject), options)
    return Loaded(loaded.data, notes + loaded.notes, loaded.offers)


def _trials(file: NWBFile, recording: Recording, options: Options) -> tuple[Records, list[str]]:
    path = Path(recording.source)
    if options.trial_table:
        options.refuse(["intervals"], "the file's own trials")
        beside = TrialTables(options)
        return beside.beside(path, recording), beside.notes
    options.refuse(["event_table", "time_unit", "event_unit", "sample_rate", "columns"], "a --trial-table, in NWB")
    tables = _interval_tables(file)
    name = _trials_table(list(tables), options.intervals, path)
    others = [other for other in tables if other != name]
    elsewhere = f" Name another table with --intervals: {listed(others, 20)}." if others else ""
    notes = [] if name == "trials" else [f"{path}: took the trials from the table {name}."]
    return as_records(tables[name], "trial", path, elsewhere), notes


def _interval_tables(file: NWBFile) -> dict[str, TimeIntervals]:
    tables = {name: table for name, table in file.intervals.items() if name != "invalid_times"}
    for module in file.processing.values():
        tables |= {f"{module.name}/{name}": item for name, item in module.data_interfaces.items()}
    return {name: table for name, table in tables.items() if isinstance(table, TimeIntervals) and len(table)}


def _trials_table(names: list[str], wanted: str | None, path: Path) -> str:
    if not names:
        raise InputError(f"{path}: the file has no trials table, nor any other intervals. Give --trial-table FILE.")
    if wanted is None and len(names) == 1:
        return names[0]
    for name in names:
        if same_name(name, wanted or "trials"):
            return name
    raise InputError(
        f"{path}: the file has no {wanted or 'trials'} table. Name one with --intervals: {listed(names, 20)}."
    )


def _session(file: NWBFile, trials: Records, path: Path) -> Session:
    units = file.units
    if units is None or len(units) == 0:
        raise InputError(f"{path}: the file has no units table, and no calcium traces. One of them is needed.")
    if "spike_times" not in units.colnames:
        raise InputError(f"{path}: the units have no spike_times, and the file has no calcium traces. Add them.")

    def observed(row: int) -> np.ndarray:
        return np.asarray(units["obs_intervals"][row], float) if "obs_intervals" in units.colnames else NO_INTERVALS

    return Session(trials, as_records(units, "unit", path), lambda row: units["spike_times"][row], observed)
