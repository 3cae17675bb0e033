"""Runs kernels as they are, on NumPy, or compiled by Numba.

Both work on the same arrays, so a stream can start on NumPy and change over between two calls.
"""

from __future__ import annotations

import functools
import importlib.util
import logging
import threading
from typing import Any

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.model import Model
from edgesnn.runtime.engines import cache
from edgesnn.runtime.engines.jit import Function

ENGINES = ("auto", "numpy", "numba")
# Rough costs in seconds. Only their ratios matter, so they hold on slower machines too.
_LOADING, _COMPILING = 0.45, 10.0  # of Numba
_LAYER_STEP, _NEURON_STEP, _SYNAPSE_STEP = 5e-6, 4e-9, 3e-11  # what Numba saves on a frame
_log = logging.getLogger("edgesnn")
_changing_over = threading.RLock()


class BoundKernel:
    """`run` calls the kernel with its records, and the further arguments that it is given."""

    def __init__(self, kernel: Function, records: tuple[Any, ...]) -> None:
        self.kernel, self.records = kernel, records
        self.run: Function = functools.partial(kernel, *records)

    def __reduce__(self) -> tuple[Any, ...]:
        return BoundKernel, (self.kernel, self.records)


class Engine:
    """Bind the kernels first, and then call `start`."""

    def __init__(self, model: Model) -> None:
        self.name, self._model = "numpy", model
        self._kernels: dict[Function, BoundKernel] = {}

    def bind(self, kernel: Function, *records: Any) -> BoundKernel:
        """This replaces the kernel's earlier binding."""
        with _changing_over:
            bound = self._kernels[kernel] = BoundKernel(kernel, records)
            if self.name == "numba":
                self._change_over(may_compile=True)
        return bound

    def start(self, choice: str, work: float | None) -> None:
        """`work` is the job's size, in frames to infer, or None for a stream of unknown length."""
        check_choice("engine", choice, ENGINES)
        self._choice = choice, work
        if choice == "numba":
            require_numba()
            try:
                self._change_over(may_compile=True)
            except Exception as error:
                raise EdgeSNNError(f"The numba engine does not work here: {error}") from error
        elif choice == "auto" and importlib.util.find_spec("numba"):
            self._choose(None if work is None else work * self._seconds_saved_a_frame())

    def _choose(self, saved: float | None) -> None:
        """Takes Numba if it saves more seconds than it needs to start."""
        if saved is not None and saved < _LOADING:
            return
        precision, may_compile = self._model.precision, saved is not None and saved > _COMPILING
        is_cached = all(cache.was_compiled(kernel, precision) for kernel in self._kernels)
        is_settled = (is_cached or may_compile) and self.try_numba(may_compile)
        if not is_settled and saved is None:
            from edgesnn.runtime.engines.background import compile_in_background

            compile_in_background(self, precision, list(self._kernels))

    def try_numba(self, may_compile: bool) -> bool:
        """False if the kernels would have to be compiled first. If Numba fails, NumPy goes on."""
        try:
            self._change_over(may_compile)
        except cache.NotCached:
            return False
        except Exception as error:
            _log.warning(f"Numba does not work here, so NumPy runs: {error}")
        return True

    def _change_over(self, may_compile: bool) -> None:
        from edgesnn.runtime.engines.compiled import compiler

        with _changing_over:
            compiled = {
                bound: compiler.bind(kernel, bound.records, self._model.precision, may_compile)
                for kernel, bound in self._kernels.items()
            }
            for bound, run in compiled.items():
                bound.run = run
            self.name = "numba"

    def _seconds_saved_a_frame(self) -> float:
        layers, is_int8 = self._model.network.layers, self._model.precision == "int8"
        saved = (
            _LAYER_STEP + x.neurons * (_NEURON_STEP + x.fan_in * _SYNAPSE_STEP) for x in layers
        )
        return sum(saved) * (2 if is_int8 else 1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy's kernels are on NumPy, until it has made the original's choice."""
        vars(self).update(state, name="numpy")
        self.start(*self._choice)


def require_numba() -> None:
    if not importlib.util.find_spec("numba"):
        raise EdgeSNNError("The numba engine needs edgesnn's `fast` extra: pip install numba")
