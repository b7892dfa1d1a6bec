"""The labelled arrays that carry agents and animals alike."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from analysis.labels import as_labels
from repscope.errors import InputError

if TYPE_CHECKING:
    import pandas

MOST_CONDITIONS = 5_000


class Representations:
    """Activity `x` of shape (visits, units), with a row of labels per visit.

    `condition` says what was visited. Conditions in one `stratum` are exchangeable under the null. `visit` orders
    a condition's visits (default: the order of the rows). `target` is the class to decode. `name` stands for the
    data in messages.
    """

    def __init__(
        self,
        x: ArrayLike,
        condition: ArrayLike,
        stratum: ArrayLike | None = None,
        visit: ArrayLike | None = None,
        target: ArrayLike | None = None,
        units: Sequence[str] | None = None,
        name: str = "representations",
    ) -> None:
        self.name = name
        self.x = as_matrix(x, name, "visits x units")
        rows, width = self.x.shape
        self.condition = as_labels(condition, rows, "condition", name)
        self.stratum = None if stratum is None else as_labels(stratum, rows, "stratum", name)
        self.visit = None if visit is None else as_labels(visit, rows, "visit", name)
        self.target = None if target is None else as_labels(target, rows, "target", name)
        self.units = [str(unit) for unit in (range(width) if units is None else units)]
        if len(self.units) != width:
            raise InputError(f"{name}: {len(self.units)} unit names were given for {width} units.")
        if not np.isfinite(self.x).all():
            row, column = np.argwhere(~np.isfinite(self.x))[0]
            raise InputError(
                f"{name}: unit {self.units[column]} is {self.x[row, column]} in data row {row + 1}, a visit to "
                f"condition {self.condition[row]}. Fill the value in, or remove that visit or unit."
            )

    def take(self, rows: np.ndarray) -> Self:
        """The visits picked by an index or a mask."""
        picked = copy.copy(self)
        for field in ("x", "condition", "stratum", "visit", "target"):
            if (values := getattr(self, field)) is not None:
                setattr(picked, field, values[rows])
        return picked

    def with_x(self, x: np.ndarray, name: str | None = None) -> Self:
        """The same visits in another space."""
        changed = copy.copy(self)
        changed.x, changed.units, changed.name = x, [str(unit) for unit in range(x.shape[1])], name or self.name
        return changed

    def labels(self) -> dict[str, np.ndarray]:
        fields = {name: getattr(self, name) for name in ("condition", "stratum", "visit", "target")}
        return {name: values for name, values in fields.items() if values is not None}

    def to_numpy(self) -> dict[str, np.ndarray]:
        """Arrays for `numpy.savez`, which `analysis.load` reads back."""
        return {"x": self.x, **self.labels()}

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.concat([pandas.DataFrame(self.labels()), pandas.DataFrame(self.x, columns=self.units)], axis=1)

    def to_rsatoolbox(self) -> Any:
        from rsatoolbox.data import Dataset

        return Dataset(self.x, {"name": self.name}, self.labels(), {"unit": self.units})

    def __repr__(self) -> str:
        visits, units = self.x.shape
        return f"<{self.name}: {visits} visits to {len(set(self.condition))} conditions, {units} units>"


class Rdm:
    """A square matrix of dissimilarities between conditions. Without `condition`, its rows are known by position."""

    def __init__(
        self,
        matrix: ArrayLike,
        condition: ArrayLike | None = None,
        stratum: ArrayLike | None = None,
        name: str = "RDM",
    ) -> None:
        self.name = name
        self.matrix = as_matrix(matrix, name, "conditions x conditions")
        size = len(self.matrix)
        if self.matrix.shape != (size, size):
            raise InputError(f"{name}: an RDM is square, and this is {self.matrix.shape}. Save visits as a table.")
        self.labelled = condition is not None
        self.condition = as_labels(np.arange(size) if condition is None else condition, size, "condition", name)
        self.stratum = None if stratum is None else as_labels(stratum, size, "stratum", name)
        if len(set(self.condition)) < size:
            raise InputError(f"{name}: each row of an RDM needs a condition of its own.")
        self._check_entries()

    def _check_entries(self) -> None:
        off_diagonal = ~np.eye(len(self.matrix), dtype=bool)
        for row, column in np.argwhere(~np.isfinite(self.matrix) & off_diagonal)[:1]:
            raise InputError(
                f"{self.name}: the distance between conditions {self.condition[row]} and {self.condition[column]} "
                f"is {self.matrix[row, column]}. Fill it in, or remove one of the two."
            )
        entries = np.where(off_diagonal, self.matrix, 0)
        tolerance = 1e-5 * np.abs(entries).max()
        for row, column in np.argwhere(np.abs(entries - entries.T) > tolerance)[:1]:
            raise InputError(
                f"{self.name}: an RDM is symmetric, but entry ({row}, {column}) is {entries[row, column]:g} and its "
                f"mirror is {entries[column, row]:g}. Fill in both triangles."
            )
        if len(entries) > 1 and np.diag(self.matrix).min() >= self.matrix[off_diagonal].max() > 0:
            raise InputError(
                f"{self.name}: the diagonal holds the largest values, as in a matrix of similarities. "
                "Give dissimilarities, such as 1 - r."
            )

    def take(self, rows: np.ndarray) -> Self:
        """The conditions picked by an index or a mask."""
        picked = copy.copy(self)
        picked.matrix, picked.condition = self.matrix[np.ix_(rows, rows)], self.condition[rows]
        picked.stratum = None if self.stratum is None else self.stratum[rows]
        return picked

    def labels(self) -> dict[str, np.ndarray]:
        return {"condition": self.condition} | ({} if self.stratum is None else {"stratum": self.stratum})

    def to_numpy(self) -> dict[str, np.ndarray]:
        return {"rdm": self.matrix, **self.labels()}

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.matrix, pandas.Index(self.condition, name="condition"), self.condition)

    def to_rsatoolbox(self) -> Any:
        from rsatoolbox.rdm import RDMs

        return RDMs(self.matrix[None], pattern_descriptors=self.labels())


def as_matrix(values: Any, source: str, axes: str) -> np.ndarray:
    """A two-dimensional float64 array, so that counts cannot overflow."""
    try:
        matrix = np.asarray(values).astype(np.float64, order="C", casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{source}: the values must be real numbers ({error}).") from None
    if matrix.ndim != 2 or matrix.size == 0:
        raise InputError(f"{source}: expected {axes}, with at least one of each, but the shape is {matrix.shape}.")
    return matrix
