"""Short vectors that stay in registers, in LLVM's portable form.

Numba vectorises a loop over an array by itself, but then loads and stores each running sum at every
step. These let a loop hold several sums in registers. Indices are not checked.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic  # whose callers leave out the first parameter
_INDEX = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}x{count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        item = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(item, kind.count))


@intrinsic(prefer_literal=True)
def zeros(_: Any, like: Any, count: Any) -> Any:
    """`count`, a constant, lanes of the array `like`'s number type."""
    kind = Vector(like.dtype, count.literal_value)
    return kind(like, count), lambda context, *_: context.get_value_type(kind)(None)


@intrinsic
def length(_: Any, vector: Any) -> Any:
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.count)


@intrinsic
def load(_: Any, like: Any, array: Any, start: Any) -> Any:
    """A vector like `like`, from an array's items in memory order, from number `start` on."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        items = builder.load(_address(context, builder, like, array, *values[1:]), align=1)
        wanted = context.get_value_type(like)
        return items if items.type == wanted else builder.sext(items, wanted)

    return like(like, array, types.intp), emit


@intrinsic
def store(_: Any, vector: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[0], _address(context, builder, vector, array, *values[1:]), align=1)

    if vector.dtype == array.dtype:
        return types.void(vector, array, types.intp), emit
    return None


@intrinsic
def add(_: Any, totals: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return (builder.add if isinstance(totals.dtype, types.Integer) else builder.fadd)(*values)

    return totals(totals, totals), emit


@intrinsic
def add_product(_: Any, totals: Any, factor: Any, vector: Any) -> Any:
    """totals + factor * vector"""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        before, number, items = values
        single = builder.insert_element(items.type(None), number, _INDEX(0))
        factors = builder.shuffle_vector(single, single, ir.VectorType(_INDEX, totals.count)(None))
        if isinstance(totals.dtype, types.Integer):
            return builder.add(before, builder.mul(factors, items))
        fused = ("contract",)
        return builder.fadd(before, builder.fmul(factors, items, flags=fused), flags=fused)

    return totals(totals, totals.dtype, vector), emit


@intrinsic
def nonzero(_: Any, vector: Any) -> Any:
    """A bit for each lane that is not zero, with the first lane's lowest."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        is_float = isinstance(vector.dtype, types.Float)
        compare = builder.fcmp_unordered if is_float else builder.icmp_signed
        flags = compare("!=", values[0], values[0].type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(vector.count)), ir.IntType(64))

    return types.int64(vector), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return bits(bits), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(1))


def _address(context: Any, builder: Any, vector: Vector, kind: Any, array: Any, start: Any) -> Any:
    item = builder.gep(
        cgutils.create_struct_proxy(kind)(context, builder, value=array).data, [start]
    )
    items = ir.VectorType(context.get_data_type(kind.dtype), vector.count)
    return builder.bitcast(item, items.as_pointer())
