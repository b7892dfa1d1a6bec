"""Representations with the seeds side by side, one Parquet file per snapshot, and the Ray Data stage that joins them.

Each row of the data set stands for one file. So memory holds one snapshot per task, however many there are.
"""

import logging
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from repscope.analysis import Representations
from repscope.analysis.labels import in_order
from repscope.analysis.readers.layout import table_of
from repscope.analysis.readers.options import Options
from repscope.analysis.readers.parquet import from_lists, metadata_of, to_lists
from repscope.analysis.readers.stored import from_stored
from repscope.errors import InputError
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.cluster.ray_start import leave_shelter
from repscope.ray_app.progress import progress
from repscope.ray_app.storage.derived import claim
from repscope.ray_app.storage.store import Store

STEPS, DATA_SETS = "representations/steps", "representations/datasets"


def representation_folder(source: str) -> str:
    """No variant's name holds an @, so one that is named like a folder of ours gets a folder that nothing else can."""
    folder = f"representations/{source}"
    return f"{folder}@variant" if folder.casefold() in (STEPS, DATA_SETS) else folder


def representation_file(source: str, snapshot: str) -> str:
    return f"{representation_folder(source)}/{snapshot}.parquet"


def states_file(source: str, snapshot: str) -> str:
    """Of the agents on a study's shared states."""
    return f"representations/{source}@states/{snapshot}.parquet"


def replay_folder(variant: str) -> str:
    """Of its agents on the animals' trials, with a file for each snapshot and seed."""
    return f"representations/{variant}@replay"


def steps_prefix(group_folder: str) -> str:
    """How the names of a group's files of recorded steps begin."""
    return f"{STEPS}/{group_folder.removeprefix('checkpoints/')}-"


def write_representation(
    store: Store, source: str, snapshot: str, labels: dict[str, Any], x: np.ndarray, **metadata: Any
) -> None:
    store.write_table(representation_file(source, snapshot), _table_of(source, labels, x), **metadata)


def write_features(
    store: Store, name: str, source: str, labels: dict[str, Any], features: dict[int, np.ndarray]
) -> None:
    """`features` are by seed, with the same rows for each."""
    store.write_table(name, _table_of(source, labels, np.hstack(list(features.values()))), seeds=list(features))


def read_features(store: Store, name: str) -> dict[int, np.ndarray]:
    table = store.read_table(name)
    seeds = metadata_of(table.schema, name)["seeds"]
    parts = np.hsplit(from_lists(table["features"]), len(seeds))
    return {seed: part.astype(np.float64, order="C") for seed, part in zip(seeds, parts, strict=True)}


def _table_of(source: str, labels: dict[str, Any], x: np.ndarray) -> pa.Table:
    """`labels` holds a list with an entry per visit, or one value for all of them."""
    columns = {name: value if np.ndim(value) else [value] * len(x) for name, value in labels.items()}
    return pa.table({"source": [source] * len(x), **columns, "features": to_lists(x)})


def write_ensemble(store: Store, source: str, snapshot: str, agents: Representations) -> None:
    """Agents that were joined by their labels, whole."""
    table, metadata = table_of(agents)
    table = table.add_column(0, "source", pa.repeat(source, len(table)))
    seeds = [int(seed) for seed in in_order(agents.unit_labels()["seed"])]
    store.write_table(representation_file(source, snapshot), table, seeds=seeds, **metadata)


def read_representation(store: Store, source: str, snapshot: str) -> tuple[Representations, dict[str, Any]]:
    return read_ensemble(store, representation_file(source, snapshot), f"{source} {snapshot}")


def read_ensemble(store: Store, name: str, title: str) -> tuple[Representations, dict[str, Any]]:
    """A stored snapshot as `load` reads it, and its metadata."""
    table = store.read_table(name)
    return from_stored(table, title, Options().with_defaults()).representations(), metadata_of(table.schema, name)


@dataclass(frozen=True)
class Ensemble:
    """One file to assemble. It is made again when `made_with` changes, which is the same for all in its folder."""

    name: str
    write: Callable[[], None]
    made_with: Any


def assemble(cluster: Cluster, store: Store, files: Sequence[Ensemble]) -> None:
    """Write those that are missing."""
    by_folder: dict[str, list[Ensemble]] = {}
    for file in files:
        by_folder.setdefault(file.name.rpartition("/")[0], []).append(file)
    for folder, inside in by_folder.items():
        claim(store, folder, inside[0].made_with, [file.name for file in inside])
    if not (writes := [file.write for file in files if not store.exists(file.name)]):
        return

    cluster.start()
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").handlers.clear()
    logging.getLogger("ray.data").addHandler(logging.NullHandler())
    with progress("Assembling", len(writes)) as advance:
        dataset = ray.data.range(len(writes), override_num_blocks=min(len(writes), 8 * cluster.cpus))
        # Plain pickle, as Ray's own would hand over read-only arrays, for which Numba compiles every kernel again.
        for row in dataset.map_batches(partial(_write_rows, pickle.dumps(writes)), batch_size=None).iter_rows():
            if row["fault"]:
                raise pickle.loads(bytes.fromhex(row["fault"]))
            advance(1)


def _write_rows(pickled: bytes, rows: dict[str, np.ndarray]) -> dict[str, list[str]]:
    leave_shelter()
    writes, faults = pickle.loads(pickled), []
    for index in rows["id"]:
        try:
            writes[index]()
            faults.append("")
        except (InputError, OSError) as error:  # raised through Ray Data, it would reach the user as a traceback
            faults.append(pickle.dumps(error).hex())
    return {"fault": faults}
