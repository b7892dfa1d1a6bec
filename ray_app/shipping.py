"""The user's code and small files, on their way to a cluster's nodes."""

import shutil
from pathlib import Path
from typing import Any

from repscope.errors import InputError
from repscope.plugins import SHIPPED_FOLDER

MOST_BYTES = 90 << 20  # the Jobs API takes 100 MiB


def size_of(path: Path) -> int:
    return sum(own.stat().st_size for own in (path.rglob("*") if path.is_dir() else [path]) if own.is_file())


def files_to_ship(config: Any, folder: Path) -> dict[str, Path]:
    """The modules that the study's code imported, and its `files`. Nothing else in the folder leaves the machine."""
    shipped = {name: folder / name for plugin in config.plugins() for name in plugin.sources}
    for path in map(Path, config.files):
        if not path.exists() or not path.is_relative_to(folder) or ".." in path.relative_to(folder).parts:
            raise InputError(
                f"files has {path}, which is not a file or folder inside {folder}. Put it beside the study."
            )
        shipped[path.relative_to(folder).as_posix()] = path
    return shipped


def stage(shipped: dict[str, Path], root: Path) -> Path:
    """Copy the files one level below `root`, which Ray puts on the path, so that they can shadow nothing."""
    if (size := sum(map(size_of, shipped.values()))) > MOST_BYTES:
        raise InputError(
            f"The study's files take {size >> 20} MB, past the limit of {MOST_BYTES >> 20}. Put them on shared storage."
        )
    (root / SHIPPED_FOLDER).mkdir(parents=True)
    for name, path in shipped.items():
        (target := root / SHIPPED_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copytree(path, target, dirs_exist_ok=True) if path.is_dir() else shutil.copy(path, target)
    return root
