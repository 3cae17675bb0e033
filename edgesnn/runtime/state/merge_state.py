"""Merges what has been learned into a new model, for export."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model import FrontEnd, Matching, Model, Rehearsal
from edgesnn.runtime.heads import Head
from edgesnn.runtime.learning.templates import CURRENT, are_used
from edgesnn.runtime.memory.arena import Arena

# A bundle gets only means of a user's examples, so that it holds no recording.
_FEWEST_EXAMPLES, _USUAL_EXAMPLES = 3, 8


def merge_state(arena: Arena, head: Head, names: tuple[str, ...]) -> Model:
    """A model that starts where this arena is now."""
    model = arena.model
    while len(names) > len(model.outputs.names) and not arena["seen"][len(names) - 1]:
        names = names[:-1]  # added, but never taught
    for index in range(len(model.outputs.names), len(names)):
        if arena["filled"][index] < _FEWEST_EXAMPLES:
            raise EdgeSNNError(
                f"The added class {names[index]!r} has fewer than {_FEWEST_EXAMPLES} stored "
                "examples, and a bundle holds only means of several. Teach it with `edgesnn "
                "adapt` and the default rule."
            )
    return replace(
        model,
        front_end=_with_offset(model.front_end, arena["offset"]),
        network=arena.network(len(names)),
        outputs=replace(model.outputs, names=names, spare=model.outputs.capacity - len(names)),
        decoding=head.merged_decoding(arena, len(names)),
        rehearsal=_with_examples_as_anchors(arena, len(head.loss.group_names(names))),
        matching=model.matching and _with_templates(model.matching, arena, len(names)),
    )


def _with_offset(front_end: FrontEnd, offset: np.ndarray) -> FrontEnd:
    if not offset.any():
        return front_end
    if front_end.projection is not None:
        offset = offset @ np.linalg.pinv(front_end.projection.astype(np.float64))
    return replace(front_end, mean=(front_end.mean + offset / front_end.scale).astype(np.float32))


def _with_examples_as_anchors(arena: Arena, groups: int) -> Rehearsal:
    """Means of the user's examples become anchors, so that later learning keeps them."""
    old, means = arena.model.rehearsal, [_mean_examples(arena, each) for each in range(groups)]
    had = old.anchors.shape[1]
    count = had or min(len(frames) for frames, _ in means)  # all classes have anchors, or none
    anchors = np.zeros((groups, count, *old.anchors.shape[2:]), np.int8)
    targets = np.zeros((groups, count, old.anchor_targets.shape[2]), np.float32)
    pretrained = np.s_[: len(old.anchors), :had]
    anchors[pretrained], targets[pretrained] = old.anchors, old.anchor_targets
    for group, (frames, values) in enumerate(means):
        if frames:
            kept = round(had * old.anchor_share) if group < len(old.anchors) else 0
            for slot in range(kept, count):
                anchors[group, slot] = frames[slot % len(frames)]
                targets[group, slot] = values[slot % len(frames)]
    return replace(old, anchors=anchors, anchor_targets=targets)


def _mean_examples(arena: Arena, group: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Means of a group's examples, several at a time, and of their targets."""
    targets = arena.format.decode_targets(arena["example_targets"][group, : arena["filled"][group]])
    complete = np.flatnonzero(~np.isnan(targets).any(1))  # a bundle holds no NaN
    if len(complete) < _FEWEST_EXAMPLES:
        return [], []
    sets = np.array_split(complete, max(1, len(complete) // _USUAL_EXAMPLES))
    frames = [np.rint(arena["examples"][group, at].mean(0)) for at in sets]
    return frames, [targets[at].mean(0) for at in sets]


def _with_templates(matching: Matching, arena: Arena, classes: int) -> Matching | None:
    """Each template becomes one more prototype of its class.

    A tracked one does not, as it may be the embedding of a single recording.
    """
    if not are_used(arena["filled"], arena["seen"]):
        return None
    old, logs = matching.prototypes, matching.log_shares
    templates = arena["templates"][:classes, CURRENT]
    prototypes = templates[:, None].repeat(old.shape[1] + 1, 1)
    prototypes[: len(old), :-1] = old
    too_few = np.flatnonzero(arena["template_sizes"][: len(old), CURRENT] < _FEWEST_EXAMPLES)
    prototypes[too_few, -1] = old[too_few, 0]
    if logs is not None:
        logs = np.pad(logs, (0, classes - len(logs)), "mean")
    return replace(matching, prototypes=prototypes, log_shares=logs)
