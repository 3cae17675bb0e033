"""Decoders collect a stream's scores over time. These two serve any head without a latency."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from edgesnn.runtime.heads.decisions import Decisions
from edgesnn.runtime.learning.templates import Templates
from edgesnn.runtime.memory.arena import Arena

Names = tuple[str, ...]
Decide = Callable[[np.ndarray, np.ndarray, int, np.ndarray, Names], Decisions]  # `Head.decide`


class Decoder(Protocol):
    def decode(
        self, ends: np.ndarray, scores: np.ndarray, taught: np.ndarray, names: Names
    ) -> Decisions:
        """Takes each frame's last sample, and what `Learner.run` gave. `scores` is scratch."""

    def end_recording(self, last_sample: int, names: Names) -> Decisions | None:
        """Starts afresh."""


class RecordingDecoder:
    """Decides on a recording's mean scores. Where no end comes, it slides a window instead."""

    def __init__(
        self,
        decide: Decide,
        arena: Arena,
        marks_recordings: bool | None,
        templates: Templates | None,
    ) -> None:
        self._decide, self._seen, self._templates = decide, arena["seen"], templates
        self._total, self._recent, self._frames = arena["total"], arena["recent"], 0
        window, longest = len(self._recent), arena.model.decoding.longest_frames
        self._slides_from = {True: np.inf, False: window, None: longest + 1}[marks_recordings]

    def decode(
        self, ends: np.ndarray, scores: np.ndarray, taught: np.ndarray, names: Names
    ) -> Decisions:
        window = len(self._recent)
        ages = self._frames + np.arange(1, len(scores) + 1)
        self._frames += len(scores)
        self._total += scores.sum(0, self._total.dtype)
        joined = np.concatenate([self._recent, scores])
        self._recent[:] = joined[-window:]
        due = np.flatnonzero((ages >= self._slides_from) & (ages % max(1, window // 4) == 0))
        sums = joined[:, : len(names)].cumsum(0, self._total.dtype)
        sums = sums[due + window] - sums[due]
        if self._templates and len(due):
            self._templates.combine_history(sums, window, len(scores) - 1 - due)
        return self._decide(ends[due], sums, window, taught[due], names)

    def end_recording(self, last_sample: int, names: Names) -> Decisions | None:
        if not self._frames:
            return None
        sums, taught = self._total[None, : len(names)], np.count_nonzero(self._seen, keepdims=True)
        if self._templates:
            self._templates.combine_history(sums, self._frames, np.zeros(1, int))
        decisions = self._decide(np.array([last_sample]), sums, self._frames, taught, names)
        self._frames = 0
        self._total.fill(0)
        self._recent.fill(0)
        return decisions


class PictureDecoder:
    """Decides on the weighted mean scores of one picture's frames."""

    def __init__(self, decide: Decide, arena: Arena) -> None:
        steps = arena.model.front_end.encoder.steps
        self._decide = decide
        self._weights = np.array(arena.model.decoding.step_weights or [1.0] * steps)[:, None]

    def decode(
        self, ends: np.ndarray, scores: np.ndarray, taught: np.ndarray, names: Names
    ) -> Decisions:
        steps = len(self._weights)
        by_picture = scores[:, : len(names)].reshape(len(ends), steps, -1)
        return self._decide(
            ends, (by_picture * self._weights).sum(1), steps, taught[::steps], names
        )

    def end_recording(self, last_sample: int, names: Names) -> None:
        return None
