"""The user's code and small files, on their way to a cluster's nodes."""

import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from repscope.errors import InputError
from repscope.plugins import SHIPPED_FOLDER
from repscope.ray_app.storage.file_names import distinct_tails

MOST_BYTES = 90 << 20  # the Jobs API takes 100 MiB


def name_within(folder: Path, path: Path) -> str:
    if not path.exists() or not path.is_relative_to(folder) or ".." in path.relative_to(folder).parts:
        raise InputError(f"files has {path}, which is not a file or folder inside {folder}. Put it beside the study")
    return path.relative_to(folder).as_posix()


def _data_files(path: Path) -> Iterator[Path]:
    """A file, or a folder's files less the hidden ones, caches and runs.

    Among the hidden is .gitignore, by which Ray would leave files out that the study names.
    """
    if not path.is_dir():
        yield path
        return
    for entry in sorted(path.iterdir(), key=lambda entry: entry.name):  # paths sort otherwise on Windows
        if not (entry.name.startswith(".") or entry.name == "__pycache__" or (entry / "run.json").exists()):
            yield from _data_files(entry)


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in _data_files(path))


def digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    for file in _data_files(path):
        with file.open("rb") as content:
            digest.update(file.relative_to(path).as_posix().encode() + hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]


def files_to_ship(config: Any, folder: Path) -> dict[str, Path]:
    """The modules that the study's code imported, and its `files`. Nothing else in the folder leaves the machine."""
    return {name: folder / name for plugin in config.plugins() for name in plugin.sources} | config.shipped_files


def data_to_ship(written_paths: list[str], folder: Path) -> dict[str, tuple[str, Path]]:
    """For each path as a study wrote it, its name on the cluster and the file here.

    An absolute path that is large, or is not here, is taken to be on the cluster, and is left out.
    """
    files = {}
    for written in written_paths:
        here, is_absolute = folder / Path(written).expanduser(), written.startswith("/")  # on the cluster, that is
        if here.exists() and (not is_absolute or size_of(here) <= MOST_BYTES):
            files[written] = here
        elif not is_absolute:
            raise InputError(f"{here}: no such file. For a file on the cluster, give its absolute path.")
    names = distinct_tails(list(files.values()))
    return {written: (f"_data/{name}", here) for (written, here), name in zip(files.items(), names, strict=True)}


def stage(shipped: dict[str, Path], root: Path) -> Path:
    """Copy the files one level below `root`, which Ray puts on the path, so that they can shadow nothing."""
    if (size := sum(map(size_of, shipped.values()))) > MOST_BYTES:
        raise InputError(
            f"The study's files take {size >> 20} MB, past the limit of {MOST_BYTES >> 20}. Put them on shared storage."
        )
    (root / SHIPPED_FOLDER).mkdir(parents=True)
    for name, path in shipped.items():
        for file in _data_files(path):
            target = root / SHIPPED_FOLDER / name / file.relative_to(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
    return root
