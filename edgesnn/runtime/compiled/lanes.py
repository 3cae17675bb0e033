"""Short vectors that stay in registers, in LLVM's portable form.

Numba vectorises a loop over an array by itself, but then loads and stores each running sum at every
step. These let a loop hold a strip of sums in registers. Indices are not checked.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic  # whose callers leave out the first parameter
first: Any = trailing_zeros  # the first lane whose bit is set
_INDEX = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}x{count})")


@register_model(Lanes)
class _Vector(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        item = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(item, kind.count))


@intrinsic(prefer_literal=True)
def zeros(_: Any, like: Any, count: Any) -> Any:
    """`count`, a constant, lanes of the array `like`'s number type."""
    kind = Lanes(like.dtype, count.literal_value)
    return kind(like, count), lambda context, *_: context.get_value_type(kind)(None)


@intrinsic
def length(_: Any, lanes: Any) -> Any:
    return types.intp(lanes), lambda context, *_: context.get_constant(types.intp, lanes.count)


@intrinsic
def load(_: Any, like: Any, array: Any, start: Any) -> Any:
    """Lanes like `like`, from an array's items in memory order, from number `start` on."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        items = builder.load(_place(context, builder, like, array, *values[1:]), align=1)
        wanted = context.get_value_type(like)
        return items if items.type == wanted else builder.sext(items, wanted)

    return like(like, array, types.intp), emit


@intrinsic
def store(_: Any, lanes: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[0], _place(context, builder, lanes, array, *values[1:]), align=1)

    if lanes.dtype == array.dtype:
        return types.void(lanes, array, types.intp), emit
    return None


@intrinsic
def add(_: Any, totals: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return (builder.add if isinstance(totals.dtype, types.Integer) else builder.fadd)(*values)

    return totals(totals, totals), emit


@intrinsic
def add_product(_: Any, totals: Any, factor: Any, lanes: Any) -> Any:
    """totals + factor * lanes"""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        before, number, vector = values
        single = builder.insert_element(vector.type(None), number, _INDEX(0))
        factors = builder.shuffle_vector(single, single, ir.VectorType(_INDEX, totals.count)(None))
        if isinstance(totals.dtype, types.Integer):
            return builder.add(before, builder.mul(factors, vector))
        fused = ("contract",)
        return builder.fadd(before, builder.fmul(factors, vector, flags=fused), flags=fused)

    return totals(totals, totals.dtype, lanes), emit


@intrinsic
def nonzero(_: Any, lanes: Any) -> Any:
    """A bit for each lane that is not zero, with the first lane's lowest."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        is_float = isinstance(lanes.dtype, types.Float)
        compare = builder.fcmp_unordered if is_float else builder.icmp_signed
        flags = compare("!=", values[0], values[0].type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(lanes.count)), ir.IntType(64))

    return types.int64(lanes), emit


def _place(context: Any, builder: Any, lanes: Lanes, kind: Any, array: Any, start: Any) -> Any:
    item = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes.count)
    return builder.bitcast(item, vector.as_pointer())
