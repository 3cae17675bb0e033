"""The replay buffer: a fixed number of labelled examples, taken from the stream's history.

A segment is a stretch of frames with one label, and gives examples at regular intervals. Each
class keeps a reservoir sample of its own, so no class can crowd out another.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple

from numpy import int64, ndarray

from edgesnn.runtime.engines import primitives as p
from edgesnn.runtime.engines.jit import Value, inlined, kernel
from edgesnn.runtime.learning.rng import random_below

LIVE_SEGMENT, LATE_SEGMENT = 0, 1  # that of the stream, and that of a label that came late
NEWEST = 0  # among real-valued targets, the slot that always holds the latest example
_RAREST_ADMISSION = 16  # however long a segment lasts, one example in this many is kept


class ExampleTargets(NamedTuple):
    """Real-valued targets. An example of a class needs none, as its group is its label."""

    examples: Annotated[ndarray, "total[groups, slots, targets]"]
    anchors: Annotated[ndarray, "total[groups, anchors, targets]"]
    latest: Annotated[ndarray, "total[targets]"]


class LessonMarks(NamedTuple):
    """For a model with templates, whose replays wait for the end of a lesson."""

    fresh: Annotated[ndarray, "int8[groups, slots]"]  # the examples of this lesson
    stale: Annotated[ndarray, "int8[groups]"]  # the classes whose templates are out of date


class ReplayBuffer(NamedTuple):
    """`edgesnn.model.Rehearsal` describes the settings."""

    examples: Annotated[ndarray, "int8[groups, slots, rows, width]"]
    filled: Annotated[ndarray, "int32[groups]"]  # slots in use
    seen: Annotated[ndarray, "int32[groups]"]  # the reservoir's count
    anchors: Annotated[ndarray, "int8[groups, anchors, rows, width]"]  # from pretraining
    targets: ExampleTargets | None
    marks: LessonMarks | None
    history: Annotated[ndarray, "int8[frames, width]"]
    segments: Annotated[ndarray, "segment[2]"]
    # For late labels: an example's number, from 1, and the low 32 bits of its middle frame's.
    recent_examples: Annotated[ndarray, "uint32[entries, 2]"]
    counters: Annotated[ndarray, "counters[1]"]
    whole_recordings: bool  # an example is a whole recording or labelled interval
    delay: int  # frames into a segment before its first example
    span: int
    longest: int  # frames that an example may cover
    spacing: int
    replays: int


@kernel
def observe(buffer: ReplayBuffer, which: int, frame: int, label: int) -> None:
    """Takes the label, or -1, of a frame in the history. Adds an example if one is due."""
    segment = buffer.segments[which]
    # While a recording may yet end, a pause in its labels does not close their segment.
    age = frame - buffer.counters[0]["recording_start"]
    may_end = buffer.whole_recordings and age < buffer.delay
    if label != segment["label"] and (label >= 0 or not may_end):
        close_segment(buffer, which)
    if label < 0:
        return
    if segment["label"] < 0:
        segment["label"], segment["first"] = label, frame
        # A new segment displaces older examples, so that a correction always counts.
        buffer.seen[label] = min(buffer.seen[label], buffer.examples.shape[1] - 1)
    segment["last"] = frame
    since_first = frame - segment["first"] - buffer.delay
    if since_first >= 0 and since_first % buffer.spacing == 0:
        add_example(buffer, which, frame - buffer.span + 1)


@kernel
def close_segment(buffer: ReplayBuffer, which: int) -> None:
    """A segment too short to have given an example gives one now, if no other class is in it."""
    segment = buffer.segments[which]
    if segment["label"] < 0:
        return
    length = segment["last"] - segment["first"] + 1
    follows_another = (
        segment["first"] == segment["earliest"] > buffer.counters[0]["recording_start"]
    )
    if length <= buffer.delay and (buffer.whole_recordings or not follows_another):
        # A very short label only marks a moment, so it stands for the span that ends there.
        is_whole = buffer.whole_recordings and length > buffer.span // 4
        add_example(buffer, which, segment["last"] + 1 - (length if is_whole else buffer.span))
    segment["label"], segment["earliest"] = -1, segment["last"] + 1


@kernel
def add_example(buffer: ReplayBuffer, which: int, first: int) -> None:
    """Offers the frames from `first` to the end of the segment to its class's reservoir."""
    segment, counters = buffer.segments[which], buffer.counters[0]
    group, last, slots = segment["label"], segment["last"], buffer.examples.shape[1]
    first = max(first, counters["recording_start"], last + 1 - buffer.longest)
    buffer.seen[group] = min(buffer.seen[group] + 1, slots * _RAREST_ADMISSION)
    slot = int(buffer.filled[group])
    if slot < slots:
        buffer.filled[group] += 1
    else:
        slot = random_below(buffer.counters, max(slots, int(buffer.seen[group])))
        if buffer.marks is not None and slot < slots and not buffer.marks.fresh[group, slot]:
            earlier = slots - p.count_nonzero(buffer.marks.fresh[group])
            if earlier <= (slots + 2) // 4:  # these stay, in case the lesson is refused
                return
    if slot < slots:
        _store(buffer, first, last, group, slot)
    if buffer.targets is not None:  # `replay.rehearse` says why these differ
        _store(buffer, first, last, group, NEWEST)
        counters["pending_replays"] = min(counters["pending_replays"] + 2, buffer.replays)
    elif slot < slots:
        middle = first + (last - first + 1) // 2
        _note_source(buffer.recent_examples, group * slots + slot + 1, middle, counters["clock"])
        if buffer.marks is None:
            counters["pending_replays"] = buffer.replays
        else:
            buffer.marks.fresh[group, slot] = buffer.marks.stale[group] = 1


@inlined
def row_frame(row: Value, rows: int, length: Value) -> Value:
    """Which of an example's `length` frames becomes this of its `rows`: the middle of its part."""
    return (2 * row + 1) * length // (2 * rows)


@kernel
def _store(buffer: ReplayBuffer, first: int, last: int, group: int, slot: int) -> None:
    rows = buffer.examples.shape[2]
    for row in range(rows):
        frame = first + row_frame(row, rows, last - first + 1)
        p.copy(buffer.history[frame % len(buffer.history)], buffer.examples[group, slot, row])
    if buffer.targets is not None:
        p.copy(buffer.targets.latest, buffer.targets.examples[group, slot])


@kernel
def _note_source(recent: ndarray, number: int, middle: int, clock: int) -> None:
    """The example takes its slot's entry, or else the first free one, or else the oldest."""
    chosen, highest = 0, -1
    for index in range(len(recent)):
        rank = (clock - int(int64(recent[index, 1]))) & 0xFFFFFFFF
        if recent[index, 0] == number:
            rank = 2**33
        elif recent[index, 0] == 0:
            rank = 2**32
        if rank > highest:
            chosen, highest = index, rank
    recent[chosen, 0], recent[chosen, 1] = number, middle & 0xFFFFFFFF
