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
    memory: Memory, history: np.ndarray, counters: np.ndarray, which: int, now: int, label: int
) -> None:
    """Takes note of the label, or -1, of frame `now`, which is in the history."""
    run = memory.runs[which]
    # While a recording may yet end, a pause in its labels does not close their run.
    may_end = memory.whole and now - counters[0]["recording_start"] < memory.settle
    if label != run["label"] and (label >= 0 or not may_end):
        close_run(memory, history, counters, which)
    if label < 0:
        return
    if run["label"] < 0:
        run["label"], run["first"] = label, now
        # A fresh run displaces older examples, so that a correction always counts.
        memory.seen[label] = min(memory.seen[label], memory.examples.shape[1] - 1)
    run["last"] = now


@kernel
def harvest(memory: Memory, history: np.ndarray, counters: np.ndarray, which: int) -> None:
    """Cuts an example that ends at the run's newest frame, if one is due."""
    run = memory.runs[which]
    age = run["last"] - run["first"] - memory.settle
    if age >= 0 and age % memory.spacing == 0:
        keep(memory, history, counters, which, run["last"] - memory.span + 1)


@kernel
def close_run(memory: Memory, history: np.ndarray, counters: np.ndarray, which: int) -> None:
    """A run too short to have given an example gives one now, unless another class is in it."""
    run = memory.runs[which]
    if run["label"] < 0:
        return
    length = run["last"] - run["first"] + 1
    follows_another = run["first"] == run["earliest"] > counters[0]["recording_start"]
    if length <= memory.settle and (memory.whole or not follows_another):
        is_utterance = memory.whole and length > memory.span // 4  # as opposed to a mere mark
        keep(
            memory,
            history,
            counters,
            which,
            run["last"] + 1 - (length if is_utterance else memory.span),
        )
    run["label"], run["earliest"] = -1, run["last"] + 1


@kernel
def keep(memory: Memory, history: np.ndarray, counters: np.ndarray, which: int, first: int) -> None:
    """Offers the frames from `first` to the end of the run to its class's reservoir."""
    run = memory.runs[which]
    group, slots = run["label"], memory.examples.shape[1]
    first = max(first, counters[0]["recording_start"], run["last"] + 1 - memory.longest)
    memory.seen[group] = min(memory.seen[group] + 1, slots * _RAREST_ADMISSION)
    slot = int(memory.filled[group])
    if slot < slots:
        memory.filled[group] += 1
    else:
        slot = draw(counters, max(slots, int(memory.seen[group])))
    if slot < slots:
        _cut(memory, history, first, run["last"], group, slot)
        middle = first + (run["last"] - first + 1) // 2
        _note_source(memory.recent_examples, group * slots + slot + 1, middle, counters[0]["clock"])
    if len(memory.run_target):  # a regression; `replay.rehearse` says why it differs
        _cut(memory, history, first, run["last"], group, NEWEST)
        counters[0]["pending_replays"] = min(counters[0]["pending_replays"] + 2, memory.replays)
    elif slot < slots:
        counters[0]["pending_replays"] = memory.replays


@kernel
def _cut(memory: Memory, history: np.ndarray, first: int, last: int, group: int, slot: int) -> None:
    rows = memory.examples.shape[2]
    for row in range(rows):
        frame = first + (2 * row + 1) * (last - first + 1) // (2 * rows)
        p.copy(history[frame % len(history)], memory.examples[group, slot, row])
    p.copy(memory.run_target, memory.example_targets[group, slot])


@kernel
def _note_source(recent: np.ndarray, number: int, middle: int, clock: int) -> None:
    """An entry is an example's number, from 1, and the low 32 bits of its middle frame's.

    The example takes its slot's entry, or else the first free one, or else the oldest.
    """
    chosen, highest = 0, -1
    for index in range(len(recent)):
        rank = (clock - np.int64(recent[index, 1])) & 0xFFFFFFFF
        if recent[index, 0] == number:
            rank = 2**33
        elif recent[index, 0] == 0:
            rank = 2**32
        if rank > highest:
            chosen, highest = index, rank
    if len(recent):
        recent[chosen, 0], recent[chosen, 1] = number, middle & 0xFFFFFFFF
