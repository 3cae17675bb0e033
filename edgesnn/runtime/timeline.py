"""Finds the frames that past samples went into, across the boundaries of recordings."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

from edgesnn.model import Model


class Timeline:
    def __init__(self, model: Model) -> None:
        self._window, self._hop = model.front_end.window, model.front_end.hop
        self._still = model.is_image
        # The first sample and first frame of each recording that the history may still hold.
        self._starts = deque([(0, 0)], maxlen=model.rehearsal.history)

    def start_recording(self, sample: int, frame: int) -> None:
        if (sample, frame) != self._starts[-1]:
            self._starts.append((sample, frame))

    def frames(self, begin: int, end: int, clock: int) -> Iterator[tuple[int, range]]:
        """For each recording: its first frame, and those of its frames that end in [begin, end)."""
        for (sample, frame), (next_sample, stop) in pairwise([*self._starts, (sys.maxsize, clock)]):
            if self._still:  # all of a picture's frames come from its one sample
                if begin <= sample < end:
                    yield frame, range(frame, stop)
                continue
            # A recording shorter than a window has one frame, which ends where it does.
            first_end = min(sample + self._window, next_sample) - 1
            first, after = (frame - (first_end - at) // self._hop for at in (begin, end))
            if frames := range(max(first, frame), min(after, stop)):
                yield frame, frames
