"""The spikes and cluster labels in a folder that Kilosort or Phy wrote."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from repscope.analysis.labels import in_order
from repscope.analysis.readers.coded import rows_by_code
from repscope.analysis.readers.columns import first_column, labels_or_blanks
from repscope.analysis.readers.records import Records
from repscope.analysis.readers.spikes import Session
from repscope.analysis.readers.tables import read_any_table
from repscope.analysis.readers.time_units import in_seconds, ticks_per_second
from repscope.analysis.readers.trial_tables import Recording, TrialTables, rows_of_labels, table_records
from repscope.analysis.readers.variables import read_numbers
from repscope.errors import InputError, listed


def read_phy(folder: Path, recording: Recording, tables: TrialTables) -> Session:
    options = tables.options
    curated = folder / "spike_clusters.npy"  # Phy writes its merges and splits here
    times = read_numbers(folder / "spike_times.npy").ravel()
    clusters = read_numbers(curated if curated.is_file() else folder / "spike_templates.npy").ravel()
    if len(times) != len(clusters) or not len(times):
        raise InputError(
            f"{folder}: it has {len(times)} spike times and {len(clusters)} clusters. Save it from Phy again."
        )
    sample_rate = options.sample_rate
    if times.dtype.kind in "iu" or (times == times.round()).all():
        per_second = sample_rate = sample_rate or _sample_rate(folder / "params.py")
    elif options.time_unit:
        per_second = ticks_per_second(options.time_unit, sample_rate)
    else:
        raise InputError(
            f"{folder}: spike_times.npy does not hold whole samples, as Kilosort's does. Say what it counts with "
            "`repscope import` --time-unit."
        )
    trains = rows_by_code(clusters)
    units = _cluster_labels(folder, clusters[[rows[0] for rows in trains]].astype(np.int64))
    groups = units["group"]
    tally = listed(f"{(groups == group).sum()} {group}" for group in in_order(groups))
    tables.notes.append(f"{folder}: its clusters are {tally}. --keep-units group=good takes only those.")
    units = replace(units, default_filters=["group!=noise"] if "noise" in groups else [])
    trials = tables.beside(folder, recording, sample_rate)
    return Session(trials, units, lambda row: in_seconds(times[trains[row]], per_second))


def _sample_rate(path: Path) -> float:
    """The file is Python, and is only searched, as running it could do anything."""
    text = path.read_text("latin-1") if path.is_file() else ""
    rates = re.findall(r"^sample_rate\s*=\s*([1-9]\d*\.?\d*(?:[eE]\+?\d+)?)\s*(?:#.*)?$", text, re.MULTILINE)
    if not rates:
        raise InputError(f"{path}: no line such as `sample_rate = 30000.` is found. Give --sample-rate HZ.")
    return float(rates[-1])


def _cluster_labels(folder: Path, clusters: np.ndarray) -> Records:
    """Phy's summary is read first, so that a label's own file overrides it."""
    ids, columns = clusters.astype(str), dict[str, np.ndarray]()
    paths = [path for path in sorted(folder.glob("cluster_*")) if path.suffix in (".tsv", ".csv")]
    for path in sorted(paths, key=lambda path: path.stem != "cluster_info"):
        table, _ = read_any_table(path, "cluster_id")
        if (id_at := first_column(table, ["cluster_id", "id"], str(path))) is None:
            raise InputError(f"{path}: no column is named cluster_id. Save it from Phy again, or move it elsewhere.")
        rows = rows_of_labels(ids, labels_or_blanks(table, id_at, str(path)))
        for place, name in enumerate(table.column_names):
            if place != id_at:
                columns[name] = np.append(labels_or_blanks(table, place, str(path)), "")[rows]
    groups = np.strings.lower(columns.get("group", columns.get("KSLabel", np.full(len(ids), ""))))
    columns["group"] = np.where(groups == "", "unsorted", groups)
    return table_records(pa.table(columns), ids, "unit", str(folder))
