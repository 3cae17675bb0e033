"""From each frame's scores to decisions: at every frame, or once a recording or picture."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from edgesnn.model import Model
from edgesnn.runtime import primitives
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.engines import Engine
from edgesnn.runtime.views import Judge

_JUDGED_AT_ONCE = 256  # frames


class Verdicts(NamedTuple):
    """Decisions before they get their names, units and confidences."""

    samples: np.ndarray  # [n]
    winners: np.ndarray  # [n]
    margins: np.ndarray  # [n] float32
    values: np.ndarray | None = None  # [n, targets] float32, in a regression


def ranked(arena: Arena, samples: np.ndarray, totals: np.ndarray, frames: int = 1) -> Verdicts:
    """`totals` are sums of `frames` rows of scores, in the model's number format."""
    winners, margins = np.zeros(len(samples), np.int32), np.zeros(len(samples), np.float32)
    if arena.model.outputs.regression:
        return Verdicts(samples, winners, margins, arena.encoding.decode(totals) / frames)
    if totals.shape[1] > 1:
        primitives.rank(totals.copy(), arena.encoding.unit, winners, margins)
    return Verdicts(samples, winners, margins / frames)


class FrameDecoder:
    """For a model with a latency. A regression's answer is a moving average of its scores."""

    def __init__(self, model: Model, arena: Arena, engine: Engine) -> None:
        self._model, self._arena, self._engine = model, arena, engine
        self._evidence, self._frames = arena["evidence"], 0
        self._horizon = round(1 / max(1 - model.decoding.decay, 1e-4))
        self._judges: dict[int, Any] = {}  # pinned, by the number of outputs

    def judge(self, outputs: int) -> Judge:
        code, decoding = self._arena.encoding, self._model.decoding
        decay, bound = code.factor(decoding.decay), code.evidence(decoding.bound)
        totals = np.empty((_JUDGED_AT_ONCE, outputs), self._evidence.dtype)
        return Judge(self._evidence[:outputs], decay, bound, code.unit, totals)

    def decode(self, scores: np.ndarray, ends: np.ndarray, outputs: int) -> Verdicts:
        if self._model.outputs.regression:
            primitives.smooth(scores, self._evidence, self._frames, self._horizon, scores)
            self._frames += len(scores)
            return ranked(self._arena, ends, scores)
        if outputs not in self._judges:
            self._judges[outputs] = self._engine.pin(self.judge(outputs))
        winners, margins = np.empty(len(scores), np.int32), np.empty(len(scores), np.float32)
        self._engine.judge(self._judges[outputs], scores, winners, margins)
        return Verdicts(ends, winners, margins)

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


def decode_pictures(arena: Arena, scores: np.ndarray, samples: np.ndarray) -> Verdicts:
    """`scores` is [pictures, steps, outputs]."""
    steps = scores.shape[1]
    weights = np.array(arena.model.decoding.step_weights or [1.0] * steps)
    return ranked(arena, samples, (scores * weights[:, None]).sum(1), steps)
