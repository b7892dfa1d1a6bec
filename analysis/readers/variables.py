"""The named arrays in a NumPy or MATLAB file. A struct array's field is `name.field`, with the elements as axis 0."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from analysis.readers.options import check_size
from repscope.errors import InputError

Variables = dict[str, np.ndarray]  # an object array holds elements of unequal shapes


def read_variables(path: Path) -> Variables:
    readers = {".npy": _read_npy, ".npz": _read_npz, ".mat": _read_mat}
    try:
        return readers[path.suffix.lower()](path)
    except InputError:
        raise
    except Exception as error:  # each of these libraries raises its own kinds on a damaged file
        kind = "a MATLAB file" if path.suffix.lower() == ".mat" else "a plain NumPy array"
        raise InputError(
            f"{path}: not {kind} ({str(error)[:200]}). Save numbers and text only, and save again."
        ) from None


def _read_npy(path: Path) -> Variables:
    array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    check_size(array.size, path)
    return {path.stem: array}


def _read_npz(path: Path) -> Variables:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()) / 8, path)
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _read_mat(path: Path) -> Variables:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            sizes: list[int] = []
            file.visititems(lambda _, item: sizes.append(getattr(item, "size", 0) or 0))
            check_size(sum(sizes), path)
            tree = {name: _from_hdf5(item) for name, item in file.items() if not name.startswith("#")}
    else:
        check_size(sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(path)), path)
        tree = {name: _from_v5(value) for name, value in scipy.io.loadmat(path).items() if not name.startswith("__")}
    return _flattened(tree, "")


def _from_v5(value: Any) -> Any:
    """Structs as dicts, and the elements of struct and cell arrays as lists, in MATLAB's order."""
    value = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    if value.dtype.names:
        fields = {name: [_from_v5(own) for own in value[name].ravel("F")] for name in value.dtype.names}
        return {name: own[0] for name, own in fields.items()} if value.size == 1 else fields
    return [_from_v5(own) for own in value.ravel("F")] if value.dtype == object else value


def _from_hdf5(item: Any) -> Any:
    """As `_from_v5`. Version 7.3 reverses the axes, and holds elements by reference."""
    import h5py

    if isinstance(item, h5py.Group):
        return {name: _from_hdf5(own) for name, own in item.items()}
    if item.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if h5py.check_ref_dtype(item.dtype):
        return [_from_hdf5(item.file[reference]) for reference in item[()].ravel()]
    values = np.asarray(item[()]).T
    if item.attrs.get("MATLAB_class") == b"char":
        return np.array(["".join(map(chr, row)) for row in np.atleast_2d(values)])
    return values


def _flattened(tree: dict[str, Any], prefix: str) -> Variables:
    variables: Variables = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            variables |= _flattened(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            variables[prefix + name] = value
        elif value and all(isinstance(own, np.ndarray) for own in value):
            if len({own.shape for own in value}) == 1:
                variables[prefix + name] = np.stack(value)
            else:
                variables[prefix + name] = ragged = np.empty(len(value), object)
                ragged[:] = [own.ravel() for own in value]
    return variables
