"""Compiles while a stream runs on NumPy, and then changes its engine over.

Another process compiles into the cache. A thread would hold the GIL for much of that time.
"""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import threading
import weakref
from typing import TYPE_CHECKING

from edgesnn.runtime.engines import cache
from edgesnn.runtime.engines.jit import Function

if TYPE_CHECKING:
    from edgesnn.runtime.engines.engine import Engine

_DELAY_S, _POLL_S = 2.0, 0.1  # a runtime that is used for less than the delay starts no process
_COMPILER = "edgesnn.runtime.engines.compiled.compiler"
_log = logging.getLogger("edgesnn")
_one_compiler = threading.Lock()


def compile_in_background(engine: Engine, precision: str, kernels: list[Function]) -> None:
    """It stops when the engine is discarded, or the program ends."""
    paths = [f"{kernel.__module__}:{kernel.__name__}" for kernel in kernels]
    command, stop = [sys.executable, "-m", _COMPILER, precision, *paths], threading.Event()
    arguments = (weakref.ref(engine), command, stop)
    thread = threading.Thread(target=_compile, args=arguments, daemon=True)
    thread.start()
    weakref.finalize(engine, stop.set)
    weakref.finalize(thread, _join, weakref.ref(thread), stop)


def _compile(engine: weakref.ref[Engine], command: list[str], stop: threading.Event) -> None:
    if stop.wait(_DELAY_S):
        return
    with _one_compiler:
        has_python = sys.executable and not hasattr(sys, "frozen")  # or the app would start again
        if has_python and cache.is_writable() and not stop.is_set():
            _run_until(stop, command)
    if not stop.is_set() and (waiting := engine()) and not waiting.try_numba(may_compile=False):
        _log.warning(f"Nothing could be compiled into {cache.folder()}, so NumPy goes on.")


def _run_until(stop: threading.Event, command: list[str]) -> None:
    same_packages = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=quiet, stdout=quiet, stderr=quiet, env=same_packages
    ) as process:
        while process.poll() is None:
            if stop.wait(_POLL_S):
                process.kill()
                return


def _join(thread: weakref.ref[threading.Thread], stop: threading.Event) -> None:
    """At the program's end, so that neither the process nor a half-loaded kernel is left."""
    stop.set()
    if running := thread():
        running.join()
