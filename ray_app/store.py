"""A run's folder. Every write is atomic, so a file that exists is whole."""

import hashlib
import io
import json
import re
import uuid
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from analysis.answers import plain
from analysis.readers.parquet import metadata_of, with_metadata, write_parquet
from repscope.errors import InputError


def digest(settings: Any) -> str:
    return hashlib.sha256(json.dumps(plain(settings), sort_keys=True).encode()).hexdigest()[:16]


_NETWORK_FILE_SYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "gluster",
    "panfs",
    "afs",
    "wekafs",
    "fuse.",
    "9p",
)


def on_network(path: Path) -> bool:
    mounts = [own for own in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(own.mountpoint)]
    return bool(mounts) and max(mounts, key=lambda own: len(own.mountpoint)).fstype.startswith(_NETWORK_FILE_SYSTEMS)


@cache
def _connect(uri: str) -> tuple[fs.FileSystem, str]:
    try:
        return fs.FileSystem.from_uri(uri)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{uri}: cannot open this store ({error}). Use a folder, s3://BUCKET/... or gs://BUCKET/...."
        ) from None


class Store:
    """A folder, or a prefix in an object store. Names are relative to it and use forward slashes."""

    def __init__(self, location: str | Path) -> None:
        text = str(location).removeprefix("file://")
        if re.match(r"\w+://[^/]*@", text):
            raise InputError(
                "Keep credentials out of the output's URI, which is logged. Set them in each node's environment."
            )
        self.folder = None if "://" in text else Path(text).expanduser().absolute()
        self.location = text if self.folder is None else self.folder.as_posix()

    @property
    def files(self) -> fs.FileSystem:
        return fs.LocalFileSystem() if self.folder else _connect(self.location)[0]

    def path(self, name: str) -> str:
        return f"{self.location if self.folder else _connect(self.location)[1]}/{name}".rstrip("/")

    def shown(self, name: str) -> str:
        """A name as the user would write it."""
        return f"{self.location.partition('?')[0].rstrip('/')}/{name}"

    def exists(self, name: str) -> bool:
        return self.files.get_file_info(self.path(name)).type != fs.FileType.NotFound

    def names(self, folder: str) -> list[str]:
        """What a folder holds, less unfinished writes and `claim`'s own file."""
        entries = self.files.get_file_info(fs.FileSelector(self.path(folder), allow_not_found=True))
        return sorted(entry.base_name for entry in entries if not entry.base_name.startswith((".", "_")))

    def remove(self, name: str) -> None:
        kind = self.files.get_file_info(self.path(name)).type
        if kind != fs.FileType.NotFound:
            (self.files.delete_dir if kind == fs.FileType.Directory else self.files.delete_file)(self.path(name))

    def claim(self, folder: str, settings: Any) -> None:
        """Empty a folder of derived files unless they were made with these settings."""
        stamp = f"{folder}/_made_with.json"
        if not self.exists(stamp) or self.read_json(stamp) != plain(settings):
            self.remove(stamp)
            self.remove(folder)
            self.write_json(stamp, settings)

    def read(self, name: str) -> bytes:
        with self.files.open_input_file(self.path(name)) as file:
            return file.read()

    def write(self, name: str, content: bytes | memoryview | pa.Buffer) -> None:
        if self.folder is None:  # an object appears whole or not at all
            with self.files.open_output_stream(self.path(name), compression=None) as file:
                file.write(content)
            return
        folder, _, base = self.path(name).rpartition("/")
        self.files.create_dir(folder)
        draft = f"{folder}/.{base}.{uuid.uuid4().hex[:8]}.draft"
        try:
            with self.files.open_output_stream(draft, compression=None) as file:
                file.write(content)
            self.files.move(draft, self.path(name))
        except OSError as error:
            raise OSError(error.errno, f"cannot write {self.path(name)}: {error.strerror or error}") from None
        finally:
            Path(draft).unlink(missing_ok=True)

    def read_json(self, name: str) -> Any:
        return json.loads(self.read(name))

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(plain(value)).encode())

    def read_arrays(self, name: str, prefix: str | tuple[str, ...] = "") -> dict[str, np.ndarray]:
        with self.files.open_input_file(self.path(name)) as source, np.load(source, allow_pickle=False) as arrays:
            return {key: arrays[key] for key in arrays if key.startswith(prefix)}

    def write_arrays(self, name: str, arrays: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        self.write(name, buffer.getbuffer())

    def read_table(self, name: str, group: int | None = None) -> pa.Table:
        """The whole file, or one of its row groups."""
        with self.files.open_input_file(self.path(name)) as source:
            file = pq.ParquetFile(source)
            metadata_of(file.schema_arrow, self.path(name))
            return file.read(use_threads=False) if group is None else file.read_row_group(group, use_threads=False)

    def write_table(self, name: str, table: pa.Table, rows_per_group: int | None = None, **metadata: Any) -> None:
        sink = pa.BufferOutputStream()
        write_parquet(with_metadata(table, **plain(metadata)), sink, rows_per_group)
        self.write(name, sink.getvalue())

    def read_frame(self, name: str) -> pd.DataFrame:
        return self.read_table(name).to_pandas()

    def write_frame(self, name: str, frame: pd.DataFrame) -> None:
        self.write_table(name, pa.Table.from_pandas(frame, preserve_index=False))
