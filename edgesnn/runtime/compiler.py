"""Compiles the kernels with Numba, putting the loops in the place of the NumPy primitives."""

from __future__ import annotations

import functools
import hashlib
import inspect
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import overload, register_jitable

from edgesnn.runtime import loops, primitives
from edgesnn.runtime.marking import KERNELS, VERSIONS

_log = logging.getLogger("edgesnn")
_ENTRY_OPTIONS: Any = {"cache": True, "nogil": True, "_nrt": False}
_OPTIONS: Any = {
    "fastmath": {"contract", "reassoc", "nsz"},  # but NaN keeps its meaning: no label
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels never allocate, so array views need no reference counts
}


@functools.cache
def compiled(function: Callable[..., None]) -> Callable[..., None]:
    """Compiled at its first call, and from then on loaded from Numba's cache."""
    sources = _digest_of_sources()

    def entry(*arguments: Any) -> None:
        # Numba's cache watches only this file, but its key includes a closure's variables.
        if sources:
            function(*arguments)

    entry.__qualname__ = entry.__name__ = function.__name__
    return numba.njit(**_ENTRY_OPTIONS)(entry)


@functools.cache
def _digest_of_sources() -> int:
    package = Path(__file__).parent
    files = sorted([*package.rglob("*.py"), *package.with_name("model").glob("*.py")])
    return int(hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:15], 16)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__ == __name__:
            self.announced = True
            _log.warning("Compiling for this processor. That takes a moment, and is done once.")

    def on_end(self, ended: Any) -> None:
        """Only the start is worth a message."""


def _register() -> None:
    for function in KERNELS:
        register_jitable(**_OPTIONS)(function)
    for function, versions in VERSIONS.items():
        _substitute(function, _by_first_type(*versions))
    for name, primitive in inspect.getmembers(primitives, inspect.isfunction):
        if primitive.__module__ == primitives.__name__ and not name.startswith("_"):
            loop = getattr(loops, name)
            _substitute(primitive, _by_first_type(loop, loop))
    event.register("numba:compile", _Announcer())


def _substitute(function: Callable[..., Any], choose: Callable[..., Any]) -> None:
    overload(function, jit_options=_OPTIONS, strict=False)(choose)


def _by_first_type(for_floats: Any, for_integers: Any) -> Callable[..., Any]:
    def choose(*types: Any) -> Any:
        is_float = isinstance(getattr(types[0], "dtype", types[0]), numba.types.Float)
        return for_floats if is_float else for_integers

    return choose


_register()
