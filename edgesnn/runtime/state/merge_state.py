"""Merges what has been learned into a new model, for export."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model import FrontEnd, Model, Rehearsal
from edgesnn.runtime.heads import Head
from edgesnn.runtime.memory.arena import Arena


def merge_state(arena: Arena, head: Head, names: tuple[str, ...]) -> Model:
    """A model that starts where this arena is now."""
    model = arena.model
    while len(names) > len(model.outputs.names) and not arena["seen"][len(names) - 1]:
        names = names[:-1]  # added, but never taught
    for index in range(len(model.outputs.names), len(names)):
        if not arena["filled"][index]:
            raise EdgeSNNError(
                f"The added class {names[index]!r} has no stored example, so a bundle could "
                "not keep it. Teach it with `edgesnn adapt` and the default rule."
            )
    return replace(
        model,
        front_end=_with_offset(model.front_end, arena["offset"]),
        network=arena.network(len(names)),
        outputs=replace(model.outputs, names=names, spare=model.outputs.capacity - len(names)),
        decoding=head.merged_decoding(arena, len(names)),
        rehearsal=_with_examples_as_anchors(arena, len(head.loss.group_names(names))),
    )


def _with_offset(front_end: FrontEnd, offset: np.ndarray) -> FrontEnd:
    if not offset.any():
        return front_end
    if front_end.projection is not None:
        offset = offset @ np.linalg.pinv(front_end.projection.astype(np.float64))
    return replace(front_end, mean=(front_end.mean + offset / front_end.scale).astype(np.float32))


def _with_examples_as_anchors(arena: Arena, groups: int) -> Rehearsal:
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
            stored = arena.format.decode_targets(arena["example_targets"][group, slots])
            known = ~np.isnan(stored).any(1)  # a bundle holds no NaN
            targets[group, kept:][known] = stored[known]
            anchors[group, kept:][known] = arena["examples"][group, slots][known]
    return replace(old, anchors=anchors, anchor_targets=targets)
