"""Task variables: the parts of a condition's label, as in left/rewarded, or else its stratum and target."""

from collections.abc import Sequence

import numpy as np

from repscope.analysis.alignment import per_condition, shared_grouping
from repscope.analysis.labels import as_labels, codes_of, numbered
from repscope.analysis.representations import Representations
from repscope.errors import InputError, listed

Variables = dict[str, np.ndarray]  # by name, the code of each condition's level
MOST_VARIABLES = 5
_RESERVED = ("time", "shared", "other")  # terms of the variance


def variables_of(sets: Sequence[Representations], conditions: list[str], names: Sequence[str] | None) -> Variables:
    if names is not None and len(names):
        return named_variables(conditions, [names] if isinstance(names, str) else list(names))
    found: dict[bytes, tuple[str, np.ndarray]] = {}
    for role in ("target", "stratum"):
        if (levels := _levels(sets, conditions, role)) is not None and levels.any():
            found.setdefault(levels.tobytes(), (role, levels))
    return dict(found.values()) or {"condition": np.arange(len(conditions))}


def _check_names(names: Sequence[str]) -> None:
    if len(set(names)) < len(names) or len(names) > MOST_VARIABLES or any(name in _RESERVED for name in names):
        raise InputError(
            f"variables takes up to {MOST_VARIABLES} different names, and none of {listed(_RESERVED)}; "
            f"it was given {listed(names)}."
        )


def named_variables(conditions: Sequence[str], names: Sequence[str]) -> Variables:
    _check_names(names)
    parts = [condition.split("/") if len(names) > 1 else [condition] for condition in conditions]
    for condition, levels in zip(conditions, parts, strict=True):
        if len(levels) != len(names) or not all(map(str.strip, levels)):
            raise InputError(
                f"variables names {listed(names)}, so each condition needs {len(names)} parts with / between them, "
                f"and {condition} has not. Label the conditions as {'/'.join(name.upper() for name in names)}."
            )
    columns = zip(names, zip(*parts, strict=True), strict=True)
    return {name: codes_of(as_labels(levels, len(parts), name, "variables")) for name, levels in columns}


def _levels(sets: Sequence[Representations], conditions: list[str], role: str) -> np.ndarray | None:
    """None unless every condition has one label in this role."""
    givers = []
    for data in sets:
        if (labels := getattr(data, role)) is not None:
            found = dict(zip(conditions, per_condition(data, np.strings.lower(labels), conditions), strict=True))
            if any(len(levels) > 1 for levels in found.values()):
                return None
            givers.append((data.name, {condition: levels[0] for condition, levels in found.items() if levels}))
    shared = shared_grouping(givers, conditions)
    return numbered(shared[condition] for condition in conditions) if len(shared) == len(conditions) else None


def crossing(levels: Sequence[np.ndarray], size: int) -> np.ndarray:
    """One code for each combination of these variables' levels."""
    return numbered(tuple(variable[index] for variable in levels) for index in range(size))


def cells_of(variables: Variables) -> tuple[np.ndarray, Variables]:
    """Each condition's cell, which is a combination of all the levels, and the variables over those cells."""
    levels = list(variables.values())
    cells = crossing(levels, len(levels[0]))
    first = np.unique(cells, return_index=True)[1]
    return cells, {name: codes[first] for name, codes in variables.items()}


def contexts_of(variables: Variables, name: str) -> np.ndarray:
    """The combinations of all the other variables."""
    return crossing([codes for other, codes in variables.items() if other != name], len(variables[name]))
