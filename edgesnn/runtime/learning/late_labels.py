"""Labels that come after their samples, for frames that are still in the history."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from edgesnn.model import Model
from edgesnn.runtime.learning.replay_buffer import (
    LATE_SEGMENT,
    LIVE_SEGMENT,
    ReplayBuffer,
    close_segment,
    observe,
)


class LateLabels:
    def __init__(self, model: Model, buffer: ReplayBuffer) -> None:
        self._window, self._hop = model.front_end.window, model.front_end.hop
        self._is_image, self._buffer = model.is_image, buffer
        # The first sample and first frame of each recording that the history may still hold.
        self._starts = deque([(0, 0)], maxlen=model.rehearsal.history)

    def start_recording(self, sample: int, frame: int) -> None:
        if (sample, frame) != self._starts[-1]:
            self._starts.append((sample, frame))

    def add(self, label: int, begin: int, end: int) -> None:
        """Learns the samples from number `begin` up to `end` as if they had come labelled."""
        buffer, counters = self._buffer, self._buffer.counters[0]
        clock, current_start = int(counters["clock"]), counters["recording_start"]
        oldest = clock - len(buffer.history)
        for recording_start, frames in self._frames(begin, end, clock):
            counters["recording_start"] = max(recording_start, oldest)
            frames = range(max(frames.start, oldest), frames.stop)
            self._retract(frames, label)
            for frame in frames:
                observe(buffer, LATE_SEGMENT, frame, label)
            close_segment(buffer, LATE_SEGMENT)
        counters["recording_start"] = current_start

    def _frames(self, begin: int, end: int, clock: int) -> Iterator[tuple[int, range]]:
        """For each recording: its first frame, and those of its frames that end in [begin, end)."""
        for (sample, frame), (next_sample, stop) in pairwise([*self._starts, (sys.maxsize, clock)]):
            if self._is_image:  # all of a picture's frames come from its one sample
                if begin <= sample < end:
                    yield frame, range(frame, stop)
                continue
            # A recording shorter than a window has one frame, which ends where it does.
            first_end = min(sample + self._window, next_sample) - 1
            first, after = (frame - (first_end - at) // self._hop for at in (begin, end))
            if frames := range(max(first, frame), min(after, stop)):
                yield frame, frames

    def _retract(self, frames: range, label: int) -> None:
        """Removes the examples of other classes whose middle frame is one of these."""
        buffer, slots = self._buffer, self._buffer.examples.shape[1]
        live = buffer.segments[LIVE_SEGMENT]
        if live["label"] != label and int(live["last"]) in frames:
            close_segment(buffer, LIVE_SEGMENT)
        numbers, middles = buffer.recent_examples.T
        within = middles - np.uint32(frames.start & 0xFFFFFFFF) < len(frames)
        for number in sorted(numbers[within & (numbers > 0)].tolist(), reverse=True):
            group, slot = divmod(number - 1, slots)
            if group != label:  # the class's later examples move down by one
                filled = buffer.filled[group] = buffer.seen[group] = buffer.filled[group] - 1
                buffer.examples[group, slot:filled] = buffer.examples[group, slot + 1 : filled + 1]
                if marks := buffer.marks:
                    marks.fresh[group, slot:] = [*marks.fresh[group, slot + 1 :], 0]
                    marks.stale[group] = 1
                numbers[numbers == number] = 0
                numbers[(numbers > number) & (numbers <= (group + 1) * slots)] -= 1
