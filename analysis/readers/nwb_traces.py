"""The calcium traces of an NWB file."""

from pathlib import Path

import numpy as np
from pynwb import NWBFile
from pynwb.ophys import RoiResponseSeries

from repscope.analysis.labels import in_order
from repscope.analysis.readers.nwb_tables import as_records
from repscope.analysis.readers.records import Records
from repscope.analysis.readers.time_units import in_seconds
from repscope.analysis.readers.traces import Plane
from repscope.errors import InputError, listed


def response_series(file: NWBFile) -> dict[str, RoiResponseSeries]:
    """Each by its place in the file, such as ophys/DfOverF/plane0."""
    found = {}
    for item in file.objects.values():
        if isinstance(item, RoiResponseSeries):
            names, holder = list[str](), item
            while holder is not file:
                names, holder = [holder.name, *names], holder.parent
            found["/".join(names)] = item
    return {name: found[name] for name in in_order(found)}


def chosen_series(
    offered: dict[str, RoiResponseSeries], wanted: str | None, path: Path
) -> dict[str, RoiResponseSeries]:
    """Those with `wanted` as a part of their place. Several must be planes: one kind of signal, of other regions."""
    chosen = {
        name: item for name, item in offered.items() if not wanted or f"/{wanted}/".lower() in f"/{name}/".lower()
    }
    regions = [(item.rois.table.object_id, row) for item in chosen.values() for row in item.rois.data[:]]
    if len({type(item.parent) for item in chosen.values()}) != 1 or len(set(regions)) < len(regions):
        raise InputError(f"{path}: name one signal with --variable. The traces are {listed(offered, 20) or 'none'}.")
    return chosen


def plane_of(series: RoiResponseSeries, path: Path) -> Plane:
    cells, shape = len(series.rois), series.data.shape
    is_transposed = len(shape) == 2 and shape[0] == cells != shape[1]  # as suite2p once wrote them
    count = shape[is_transposed]
    if series.timestamps is not None:
        times = in_seconds(series.timestamps[:])
    else:
        times = series.starting_time + np.arange(count) / float(str(series.rate))
    if len(times) != count or np.prod(shape) != count * cells:
        raise InputError(
            f"{path}: {series.name} has the shape {shape}, for {len(times)} times and {cells} regions. Write it again."
        )

    def frames(span: slice) -> np.ndarray:
        values = series.data[:, span].T if is_transposed else series.data[span].reshape(-1, cells)
        return values.astype(float) * series.conversion + series.offset

    return Plane(times, cells, frames)


def regions_of(chosen: dict[str, RoiResponseSeries], path: Path) -> Records:
    """With the columns that all of the planes have."""
    parts = []
    for series in chosen.values():
        table = series.rois.table
        columns = dict(as_records(table, "unit", path).columns)
        if "iscell" in table.colnames and np.ndim(verdicts := table["iscell"].data[:]) == 2:
            columns |= {"iscell": verdicts[:, 0], "probability": verdicts[:, -1]}
        columns.setdefault("location", np.full(len(table), table.imaging_plane.location))
        parts.append({name: values[series.rois.data[:]] for name, values in columns.items()})
    shared = {
        name: np.concatenate([part[name] for part in parts]) for name in parts[0] if all(name in p for p in parts)
    }
    if len(set(shared["id"])) < len(shared["id"]):
        shared["id"] = np.array([f"plane{at}_{cell}" for at, part in enumerate(parts) for cell in part["id"]])
    return Records(shared, "unit", str(path), default_filters=["iscell=1"] if "iscell" in shared else [])
