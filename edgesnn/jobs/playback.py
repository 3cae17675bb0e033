"""Plays a stream through a runtime: the loop behind `run`, `eval` and `adapt`."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.jobs.interrupts import Interrupts
from edgesnn.jobs.labels import Translator
from edgesnn.jobs.scoring import Scorer
from edgesnn.runtime import Decisions, Runtime
from edgesnn.streams import Chunk, LateLabel, Stream

Sink = Callable[[Decisions], object]


class Playback:
    def __init__(
        self, runtime: Runtime, stream: Stream, sink: Sink | None = None, *, labelled: bool = True
    ) -> None:
        """Unless `labelled`, the stream's labels are not even looked at."""
        self.runtime, self.stream, self._sink = runtime, stream, sink
        self._translator = Translator(runtime, stream) if labelled else None
        self._scorer = Scorer(runtime)
        self._interrupted: str | None = None
        self.labelled_samples = np.zeros(runtime.model.outputs.slots, np.int64)
        self.late_labels = self._late_labels_cut = 0
        self.busy_s = 0.0  # not counting the wait for samples

    def play(
        self, interrupts: Interrupts, after_chunk: Callable[[], object] = lambda: None
    ) -> None:
        for chunk in interrupts.until_caught(self.stream.chunks):
            started = time.perf_counter()
            self._play_chunk(chunk)
            self.busy_s += time.perf_counter() - started
            after_chunk()
        self._interrupted = interrupts.caught
        if not self.runtime.samples and not self._interrupted:
            raise EdgeSNNError(f"{self.stream.name}: holds no samples.")
        if not self._scorer.decisions:  # it was shorter than a window, so its end has to decide
            self._play_chunk(Chunk(np.empty((0, self.stream.channels), np.float32), None, True))

    def _play_chunk(self, chunk: Chunk) -> None:
        runtime, first = self.runtime, self.runtime.samples
        labels = self._translator.labels(chunk) if self._translator else None
        decisions = runtime.process(chunk.samples, labels)
        if chunk.ends_recording:
            decisions = Decisions.join([decisions, runtime.end_recording()])
        if self._sink:
            self._sink(decisions)
        if labels is None:
            self._scorer.decisions += len(decisions)
            return
        self._scorer.add(decisions, labels, first)
        if labels.ndim == 2:
            self.labelled_samples += np.isfinite(labels).sum(0)
        else:
            self.labelled_samples += np.bincount(
                labels + 1, minlength=1 + len(self.labelled_samples)
            )[1:]
        for late in chunk.late_labels:
            self._label_past(late)

    def _label_past(self, late: LateLabel) -> None:
        assert self._translator
        runtime, label = self.runtime, self._translator.index(late.label)
        rate = runtime.model.signal.samples_per_unit
        begins, ends = min(late.begins / rate, runtime.look_back), late.ends / rate
        self._late_labels_cut += begins < late.begins / rate
        if ends < begins:
            runtime.label_past(label, begins, ending=ends)
            self.late_labels += 1
            self.labelled_samples[label] += round((begins - ends) * rate)

    def summary(self) -> dict[str, Any]:
        runtime, signal = self.runtime, self.runtime.model.signal
        notes = list(self.stream.notes)
        if runtime.gaps:
            notes.append(
                f"{runtime.gaps:,} samples held NaN or infinity. The last good values stood in for "
                "them, and their labels were not learned from."
            )
        if self._late_labels_cut:
            notes.append(
                f"{self._late_labels_cut} late labels reached beyond the look-back of "
                f"{runtime.look_back:g} {signal.time_unit}. Only what lay within it was learned."
            )
        seconds = runtime.samples / signal.rate_hz if signal.rate_hz else None
        return {
            "stream": self.stream.name,
            "samples": runtime.samples,
            "seconds": seconds,
            "gaps": runtime.gaps,
            "decisions": self._scorer.decisions,
            **(self._scorer.summary() if self._translator else {}),
            "engine": runtime.engine,
            "busy_seconds": self.busy_s,
            "times_real_time": seconds / self.busy_s if seconds and self.busy_s else None,
            "interrupted": self._interrupted,
            "notes": notes,
        }


def run(runtime: Runtime, stream: Stream, sink: Sink) -> dict[str, Any]:
    return _played(Playback(runtime, stream, sink, labelled=False))


def evaluate(runtime: Runtime, stream: Stream, sink: Sink | None = None) -> dict[str, Any]:
    playback = Playback(runtime, stream, sink)
    summary = _played(playback) if stream.has_labels else {}
    if not playback.labelled_samples.any():
        raise EdgeSNNError(
            f"{stream.name}: no sample has a label to score. Give some with --labels."
        )
    return summary


def _played(playback: Playback) -> dict[str, Any]:
    with Interrupts() as interrupts:
        playback.play(interrupts)
    return playback.summary()
