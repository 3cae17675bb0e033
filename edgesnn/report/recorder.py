"""Gathers what a report shows while a stream goes by, in constant memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from edgesnn.jobs.firing import counted_costs
from edgesnn.jobs.opening import frozen_copy
from edgesnn.jobs.playback import Playback, Watcher, decide, evaluate
from edgesnn.jobs.scoring import Scorer
from edgesnn.report.curve import Curve
from edgesnn.report.raster import Raster
from edgesnn.runtime import Decisions, Runtime
from edgesnn.streams import Chunk, Stream


@dataclass(frozen=True)
class Findings:
    runtime: Runtime
    summary: dict[str, Any]  # the command's own
    scores: dict[str, dict[str, Any]]  # by title: the earlier model's first
    curves: dict[str, Curve]  # by title: accuracy, or error in standard deviations
    spikes: list[np.ndarray]  # for each layer, [frames, neurons] bool, at the stream's end
    costs: dict[str, Any] | None  # of the whole stream


class _Trace:
    """One runtime's scores."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.scorer, self.curve = runtime, Scorer(runtime), Curve()

    def add(self, decisions: Decisions, labels: np.ndarray | None, first: int) -> None:
        scores = self.scorer.add(decisions, labels, first)
        known = ~np.isnan(scores)
        self.curve.add(decisions.sample[known], scores[known])


class Recorder(Watcher):
    """Runs the model as it was before beside the one that is played."""

    def begin(self, playback: Playback) -> None:
        runtime, self._marked = playback.runtime, playback.stream.marks_recordings
        assert isinstance(runtime, Runtime)  # a board's neurons cannot be looked at
        self._learns = runtime.learn != "none"
        self._now, self._before = _Trace(runtime), None
        if self._learns or (runtime.state_path and runtime.state_path.exists()):
            self._before = _Trace(frozen_copy(runtime, self._marked, pretrained=not self._learns))
        self._after: dict[str, Any] | None = None
        self._samples, self._raster = 0, Raster(runtime.model)
        runtime.count_spikes()

    def played(self, chunk: Chunk, labels: np.ndarray | None, decisions: Decisions) -> None:
        self._now.add(decisions, labels, self._samples)
        if self._before:
            self._before.add(decide(self._before.runtime, chunk), labels, self._samples)
        self._samples += len(chunk.samples)
        self._raster.add(chunk.samples)

    def replay(self, stream: Stream) -> None:
        """Scores the model as it is now on the stream that it learned from, opened again."""
        if stream.has_labels and len(self._now.curve.points()[0]):
            self._after = evaluate(frozen_copy(self._now.runtime, self._marked), stream)

    def findings(self, summary: dict[str, Any]) -> Findings:
        if self._before is None:
            traces = {"Pretrained": self._now}
        elif self._learns:
            traces = {"Before": self._before, "While learning": self._now}
        else:
            traces = {"Pretrained": self._before, "Adapted": self._now}
        scores = {title: trace.scorer.summary() for title, trace in traces.items()}
        if self._after:
            scores["After, same stream"] = self._after
        curves = {title: trace.curve for title, trace in traces.items()}
        runtime = self._now.runtime
        spikes = self._raster.spikes(frozen_copy(runtime, self._marked))
        return Findings(runtime, summary, scores, curves, spikes, counted_costs(runtime))
