"""The variables of a MATLAB file, which SciPy and mat-io decode. A struct's field is the variable `name.field`."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import h5py
import matio
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.io
from matio.utils.matclass import EmptyMatStruct, MatlabCanonicalEmpty, MatlabEnumerationArray, MatlabFunction
from matio.utils.matheaders import MCOS_MAGIC_NUMBER, read_mat_header
from matio.v7.matreader7 import MatRead7, read_subsystem
from scipy.sparse import issparse

from repscope.analysis.readers.options import check_size
from repscope.analysis.readers.values import Cells, Unreadable, Value, as_vector

type _Fields = dict[str, Value]  # keyed by what follows a variable's name: "" for itself, ".data" for a field


def read_matlab(path: Path, needed: Sequence[str]) -> dict[str, Value]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about objects that it cannot decode, which are named where they are needed
        warnings.filterwarnings("error", "Unreadable variable")
        decoded = _read_hdf5(path) if h5py.is_hdf5(path) else _read_older(path, needed)
    return {
        name + field: value
        for name, item in decoded.items()
        if not name.startswith("__")
        for field, value in _fields(item).items()
    }


class _Hdf5Reader(MatRead7):
    """Lets no object cost the other variables, and takes the plain arrays that programs other than MATLAB write."""

    def read_h5_data(self, item: h5py.Dataset | h5py.Group) -> object:
        if isinstance(item, h5py.Group) and len(item) == 0:
            return np.empty(0)
        if "MATLAB_class" not in item.attrs:
            return self.read_struct(item) if isinstance(item, h5py.Group) else np.asarray(item[()]).T
        if "MATLAB_object_decode" not in item.attrs:
            return super().read_h5_data(item)
        try:
            return super().read_h5_data(item)
        except Exception:  # each class of object fails in its own way
            return Unreadable(item.attrs["MATLAB_class"].decode())


def _read_hdf5(path: Path) -> dict[str, object]:
    with h5py.File(path, "r") as file:
        sizes: list[int] = []
        file.visititems(lambda _, item: sizes.append(getattr(item, "size", 0) or 0))
        check_size(sum(sizes), path)
        objects = read_subsystem(file, "<", raw_data=False, add_table_attrs=False)
        return _Hdf5Reader(file, objects).get_variables(None)


def _read_older(path: Path, needed: Sequence[str]) -> dict[str, object]:
    listing, names = matio.whosmat(path), None
    if needed and set(needed) <= set(listing):  # an unused array of structs can take most of the time
        listing, names = {name: listing[name] for name in needed}, list(needed)
    check_size(sum(math.prod(map(int, shape)) for shape, kind in listing.values() if kind != "sparse"), path)
    # Only mat-io decodes objects, which only MATLAB writes. It cuts short the accented text that other programs write.
    objects_offset, _, _ = read_mat_header(path)
    decoded = (matio.load_from_mat if objects_offset else scipy.io.loadmat)(path, variable_names=names)
    readable = {name: item for name, item in decoded.items() if not isinstance(item, scipy.io.matlab.MatlabOpaque)}
    return {name: readable.get(name, Unreadable(kind)) for name, (_, kind) in listing.items()}


def _fields(item: object) -> _Fields:
    if isinstance(item, pd.DataFrame):
        return _table_fields(item)
    if isinstance(item, EmptyMatStruct | MatlabCanonicalEmpty) or item is None:
        return {"": np.empty(0)}
    if isinstance(item, MatlabEnumerationArray):
        return {"": np.array([member.name for member in item.flat]).reshape(item.shape)}
    if isinstance(item, MatlabFunction):
        return {"": Unreadable("function_handle")}
    if isinstance(item, pd.Categorical):
        return {"": _categories(item)}
    if isinstance(item, Unreadable) or issparse(item):
        return {"": item}
    if not isinstance(item, np.ndarray) or hasattr(item, "type_system"):
        return {"": Unreadable(getattr(item, "classname", None) or "object")}
    if item.size == 0:
        return {"": np.empty(0)}
    if item.dtype.names:
        read = _elements if item.size > 1 else lambda field: _fields(field.flat[0])
        return {f".{name}{rest}": value for name in item.dtype.names for rest, value in read(item[name]).items()}
    return _elements(item) if item.dtype == object else {"": _plain(item)}


def _elements(array: np.ndarray) -> _Fields:
    """Where the elements are structs, each of their fields becomes cells of its own."""
    elements = [_fields(element) for element in array.ravel("F")]
    shape = tuple(length for length in array.shape if length > 1) or (1,)
    fields = dict.fromkeys(field for element in elements for field in element)
    return {field: Cells([element.get(field, np.empty(0)) for element in elements], shape) for field in fields}


def _plain(array: np.ndarray) -> Value:
    if array.dtype == np.uint32 and array.flat[0] == MCOS_MAGIC_NUMBER:
        return Unreadable("object")  # a handle that mat-io could not follow
    if array.dtype.kind == "T":
        return np.array([text if isinstance(text, str) else "" for text in array.flat]).reshape(array.shape)
    return array.astype(np.uint8) if array.dtype == bool else array  # MATLAB shows true as 1


def _categories(labels: pd.Categorical) -> np.ndarray:
    return np.array([*labels.categories, ""], str)[labels.codes]  # an undefined one has the code -1


def _table_fields(frame: pd.DataFrame) -> _Fields:
    """The table, and each of its columns, which may label the visits of another variable."""
    columns: _Fields = {}
    for name, column in frame.items():
        if isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
            columns[name] = column.astype(object).fillna("").to_numpy(str)
        else:
            columns[name] = _fields(column.to_numpy()).get("", Unreadable("column of structs"))
    try:
        table = pa.table({name: as_vector(column, name) for name, column in columns.items()})
    except ValueError, pa.ArrowException:
        table = Unreadable("table with arrays in its cells")
    return {"": table} | {f".{name}": column for name, column in columns.items()}
