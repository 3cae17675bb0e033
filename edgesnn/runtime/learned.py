"""Moves what has been learned out of an arena, and back in."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.state import State, damaged

_COUNTER_LIMITS = {"pending_replays": 2**31, "replayed": 2**62, "random": 2**32}


def capture(arena: Arena, checksum: str, names: tuple[str, ...]) -> State:
    counters = {name: int(arena["counters"][0][name]) for name in _COUNTER_LIMITS}
    tensors = {name: view.copy() for name, view in arena.saved.items()}
    return State(checksum, names, counters, tensors)


def restore(arena: Arena, checksum: str, state: State, source: Path) -> None:
    """Changes nothing unless all of the state fits."""
    if state.bundle != checksum:
        raise EdgeSNNError(
            f"{source}: this state was learned on another bundle. Use that one (an export that "
            f"replaces MODEL keeps it as .MODEL.earlier/{state.bundle[:12]}), or name a new state "
            "file with --state."
        )
    if problem := _misfit(arena, state):
        raise damaged(source, problem)
    for name, view in arena.saved.items():
        view[...] = state.tensors[name]
    arena["recent_examples"].fill(0)
    for name in _COUNTER_LIMITS:
        arena["counters"][0][name] = state.counters[name]


def _misfit(arena: Arena, state: State) -> str | None:
    outputs, settings = arena.model.outputs, arena.model.rehearsal
    for name, view in arena.saved.items():
        tensor = state.tensors.get(name)
        if tensor is None or (tensor.shape, tensor.dtype) != (view.shape, view.dtype):
            return f"{name} is missing or misshapen"
        if name != "example_targets" and not np.isfinite(tensor).all():
            return f"{name} is not finite"
    if state.names[: len(outputs.names)] != outputs.names or len(state.names) > outputs.capacity:
        return "its classes are not the bundle's"
    if len(set(state.names)) < len(state.names):
        return "two of its classes have one name"
    if not 0 <= state.tensors["filled"].min() <= state.tensors["filled"].max() <= settings.slots:
        return "it counts more examples than it holds"
    limits = _COUNTER_LIMITS | {"pending_replays": settings.replays + 1}
    if not all(0 <= state.counters.get(name, -1) < limit for name, limit in limits.items()):
        return "a counter is out of range"
    return None


def confidence_line(arena: Arena, classes: int) -> tuple[float, float]:
    """Slope and intercept: between the frozen and the adapted, by the share of classes shown."""
    decoding = arena.model.decoding
    share = np.count_nonzero(arena["seen"]) / classes
    (slope, intercept), adapted = decoding.frozen_confidence, decoding.adapted_confidence
    return slope + share * (adapted[0] - slope), intercept + share * (adapted[1] - intercept)
