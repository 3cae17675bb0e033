"""Spares Numba the machine code of functions that only other compiled functions call.

Numba optimises and assembles each function together with all that it calls, and so does the
innermost loops over again at every level. Here they wait, as LLVM's text, for their entry point.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from edgesnn.runtime.marking import KERNELS

_NEWEST_TESTED = (0, 68)  # this overrides private methods, so a later Numba takes its own way


class _Unassembled(JITCodeLibrary):
    codegen: Any = SimpleNamespace(set_env=lambda name, environment: None)

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Unoptimised(_Unassembled):
    def _optimize_final_module(self) -> None:
        """The entry point's library does it."""


class _InnerCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        # Loops come out faster if they have been optimised on their own first.
        has_loops = function.__module__.startswith(__package__) and not KERNELS.get(function)
        library = _Unassembled if has_loops else _Unoptimised
        self.state.library = library(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


INNER_COMPILER = _InnerCompiler if numba.version_info.short <= _NEWEST_TESTED else Compiler
