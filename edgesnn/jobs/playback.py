"""Plays a stream through a runtime: the loop behind `run`, `eval` and `adapt`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.frontend.stuck import frames_until_stuck
from edgesnn.jobs.decider import Decider, read_buffer
from edgesnn.jobs.interrupts import Interrupts
from edgesnn.jobs.label_counts import LabelsInGaps, count_labels
from edgesnn.jobs.labels import Translator
from edgesnn.jobs.scoring import Scorer
from edgesnn.runtime import Decisions, Runtime
from edgesnn.streams import Chunk, Stream

Sink = Callable[[Decisions], object]
_MOST_NOTES = 100  # a stream may run for months
_MOST_NAMED = 8  # channels in one note


class Watcher:
    """Follows a playback. Each method does nothing unless it is overridden."""

    def begin(self, playback: Playback) -> None:
        """Before the first sample."""

    def tick(self, playback: Playback) -> None:
        """Between chunks, and a few times a second while a live stream is silent."""

    def played(self, chunk: Chunk, labels: np.ndarray | None, decisions: Decisions) -> None:
        """`labels` are the chunk's, in the model's terms."""

    def noted(self, note: str) -> None:
        """Something happened that the user should know of."""


class Playback:
    def __init__(
        self,
        runtime: Decider,
        stream: Stream,
        sink: Sink | None = None,
        *,
        labelled: bool = True,
        watchers: Sequence[Watcher] = (),
    ) -> None:
        """Unless `labelled`, the stream's labels are not even looked at."""
        self.runtime, self.stream, self._sink, self._watchers = runtime, stream, sink, watchers
        self._translator = Translator(runtime, stream) if labelled else None
        self.scorer = Scorer(runtime)
        # In place of the stream's labels: a class from now on, or the next sample's targets.
        self.live_label: np.ndarray | None = None
        self._interrupted: str | None = None
        self._notes: list[str] = []
        self.labelled_samples = np.zeros(runtime.model.outputs.capacity, np.int64)
        self._in_gaps = None if runtime.learn == "none" else LabelsInGaps(runtime.model)
        self._stuck: set[int] = set()
        self.late_labels = self._late_labels_cut = 0
        self.busy_s = 0.0  # not counting the wait for samples

    def play(self, interrupts: Interrupts) -> None:
        for watcher in self._watchers:
            watcher.begin(self)
        if self.stream.live:
            interrupts.while_waiting(self._tick)
        for chunk in interrupts.until_caught(self.stream.chunks):
            self._tick()
            self._play_chunk(chunk)
        self._tick()
        self._interrupted = interrupts.caught
        if not self.runtime.samples and not self._interrupted:
            raise EdgeSNNError(f"{self.stream.name}: holds no samples.")
        if not self.scorer.decisions:  # it was shorter than a window, so its end has to decide
            self._play_chunk(Chunk(np.empty((0, self.stream.channels), np.float32), None, True))

    def label_past(self, label: int, begins: float, ends: float) -> None:
        """Learns as much as is remembered of the time from `begins` ago until `ends` ago."""
        runtime, rate = self.runtime, self.runtime.model.signal.samples_per_unit
        self._late_labels_cut += begins > runtime.look_back
        begins = min(begins, runtime.look_back, runtime.samples / rate)
        if ends < begins:
            runtime.label_past(label, begins, ending=ends)
            self.late_labels += 1
            self.labelled_samples[label] += round((begins - ends) * rate)

    def note(self, note: str) -> None:
        if len(self._notes) < _MOST_NOTES:
            self._notes.append(note)
        for watcher in self._watchers:
            watcher.noted(note)

    def _tick(self) -> None:
        for watcher in self._watchers:
            watcher.tick(self)

    def _play_chunk(self, chunk: Chunk) -> None:
        started, first = time.perf_counter(), self.runtime.samples
        labels, gaps = self._labels(chunk), self.runtime.gaps
        decisions = decide(self.runtime, chunk, labels)
        self.scorer.add(decisions, labels, first)
        if labels is not None:
            self._count(chunk, labels, self.runtime.gaps > gaps)
        self._note_stuck_channels()
        if self._translator:
            rate = self.runtime.model.signal.samples_per_unit
            for late in chunk.late_labels:
                index = self._translator.index(late.label)
                self.label_past(index, late.begins / rate, late.ends / rate)
        self.busy_s += time.perf_counter() - started
        for watcher in self._watchers:
            watcher.played(chunk, labels, decisions)
        if self._sink:
            self._sink(decisions)

    def _labels(self, chunk: Chunk) -> np.ndarray | None:
        if self._translator is None:
            return None
        labels = self._translator.labels(chunk)
        if self.live_label is not None and labels.ndim == 1:
            labels[:] = self.live_label
        elif self.live_label is not None and len(labels):
            labels[0], self.live_label = self.live_label, None
        return labels

    def _count(self, chunk: Chunk, labels: np.ndarray, has_gaps: bool) -> None:
        self.labelled_samples += count_labels(labels, len(self.labelled_samples))
        if self._in_gaps:
            self._in_gaps.add(chunk.samples, labels, has_gaps)
            if chunk.ends_recording:
                self._in_gaps.end_recording()

    def _note_stuck_channels(self) -> None:
        if not (new := set(self.runtime.ever_stuck_channels) - self._stuck):
            return
        self._stuck |= new
        model, names = self.runtime.model, self._channel_names(new)
        samples = frames_until_stuck(model) * model.front_end.hop
        named = ", ".join(names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)
        self.note(
            f"{'Channels' if len(new) > 1 else 'Channel'} {named} kept one value for "
            f"{samples / model.signal.samples_per_unit:.0f} {model.signal.time_unit} or more, "
            "and may be dead or stuck. Nothing is learned without labels while that lasts."
        )

    def _channel_names(self, channels: set[int]) -> list[str]:
        names = self.runtime.model.signal.channel_names
        return [names[index] if names else str(index) for index in sorted(channels)]

    def learned_from(self, *, refused: Sequence[str]) -> dict[str, dict[str, int]]:
        """By output, the labelled samples that taught, and those that did not for each reason."""
        runtime = self.runtime
        in_gaps = self._in_gaps.lost if self._in_gaps else np.zeros_like(self.labelled_samples)
        is_refused = np.isin(np.arange(len(in_gaps)), list(map(runtime.names.index, refused)))
        valid = self.labelled_samples - in_gaps
        usable = learned = valid * ~is_refused
        if runtime.rule == "rehearsal":  # which learns from examples alone
            learned = usable * (read_buffer(runtime, "filled") > 0)
        counts = {
            "learned_samples": learned,
            "samples_lost_to_gaps": in_gaps,
            "samples_without_example": usable - learned,
            "samples_refused": valid - usable,
        }
        return {
            key: dict(zip(runtime.names, each.tolist(), strict=False))
            for key, each in counts.items()
        }

    def summary(self) -> dict[str, Any]:
        runtime, signal = self.runtime, self.runtime.model.signal
        notes = [*self.stream.notes, *self._notes]
        if runtime.gaps:
            notes.append(
                f"{runtime.gaps:,} samples held a gap, NaN or infinity. The last valid values were "
                "used in their place."
            )
        if self._late_labels_cut:
            notes.append(
                f"{self._late_labels_cut} late labels reached beyond the look-back of "
                f"{runtime.look_back:g} {signal.time_unit}. Only what lay within it was learned."
            )
        line = {} if isinstance(runtime, Runtime) else runtime.line_faults()
        if any(line.values()):
            notes.append(
                "Recovered from serial errors. Requests sent again: {requests_resent:,}; "
                "damaged replies: {replies_damaged:,}; times unplugged: {unplugged:,}; restarts "
                "of the board: {restarts:,}.".format(**line)
            )
        seconds = runtime.samples / signal.rate_hz if signal.rate_hz else None
        return {
            "stream": self.stream.name,
            "samples": runtime.samples,
            "seconds": seconds,
            "gaps": runtime.gaps,
            "stuck_channels": self._channel_names(self._stuck),
            "decisions": self.scorer.decisions,
            **(self.scorer.summary() if self._translator else {}),
            "engine": runtime.engine,
            **({"line": line} if line else {}),
            "busy_seconds": self.busy_s,
            "times_real_time": seconds / self.busy_s if seconds and self.busy_s else None,
            "interrupted": self._interrupted,
            "notes": notes,
        }


def decide(runtime: Decider, chunk: Chunk, labels: np.ndarray | None = None) -> Decisions:
    decisions = runtime.process(chunk.samples, labels)
    if chunk.ends_recording:
        return Decisions.join([decisions, runtime.end_recording()])
    return decisions


def run(
    runtime: Decider, stream: Stream, sink: Sink, watchers: Sequence[Watcher] = ()
) -> dict[str, Any]:
    return _played(Playback(runtime, stream, sink, labelled=False, watchers=watchers))


def evaluate(
    runtime: Decider, stream: Stream, sink: Sink | None = None, watchers: Sequence[Watcher] = ()
) -> dict[str, Any]:
    playback = Playback(runtime, stream, sink, watchers=watchers)
    summary = _played(playback) if stream.has_labels else {}
    if not playback.labelled_samples.any():
        option = runtime.head.loss.option
        raise EdgeSNNError(
            f"{stream.name}: no sample has a label to score. Give some with {option}."
        )
    return summary


def _played(playback: Playback) -> dict[str, Any]:
    with Interrupts() as interrupts:
        playback.play(interrupts)
    return playback.summary()
