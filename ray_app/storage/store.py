"""A run's folder: JSON, arrays and tables by name."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from repscope.analysis.answers import plain
from repscope.analysis.readers.parquet import metadata_of, with_metadata, write_parquet
from repscope.errors import InputError
from repscope.ray_app.storage.files import Content, Files
from repscope.ray_app.storage.ledger import Ledger

_FOR_USERS = re.compile(r"report\.html|config\.yaml|figures/[^/]+|results/[^/_][^/]*")


def digest(settings: Any) -> str:
    return hashlib.sha256(json.dumps(plain(settings), sort_keys=True).encode()).hexdigest()[:16]


class DamagedFile(InputError):
    """A file of ours that is cut short, garbled or gone."""

    def __init__(self, name: str, shown: str) -> None:
        super().__init__(name, shown)  # so that it pickles
        self.name, self.shown = name, shown

    def __str__(self) -> str:
        return f"{self.shown} is damaged or missing. Put a good copy there, or run the study into this folder again."


class Store(Files):
    is_taken_over = False  # by another run, while this one was stalled

    def check_held(self) -> None:
        if self.is_taken_over:
            raise OSError(f"another run took over {self.shown('')} while this one was stalled")

    def remove(self, name: str) -> None:
        self.check_held()
        super().remove(name)

    def move(self, name: str, new_name: str) -> None:
        self.check_held()
        super().move(name, new_name)

    def write(self, name: str, content: Content) -> None:
        self.check_held()
        if _FOR_USERS.fullmatch(name):
            Ledger(self.location).make_way(name, content)
        super().write(name, content)

    @contextmanager
    def _opened(self, name: str) -> Iterator[pa.NativeFile]:
        try:
            with self.system.open_input_file(self.path(name)) as file:
                yield file
        except InputError:
            raise
        except (FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise DamagedFile(name, self.shown(name)) from error
        except OSError as error:  # Arrow raises it for a failed disk or network too, which is no fault of the file
            if re.search("thrift|decompress|corrupt|checksum|unexpected end", str(error), re.IGNORECASE):
                raise DamagedFile(name, self.shown(name)) from error
            raise

    def check_whole(self, name: str) -> None:
        """Raises DamagedFile for one that is cut short. Of arrays and tables, it reads only the index at the end."""
        with self._opened(name) as file:
            {"json": json.load, "npz": zipfile.ZipFile, "parquet": pq.read_metadata}[name.rpartition(".")[2]](file)

    def read_json(self, name: str) -> Any:
        with self._opened(name) as file:
            return json.load(file)

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(plain(value)).encode())

    def read_arrays(self, name: str, prefix: str | tuple[str, ...] = "") -> dict[str, np.ndarray]:
        with self._opened(name) as file, np.load(file, allow_pickle=False) as arrays:
            return {key: arrays[key] for key in arrays if key.startswith(prefix)}

    def write_arrays(self, name: str, arrays: dict[str, Any], compressed: bool = False) -> None:
        buffer = io.BytesIO()
        (np.savez_compressed if compressed else np.savez)(buffer, allow_pickle=False, **arrays)
        self.write(name, buffer.getbuffer())

    def read_table(self, name: str, group: int | None = None) -> pa.Table:
        """The whole file, or one of its row groups."""
        with self._opened(name) as source:
            file = pq.ParquetFile(source, page_checksum_verification=True)
            metadata_of(file.schema_arrow, self.path(name))
            return file.read(use_threads=False) if group is None else file.read_row_group(group, use_threads=False)

    def read_columns(self, name: str, is_wanted: Callable[[str], bool]) -> pa.Table:
        with self._opened(name) as source:
            file = pq.ParquetFile(source, page_checksum_verification=True)
            metadata_of(file.schema_arrow, self.path(name))
            return file.read(list(filter(is_wanted, file.schema_arrow.names)), use_threads=False)

    def count_rows(self, name: str) -> int:
        with self._opened(name) as source:
            return pq.read_metadata(source).num_rows

    def write_table(self, name: str, table: pa.Table, rows_per_group: int | None = None, **metadata: Any) -> None:
        sink = pa.BufferOutputStream()
        write_parquet(with_metadata(table, **plain(metadata)), sink, rows_per_group)
        self.write(name, sink.getvalue())

    def read_frame(self, name: str) -> pd.DataFrame:
        return self.read_table(name).to_pandas()

    def write_frame(self, name: str, frame: pd.DataFrame) -> None:
        self.write_table(name, pa.Table.from_pandas(frame, preserve_index=False))
