"""Chooses which labelled frames the rehearsal memory keeps.

A run is a stretch of frames with one label. Examples are cut from the history as a run goes on,
and each class has a reservoir of its own, so no class can crowd out another.
"""

from __future__ import annotations

import numpy as np

from edgesnn.runtime import primitives as p
from edgesnn.runtime.chance import draw
from edgesnn.runtime.marking import kernel
from edgesnn.runtime.views import Memory

LIVE_RUN, LATE_RUN = 0, 1
NEWEST = 0  # the slot that always holds a regression's latest example
_RAREST_ADMISSION = 16  # however long a run lasts, one example in this many is kept


@kernel
def observe(
    memory: Memory, history: np.ndarray, tally: np.ndarray, which: int, now: int, label: int
) -> None:
    """Takes note of the label, or -1, of frame `now`, which is in the history."""
    run = memory.runs[which]
    # While a recording may yet end, a pause in its labels does not close their run.
    may_end = memory.whole and now - tally[0]["recording_start"] < memory.settle
    if label != run["label"] and (label >= 0 or not may_end):
        close_run(memory, history, tally, which)
    if label < 0:
        return
    if run["label"] < 0:
        run["label"], run["first"] = label, now
        # A fresh run displaces older examples, so that a correction always counts.
        memory.offered[label] = min(memory.offered[label], memory.examples.shape[1] - 1)
    run["last"] = now


@kernel
def harvest(memory: Memory, history: np.ndarray, tally: np.ndarray, which: int) -> None:
    """Cuts an example that ends at the run's newest frame, if one is due."""
    run = memory.runs[which]
    age = run["last"] - run["first"] - memory.settle
    if age >= 0 and age % memory.spacing == 0:
        keep(memory, history, tally, which, run["last"] - memory.span + 1)


@kernel
def close_run(memory: Memory, history: np.ndarray, tally: np.ndarray, which: int) -> None:
    """A run too short to have given an example gives one now, unless another class is in it."""
    run = memory.runs[which]
    if run["label"] < 0:
        return
    length = run["last"] - run["first"] + 1
    follows_another = run["first"] == run["earliest"] > tally[0]["recording_start"]
    if length <= memory.settle and (memory.whole or not follows_another):
        is_utterance = memory.whole and length > memory.span // 4  # as opposed to a mere mark
        keep(
            memory,
            history,
            tally,
            which,
            run["last"] + 1 - (length if is_utterance else memory.span),
        )
    run["label"], run["earliest"] = -1, run["last"] + 1


@kernel
def keep(memory: Memory, history: np.ndarray, tally: np.ndarray, which: int, first: int) -> None:
    """Offers the frames from `first` to the end of the run to its class's reservoir."""
    run = memory.runs[which]
    group, slots = run["label"], memory.examples.shape[1]
    first = max(first, tally[0]["recording_start"], run["last"] + 1 - memory.longest)
    memory.offered[group] = min(memory.offered[group] + 1, slots * _RAREST_ADMISSION)
    slot = int(memory.filled[group])
    if slot < slots:
        memory.filled[group] += 1
    else:
        slot = draw(tally, max(slots, int(memory.offered[group])))
    if slot < slots:
        _cut(memory, history, first, run["last"], group, slot)
    if len(memory.run_target):  # a regression; `replay.rehearse` says why it differs
        _cut(memory, history, first, run["last"], group, NEWEST)
        tally[0]["due"] = min(tally[0]["due"] + 2, memory.replays)
    elif slot < slots:
        tally[0]["due"] = memory.replays


@kernel
def _cut(memory: Memory, history: np.ndarray, first: int, last: int, group: int, slot: int) -> None:
    rows = memory.examples.shape[2]
    for row in range(rows):
        frame = first + (2 * row + 1) * (last - first + 1) // (2 * rows)
        p.copy(history[frame % len(history)], memory.examples[group, slot, row])
    p.copy(memory.run_target, memory.example_targets[group, slot])
