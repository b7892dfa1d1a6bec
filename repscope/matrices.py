"""Products and transposes of small matrices, for use inside kernels."""

from typing import Any

import numpy as np

from repscope.simd import filled, inlined, inner, interleaved, lanes, load, load_first, store, store_first, where_less


@inner
def matmul_into(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out = a @ b. `a` may have any strides; the rows of `b` and `out` are contiguous."""
    affine_into(a, b, out, None, -np.inf, None)


@inner
def affine_into(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray | None, floor: float, gate: np.ndarray | None
) -> None:
    """out = max(a @ b + bias, floor) where gate > 0, and 0 elsewhere."""
    (rows, columns), width = out.shape, lanes(out)
    last = rows - 1
    # Tiles of 4 rows by 2 vectors. A tile that would cross the last row repeats it.
    for j in range(0, columns, 2 * width):
        j1, count, count1 = j + width, columns - j, columns - j - width
        for i0 in range(0, rows, 4):
            i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
            r0, r1, r2, r3 = a[i0], a[i1], a[i2], a[i3]
            s00 = s10 = s20 = s30 = filled(out, 0) if bias is None else load_first(bias, j, count)
            s01 = s11 = s21 = s31 = filled(out, 0) if bias is None else load_first(bias, j1, count1)
            if count1 >= width:
                for k in range(a.shape[1]):
                    b0, b1 = load(b, (k, j)), load(b, (k, j1))
                    s00, s10, s20, s30 = s00 + r0[k] * b0, s10 + r1[k] * b0, s20 + r2[k] * b0, s30 + r3[k] * b0
                    s01, s11, s21, s31 = s01 + r0[k] * b1, s11 + r1[k] * b1, s21 + r2[k] * b1, s31 + r3[k] * b1
            else:
                for k in range(a.shape[1]):
                    b0, b1 = load_first(b, (k, j), count), load_first(b, (k, j1), count1)
                    s00, s10, s20, s30 = s00 + r0[k] * b0, s10 + r1[k] * b0, s20 + r2[k] * b0, s30 + r3[k] * b0
                    s01, s11, s21, s31 = s01 + r0[k] * b1, s11 + r1[k] * b1, s21 + r2[k] * b1, s31 + r3[k] * b1
            _finish(out, i0, j, s00, s01, floor, gate)
            _finish(out, i1, j, s10, s11, floor, gate)
            _finish(out, i2, j, s20, s21, floor, gate)
            _finish(out, i3, j, s30, s31, floor, gate)


@inlined
def _finish(out: np.ndarray, i: int, j: int, left: Any, right: Any, floor: float, gate: np.ndarray | None) -> None:
    width, count = lanes(out), out.shape[1] - j
    left, right = where_less(left, floor, floor, left), where_less(right, floor, floor, right)
    if gate is not None:
        left = where_less(0, load_first(gate, (i, j), count), left, 0)
        right = where_less(0, load_first(gate, (i, j + width), count - width), right, 0)
    if count >= 2 * width:
        store(out, (i, j), left)
        store(out, (i, j + width), right)
    else:
        store_first(out, (i, j), count, left)
        store_first(out, (i, j + width), count - width, right)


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


@inlined
def _shuffled(v: tuple) -> tuple:
    """One perfect shuffle of 16 vectors. Four of them transpose a 16 x 16 tile."""
    return (
        interleaved(v[0], v[8]) + interleaved(v[1], v[9]) + interleaved(v[2], v[10]) + interleaved(v[3], v[11])
        + interleaved(v[4], v[12]) + interleaved(v[5], v[13]) + interleaved(v[6], v[14]) + interleaved(v[7], v[15])
    )  # fmt: skip


@inlined
def _four_rows(a: np.ndarray, i: int, j: int) -> tuple:
    return load(a, (i, j)), load(a, (i + 1, j)), load(a, (i + 2, j)), load(a, (i + 3, j))


@inner
def transpose_into(a: np.ndarray, out: np.ndarray) -> None:
    """out = a.T for float32 matrices with contiguous rows."""
    rows, columns = a.shape
    if rows < 16 or columns < 16:
        for i in range(rows):
            for j in range(columns):
                out[j, i] = a[i, j]
        return
    for top in range(0, rows, 16):
        for left in range(0, columns, 16):
            i, j = min(top, rows - 16), min(left, columns - 16)
            tile = _four_rows(a, i, j) + _four_rows(a, i + 4, j) + _four_rows(a, i + 8, j) + _four_rows(a, i + 12, j)
            for _ in range(4):
                tile = _shuffled(tile)
            for offset in range(16):
                store(out, (j + offset, i), tile[offset])
