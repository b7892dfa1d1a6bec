"""The traces in a folder that suite2p wrote. Its settings and statistics are pickles, and are never opened."""

from pathlib import Path

import numpy as np

from repscope.analysis.readers.file_kinds import located, suite2p_planes
from repscope.analysis.readers.named_tables import table_in_file
from repscope.analysis.readers.options import Options
from repscope.analysis.readers.records import Records
from repscope.analysis.readers.time_units import in_seconds, ticks_per_second
from repscope.analysis.readers.traces import Imaging, Plane
from repscope.analysis.readers.trial_tables import Recording, TrialTables, numbers_in
from repscope.analysis.readers.variables import read_numbers
from repscope.errors import InputError, listed

_NEUROPIL_SHARE = 0.7  # suite2p's default
_SIGNALS = {  # each is a weighted sum of files
    "spks": {"spks": 1.0},
    "F": {"F": 1.0},
    "Fneu": {"Fneu": 1.0},
    "corrected": {"F": 1.0, "Fneu": -_NEUROPIL_SHARE},
}


def read_suite2p(folder: Path, recording: Recording, tables: TrialTables) -> Imaging:
    options, homes = tables.options, suite2p_planes(folder)
    signal = next((name for name in _SIGNALS if name.casefold() == (options.variable or "spks").casefold()), None)
    if signal is None:
        raise InputError(f"{folder}: --variable is one of {listed(_SIGNALS)} here, not {options.variable}.")
    planes = [_plane(home, _SIGNALS[signal], folder, options) for home in homes]
    sizes = [plane.cells for plane in planes]
    verdicts = _verdicts(homes, sizes)
    ids = [
        f"{home.name}_{cell}" if len(homes) > 1 else str(cell)
        for home, size in zip(homes, sizes, strict=True)
        for cell in range(size)
    ]
    columns = {"id": np.array(ids), "plane": np.repeat([home.name.removeprefix("plane") for home in homes], sizes)}
    columns |= {"iscell": verdicts[:, 0], "probability": verdicts[:, 1]}
    units = Records(columns, "unit", str(folder), default_filters=["iscell=1"])
    return Imaging(tables.beside(folder, recording), units, planes, signal)


def _plane(home: Path, weights: dict[str, float], folder: Path, options: Options) -> Plane:
    traces = {name: read_numbers(home / f"{name}.npy") for name in weights}
    shape, *others = {values.shape for values in traces.values()}
    if others or len(shape) != 2:
        raise InputError(f"{home}: {listed(traces)} must be regions x frames, of one shape. Run suite2p again.")

    def frames(span: slice) -> np.ndarray:
        return np.sum([weight * traces[name][:, span].T.astype(float) for name, weight in weights.items()], axis=0)

    return Plane(_frame_times(shape[1], folder, options), shape[0], frames)


def _frame_times(count: int, folder: Path, options: Options) -> np.ndarray:
    if options.frame_times is None:
        if options.sample_rate is None:
            raise InputError(
                f"{folder}: suite2p keeps the frame rate in a pickle, which is not opened. Give `repscope import` one "
                "plane's frames per second with --sample-rate HZ, or each frame's time with --frame-times FILE."
            )
        return np.arange(count) / options.sample_rate
    path = located(options.frame_times, folder)
    if path.suffix.lower() == ".npy":
        times = read_numbers(path).squeeze()
    else:
        table = table_in_file(path, options)[0].table
        times = numbers_in(table, 0, str(path)) if table.num_columns == 1 else np.empty(0)
    if times.ndim != 1 or len(times) - count not in (0, 1):  # a later plane may lack the last frame
        raise InputError(f"{path}: it must be one column with a time for each of a plane's {count} frames. Correct it.")
    return in_seconds(times[:count], ticks_per_second(options.time_unit, options.sample_rate))


def _verdicts(homes: list[Path], sizes: list[int]) -> np.ndarray:
    """Whether each region is a cell, and the classifier's probability. The combined view keeps a copy of them."""
    paths = [home / "iscell.npy" for home in homes]
    verdicts = [read_numbers(path) for path in paths]
    for path, verdict, size in zip(paths, verdicts, sizes, strict=True):
        if verdict.shape != (size, 2):
            raise InputError(f"{path}: it must have two columns, and a row for each of {size} regions. Save it again.")
    by_plane, combined = np.concatenate(verdicts), homes[0].with_name("combined") / "iscell.npy"
    if len(homes) > 1 and combined.is_file() and not np.array_equal(read_numbers(combined), by_plane):
        raise InputError(
            f"{combined}: it names other cells than the planes' iscell.npy do. Import the folders that you curated: "
            "combined, or the planes."
        )
    return by_plane
