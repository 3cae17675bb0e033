"""Hands a record of `views` to compiled code by its address.

Numba would unpack a named tuple at each call and copy it between functions, and its type would
depend on the number of layers. A pinned record is laid out once, as 64-bit words:

    a number            its bits
    an array            its address, then its shape
    a record            the address of its words
    a tuple of records  an array of such addresses
"""

from __future__ import annotations

import hashlib
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, lower_getattr_generic, models, unbox
from numba.extending import register_model as with_model
from numba.np.arrayobj import make_array, populate_array

_WORD = ir.IntType(64)


class PinnedType(types.Type):
    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        """`fields` has each one's first word and type."""
        self.fields = fields
        super().__init__(f"{name}_{hashlib.sha256(repr(fields).encode()).hexdigest()[:12]}")


class Pinned:
    """It keeps the record's arrays alive, and sees every change to their contents."""

    def __init__(self, record: Any) -> None:
        self._held: list[object] = [record]
        words: list[int] = []
        fields = {}
        for name, value in record._asdict().items():
            if isinstance(value, list):  # a tape, which only the NumPy engine plays
                continue
            kind, own = self._laid_out(value)
            fields[name] = (len(words), kind)
            words += own
        self._words = np.array(words, np.uint64)
        self.address = self._words.ctypes.data
        self._numba_type_ = PinnedType(type(record).__name__, fields)

    def _laid_out(self, value: Any) -> tuple[Any, list[int]]:
        if isinstance(value, np.ndarray):
            return self._array(value, numba.from_dtype(value.dtype))
        if hasattr(value, "_asdict"):
            self._held.append(inner := Pinned(value))
            return inner._numba_type_, [inner.address]
        if isinstance(value, tuple):
            kinds, addresses = zip(*map(self._laid_out, value), strict=True)
            (kind,) = set(kinds)
            return self._array(np.array(addresses, np.uintp).ravel(), kind)
        number = np.array(value, np.int64 if type(value) is int else None)
        return numba.from_dtype(number.dtype), [int.from_bytes(number.tobytes(), "little")]

    def _array(self, array: np.ndarray, item: Any) -> tuple[Any, list[int]]:
        if not array.flags.c_contiguous:
            raise ValueError("Only contiguous arrays can be pinned.")
        self._held.append(array)
        return types.Array(item, array.ndim, "C"), [array.ctypes.data, *array.shape]


@with_model(PinnedType)
class _Address(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PinnedType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unbox(PinnedType)
def _unbox(kind: PinnedType, pinned: Any, c: Any) -> NativeValue:
    number = c.pyapi.object_getattr_string(pinned, "address")
    address = c.pyapi.long_as_voidptr(number)
    c.pyapi.decref(number)
    return NativeValue(c.builder.bitcast(address, _WORD.as_pointer()))


@infer_getattr
class _Fields(AttributeTemplate):
    key = PinnedType

    def generic_resolve(self, kind: PinnedType, name: str) -> Any:  # type: ignore[override]
        return kind.fields[name][1] if name in kind.fields else None


@lower_getattr_generic(PinnedType)
def _field(context: Any, builder: Any, kind: PinnedType, words: Any, name: str) -> Any:
    first, field = kind.fields[name]

    def load(word: int, as_type: Any) -> Any:
        place = builder.bitcast(builder.gep(words, [_WORD(first + word)]), as_type.as_pointer())
        value = builder.load(place)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so it leaves loops
        return value

    if not isinstance(field, types.Array):
        model = context.data_model_manager[field]
        return model.from_data(builder, load(0, model.get_data_type()))
    item = context.get_data_type(field.dtype)
    shape = [load(1 + axis, cgutils.intp_t) for axis in range(field.ndim)]
    strides = [cgutils.intp_t(context.get_abi_sizeof(item))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = make_array(field)(context, builder)
    populate_array(array, load(0, item.as_pointer()), shape, strides, strides[-1], meminfo=None)
    return array._getvalue()
