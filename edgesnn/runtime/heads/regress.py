"""The head that estimates real values, in the units of their training targets."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from edgesnn.model import Outputs
from edgesnn.runtime.engines import primitives as p
from edgesnn.runtime.engines.engine import Engine
from edgesnn.runtime.heads.decisions import Decisions
from edgesnn.runtime.heads.decoders import Decide, Names
from edgesnn.runtime.heads.head import Head
from edgesnn.runtime.learning.losses import SquaredError
from edgesnn.runtime.memory.arena import Arena


class MovingAverageDecoder:
    def __init__(self, decide: Decide, arena: Arena) -> None:
        self._decide, self._mean, self._frames = decide, arena["evidence"], 0
        self._horizon = round(1 / max(1 - arena.model.decoding.decay, 1e-4))

    def decode(self, ends: ndarray, scores: ndarray, taught: ndarray, names: Names) -> Decisions:
        p.running_mean(scores, self._mean, self._frames, self._horizon, scores)
        self._frames += len(scores)
        return self._decide(ends, scores, 1, taught, names)

    def end_recording(self, last_sample: int, names: Names) -> None:
        self._mean.fill(0)
        self._frames = 0


class Regress(Head):
    loss_type = SquaredError

    def decide(
        self, samples: ndarray, sums: ndarray, frames: int, taught: ndarray, names: Names
    ) -> Decisions:
        outputs, standard = self.model.outputs, self.format.decode(sums) / frames
        return Decisions(samples, names, values=standard * outputs.spread + outputs.mean)

    def frame_decoder(self, arena: Arena, engine: Engine) -> MovingAverageDecoder:
        return MovingAverageDecoder(self.decide, arena)

    def columns(self, names: Sequence[str]) -> Sequence[str]:
        return names

    def cells(self, decisions: Decisions, names: Sequence[str]) -> Iterable[Iterable[str]]:
        assert decisions.values is not None
        return [map("%.6g".__mod__, column) for column in decisions.values.T.tolist()]

    def wire_fields(self) -> list[tuple[Any, ...]]:
        return [("values", "<f4", (self.loss.targets,))]

    def metrics(self) -> AbsoluteError:
        return AbsoluteError(self.model.outputs)


class AbsoluteError:
    title, is_share = "Mean absolute error, in standard deviations,", False

    def __init__(self, outputs: Outputs) -> None:
        self._spread = outputs.spread
        self._sums, self._counts = np.zeros(outputs.capacity), np.zeros(outputs.capacity, np.int64)

    def add(self, decisions: Decisions, labels: ndarray) -> ndarray:
        known = np.isfinite(labels)
        errors = np.where(known, np.abs(decisions.values - labels), 0)
        self._sums += errors.sum(0, np.float64)
        self._counts += known.sum(0)
        return (errors / self._spread).sum(1) / np.where(known.any(1), known.sum(1), np.nan)

    def summary(self, names: Sequence[str]) -> dict[str, Any]:
        sums = zip(names, self._sums.tolist(), self._counts.tolist(), strict=True)
        return {"mean_absolute_error": {name: total / n if n else None for name, total, n in sums}}
