"""Files in a folder or an object store. Every write is atomic, so a kill leaves no file half written."""

import os
import re
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil
import pyarrow as pa
from pyarrow import fs

from repscope.errors import InputError

type Content = bytes | memoryview | pa.Buffer
_DRAFT = re.compile(r"\..+\.(json|npz|parquet|png|pdf|html|yaml)\.[0-9a-f]{8}\.draft")
_NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "afs", "afp", "webdav", "9p", "fuse.", "macfuse"),
    *("lustre", "gpfs", "beegfs", "ceph", "gluster", "panfs", "wekafs"),
)
_PAUSES = 0.01, 0.05, 0.2, 0.5, 1.0  # seconds


def on_network(path: Path) -> bool:
    if (path := path.resolve()).drive.startswith("\\\\"):  # a Windows share, to which a mapped drive resolves too
        return True
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    innermost = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    return innermost is not None and innermost.fstype.startswith(_NETWORK_FILE_SYSTEMS)


def _once_closed(change: Callable[..., None], *paths: str) -> None:
    """Windows does not move or remove a file that is open, as a new one often is in a virus scanner."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            return change(*paths)
        time.sleep(pause)
    change(*paths)


@cache
def _connect(uri: str) -> tuple[fs.FileSystem, str]:
    try:
        return fs.FileSystem.from_uri(uri)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{uri}: cannot open this store ({error}). Use a folder, s3://BUCKET/... or gs://BUCKET/...."
        ) from None


class Files:
    """A folder, or a prefix in an object store. Names are relative to it and use forward slashes."""

    def __init__(self, location: str | Path) -> None:
        text = re.sub(r"^file://(/(?=[A-Za-z]:))?", "", str(location))  # as in file:///C:/runs
        if re.match(r"\w+://[^/]*@", text):
            raise InputError(
                "Keep credentials out of the output's URI, which is logged. Set them in each node's environment."
            )
        self.folder = None if "://" in text else Path(text).expanduser().absolute()
        self.location = text if self.folder is None else self.folder.as_posix()

    @property
    def system(self) -> fs.FileSystem:
        return fs.LocalFileSystem() if self.folder else _connect(self.location)[0]

    def path(self, name: str) -> str:
        return f"{self.location if self.folder else _connect(self.location)[1]}/{name}".rstrip("/")

    def shown(self, name: str) -> str:
        """A name as the user would write it."""
        return f"{(self.location if self.folder else self.location.partition('?')[0]).rstrip('/')}/{name}"

    def location_of(self, folder: str) -> str:
        query = "" if self.folder else "".join(self.location.partition("?")[1:])
        return self.shown(folder) + query

    def exists(self, name: str) -> bool:
        return self.system.get_file_info(self.path(name)).type != fs.FileType.NotFound

    def names(self, folder: str) -> list[str]:
        """What a folder holds, less hidden files and our bookkeeping."""
        entries = self.system.get_file_info(fs.FileSelector(self.path(folder), allow_not_found=True))
        return sorted(entry.base_name for entry in entries if not entry.base_name.startswith((".", "_")))

    def files_below(self, folder: str) -> list[str]:
        """The whole name of every file, at any depth."""
        entries = self.system.get_file_info(fs.FileSelector(self.path(folder), allow_not_found=True, recursive=True))
        return sorted(entry.path.removeprefix(f"{self.path('')}/") for entry in entries if entry.is_file)

    def read(self, name: str) -> bytes:
        with self.system.open_input_file(self.path(name)) as file:
            return file.read()

    def write(self, name: str, content: Content) -> None:
        if self.folder is None:  # an object appears whole or not at all
            with self.system.open_output_stream(self.path(name), compression=None) as file:
                file.write(content)
            return
        folder, _, base = self.path(name).rpartition("/")
        self.system.create_dir(folder)
        draft = f"{folder}/.{base}.{uuid.uuid4().hex[:8]}.draft"
        try:
            with self.system.open_output_stream(draft, compression=None) as file:
                file.write(content)
            _once_closed(os.replace, draft, self.path(name))
        except OSError as error:
            raise OSError(error.errno, f"cannot write {self.path(name)}: {error.strerror or error}") from None
        finally:
            Path(draft).unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        """One file, if it is there. Never a folder, in which a user may keep files too."""
        if self.exists(name):
            _once_closed(self.system.delete_file, self.path(name))

    def move(self, name: str, new_name: str) -> None:
        if self.folder:
            (self.folder / new_name).parent.mkdir(parents=True, exist_ok=True)
        _once_closed(self.system.move, self.path(name), self.path(new_name))

    def set_aside(self, name: str) -> str:
        """Give a file a free name beside its own, as in learning.kept-1.pdf, and return that."""
        path, number = PurePosixPath(name), 1
        while self.exists(new_name := str(path.with_stem(f"{path.stem}.kept-{number}"))):
            number += 1
        self.move(name, new_name)
        return new_name

    def remove_drafts(self) -> None:
        """Of the writes that a kill cut short. Only the sole writer may call this."""
        for draft in self.folder.rglob(".*.draft") if self.folder else ():
            if _DRAFT.fullmatch(draft.name):
                draft.unlink(missing_ok=True)
