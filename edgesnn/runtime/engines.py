"""The two ways to run the kernels: as they are, on NumPy, or compiled by Numba."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import NamedTuple

from edgesnn.errors import EdgeSNNError
from edgesnn.runtime import passes, replay

ENGINES = ("auto", "numpy", "numba")
# Starting Numba from its cache takes about as long as NumPy needs for this many layer steps.
_BREAK_EVEN_STEPS = 60_000


class Engine(NamedTuple):
    name: str
    infer: Callable[..., None] = passes.infer
    learn_online: Callable[..., None] = passes.learn_online
    learn_by_rehearsal: Callable[..., None] = passes.learn_by_rehearsal
    rehearse: Callable[..., None] = replay.rehearse
    judge: Callable[..., None] = passes.judge


def choose_engine(name: str, layer_steps: float | None = None) -> Engine:
    """`auto` takes Numba if it is installed, unless the work is known to be small."""
    if name not in ENGINES:
        raise EdgeSNNError(f"The engine must be one of {', '.join(ENGINES)}, not {name!r}.")
    small = layer_steps is not None and layer_steps < _BREAK_EVEN_STEPS
    if name == "numpy" or (name == "auto" and (small or not numba_is_installed())):
        return Engine("numpy")
    if not numba_is_installed():
        raise EdgeSNNError("The numba engine needs edgesnn's `fast` extra: pip install numba")
    from edgesnn.runtime.compiler import compiled

    return Engine("numba", *map(compiled, Engine("numpy")[1:]))


def numba_is_installed() -> bool:
    return importlib.util.find_spec("numba") is not None
