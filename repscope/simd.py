"""Explicit vectors for Numba kernels.

Numba's auto-vectoriser does not keep sums in registers across a loop, which is where small matrix kernels win.
A `Vector` is 64 bytes of floats in LLVM's portable form, which LLVM splits to suit any CPU. `load` and `store`
check no bounds, and the array's last axis must be contiguous.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

VECTOR_BYTES = 64

# Sums may be reordered and fused, but NaN and infinity keep their meaning, so a diverged agent stays detectable.
_OPTIONS: dict[str, Any] = {"cache": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
kernel = numba.njit(**_OPTIONS)
# For kernels that allocate nothing: without reference counts, slicing an array in a hot loop is free.
inner = numba.njit(_nrt=False, **_OPTIONS)


class Vector(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.Integer):
        parts = [(args[1], index_type)]
    else:
        parts = list(zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True))
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    array = context.make_array(array_type)(context, builder, args[0])
    return cgutils.get_item_pointer(context, builder, array_type, array, indices)


def _vector_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = context.get_value_type(Vector(signature.args[0].dtype))
    return builder.bitcast(_address(context, builder, signature, args), vector.as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None))


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of the array's elements one vector holds."""
    count = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def filled(_: Any, array: Any, value: Any) -> Any:
    """A vector of the array's element type with `value` in every lane."""
    vector = Vector(array.dtype)
    return vector(array, value), lambda context, builder, _, args: _spread(context, builder, args[1], value, vector)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_vector_address(context, builder, signature, args), align=1)

    return Vector(array.dtype)(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector starting at `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_address(context, builder, signature, args), align=1)

    return types.none(array, index, Vector(array.dtype)), generate


@intrinsic
def fetch_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to an integer that other processes share, atomically, and return what it held before."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", _address(context, builder, signature, args), args[2], "seq_cst")

    return array.dtype(array, index, array.dtype), generate


def _lanewise(build: Callable[..., Any], *kinds: Any) -> Any:
    """Type and generate an operation on vectors, where plain numbers stand for filled vectors."""
    vector = next(kind for kind in kinds if isinstance(kind, Vector))

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return build(builder, *(_spread(context, builder, *pair, vector) for pair in zip(args, kinds, strict=True)))

    return vector(*kinds), generate


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, and `otherwise` in the rest."""
    return _lanewise(lambda ll, a, b, x, y: ll.select(ll.fcmp_ordered("<", a, b), x, y), a, b, then, otherwise)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    def build(builder: Any, value: Any) -> Any:
        name = f"llvm.sqrt.v{a.lanes}f{a.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(value.type, [value.type]), name)
        return builder.call(function, [value])

    return _lanewise(build, a)


def _define_operator(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda ll, x, y: getattr(ll, instruction)(x, y, flags=["contract"]), a, b)

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants the very signature of the lambda
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) or isinstance(b, Vector) else None

    for python_operator in operators:
        overload(python_operator)(choose)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)


@inner
def matmul_into(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out = a @ b for small matrices. `a` may have any strides; the rows of `b` and `out` are contiguous."""
    rows, columns = out.shape
    width = lanes(out)
    if columns < width:
        for i in range(rows):
            for j in range(columns):
                total = out.dtype.type(0)
                for k in range(a.shape[1]):
                    total += a[i, k] * b[k, j]
                out[i, j] = total
        return
    # Tiles of 4 rows by 2 vectors. One that would cross an edge slides back and computes some entries twice.
    for j in range(0, columns, 2 * width):
        j0, j1 = min(j, columns - width), min(j + width, columns - width)
        for i0 in range(0, rows, 4):
            i1, i2, i3 = min(i0 + 1, rows - 1), min(i0 + 2, rows - 1), min(i0 + 3, rows - 1)
            s00 = s01 = s10 = s11 = s20 = s21 = s30 = s31 = filled(out, 0)
            for k in range(a.shape[1]):
                b0, b1 = load(b, (k, j0)), load(b, (k, j1))
                a0, a1, a2, a3 = a[np.uint64(i0), k], a[np.uint64(i1), k], a[np.uint64(i2), k], a[np.uint64(i3), k]
                s00, s01 = s00 + a0 * b0, s01 + a0 * b1
                s10, s11 = s10 + a1 * b0, s11 + a1 * b1
                s20, s21 = s20 + a2 * b0, s21 + a2 * b1
                s30, s31 = s30 + a3 * b0, s31 + a3 * b1
            for i, left, right in ((i0, s00, s01), (i1, s10, s11), (i2, s20, s21), (i3, s30, s31)):
                store(out, (i, j0), left)
                store(out, (i, j1), right)


@intrinsic
def _interleaved(_: Any, a: Any, b: Any) -> Any:
    """a0 b0 a1 b1 ..., as two vectors."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = [lane + side * a.lanes for lane in range(a.lanes) for side in (0, 1)]
        masks = [ir.Constant(ir.VectorType(ir.IntType(32), a.lanes), order[at : at + a.lanes]) for at in (0, a.lanes)]
        return context.make_tuple(builder, signature.return_type, [builder.shuffle_vector(*args, m) for m in masks])

    return types.UniTuple(a, 2)(a, b), generate


@inner
def _shuffled(v: tuple) -> tuple:
    """One perfect shuffle of 16 vectors. Four of them transpose a 16 x 16 tile."""
    return (
        _interleaved(v[0], v[8]) + _interleaved(v[1], v[9]) + _interleaved(v[2], v[10]) + _interleaved(v[3], v[11])
        + _interleaved(v[4], v[12]) + _interleaved(v[5], v[13]) + _interleaved(v[6], v[14]) + _interleaved(v[7], v[15])
    )  # fmt: skip


@inner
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


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + VECTOR_BYTES, np.uint8)
    start = -raw.ctypes.data % VECTOR_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


def keep_freed_memory() -> None:
    """Stop glibc from returning a loop's temporary arrays to the system, which doubles the time of the loop.

    It keeps freed blocks up to the size of the largest that it has unmapped, 32 MB at most (see mallopt(3)).
    """
    np.empty(31 << 20, np.uint8)
