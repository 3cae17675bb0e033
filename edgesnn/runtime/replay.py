"""Rehearsal: TESS on remembered examples, one class after another in turn."""

from __future__ import annotations

import numpy as np

from edgesnn.runtime import primitives as p
from edgesnn.runtime.chance import draw
from edgesnn.runtime.marking import kernel
from edgesnn.runtime.tess import forward, gather, rest, update
from edgesnn.runtime.views import REPLAY, Memory, Net

_LEAST_JITTER = 77  # 256ths of the full amount, before any class has been shown


@kernel
def rehearse(net: Net, memory: Memory, most: int) -> None:
    """Makes up to `most` of the replays that are due. The step size falls with their number."""
    tally = net.tally[0]
    groups = net.rule.outputs if net.rule.softmax else 1
    shown = 0
    for group in range(groups):
        shown += memory.filled[group] > 0
    # Jitter widens a class's territory, which is fair only as far as the others are there too.
    jitter = _LEAST_JITTER + (256 - _LEAST_JITTER) * shown // groups

    for _ in range(min(most, tally["due"])):
        group = tally["replayed"] % groups
        filled, has_anchors = int(memory.filled[group]), group < len(memory.anchors)
        if has_anchors and (filled == 0 or draw(net.tally, 256) < memory.anchor_share):
            slot = draw(net.tally, memory.anchors.shape[1])
            example, target = memory.anchors[group, slot], memory.anchor_targets[group, slot]
            _replay(net, memory, example, group, target, jitter)
        elif filled:
            slot = draw(net.tally, filled)
            example, target = memory.examples[group, slot], memory.example_targets[group, slot]
            _replay(net, memory, example, group, target, jitter)
        tally["due"] -= 1
        tally["replayed"] += 1


@kernel
def _replay(
    net: Net, memory: Memory, example: np.ndarray, label: int, target: np.ndarray, jitter: int
) -> None:
    width = len(memory.jitter)
    start = draw(net.tally, len(memory.noise) - width)
    sign = 2 * draw(net.tally, 2) - 1
    p.shake(memory.noise[start : start + width], memory.jitter, sign * jitter, memory.replay_shift)
    rest(net, REPLAY)
    for first in range(0, memory.steps, net.rule.block):
        count = min(net.rule.block, memory.steps - first)
        targets, scores = memory.replay_targets[:count], net.rule.errors[:count]
        for t in range(count):
            if first + t < memory.warm_up:
                p.fill(targets[t], net.rule.no_target)
            elif net.rule.softmax:
                p.fill(targets[t], 0)
                targets[t, label] = net.rule.one
            else:
                p.copy(target, targets[t])
        p.unpack(example, first, memory.steps, memory.replay_shift, net.frames[:count])
        forward(net, REPLAY, count, scores)
        gather(net, scores, targets, 0, first)
        if first + count > memory.warm_up:
            update(net, net.tally[0]["due"], memory.replays)
