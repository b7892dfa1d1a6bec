"""The named variables of a NumPy or MATLAB file, and which of them holds the data."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from repscope.analysis.readers.columns import same_name
from repscope.analysis.readers.options import Options, check_size
from repscope.analysis.readers.values import (
    Cells,
    Value,
    check_readable,
    described,
    holds_numbers,
    is_readable,
    long_axes,
)
from repscope.errors import InputError, listed


def read_variables(path: Path, needed: Sequence[str] = ()) -> dict[str, Value]:
    """If the file has all that are `needed`, the other variables may be passed over."""
    suffix = path.suffix.lower()
    try:
        if suffix != ".mat":
            return _read_npy(path) if suffix == ".npy" else _read_npz(path)
        from repscope.analysis.readers.matlab import read_matlab  # its libraries are slow to import

        return read_matlab(path, needed)
    except InputError, ImportError:
        raise
    except Exception as error:  # each of these libraries raises its own kinds on a damaged file
        kind = "a MATLAB file" if suffix == ".mat" else "a plain NumPy array"
        raise InputError(
            f"{path}: not {kind} ({str(error)[:200]}). Save numbers and text only, and save again."
        ) from None


def read_numbers(path: Path) -> np.ndarray:
    """A .npy file that another program wrote, mapped rather than read."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Copy the whole folder that the program wrote.")
    (array,) = read_variables(path).values()
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiub":
        raise InputError(f"{path}: it must hold numbers. Write it again.")
    return array


def _read_npy(path: Path) -> dict[str, Value]:
    array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    check_size(array.size, path)
    return {path.stem: array}


def _read_npz(path: Path) -> dict[str, Value]:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()) / 8, path)
    with np.load(path, allow_pickle=False) as arrays:
        return {name: np.asarray(array) for name, array in arrays.items()}


@dataclass(frozen=True)
class Contents:
    """A file's variables. `name{2}` is the second cell of `name`."""

    variables: dict[str, Value]
    source: str

    def offers(self) -> str:
        entries = [f"{name} ({described(value)})" for name, value in self.variables.items()]
        return listed([f"\n  {entry}" for entry in entries] if len(entries) > 8 else entries, 60) or "nothing"

    def find(self, name: str, beside: str = "") -> str | None:
        """The file's spelling of a name. A field of the struct that holds `beside` comes first."""
        base, cells = _split(name)
        holder, beside_cells = _split(beside)
        for spelling, inherited in ((f"{holder.rpartition('.')[0]}.{base}", beside_cells), (base, "")):
            alike = [variable for variable in self.variables if same_name(variable, spelling)]
            if len(alike) > 1 and spelling not in alike:
                raise InputError(f"{self.source}: {name} could be {listed(alike)}. Spell it as the file does.")
            if alike:
                return (spelling if spelling in alike else alike[0]) + (cells or inherited)
        return None

    def __getitem__(self, name: str) -> Value:
        base, cells = _split(name)
        value = self.variables[base]
        for place in map(int, re.findall(r"\d+", cells)):
            if not isinstance(value, Cells) or not 1 <= place <= len(value.elements):
                raise InputError(
                    f"{self.source}: there is no {name}. Cells count from 1, and {base} is "
                    f"{described(self.variables[base])}."
                )
            value = value.elements[place - 1]
        return value

    def data_name(self, options: Options) -> str:
        """The variable that `--variable` names, or the only one that could be the data."""
        names = list(self.variables)
        if options.variable:
            prefix = f"{options.variable}.".casefold()
            names = [name for name in names if name.casefold().startswith(prefix)]
            if found := self.find(options.variable):
                if holds_numbers(self[found]) or isinstance(self[found], pa.Table):
                    return found
                if not names:
                    check_readable(self[found], f"{self.source}: {found}")
        candidates = self._candidates(names, options)
        if len(candidates) != 1:
            doubt = f"{listed(candidates, 6)} could each be the data, so " if candidates else ""
            raise InputError(
                f"{self.source}: {doubt}name one array of numbers with `repscope import` --variable. "
                f"It has {self.offers()}."
            )
        return candidates[0]

    def _candidates(self, names: list[str], options: Options) -> list[str]:
        """Vectors and tables usually hold labels, so they count only where nothing has two axes."""
        labels = ",".join(filter(None, (options.condition, options.stratum, options.target))).split(",")
        tables = [name for name in names if isinstance(self[name], pa.Table)]
        numeric = [
            name
            for name in names
            if holds_numbers(self[name])
            and long_axes(self[name])
            and name.rpartition(".")[0] not in tables
            and not any(same_name(label, spelling) for label in labels for spelling in (name, _last_part(name)))
        ]
        rdms = [name for name in numeric if _last_part(name).lower() == "rdm"]
        # The other fields of an RDM's struct describe it, as in the RSA toolbox.
        described_rdms = {name.rpartition(".")[0] for name in rdms} - {""}
        matrices = [
            name
            for name in numeric
            if name in rdms or (long_axes(self[name]) > 1 and name.rpartition(".")[0] not in described_rdms)
        ]
        if options.variable:  # of a struct that the user calls the data, no field is known to be unrelated
            matrices += tables + [name for name in names if not is_readable(self[name])]
        return matrices or tables or [name for name in numeric if name == "x"] or numeric


def _split(name: str) -> tuple[str, str]:
    cells = re.search(r"(\{\d+\})*$", name)
    assert cells
    return name[: cells.start()], cells.group()


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]
