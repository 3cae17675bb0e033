"""All that relies on parts of Numba that its manual does not describe.

`pyproject.toml` bounds Numba's version to those that this file was tested with.

Most of it passes a record to compiled code by its address. Numba would unpack a named tuple at
each call and copy it between functions, and its type would depend on the layers. A record is
laid out once instead, as 64-bit words:

    a number            its bits
    an array            its address, then its shape
    a record            the address of its words, or 0 for None
    a tuple of records  an array of such addresses
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.np.arrayobj import make_array, populate_array
from numba.np.numpy_support import as_dtype

ENTRY_OPTIONS = {
    "_nrt": False,  # kernels never allocate, so array views need no reference counts
    "no_cfunc_wrapper": True,
}
INNER_OPTIONS = ENTRY_OPTIONS | {"no_cpython_wrapper": True}
_WORD = ir.IntType(64)


@contextlib.contextmanager
def caching_in(folder: Path) -> Iterator[None]:
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        yield
    finally:
        config.CACHE_DIR = users_folder


class RecordType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields, self.first_words, words = fields, {}, 0
        for field, kind in fields.items():
            self.first_words[field] = words
            words += 1 + getattr(kind, "ndim", 0)
        super().__init__(name)


class PackedRecord:
    """It keeps the record's arrays alive, and sees every change to their contents."""

    def __init__(self, record: Any, kind: RecordType) -> None:
        self._held: list[object] = []
        fields = zip(record, kind.fields.values(), strict=True)
        self._words = np.array([word for each in fields for word in self._pack(*each)], np.uint64)
        self.address, self._numba_type_ = self._words.ctypes.data, kind

    def _pack(self, value: Any, kind: Any) -> list[int]:
        if value is None:
            return [0]
        if isinstance(kind, RecordType):
            self._held.append(inner := PackedRecord(value, kind))
            return [inner.address]
        if not isinstance(kind, types.Array):
            return [int.from_bytes(np.array(value, as_dtype(kind)).tobytes(), "little")]
        if isinstance(value, tuple):
            value = np.array([self._pack(each, kind.dtype)[0] for each in value], np.uintp)
        elif (value.dtype, value.ndim, True) != (as_dtype(kind.dtype), kind.ndim, value.flags["C"]):
            raise TypeError(f"{value.dtype} {value.shape} is not an {kind}.")
        self._held.append(value)
        return [value.ctypes.data, *value.shape]


@extending.register_model(RecordType)
class _Address(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: RecordType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@extending.unbox(RecordType)
def _unbox(kind: RecordType, packed: Any, c: Any) -> Any:
    number = c.pyapi.object_getattr_string(packed, "address")
    address = c.pyapi.long_as_voidptr(number)
    c.pyapi.decref(number)
    return extending.NativeValue(c.builder.bitcast(address, _WORD.as_pointer()))


@extending.lower_builtin(operator.is_, RecordType, types.none)
def _is_none(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.is_null(builder, values[0])


@extending.infer_getattr
class _Fields(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, kind: RecordType, name: str) -> Any:  # type: ignore[override]
        return kind.fields.get(name)


@extending.lower_getattr_generic(RecordType)
def _field(context: Any, builder: Any, kind: RecordType, words: Any, name: str) -> Any:
    first, field = kind.first_words[name], kind.fields[name]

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
