"""The passes over a stream's frames: the engines' entry points.

Blocks are counted from the start of the stream, so a caller's chunks do not change the outcome.
Each frame's scores are made before anything is learned from it.
"""

from __future__ import annotations

import numpy as np

from edgesnn.runtime import primitives as p
from edgesnn.runtime.examples import LIVE_RUN, harvest, observe
from edgesnn.runtime.marking import kernel
from edgesnn.runtime.replay import rehearse
from edgesnn.runtime.tess import forward, gather, update
from edgesnn.runtime.views import LIVE, Express, Judge, Memory, Net


@kernel
def _advance(net: Net, frames: np.ndarray, scores: np.ndarray) -> None:
    count = len(frames)
    admitted = net.frames[:count]
    p.admit(frames, net.offset, admitted)
    if len(net.history):
        p.remember(admitted, net.history, net.clock[0])
    if not p.try_tape(net, scores):
        forward(net, LIVE, count, scores)
    net.clock[0] += count
    if len(net.frame_counts):
        p.count_active(admitted, net.frame_counts)
        for layer in net.layers:
            p.count_active(layer.spikes[1 : count + 1], layer.spike_counts)
            p.count_active(layer.outputs[:count], layer.output_counts)


@kernel
def infer(net: Net, frames: np.ndarray, scores: np.ndarray) -> bool:
    """If a frame is not finite, it does nothing and returns False."""
    if p.has_gap(frames):
        return False
    span = len(net.frames)
    while len(frames) > span:
        _advance(net, frames[:span], scores[:span])
        frames, scores = frames[span:], scores[span:]
    if len(frames):
        _advance(net, frames, scores)
    return True


@kernel
def learn_online(net: Net, frames: np.ndarray, targets: np.ndarray, scores: np.ndarray) -> None:
    """TESS on every frame, in the stream's order."""
    counters, block, start = net.counters[0], net.rule.block, 0
    while start < len(frames):
        row, age = counters["clock"] % block, counters["clock"] - counters["recording_start"]
        stop = min(start + block - row, len(frames))
        _advance(net, frames[start:stop], scores[start:stop])
        gather(net, scores[start:stop], targets[start:stop], row, age)
        if counters["clock"] % block == 0:
            update(net, 1, 1)
        start = stop


@kernel
def learn_by_rehearsal(
    net: Net,
    memory: Memory,
    frames: np.ndarray,
    labels: np.ndarray,
    targets: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Keeps examples of the labelled frames, and makes a few replays after each block."""
    counters, block, start = net.counters[0], net.rule.block, 0
    while start < len(frames):
        stop = min(start + block - counters["clock"] % block, len(frames))
        _advance(net, frames[start:stop], scores[start:stop])
        for t in range(start, stop):
            observe(
                memory, net.history, net.counters, LIVE_RUN, counters["clock"] - stop + t, labels[t]
            )
            if labels[t] >= 0:
                p.copy(targets[t], memory.run_target)
                harvest(memory, net.history, net.counters, LIVE_RUN)
        if (
            counters["clock"] % (block * memory.blocks_per_replay) == 0
            and counters["pending_replays"]
        ):
            rehearse(net, memory, memory.replays_per_block)
        start = stop


@kernel
def judge(by: Judge, scores: np.ndarray, winners: np.ndarray, margins: np.ndarray) -> None:
    span = len(by.totals)
    for start in range(0, len(scores), span):
        stop = min(start + span, len(scores))
        totals = by.totals[: stop - start]
        p.weigh(scores[start:stop], by.evidence, by.decay, by.bound, totals)
        p.rank(totals, by.unit, winners[start:stop], margins[start:stop])


@kernel
def answer(
    way: Express,
    samples: np.ndarray,
    first: int,
    numbers: np.ndarray,
    winners: np.ndarray,
    margins: np.ndarray,
    confidences: np.ndarray,
) -> bool:
    """Samples to decisions in one call. If there is a gap, it does nothing and returns False."""
    if p.has_gap(samples):
        return False
    span = len(way.frames)
    for start in range(0, len(samples), span):
        stop = min(start + span, len(samples))
        frames, scores = way.frames[: stop - start], way.scores[: stop - start]
        p.standardise(samples[start:stop], way.mean, way.scale, frames)
        _advance(way.net, frames, scores)
        judge(way.judge, scores, winners[start:stop], margins[start:stop])
    p.number(first, numbers)
    p.confide(margins, way.line[0], way.line[1], confidences)
    p.copy(samples[-1], way.last_valid)
    return True
