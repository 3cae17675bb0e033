"""Compiles kernels with Numba, with the loops in the place of the NumPy primitives.

As a program, it compiles into the cache: PRECISION MODULE:KERNEL ...
"""

from __future__ import annotations

import functools
import inspect
import logging
import os
import pkgutil
import re
import sys
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba import types
from numba.core import event
from numba.extending import overload

from edgesnn.runtime.engines import cache, jit, primitives
from edgesnn.runtime.engines.compiled import internals, loops
from edgesnn.runtime.engines.jit import Function
from edgesnn.runtime.engines.number_formats import FORMATS
from edgesnn.runtime.memory.buffers import RECORD_TYPES

_log = logging.getLogger("edgesnn")
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz"},  # but NaN keeps its meaning: no label
    "error_model": "numpy",
}
_ANNOTATION = re.compile(r"(const )?(\w+)(?:\[(.*)\])?")
_compiled: dict[tuple[Function, str], Any] = {}
_registered: set[Function] = set()


def bind(kernel: Function, records: tuple[Any, ...], precision: str, may_compile: bool) -> Function:
    """The compiled kernel, with its first arguments. Raises `NotCached` unless it `may_compile`."""
    function = _load(kernel, precision, may_compile)
    packed = map(internals.PackedRecord, records, function.signatures[0])
    return functools.partial(function, *packed)


def _load(kernel: Function, precision: str, may_compile: bool) -> Any:
    if (kernel, precision) not in _compiled:
        _register()
        hints = get_type_hints(kernel, include_extras=True)
        signature = tuple(_type(hints[name], precision) for name in hints if name != "return")
        options: Any = (
            _OPTIONS | internals.ENTRY_OPTIONS | {"nogil": True, "cache": cache.is_writable()}
        )
        with (
            internals.caching_in(cache.folder()),
            event.install_listener("numba:compile", _BeforeCompiling(kernel, may_compile)),
        ):
            _compiled[kernel, precision] = numba.njit([signature], **options)(kernel)
        cache.note_compiled(kernel, precision)
    return _compiled[kernel, precision]


class _BeforeCompiling(event.Listener):
    def __init__(self, kernel: Function, may_compile: bool) -> None:
        self._kernel, self._may_compile = kernel, may_compile

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func is self._kernel:
            if not self._may_compile:
                raise cache.NotCached
            _announce()

    def on_end(self, ended: Any) -> None:
        pass


@functools.cache
def _announce() -> None:
    _log.warning("Compiling for this processor. That takes a moment, and is done once.")


@functools.cache
def _type(hint: Any, precision: str) -> Any:
    """Numba's type for an annotation of the forms that `jit.py` describes."""
    if get_origin(hint) is Annotated:
        const, name, shape = _ANNOTATION.findall(get_args(hint)[1])[0]
        dtype = RECORD_TYPES.get(name) or np.dtype(getattr(FORMATS[precision], name, name))
        item = numba.from_dtype(dtype)
        return types.Array(item, shape.count(",") + 1, "C", readonly=bool(const)) if shape else item
    if get_origin(hint) is tuple:
        return types.Array(_type(get_args(hint)[0], precision), 1, "C")
    if get_args(hint):  # a record or None
        return _type(get_args(hint)[0], precision)
    if hint in (int, float, bool):
        return {int: types.int64, float: types.float32, bool: types.boolean}[hint]
    hints = get_type_hints(hint, include_extras=True)
    fields = {name: _type(each, precision) for name, each in hints.items()}
    return internals.RecordType(f"{hint.__name__}_{precision}", fields)


def _register() -> None:
    """Tells Numba of the functions that have been decorated since the last call."""
    for function, is_inlined in jit.KERNELS.items():
        _substitute(function, is_inlined, lambda *_, same=function: same)
    for function, versions in jit.BY_FORMAT.items():
        _substitute(function, True, functools.partial(_version_for, versions))
    for function, on_numbers in jit.ELEMENTWISE.items():
        _substitute(function, True, functools.partial(_elementwise_loop, on_numbers))
    for name, function in inspect.getmembers(primitives, inspect.isfunction):
        if function.__module__ == primitives.__name__ and hasattr(loops, name):
            loop = getattr(loops, name)
            _substitute(function, False, lambda *_, same=loop: same)


def _substitute(function: Function, is_inlined: bool, implementation_for: Function) -> None:
    if function not in _registered:
        _registered.add(function)
        options: Any = _OPTIONS | internals.INNER_OPTIONS | {"forceinline": is_inlined}
        overload(function, options, strict=False)(lambda *kinds: implementation_for(*kinds))


def _version_for(versions: tuple[Function, Function], first: Any, *_: Any) -> Function:
    return versions[0] if isinstance(getattr(first, "dtype", first), types.Float) else versions[1]


def _elementwise_loop(function: Function, *kinds: Any) -> Function:
    """Writes the loop for these arguments, each of which has up to two axes."""
    names = [f"x{number}" for number in range(len(kinds))]
    indices = (("", "[j]", "[t, j]")[getattr(kind, "ndim", 0)] for kind in kinds)
    items = list(map(str.__add__, names, indices))
    inputs, out = items[: len(inspect.signature(function).parameters)], items[-1]
    source = (
        f"def loop({', '.join(names)}):\n"
        f"    for t in range({f'len({names[-1]})' if kinds[-1].ndim == 2 else 1}):\n"
        f"        for j in range({names[-1]}.shape[-1]):\n"
        f"            {out} = function({', '.join(inputs)})\n"
    )
    namespace: dict[str, Any] = {"function": function, "__name__": __name__}
    exec(source, namespace)
    return namespace["loop"]


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)  # the stream comes first
    for path in sys.argv[2:]:
        _load(pkgutil.resolve_name(path), sys.argv[1], may_compile=True)
