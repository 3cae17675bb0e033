"""The two ways to run the kernels: as they are, on NumPy, or compiled by Numba."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.model import Model
from edgesnn.runtime import passes, replay

ENGINES = ("auto", "numpy", "numba")
# Rough costs in seconds. Only their ratios matter, so they hold on slower machines too.
_LOADING, _COMPILING = 0.45, 10.0  # of Numba
_LAYER_STEP, _NEURON_STEP, _SYNAPSE_STEP = 5e-6, 4e-9, 3e-11  # what Numba saves on a frame
_LEARNING = 5  # times the cost of inferring a frame
_ENTRY_POINTS = {None: ["infer", "answer"], "rehearsal": ["learn_by_rehearsal"]}


class Engine(NamedTuple):
    name: str
    pin: Callable[[Any], Any] = lambda record: record  # a record of `views`, as the others take it
    infer: Callable[..., bool] = passes.infer
    learn_online: Callable[..., None] = passes.learn_online
    learn_by_rehearsal: Callable[..., None] = passes.learn_by_rehearsal
    rehearse: Callable[..., None] = replay.rehearse
    judge: Callable[..., None] = passes.judge
    answer: Callable[..., bool] = passes.answer


def choose_engine(name: str) -> Engine:
    """`auto` takes Numba if it is installed."""
    check_choice("engine", name, ENGINES)
    if name == "numpy" or (name == "auto" and not numba_is_installed()):
        return Engine("numpy")
    if not numba_is_installed():
        raise EdgeSNNError("The numba engine needs edgesnn's `fast` extra: pip install numba")
    from edgesnn.runtime.compiled.compiler import compiled
    from edgesnn.runtime.compiled.pinning import Pinned

    return Engine("numba", Pinned, *map(compiled, Engine("numpy")[2:]))


def numba_pays(model: Model, samples: int, rule: str | None) -> bool:
    """Whether it saves more on these samples than it takes to start. `rule` is None to infer."""
    frames = samples * model.front_end.encoder.steps / model.front_end.hop
    if rule == "rehearsal":
        frames += model.rehearsal.replays * model.rehearsal.steps
    each = sum(
        _LAYER_STEP + layer.neurons * (_NEURON_STEP + layer.fan_in * _SYNAPSE_STEP)
        for layer in model.network.layers
    )
    saved = frames * each * (_LEARNING if rule else 1) * (2 if model.precision == "int8" else 1)
    if saved < _LOADING:
        return False
    from edgesnn.runtime.compiled.cache import is_cached

    return saved > _COMPILING or any(map(is_cached, _ENTRY_POINTS.get(rule, ["learn_online"])))


def numba_is_installed() -> bool:
    return importlib.util.find_spec("numba") is not None
