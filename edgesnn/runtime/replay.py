"""Rehearsal: TESS on remembered examples, one class after another in turn."""

from __future__ import annotations

import numpy as np

from edgesnn.runtime import primitives as p
from edgesnn.runtime.chance import draw
from edgesnn.runtime.examples import NEWEST
from edgesnn.runtime.marking import kernel
from edgesnn.runtime.tess import forward, gather, rest, update
from edgesnn.runtime.views import REPLAY, Memory, Net

_FULL = 256
_LEAST_JITTER = 77  # of the full amount, before any class has been shown
_OLDER_SHARE = 4  # an older reading gets one part in this many of the step size


@kernel
def rehearse(net: Net, memory: Memory, most: int) -> None:
    """Makes up to `most` of the replays that are due.

    For classes, the step size falls with the number that is left. A regression has to track a
    drifting sensor, which old readings would hold back: each new reading is replayed once, and
    then an older one with a smaller step.
    """
    counters, softmax = net.counters[0], net.rule.softmax
    groups = net.rule.outputs if softmax else 1
    anchored = len(memory.anchors) if memory.anchors.shape[1] else 0
    shown = 0
    for group in range(groups):
        if anchored <= group < len(memory.anchors) and not memory.filled[group]:
            return  # nothing would hold this class's ground, so the replays wait for an example
        shown += memory.filled[group] > 0
    # Jitter widens a class's territory, which is fair only as far as the others are there too.
    # Those that are not there hold their ground with the full amount.
    shown_jitter = _LEAST_JITTER + (_FULL - _LEAST_JITTER) * shown // groups

    for _ in range(min(most, counters["pending_replays"])):
        group, newest = (
            counters["replayed"] % groups,
            not softmax and counters["pending_replays"] % 2 == 0,
        )
        filled, has_anchors = int(memory.filled[group]), group < anchored
        jitter = shown_jitter if filled else _FULL
        pace = (
            (counters["pending_replays"], memory.replays)
            if softmax
            else (1, 1 if newest else _OLDER_SHARE)
        )
        if (
            has_anchors
            and not newest
            and (not filled or draw(net.counters, _FULL) < memory.anchor_share)
        ):
            slot = draw(net.counters, memory.anchors.shape[1])
            example, target = memory.anchors[group, slot], memory.anchor_targets[group, slot]
            _replay(net, memory, example, group, target, jitter, pace)
        elif filled:
            slot = NEWEST if newest else draw(net.counters, filled)
            example, target = memory.examples[group, slot], memory.example_targets[group, slot]
            _replay(net, memory, example, group, target, jitter, pace)
        counters["pending_replays"] -= 1
        counters["replayed"] += 1


@kernel
def _replay(
    net: Net,
    memory: Memory,
    example: np.ndarray,
    label: int,
    target: np.ndarray,
    jitter: int,
    pace: tuple[int, int],
) -> None:
    """`pace` is the share of the step size, as a part and a whole."""
    width = len(memory.jitter)
    start = draw(net.counters, len(memory.noise) - width)
    sign = 2 * draw(net.counters, 2) - 1
    p.shake(memory.noise[start : start + width], memory.jitter, sign * jitter, memory.replay_noise)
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
        p.unpack(example, first, memory.steps, memory.replay_noise, net.frames[:count])
        forward(net, REPLAY, count, scores)
        gather(net, scores, targets, 0, first)
        if first + count > memory.warm_up:
            update(net, pace[0], pace[1])
