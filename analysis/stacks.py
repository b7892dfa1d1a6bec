"""Products and whitening for stacks of small matrices, where BLAS and LAPACK spend most of a call on setting up."""

import numpy as np
from scipy.linalg import lapack

from repscope.matrices import add_into, copy_into, matmul_into
from repscope.simd import aligned_empty, filled, inner, lanes, load, store_first

GENERAL, SYMMETRIC, A_UPPER, B_UPPER = range(4)  # what is known of a product a @ b, and spares a part of it
_LARGEST = 64_000  # entries of one matrix; past this the libraries are as fast
_STRIP, _ROWS = 16, 8


def product(a: np.ndarray, b: np.ndarray, form: int = GENERAL) -> np.ndarray:
    """a @ b. A stack of one stands for every member of the other."""
    if max(len(a), len(b)) == 1 or b[0].size > _LARGEST:
        return a @ b
    out = aligned_empty((max(len(a), len(b)), a.shape[1], b.shape[2]), np.float64)
    _small_products(a, np.ascontiguousarray(b), form, aligned_empty((b.shape[1], _STRIP), np.float64), out)
    return out


@inner
def _small_products(a: np.ndarray, b: np.ndarray, form: int, panel: np.ndarray, out: np.ndarray) -> None:
    """A strip of b's columns at a time, copied to where it is aligned and stays in the first cache."""
    step = _STRIP if form == A_UPPER else out.shape[1]
    for index in range(len(out)):
        left, right, own = a[index % len(a)], b[index % len(b)], out[index]
        for start in range(0, own.shape[1], _STRIP):
            stop = min(start + _STRIP, own.shape[1])
            depth = stop if form == B_UPPER else len(right)
            for row in range(depth):
                copy_into(panel[row, : stop - start], right[row, start:stop])
            for top in range(start if form == SYMMETRIC else 0, len(own), step):
                first = top if form == A_UPPER else 0
                matmul_into(left[top : top + step, first:depth], panel[first:], own[top : top + step, start:stop])
            if form == SYMMETRIC:
                for row in range(start, stop):
                    for column in range(stop, len(own)):
                        own[row, column] = own[column, row]


def blocks_reordered(upper: np.ndarray, b: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """`upper` @ b, for each order (batch, blocks) of the equal blocks of b's rows. `upper` is 0 below its diagonal.

    Where the orders often put the same block in the same place, its product with that place's columns is shared.
    """
    blocks = orders.shape[1]
    pairs, used = np.unique(np.arange(blocks) * blocks + orders, return_inverse=True)
    depth = len(b) // blocks
    if 1.5 * depth * len(pairs) + 3 * orders.size > depth * orders.size:  # about what each way costs
        return product(upper[None], b.reshape(blocks, -1)[orders].reshape(len(orders), *b.shape), A_UPPER)
    out = aligned_empty((len(orders), len(upper), b.shape[1]), np.float64)
    shared = aligned_empty((len(pairs), _ROWS, 2 * _STRIP), np.float64)
    _sum_shared(upper, np.ascontiguousarray(b), *np.divmod(pairs, blocks), used, shared, out)
    return out


@inner
def _sum_shared(
    upper: np.ndarray,
    b: np.ndarray,
    places: np.ndarray,
    sources: np.ndarray,
    used: np.ndarray,
    shared: np.ndarray,
    out: np.ndarray,
) -> None:
    """A tile of the results at a time. Pair p puts block sources[p] in places[p], and `used` lists each order's."""
    depth, width = len(b) // used.shape[1], lanes(out)
    for left in range(0, b.shape[1], shared.shape[2]):
        columns = min(shared.shape[2], b.shape[1] - left)
        for top in range(0, len(upper), _ROWS):
            rows, first = min(_ROWS, len(upper) - top), top // depth
            for pair in range(len(places)):
                if places[pair] >= first:
                    place, source = places[pair] * depth, sources[pair] * depth
                    tile = shared[pair, :rows, :columns]
                    matmul_into(upper[top : top + rows, place : place + depth], b[source:, left:], tile)
            for index in range(len(out)):
                for row in range(rows):
                    s0 = s1 = s2 = s3 = filled(out, 0)
                    for block in range(first, used.shape[1]):
                        part = shared[np.uint64(used[index, block]), row]
                        s0, s1 = s0 + load(part, 0), s1 + load(part, width)
                        s2, s3 = s2 + load(part, 2 * width), s3 + load(part, 3 * width)
                    for k in range(-(-columns // width)):
                        store_first(out, (index, top + row, left + k * width), columns - k * width, (s0, s1, s2, s3)[k])


def whiteners(grams: np.ndarray, reg: float) -> np.ndarray:
    """For each G, the upper triangular W with W'(G + reg I)W = I, in G's place. Raises if rounding leaves none."""
    size = grams.shape[1]
    grams[:, range(size), range(size)] += reg
    if len(grams) > 1 and size * size <= _LARGEST:
        work, sums = (aligned_empty((rows, 2 * size + -2 * size % _ROWS), np.float64) for rows in (size, _ROWS))
        if not _eliminate(grams, work, sums):
            raise np.linalg.LinAlgError
        return grams
    for matrix in grams:
        factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError
        matrix[:] = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].T
    return grams


@inner
def _eliminate(matrices: np.ndarray, work: np.ndarray, sums: np.ndarray) -> bool:
    """Cholesky's row operations turn [B | I] into [R | W'], whose row i is 0 outside columns i to size + i."""
    size = len(work)
    for index in range(len(matrices)):
        matrix = matrices[index]
        for top in range(0, size, _ROWS):
            bottom = min(top + _ROWS, size)
            band = work[:, top : size + bottom]
            matmul_into(band[:top, : bottom - top].T, band, sums[: bottom - top, : band.shape[1]])
            for i in range(top, bottom):
                copy_into(work[i, top:size], matrix[i, top:])
                work[i, size:] = 0
                work[i, size + i] = 1
                row = band[i]
                add_into(row, sums[i - top], -1.0)
                for k in range(top, i):
                    add_into(row, band[k], -work[k, i])
                if not work[i, i] > 0:
                    return False
                scale = 1 / np.sqrt(work[i, i])
                for column in range(len(row)):
                    row[column] *= scale
        for i in range(size):
            for column in range(size):
                matrix[i, column] = work[column, size + i]
    return True
