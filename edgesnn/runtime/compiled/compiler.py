"""Compiles the kernels with Numba, putting the loops in the place of the NumPy primitives."""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event
from numba.extending import overload, register_jitable

from edgesnn.runtime import primitives
from edgesnn.runtime.compiled import loops
from edgesnn.runtime.compiled.cache import cache_folder
from edgesnn.runtime.compiled.inner import INNER_COMPILER
from edgesnn.runtime.marking import KERNELS, VERSIONS

_log = logging.getLogger("edgesnn")
_OPTIONS: Any = {
    "fastmath": {"contract", "reassoc", "nsz"},  # but NaN keeps its meaning: no label
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels never allocate, so array views need no reference counts
}
_INNER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": INNER_COMPILER}


@functools.cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled at its first call, and from then on loaded from the cache."""
    entry: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(cache_folder())
    with contextlib.suppress(RuntimeError):  # nowhere to write, so each run compiles
        entry.enable_caching()
    config.CACHE_DIR = users_folder
    return entry


class _Announcer(event.Listener):
    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].py_func in KERNELS:
            self.announced = True
            _log.warning("Compiling for this processor. That takes a moment, and is done once.")

    def on_end(self, ended: Any) -> None:
        """Only the start is worth a message."""


def _register() -> None:
    for function, is_inlined in KERNELS.items():
        register_jitable(forceinline=is_inlined, **_INNER_OPTIONS)(function)
    for function, versions in VERSIONS.items():
        _substitute(function, *versions, is_inlined=True)
    for name, primitive in inspect.getmembers(primitives, inspect.isfunction):
        if primitive.__module__ == primitives.__name__ and not name.startswith("_"):
            _substitute(primitive, getattr(loops, name), getattr(loops, name), is_inlined=False)
    event.register("numba:compile", _Announcer())


def _substitute(function: Any, for_floats: Any, for_integers: Any, *, is_inlined: bool) -> None:
    def by_first_type(*types: Any) -> Any:
        is_float = isinstance(getattr(types[0], "dtype", types[0]), numba.types.Float)
        return for_floats if is_float else for_integers

    options = _INNER_OPTIONS | {"forceinline": is_inlined}
    overload(function, jit_options=options, strict=False)(by_first_type)


_register()
