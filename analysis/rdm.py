"""Dissimilarities between conditions, and rank correlations between them.

An RDM is held condensed, as in SciPy: the upper triangle, row by row. Ranks are taken of cosine distances, which
order as the angular distances do but keep their ties under rounding.
"""

import numpy as np

from analysis.labels import codes_of
from analysis.reduction import centred
from analysis.representations import Rdm, Representations
from repscope.errors import InputError, listed
from repscope.simd import inner, kernel

TIE = 1e-11  # distances this close, on a scale of 1, differ only by rounding


def distances_of(data: Representations | Rdm, conditions: list[str]) -> np.ndarray:
    """The condensed RDM of centred data whose rows are sorted by `conditions`, on a scale of about 1."""
    if isinstance(data, Rdm):
        distances = condensed((data.matrix + data.matrix.T) / 2)
        return distances / (np.abs(distances).max() or 1)
    means = condition_means(data.x, codes_of(data.condition, conditions)[None], len(conditions))
    lengths = np.linalg.norm(means[0], axis=1)
    if (vanished := lengths <= 1e-10 * np.abs(data.x).max()).any():
        raise InputError(
            f"{data.name}: after centring, the mean of condition {listed(np.array(conditions)[vanished])} is the "
            "zero vector: every unit sits at its overall mean there, so no angle is defined. Remove the condition, "
            "or add units that respond to it."
        )
    return cosine_distances(means)[0]


def angular_rdm(data: Representations) -> np.ndarray:
    """The square RDM of angles / pi between centred condition means, conditions in their natural order."""
    codes = codes_of(data.condition)
    return as_angles(cosine_distances(condition_means(centred(data.x), codes[None], codes.max() + 1))[0])


def as_angles(distances: np.ndarray) -> np.ndarray:
    """Condensed cosine distances as a square matrix of angles / pi."""
    return square(np.arccos(np.clip(1 - distances, -1, 1)) / np.pi)


def condensed(matrix: np.ndarray) -> np.ndarray:
    return matrix[np.triu_indices(len(matrix), 1)]


def square(distances: np.ndarray) -> np.ndarray:
    size = int(np.ceil(np.sqrt(2 * len(distances))))
    matrix = np.zeros((size, size))
    matrix[np.triu_indices(size, 1)] = distances
    return matrix + matrix.T


@kernel
def condition_means(x: np.ndarray, codes: np.ndarray, conditions: int) -> np.ndarray:
    """Means (batch, conditions, units) of the rows of `x` under each labelling in `codes` (batch, visits)."""
    means = np.zeros((len(codes), conditions, x.shape[1]))
    for labelling in range(len(codes)):
        counts = np.zeros(conditions)
        for code in codes[labelling]:
            counts[code] += 1
        for visit in range(len(x)):
            code = codes[labelling, visit]
            weight = 1 / counts[code]
            for unit in range(x.shape[1]):
                means[labelling, code, unit] += x[visit, unit] * weight
    return means


def cosine_distances(means: np.ndarray) -> np.ndarray:
    """Condensed 1 - cosine (batch, pairs) of `means` (batch, conditions, units); NaN beside a zero vector."""
    return _from_inner_products(means @ means.mT)


@kernel
def _from_inner_products(products: np.ndarray) -> np.ndarray:
    batch, size, _ = products.shape
    distances, inverse = np.empty((batch, size * (size - 1) // 2)), np.empty(size)
    for b in range(batch):
        longest = 0.0
        for i in range(size):
            longest = max(longest, products[b, i, i])
        for i in range(size):
            inverse[i] = 1 / np.sqrt(products[b, i, i]) if products[b, i, i] > 1e-24 * longest else np.nan
        pair = 0
        for i in range(size):
            for j in range(i + 1, size):
                distances[b, pair] = 1 - products[b, i, j] * inverse[i] * inverse[j]
                pair += 1
    return distances


def unit_ranks(distances: np.ndarray) -> np.ndarray:
    """Average ranks along the last axis, centred and of length 1, so that a dot product is Spearman's correlation.

    A row that is constant, or holds NaN, has no ranks and comes back as NaN.
    """
    rows = np.atleast_2d(distances)
    ranks = np.empty(rows.shape)
    _rank_rows(rows, np.argsort(rows, axis=1), ranks)
    return ranks.reshape(distances.shape)


@inner
def _rank_rows(rows: np.ndarray, orders: np.ndarray, ranks: np.ndarray) -> None:
    length = rows.shape[1]
    for b in range(len(rows)):
        row, order = rows[b], orders[b]
        start, squares = 0, 0.0
        for stop in range(1, length + 1):
            if stop == length or row[order[stop]] - row[order[stop - 1]] > TIE:
                rank = (start + stop - length) / 2
                squares += rank * rank * (stop - start)
                for place in range(start, stop):
                    ranks[b, order[place]] = rank
                start = stop
        scale = np.nan if squares == 0 or np.isnan(row[order[length - 1]]) else 1 / np.sqrt(squares)
        for place in range(length):
            ranks[b, place] *= scale
