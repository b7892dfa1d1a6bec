"""The leading eigenvectors of many small symmetric matrices at once.

LAPACK spends most of its time on such a matrix in scalar code. Here each lane of a vector holds another matrix,
and all follow the textbook route together: Householder reduction, bisection, inverse iteration. Every answer is
checked by its residual, and LAPACK solves any matrix that fails the check.
"""

from typing import Any

import numpy as np
import scipy.linalg

from repscope.simd import VECTOR_BYTES, aligned_empty, filled, inner, load, sqrt, store, where_less

LANES = VECTOR_BYTES // 8
_LARGEST_BATCHED = 256  # past this, eight matrices leave the cache and LAPACK is as fast
_TINY = 1e-280
_RESIDUAL_LIMIT = 5e-14


def leading_eigenpairs(matrices: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For `matrices` (batch, n, n): eigenvalues (batch, count), largest first, and unit vectors (batch, count, n)."""
    batch, size, _ = matrices.shape
    values, vectors = np.empty((batch, count)), np.empty((batch, count, size))
    residuals = np.full(batch, np.inf)
    if batch >= LANES // 2 and 2 < size <= _LARGEST_BATCHED:
        scratch = [(size, size), (count, size), (6, size), (4, count)]
        work = [aligned_empty((*shape, LANES), np.float64) for shape in scratch]
        _solve(np.ascontiguousarray(matrices), values, vectors, residuals, *work)
    for index in np.flatnonzero(~(residuals < _RESIDUAL_LIMIT)):
        found, columns = scipy.linalg.eigh(matrices[index], subset_by_index=(size - count, size - 1))
        if len(found) < count:  # the subset driver can come up short where eigenvalues repeat
            found, columns = np.linalg.eigh(matrices[index])
        values[index], vectors[index] = found[::-1][:count], columns.T[::-1][:count]
    return values, vectors


@inner
def _solve(
    matrices: np.ndarray,
    values: np.ndarray,
    vectors: np.ndarray,
    residuals: np.ndarray,
    a: np.ndarray,
    z: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
) -> None:
    batch, count, size = vectors.shape
    diagonal, off, scales, scratch = rows[0], rows[1], rows[2], rows[3]
    for start in range(0, batch, LANES):
        for r in range(size):
            for lane in range(LANES):
                source = matrices[min(start + lane, batch - 1), r]
                for c in range(r + 1):
                    a[r, c, lane] = source[c]
        norm = _normalise(a)
        _tridiagonalise(a, diagonal, off, scales, rows[3:])
        _bisect(diagonal, off, bounds)
        worst = filled(a, 0)
        for j in range(count):
            worst += _inverse_iterate(diagonal, off, load(bounds, (0, j, 0)), z, j, scratch)
            store(bounds, (1, j, 0), load(bounds, (0, j, 0)) * norm)
        _reflect_back(a, scales, z)
        store(scratch, (0, 0), sqrt(worst))
        for lane in range(min(LANES, batch - start)):
            residuals[start + lane] = scratch[0, lane]
            for j in range(count):
                values[start + lane, j] = bounds[1, j, lane]
                for r in range(size):
                    vectors[start + lane, j, r] = z[j, r, lane]


@inner
def _normalise(a: np.ndarray) -> Any:
    """Scale the lower triangles so that every eigenvalue lies in [-1, 1]. Returns the divisors."""
    total = filled(a, _TINY)
    for r in range(len(a)):
        for c in range(r + 1):
            total += load(a, (r, c, 0)) * load(a, (r, c, 0))
    norm = sqrt(total * 2)
    inverse = 1 / norm
    for r in range(len(a)):
        for c in range(r + 1):
            store(a, (r, c, 0), load(a, (r, c, 0)) * inverse)
    return norm


@inner
def _dot(x: np.ndarray, y: np.ndarray, length: int) -> Any:
    total = filled(x, 0)
    for i in range(length):
        total += load(x, (i, 0)) * load(y, (i, 0))
    return total


@inner
def _subtract_multiple(x: np.ndarray, factor: Any, y: np.ndarray, length: int) -> None:
    for i in range(length):
        store(x, (i, 0), load(x, (i, 0)) - factor * load(y, (i, 0)))


@inner
def _tridiagonalise(a: np.ndarray, diagonal: np.ndarray, off: np.ndarray, scales: np.ndarray, work: np.ndarray) -> None:
    """Row i of `a` is left holding the u of the reflection I - scales[i] u u'. off[i] joins rows i - 1 and i.

    A reflection takes v q' + q v' from `a`. That is done in the next one's pass, which halves the passes.
    """
    p, v, q = work[0], work[1], work[2]
    for r in range(len(a)):
        store(v, (r, 0), filled(a, 0))
        store(q, (r, 0), filled(a, 0))
    for i in range(len(a) - 1, -1, -1):
        u = a[i]
        _subtract_multiple(u, load(v, (i, 0)), q, i + 1)
        _subtract_multiple(u, load(q, (i, 0)), v, i + 1)
        if i == 0:
            break
        squared, last = _dot(u, u, i), load(u, (i - 1, 0))
        image = sqrt(squared) * where_less(last, 0, 1, -1)
        half = squared - last * image
        scale = where_less(half, _TINY, 0, 1 / half)
        store(u, (i - 1, 0), last - image)
        store(off, (i, 0), image)
        store(scales, (i, 0), scale)
        for r in range(i):
            row, weight, vr, qr = a[r], load(u, (r, 0)), load(v, (r, 0)), load(q, (r, 0))
            entry = load(row, (r, 0)) - 2 * vr * qr
            store(row, (r, 0), entry)
            total = entry * weight
            for c in range(r):
                entry = load(row, (c, 0)) - vr * load(q, (c, 0)) - qr * load(v, (c, 0))
                store(row, (c, 0), entry)
                total += entry * load(u, (c, 0))
                store(p, (c, 0), load(p, (c, 0)) + entry * weight)
            store(p, (r, 0), total)
        along = _dot(u, p, i) * scale * 0.5
        for r in range(i):
            store(v, (r, 0), load(u, (r, 0)) * scale)
            store(q, (r, 0), load(p, (r, 0)) - along * load(u, (r, 0)))
    store(off, (0, 0), filled(a, 0))
    for i in range(len(a)):
        store(diagonal, (i, 0), load(a, (i, i, 0)))


@inner
def _bisect(diagonal: np.ndarray, off: np.ndarray, bounds: np.ndarray) -> None:
    """Leave the largest eigenvalues in bounds[0], by counting the negative pivots of T - x I."""
    size, count = len(diagonal), bounds.shape[1]
    guess, pivot, below = bounds[0], bounds[2], bounds[3]
    for j in range(count):
        store(guess, (j, 0), filled(off, 0))
    step = 0.5
    for _ in range(56):
        for j in range(count):
            store(pivot, (j, 0), filled(off, 1))
            store(below, (j, 0), filled(off, 0))
        for i in range(size):
            entry, coupling = load(diagonal, (i, 0)), load(off, (i, 0)) * load(off, (i, 0)) + _TINY
            for j in range(count):  # innermost, so that the divisions overlap
                q = entry - load(guess, (j, 0)) - coupling / load(pivot, (j, 0))
                store(pivot, (j, 0), q)
                store(below, (j, 0), load(below, (j, 0)) + where_less(q, 0, 1, 0))
        for j in range(count):
            store(guess, (j, 0), load(guess, (j, 0)) + where_less(load(below, (j, 0)), size - j, step, -step))
        step /= 2


@inner
def _inverse_iterate(
    diagonal: np.ndarray, off: np.ndarray, value: Any, z: np.ndarray, j: int, inverses: np.ndarray
) -> Any:
    """Put the unit eigenvector for `value` in z[j], orthogonal to z[:j]. Returns its squared residual."""
    size, x = len(diagonal), z[j]
    inverse = filled(x, 0)
    for i in range(size):
        pivot = load(diagonal, (i, 0)) - value - load(off, (i, 0)) * load(off, (i, 0)) * inverse
        inverse = 1 / where_less(pivot * pivot, 1e-34, 1e-17, pivot)
        store(inverses, (i, 0), inverse)
        store(x, (i, 0), filled(x, ((i + 1) * (i + 7 * j + 3) * 7919 + j) % 1009 / 1009 - 0.4))  # any irregular start
    for sweep in range(3):
        carry = filled(x, 0)
        for i in range(size):
            carry = (load(x, (i, 0)) - load(off, (i, 0)) * carry) * load(inverses, (i, 0))
            store(x, (i, 0), carry)
        for i in range(size - 2, -1, -1):
            carry = load(x, (i, 0)) - load(off, (i + 1, 0)) * load(inverses, (i, 0)) * carry
            store(x, (i, 0), carry)
        for _ in range(2 if sweep == 2 else 1):  # twice at the end, as one pass can cancel badly
            for earlier in range(j):
                _subtract_multiple(x, _dot(x, z[earlier], size), z[earlier], size)
        shrink = 1 / sqrt(_dot(x, x, size))
        for i in range(size):
            store(x, (i, 0), load(x, (i, 0)) * shrink)
    squared = _dot(x, x, size) - 1  # so that an overflow to the zero vector fails the check too
    squared *= squared
    for i in range(size):
        error = (load(diagonal, (i, 0)) - value) * load(x, (i, 0)) + load(off, (i, 0)) * load(x, (max(i - 1, 0), 0))
        if i + 1 < size:
            error += load(off, (i + 1, 0)) * load(x, (i + 1, 0))
        squared += error * error
    return squared


@inner
def _reflect_back(a: np.ndarray, scales: np.ndarray, z: np.ndarray) -> None:
    for i in range(1, len(a)):
        for j in range(len(z)):
            _subtract_multiple(z[j], _dot(z[j], a[i], i) * load(scales, (i, 0)), a[i], i)
