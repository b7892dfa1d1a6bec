"""Explicit vectors for Numba kernels.

Numba's auto-vectoriser does not keep sums in registers across a loop, which is where small matrix kernels win.
A `Vector` is 64 bytes of floats in LLVM's portable form, which LLVM splits to suit any CPU. `load` and `store`
check no bounds, and the array's last axis must be contiguous.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from repscope.kernel_cache import cached_jit

VECTOR_BYTES = 64
LANES = VECTOR_BYTES // 4  # of float32

# Sums may be reordered and fused, but NaN and infinity keep their meaning, so a diverged agent stays detectable.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
kernel = cached_jit(**_OPTIONS)
# For kernels that allocate nothing: without reference counts, slicing an array in a hot loop is free.
inner = cached_jit(_nrt=False, **_OPTIONS)
inlined = cached_jit(_nrt=False, forceinline=True, **_OPTIONS)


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


def _masked(name: str, builder: Any, count: Any, pointer: Any, vector: Any) -> Any:
    """Call LLVM's masked load or store on the first `count` lanes. `vector` is the fill or the value."""
    counts = ir.VectorType(count.type, vector.type.count)
    first = builder.insert_element(ir.Constant(counts, ir.Undefined), count, ir.IntType(32)(0))
    spread = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), counts.count), None))
    mask = builder.icmp_signed("<", ir.Constant(counts, list(range(counts.count))), spread)
    args = [pointer, ir.IntType(32)(1), mask, vector] if name == "load" else [vector, pointer, ir.IntType(32)(1), mask]
    kind = ir.FunctionType(vector.type if name == "load" else ir.VoidType(), [arg.type for arg in args])
    full_name = f"llvm.masked.{name}.v{counts.count}f{8 * VECTOR_BYTES // counts.count}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), args)


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Like `load`, but reads only `count` elements. The other lanes are 0."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = ir.Constant(context.get_value_type(signature.return_type), None)
        return _masked("load", builder, args[2], _vector_address(context, builder, signature, args), zeros)

    return Vector(array.dtype)(array, index, types.intp), generate


@intrinsic
def store_first(_: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    """Like `store`, but writes only `count` elements."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _masked("store", builder, args[2], _vector_address(context, builder, signature, args), args[3])

    return types.none(array, index, types.intp, Vector(array.dtype)), generate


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


@intrinsic
def transpose_tile(_: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Write the 8 x 8 float32 tile that starts at `source[row, column]`, transposed, at `target[column, row]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def line(which: int, top: Any, down: int, left: Any) -> Any:
            kind = signature.args[which]
            array = context.make_array(kind)(context, builder, args[which])
            pointer = cgutils.get_item_pointer(context, builder, kind, array, [builder.add(top, top.type(down)), left])
            return builder.bitcast(pointer, ir.VectorType(ir.FloatType(), 8).as_pointer())

        lines = [builder.load(line(0, args[1], down, args[2]), align=1) for down in range(8)]
        # Each round swaps one bit of the row's number with the same bit of the column's.
        for bit in (1, 2, 4):
            for upper in (number for number in range(8) if not number & bit):
                pair = lines[upper], lines[upper | bit]
                for place, side in ((upper, 0), (upper | bit, bit)):
                    order = [8 * bool(lane & bit) + (lane & ~bit | side) for lane in range(8)]
                    lines[place] = builder.shuffle_vector(*pair, ir.Constant(ir.VectorType(ir.IntType(32), 8), order))
        for down, values in enumerate(lines):
            builder.store(values, line(3, args[2], down, args[1]), align=1)

    return types.none(source, types.intp, types.intp, target), generate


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
