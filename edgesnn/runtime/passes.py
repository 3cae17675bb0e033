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
from edgesnn.runtime.views import LIVE, Memory, Net, Value


@kernel
def _advance(net: Net, frames: np.ndarray, scores: np.ndarray) -> None:
    count, tally = len(frames), net.tally[0]
    p.admit(frames, net.offset, net.frames[:count])
    if len(net.history):
        p.remember(net.frames[:count], net.history, tally["clock"])
    forward(net, LIVE, count, scores)
    tally["clock"] += count


@kernel
def infer(net: Net, frames: np.ndarray, scores: np.ndarray) -> None:
    span = len(net.frames)
    for start in range(0, len(frames), span):
        _advance(net, frames[start : start + span], scores[start : start + span])


@kernel
def learn_online(net: Net, frames: np.ndarray, targets: np.ndarray, scores: np.ndarray) -> None:
    """TESS on every frame, in the stream's order."""
    tally, block, start = net.tally[0], net.rule.block, 0
    while start < len(frames):
        row, age = tally["clock"] % block, tally["clock"] - tally["recording_start"]
        stop = min(start + block - row, len(frames))
        _advance(net, frames[start:stop], scores[start:stop])
        gather(net, scores[start:stop], targets[start:stop], row, age)
        if tally["clock"] % block == 0:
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
    tally, block, start = net.tally[0], net.rule.block, 0
    while start < len(frames):
        stop = min(start + block - tally["clock"] % block, len(frames))
        _advance(net, frames[start:stop], scores[start:stop])
        for t in range(start, stop):
            observe(memory, net.history, net.tally, LIVE_RUN, tally["clock"] - stop + t, labels[t])
            if labels[t] >= 0:
                p.copy(targets[t], memory.run_target)
                harvest(memory, net.history, net.tally, LIVE_RUN)
        if tally["clock"] % block == 0 and tally["due"]:
            rehearse(net, memory, memory.replays_per_block)
        start = stop


@kernel
def judge(
    scores: np.ndarray,
    evidence: np.ndarray,
    decay: Value,
    bound: Value,
    totals: np.ndarray,
    winners: np.ndarray,
    margins: np.ndarray,
) -> None:
    p.weigh(scores, evidence, decay, bound, totals)
    p.rank(totals, winners, margins)
