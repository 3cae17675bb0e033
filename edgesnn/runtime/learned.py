"""Moves what has been learned out of an arena, and back in."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model import FrontEnd, Rehearsal
from edgesnn.model.model import Model
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.state import State, damaged

_COUNTER_LIMITS = {"due": 2**31, "replayed": 2**62, "random": 2**32}


def capture(arena: Arena, checksum: str, names: tuple[str, ...]) -> State:
    counters = {name: int(arena["tally"][0][name]) for name in _COUNTER_LIMITS}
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
    for name in _COUNTER_LIMITS:
        arena["tally"][0][name] = state.counters[name]


def _misfit(arena: Arena, state: State) -> str | None:
    outputs, settings = arena.model.outputs, arena.model.rehearsal
    for name, view in arena.saved.items():
        tensor = state.tensors.get(name)
        if tensor is None or (tensor.shape, tensor.dtype) != (view.shape, view.dtype):
            return f"{name} is missing or misshapen"
        if name != "example_targets" and not np.isfinite(tensor).all():
            return f"{name} is not finite"
    if state.names[: len(outputs.names)] != outputs.names or len(state.names) > outputs.slots:
        return "its classes are not the bundle's"
    if len(set(state.names)) < len(state.names):
        return "two of its classes have one name"
    if not 0 <= state.tensors["filled"].min() <= state.tensors["filled"].max() <= settings.slots:
        return "it counts more examples than it holds"
    limits = _COUNTER_LIMITS | {"due": settings.replays + 1}
    if not all(0 <= state.counters.get(name, -1) < limit for name, limit in limits.items()):
        return "a counter is out of range"
    return None


def confidence_line(arena: Arena, classes: int) -> tuple[float, float]:
    """Slope and intercept: between the frozen and the adapted, by the share of classes shown."""
    decoding = arena.model.decoding
    share = np.count_nonzero(arena["offered"]) / classes
    (slope, intercept), adapted = decoding.frozen_confidence, decoding.adapted_confidence
    return slope + share * (adapted[0] - slope), intercept + share * (adapted[1] - intercept)


def built_in(arena: Arena, names: tuple[str, ...]) -> Model:
    """A model that starts where this arena is now."""
    model = arena.model
    while len(names) > len(model.outputs.names) and not arena["offered"][len(names) - 1]:
        names = names[:-1]  # added, but never shown
    for index in range(len(model.outputs.names), len(names)):
        if not arena["filled"][index]:
            raise EdgeSNNError(
                f"The added class {names[index]!r} has no remembered example, so a bundle could "
                "not keep it. Show it to `edgesnn adapt` with the default rule."
            )
    return replace(
        model,
        front_end=_shifted(model.front_end, arena["offset"]),
        network=arena.network(len(names)),
        outputs=replace(model.outputs, names=names, spare=model.outputs.slots - len(names)),
        decoding=replace(model.decoding, frozen_confidence=confidence_line(arena, len(names))),
        rehearsal=_anchored(arena, 1 if model.outputs.regression else len(names)),
    )


def _shifted(front_end: FrontEnd, offset: np.ndarray) -> FrontEnd:
    if not offset.any():
        return front_end
    if front_end.projection is not None:
        offset = offset @ np.linalg.pinv(front_end.projection.astype(np.float64))
    return replace(front_end, mean=(front_end.mean + offset / front_end.scale).astype(np.float32))


def _anchored(arena: Arena, groups: int) -> Rehearsal:
    """The user's examples become the anchors of their classes, so later learning keeps them."""
    old = arena.model.rehearsal
    had = old.anchors.shape[1]
    count = had or int(arena["filled"][:groups].min())  # all classes have anchors, or none does
    anchors = np.zeros((groups, count, *old.anchors.shape[2:]), np.int8)
    targets = np.zeros((groups, count, old.anchor_targets.shape[2]), np.float32)
    pretrained = np.s_[: len(old.anchors), :had]
    anchors[pretrained], targets[pretrained] = old.anchors, old.anchor_targets
    for group, filled in enumerate(arena["filled"][:groups]):
        if filled:
            kept = round(had * old.anchor_share) if group < len(old.anchors) else 0
            slots = np.arange(count - kept) % filled
            remembered = arena.encoding.decode_targets(arena["example_targets"][group, slots])
            known = ~np.isnan(remembered).any(1)  # a bundle holds no NaN
            targets[group, kept:][known] = remembered[known]
            anchors[group, kept:][known] = arena["examples"][group, slots][known]
    return replace(old, anchors=anchors, anchor_targets=targets)
