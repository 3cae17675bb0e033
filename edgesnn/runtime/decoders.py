"""From each frame's scores to decisions: at every frame, or once a recording."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edgesnn.model import Model
from edgesnn.runtime import primitives
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.engines import Engine


class Verdicts(NamedTuple):
    """Decisions before they get their names, units and confidences."""

    samples: np.ndarray  # [n]
    evidence: np.ndarray  # [n, outputs] float32
    winners: np.ndarray  # [n]
    margins: np.ndarray  # [n] float32


def ranked(arena: Arena, samples: np.ndarray, totals: np.ndarray, frames: int = 1) -> Verdicts:
    """`totals` are sums of `frames` rows of scores, in the model's number format."""
    winners, margins = np.zeros(len(samples), np.int32), np.zeros(len(samples), totals.dtype)
    if totals.shape[1] > 1:  # a regression may have one output
        primitives.rank(totals, winners, margins)
    decode = arena.encoding.decode
    return Verdicts(samples, decode(totals) / frames, winners, decode(margins) / frames)


class FrameDecoder:
    """For a model with a latency. A regression's answer is a moving average of its scores."""

    def __init__(self, model: Model, arena: Arena, engine: Engine) -> None:
        self._arena, self._evidence, self._judge = arena, arena["evidence"], engine.judge
        self._decay = arena.encoding.factor(model.decoding.decay)
        self._bound = arena.encoding.evidence(model.decoding.bound)
        self._horizon = round(1 / max(1 - model.decoding.decay, 1e-4))
        self._regression, self._frames = model.outputs.regression, 0

    def decode(self, scores: np.ndarray, ends: np.ndarray, outputs: int) -> Verdicts:
        totals = np.empty((len(scores), outputs), scores.dtype)
        if self._regression:
            primitives.smooth(scores, self._evidence, self._frames, self._horizon, totals)
            self._frames += len(scores)
            return ranked(self._arena, ends, totals)
        winners, margins = np.empty(len(scores), np.int32), np.empty(len(scores), scores.dtype)
        evidence, decode = self._evidence[:outputs], self._arena.encoding.decode
        self._judge(scores, evidence, self._decay, self._bound, totals, winners, margins)
        return Verdicts(ends, decode(totals), winners, decode(margins))

    def end_recording(self, last_sample: int, outputs: int) -> Verdicts | None:
        self._evidence.fill(0)
        self._frames = 0
        return None


class RecordingDecoder:
    """Decides on a recording's mean scores. Where no end comes, it slides a window instead."""

    def __init__(self, model: Model, arena: Arena, marked: bool | None) -> None:
        self._arena, self._total, self._recent = arena, arena["total"], arena["recent"]
        window, longest = model.decoding.typical_frames, model.decoding.longest_frames
        self._slides_from = {True: np.inf, False: window, None: longest + 1}[marked]
        self._frames = 0

    def decode(self, scores: np.ndarray, ends: np.ndarray, outputs: int) -> Verdicts:
        window = len(self._recent)
        ages = self._frames + np.arange(1, len(scores) + 1)
        self._frames += len(scores)
        self._total += scores.sum(0, self._total.dtype)
        joined = np.concatenate([self._recent, scores])
        self._recent[:] = joined[-window:]
        due = np.flatnonzero((ages >= self._slides_from) & (ages % max(1, window // 4) == 0))
        sums = joined[:, :outputs].cumsum(0, self._total.dtype)
        return ranked(self._arena, ends[due], sums[due + window] - sums[due], window)

    def end_recording(self, last_sample: int, outputs: int) -> Verdicts | None:
        if not self._frames:
            return None
        samples = np.array([last_sample])
        verdicts = ranked(self._arena, samples, self._total[None, :outputs], self._frames)
        self._frames = 0
        self._total.fill(0)
        self._recent.fill(0)
        return verdicts
