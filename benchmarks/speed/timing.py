"""Times runners alternately, so that a change in the machine's load affects all of them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

Work = Callable[[], object]
CALLS = {"1": 1, "32": 32, "long": None}  # frames a call; None: all of them in one
_SHORTEST_RUN_S = 0.025


class Case(NamedTuple):
    network: str
    system: str  # a peer, or one of edgesnn's engines
    task: str
    call: str  # a key of CALLS
    precision: str = "float32"
    variant: str = ""  # one of a peer's ways to do the same work


class Runner(NamedTuple):
    case: Case
    prepare: Callable[[int], Work]  # for so many frames, from the start; this is not timed
    min_frames: int  # of one timed run
    max_frames: int
    clock: Callable[[], float] = time.process_time  # on one thread, it ignores other programs

    def seconds(self, frames: int) -> float:
        work = self.prepare(frames)
        started = self.clock()
        work()
        return self.clock() - started

    def run_length(self) -> int:
        """The frames to time. A first, untimed run loads or compiles whatever is needed."""
        frames = self.min_frames
        self.seconds(frames)
        while frames < self.max_frames and self.seconds(frames) < _SHORTEST_RUN_S:
            frames *= 2
        return min(frames, self.max_frames)


Times = dict[Case, float]  # microseconds a frame


def best_times(runners: Sequence[Runner], rounds: int) -> Times:
    lengths = [runner.run_length() for runner in runners]
    best = {runner.case: math.inf for runner in runners}
    for _ in range(rounds):
        for runner, frames in zip(runners, lengths, strict=True):
            best[runner.case] = min(best[runner.case], 1e6 * runner.seconds(frames) / frames)
    return best
