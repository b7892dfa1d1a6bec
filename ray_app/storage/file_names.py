"""Names for files: short ones that tell them apart, and those that a system refuses."""

import ntpath
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from repscope.errors import InputError, listed


def check_folder_names(names: Iterable[str]) -> None:
    if sys.platform == "win32" and (reserved := list(filter(ntpath.isreserved, names))):
        raise InputError(f"Windows allows no folder named {listed(reserved)}. Give the variant another name.")


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """The files' names without their endings, or else as much of the paths as tells them apart."""
    stems = [path.stem for path in paths]
    return stems if len(set(stems)) == len(stems) else distinct_tails(paths)


def distinct_tails(paths: Sequence[Path]) -> list[str]:
    """The fewest last parts of the paths that tell them apart."""
    wholes = [Path(os.path.abspath(path)) for path in paths]
    parts = [(*re.findall(r"[^\\:?]+", whole.drive), *whole.parts[1:]) for whole in wholes]
    depth = 1
    while len({each[-depth:] for each in parts}) < len(set(parts)):
        depth += 1
    return ["/".join(each[-depth:]) for each in parts]
