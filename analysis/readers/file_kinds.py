"""Which kinds of file and folder can be read."""

from pathlib import Path

from repscope.analysis.labels import in_order
from repscope.analysis.readers.options import MOST_BYTES
from repscope.analysis.readers.tables import TABLE_SUFFIXES
from repscope.errors import InputError, listed

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
SUFFIXES = (*TABLE_SUFFIXES, *ARRAY_SUFFIXES, ".nwb")


def check_file(path: Path) -> str:
    """Returns the kind of file."""
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name a data file, or make one of it with `repscope import`.")
    if not path.is_file():
        raise InputError(f"{path}: no such file. Name a data file.")
    if (suffix := path.suffix.lower()) == ".nwb":
        return "NWB files"  # only its tables are read, so it may be of any size
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: this kind of file cannot be read. The kinds are {listed(SUFFIXES, 20)}.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: past the limit of {MOST_BYTES >> 30} GB. Keep fewer units or visits.")
    return "arrays" if suffix in ARRAY_SUFFIXES else "tables"


def located(name: str | Path, source: Path) -> Path:
    """The file as it is named, or else that of this name in the source's folder, so that each may have its own."""
    path, inside = Path(name), (source if source.is_dir() else source.parent) / name
    if path.is_file() and inside.is_file() and not path.samefile(inside):
        raise InputError(f"{name}: this could be {path.resolve()} or {inside.resolve()}. Give the whole path.")
    return inside if inside.is_file() and not path.is_file() else path


def is_phy(folder: Path) -> bool:
    return (folder / "spike_times.npy").is_file()


def suite2p_planes(folder: Path) -> list[Path]:
    """The folders with traces, if this is suite2p's folder, the one above it, or that of a plane."""
    for home in (folder, folder / "suite2p"):
        if (home / "F.npy").is_file():
            return [home]
        if planes := in_order(path.parent.name for path in home.glob("plane*/F.npy")):
            return [home / plane for plane in planes]
    return []


def is_one_source(path: Path) -> bool:
    """A file, or a folder that one program wrote."""
    return not path.is_dir() or is_phy(path) or bool(suite2p_planes(path))
