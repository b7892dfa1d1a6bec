"""Products and transposes of small matrices, for use inside kernels."""

from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features

from repscope.simd import (
    filled,
    inlined,
    inner,
    lanes,
    load,
    load_first,
    store,
    store_first,
    transpose_tile,
    where_less,
)

# With AVX-512 the registers hold 32 vectors. Any other CPU's hold 8, and eight sums would spill to memory.
_MANY_REGISTERS = bool(get_host_cpu_features().get("avx512f"))


@inner
def matmul_into(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out = a @ b. `a` may have any strides; the rows of `b` and `out` are contiguous."""
    affine_into(a, b, out, None, None, None)


@inlined
def _affine_in_small_tiles(a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: Any, floor: Any, gate: Any) -> None:
    (rows, columns), width = out.shape, lanes(out)
    for j in range(0, columns, width):  # 4 rows by one vector
        count = min(columns - j, width)
        for i in range(0, rows, 4):
            r0, r1, r2, r3 = _row(a, i), _row(a, i + 1), _row(a, i + 2), _row(a, i + 3)
            s0 = s1 = s2 = s3 = filled(out, 0) if bias is None else load_first(bias, j, count)
            if count == width:
                for k in range(a.shape[1]):
                    x = load(b, (k, j))
                    s0, s1, s2, s3 = s0 + r0[k] * x, s1 + r1[k] * x, s2 + r2[k] * x, s3 + r3[k] * x
            else:
                for k in range(a.shape[1]):
                    x = load_first(b, (k, j), count)
                    s0, s1, s2, s3 = s0 + r0[k] * x, s1 + r1[k] * x, s2 + r2[k] * x, s3 + r3[k] * x
            _finish(out, i, j, count, (s0, s1, s2, s3), floor, gate)


@inner
def affine_into(a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: Any, floor: Any, gate: Any) -> None:
    """out = max(a @ b + bias, floor) where gate > 0, and 0 elsewhere. Each of the last three may be None.

    Eight or four sums at a time stay in registers. A tile that would cross the last row repeats it.
    """
    (rows, columns), width = out.shape, lanes(out)
    if not _MANY_REGISTERS:
        _affine_in_small_tiles(a, b, out, bias, floor, gate)
        return
    whole = columns - columns % (2 * width)
    for j in range(0, whole, 2 * width):  # 4 rows by 2 vectors
        for i in range(0, rows, 4):
            r0, r1, r2, r3 = _row(a, i), _row(a, i + 1), _row(a, i + 2), _row(a, i + 3)
            s0 = s1 = s2 = s3 = filled(out, 0) if bias is None else load(bias, j)
            s4 = s5 = s6 = s7 = filled(out, 0) if bias is None else load(bias, j + width)
            for k in range(a.shape[1]):
                x, y = load(b, (k, j)), load(b, (k, j + width))
                s0, s1, s2, s3 = s0 + r0[k] * x, s1 + r1[k] * x, s2 + r2[k] * x, s3 + r3[k] * x
                s4, s5, s6, s7 = s4 + r0[k] * y, s5 + r1[k] * y, s6 + r2[k] * y, s7 + r3[k] * y
            _finish(out, i, j, width, (s0, s1, s2, s3), floor, gate)
            _finish(out, i, j + width, width, (s4, s5, s6, s7), floor, gate)
    for j in range(whole, columns, width):  # 8 rows by what is left of one vector
        count = min(columns - j, width)
        for i in range(0, rows, 8):
            r0, r1, r2, r3 = _row(a, i), _row(a, i + 1), _row(a, i + 2), _row(a, i + 3)
            r4, r5, r6, r7 = _row(a, i + 4), _row(a, i + 5), _row(a, i + 6), _row(a, i + 7)
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = filled(out, 0) if bias is None else load_first(bias, j, count)
            for k in range(a.shape[1]):
                x = load_first(b, (k, j), count)
                s0, s1, s2, s3 = s0 + r0[k] * x, s1 + r1[k] * x, s2 + r2[k] * x, s3 + r3[k] * x
                s4, s5, s6, s7 = s4 + r4[k] * x, s5 + r5[k] * x, s6 + r6[k] * x, s7 + r7[k] * x
            _finish(out, i, j, count, (s0, s1, s2, s3), floor, gate)
            _finish(out, i + 4, j, count, (s4, s5, s6, s7), floor, gate)


@inner
def sparse_affine_into(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: Any, floor: float, room: np.ndarray
) -> None:
    """`affine_into` with the same sums, less the terms in which `a` is 0. `out` is a multiple of four vectors wide.

    `room` holds the indices of one row of `a`.
    """
    width = lanes(out)
    for i in range(len(out)):
        row, count = a[i], np.uint64(0)
        for k in range(len(row)):
            room[count] = k
            count += np.uint64(row[k] != 0)
        for j in range(0, out.shape[1], 4 * width):
            j1, j2, j3 = j + width, j + 2 * width, j + 3 * width
            s0 = s1 = s2 = s3 = filled(out, 0)
            if bias is not None:
                s0, s1, s2, s3 = load(bias, j), load(bias, j1), load(bias, j2), load(bias, j3)
            for place in range(count):
                k = room[place]
                s0, s1 = s0 + row[k] * load(b, (k, j)), s1 + row[k] * load(b, (k, j1))
                s2, s3 = s2 + row[k] * load(b, (k, j2)), s3 + row[k] * load(b, (k, j3))
            for at, total in ((j, s0), (j1, s1), (j2, s2), (j3, s3)):
                store(out, (i, at), where_less(total, floor, floor, total))


@numba.njit(inline="always")
def _row(a: np.ndarray, i: int) -> np.ndarray:
    return a[np.uint64(min(i, len(a) - 1))]


@inlined
def _finish(out: np.ndarray, first: int, j: int, count: int, sums: tuple, floor: Any, gate: Any) -> None:
    for offset in range(4):
        i, total = first + offset, sums[offset]
        if i < len(out):
            if floor is not None:
                total = where_less(total, floor, floor, total)
            if gate is not None:
                total = where_less(0, load_first(gate, (i, j), count), total, 0)
            if count == lanes(out):
                store(out, (i, j), total)
            else:
                store_first(out, (i, j), count, total)


@inlined
def add_into(out: np.ndarray, x: np.ndarray, factor: float) -> None:
    """out += factor * x, for contiguous vectors."""
    whole = len(out) - len(out) % lanes(out)
    for j in range(0, whole, lanes(out)):
        store(out, j, load(out, j) + factor * load(x, j))
    rest = len(out) - whole
    if rest:
        store_first(out, whole, rest, load_first(out, whole, rest) + factor * load_first(x, whole, rest))


@inlined
def copy_into(out: np.ndarray, x: np.ndarray) -> None:
    """out[:] = x for contiguous vectors, without the allocation that Numba's slice assignment may make."""
    whole = len(out) - len(out) % lanes(out)
    for j in range(0, whole, lanes(out)):
        store(out, j, load(x, j))
    rest = len(out) - whole
    if rest:
        store_first(out, whole, rest, load_first(x, whole, rest))


@inner
def rectify(x: np.ndarray, out: np.ndarray) -> None:
    """out = max(x, 0) for contiguous vectors, which may be the same one."""
    whole = len(out) - len(out) % lanes(out)
    for j in range(0, whole, lanes(out)):
        store(out, j, where_less(load(x, j), 0, 0, load(x, j)))
    for j in range(whole, len(out)):
        out[j] = 0 if x[j] < 0 else x[j]


@inner
def column_sums_into(a: np.ndarray, out: np.ndarray) -> None:
    for j in range(0, len(out), lanes(out)):
        total = filled(out, 0)
        for i in range(len(a)):
            total += load_first(a, (i, j), len(out) - j)
        store_first(out, j, len(out) - j, total)


@inner
def transpose_into(a: np.ndarray, out: np.ndarray) -> None:
    """out = a.T for float32 matrices with contiguous rows."""
    rows, columns = a.shape
    if rows < 8 or columns < 8:
        for i in range(rows):
            for j in range(columns):
                out[j, i] = a[i, j]
        return
    for top in range(0, rows, 8):
        for left in range(0, columns, 8):
            transpose_tile(a, min(top, rows - 8), min(left, columns - 8), out)
