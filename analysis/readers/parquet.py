"""Our Parquet: plain key columns, fixed-size float32 lists, and a format version in the metadata."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from repscope.analysis.readers.coded import CHUNK_ROWS, as_coded_text
from repscope.analysis.readers.options import check_size
from repscope.analysis.readers.time_units import SPIKE_TIME
from repscope.errors import InputError

FORMAT_VERSION = 3
_KEY = b"repscope"


def with_metadata(table: pa.Table, **metadata: Any) -> pa.Table:
    return table.replace_schema_metadata({_KEY: json.dumps({"format_version": FORMAT_VERSION, **metadata})})


def metadata_of(schema: pa.Schema, source: object) -> dict[str, Any]:
    """What `with_metadata` stored; empty for a file from elsewhere."""
    metadata = json.loads((schema.metadata or {}).get(_KEY, "{}"))
    if metadata.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{source}: written in format {metadata['format_version']} by a newer repscope. Upgrade.")
    return metadata


def to_lists(x: np.ndarray) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(np.ascontiguousarray(x, dtype=np.float32).ravel(), x.shape[1])


def from_lists(column: pa.ChunkedArray) -> np.ndarray:
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), column.type.list_size)


def write_parquet(table: pa.Table, sink: Any, rows_per_group: int | None = None) -> None:
    keys = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    options = {"compression": "zstd", "use_dictionary": keys, "write_statistics": keys, "write_page_checksum": True}
    pq.write_table(table, sink, rows_per_group, **options)


def _read_coded(file: pq.ParquetFile) -> pa.Table:
    """For a row per spike, where labels that are read whole would take several times the memory of the times."""
    is_label = [
        field.type in (pa.int32(), pa.int64(), pa.string(), pa.large_string()) and not SPIKE_TIME.fullmatch(field.name)
        for field in file.schema_arrow
    ]
    batches = []
    for batch in file.iter_batches(CHUNK_ROWS, use_threads=False):
        pairs = zip(batch.columns, is_label, strict=True)
        columns = [as_coded_text(cells)[0] if is_coded else cells for cells, is_coded in pairs]
        batches.append(pa.record_batch(columns, batch.schema.names))
    return pa.Table.from_batches(batches)


def read_parquet(path: Path) -> pa.Table:
    try:
        with pq.ParquetFile(path) as file:
            metadata_of(file.schema_arrow, path)
            groups = (file.metadata.row_group(index) for index in range(file.num_row_groups))
            values = sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
            check_size(values, path)
            has_spikes = values and any(map(SPIKE_TIME.fullmatch, file.schema_arrow.names))
            return _read_coded(file) if has_spikes else file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: cannot be read as Parquet ({error}). Write the file again.") from None
