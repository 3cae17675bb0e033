"""Times runners in turn, so that a slow spell of the machine falls on all of them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

Work = Callable[[], object]
CALLS = {"1": 1, "32": 32, "long": None}  # frames a call; None: all of them in one
_TURN_S = 0.025


class Label(NamedTuple):
    network: str
    who: str  # a peer, or one of edgesnn's engines
    task: str
    call: str  # a key of CALLS
    precision: str = "float32"
    form: str = ""  # one of a peer's ways to do the same work


class Runner(NamedTuple):
    label: Label
    prepare: Callable[[int], Work]  # for so many frames, from the start; this is not timed
    least: int  # frames in a turn, which doubles from here
    most: int
    clock: Callable[[], float] = time.process_time  # on one thread, it ignores other programs

    def seconds(self, frames: int) -> float:
        work = self.prepare(frames)
        started = self.clock()
        work()
        return self.clock() - started

    def turn(self) -> int:
        """How many frames fill a turn. A first run loads or compiles whatever is needed."""
        frames = self.least
        self.seconds(frames)
        while frames < self.most and self.seconds(frames) < _TURN_S:
            frames *= 2
        return min(frames, self.most)


Times = dict[Label, float]  # microseconds a frame


def race(runners: Sequence[Runner], rounds: int) -> Times:
    turns = [runner.turn() for runner in runners]
    best = {runner.label: math.inf for runner in runners}
    for _ in range(rounds):
        for runner, frames in zip(runners, turns, strict=True):
            best[runner.label] = min(best[runner.label], 1e6 * runner.seconds(frames) / frames)
    return best
