"""From samples to features, frames, scores and decisions. The input is already checked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
from numpy import ndarray

from edgesnn.frontend import Framer, Frames, LabelAligner, StuckChannels, encode, framer, to_frames
from edgesnn.runtime.engines.engine import Engine
from edgesnn.runtime.engines.jit import elementwise, kernel
from edgesnn.runtime.heads import Decisions, Head
from edgesnn.runtime.learning.drift import Drift
from edgesnn.runtime.learning.learners import Learner, Online, Rehearsing
from edgesnn.runtime.learning.lessons import Lessons
from edgesnn.runtime.learning.offset import OffsetTracker
from edgesnn.runtime.learning.templates import Templates
from edgesnn.runtime.learning.tracking import TemplateTracker
from edgesnn.runtime.memory.arena import Arena

_VALUES_AT_ONCE = 1 << 16  # which bounds the temporary arrays


class Pipeline:
    def __init__(
        self,
        arena: Arena,
        engine: Engine,
        head: Head,
        learner: Learner,
        follows_drift: bool,
        marks_recordings: bool | None,
    ) -> None:
        model, self._front_end = arena.model, arena.model.front_end
        self._arena, self.learner = arena, learner
        self._templates = self._lessons = self._drift = None
        if model.matching and not isinstance(learner, Online):
            self._templates = Templates(arena, model.matching)
        if self._templates and isinstance(learner, Rehearsing):
            self._lessons = Lessons(arena, self._templates, learner)
        if follows_drift and self._templates:
            self._drift = Drift(arena, TemplateTracker(arena, self._templates))
        elif follows_drift and not model.matching:
            self._drift = Drift(arena, OffsetTracker(arena))
        self.stuck = self._drift.stuck if self._drift else StuckChannels(model)
        self.framer = Framer(model.signal, model.front_end.analysis, arena.views, self.stuck.add)
        self._aligner = LabelAligner(head.loss.no_label)
        self._standardise = engine.bind(standardise)
        self._decoder = head.decoder(arena, engine, marks_recordings, self._templates)
        self.names, self._is_image = model.outputs.names, model.is_image
        values_a_sample = max(model.signal.channels * model.front_end.encoder.steps, 16)
        self._samples_at_once = max(model.front_end.hop, _VALUES_AT_ONCE // values_a_sample)
        self._last_frame_is_valid = True
        none, no_sums = np.empty(0, np.int64), np.empty((0, len(self.names)), np.float32)
        self._none = head.decide(none, no_sums, 1, none, self.names)

    @property
    def clock(self) -> int:
        return int(self._arena["counters"][0]["clock"])

    def process(self, x: ndarray, y: ndarray | None) -> Decisions:
        """`x` is [time, channels] float32, and `y` has a label for each sample."""
        if len(x) > (most := self._samples_at_once):
            parts = (slice(start, start + most) for start in range(0, len(x), most))
            return Decisions.join(
                [self.process(x[at], None if y is None else y[at]) for at in parts]
            )
        if not len(x):
            return self._no_decisions()

        first_sample = self.framer.samples
        features = self.framer.process(x)
        labels = self._aligner.align(y, first_sample, features)
        if not len(features.ends):
            return self._no_decisions()
        frames = self._frames(features)
        if self._is_image:
            return self._run_pictures(frames, labels, features.ends)
        if self._drift and y is not None and labels is not None:
            return self._run_with_drift(self._drift, frames, labels, features)
        return self.run(frames, labels, features.ends)

    def run(self, frames: ndarray, labels: ndarray | None, ends: ndarray) -> Decisions:
        """Decides on the frames, and learns from their labels. `ends` are their last samples."""
        if self._templates is None:
            scores, taught = self.learner.run(frames, labels)
            return self._decoder.decode(ends, scores, taught, self.names)
        parts = []
        self._templates.take_matches()  # which no tracker has wanted
        for at, scores, taught in self._run_in_periods(frames, labels):
            if self._arena.model.continuous:  # any other model's decoder matches whole recordings
                self._templates.combine_frames(scores[:, : len(self.names)], frames[at])
            parts.append(self._decoder.decode(ends[at], scores, taught, self.names))
        return Decisions.join(parts)

    def scores(self, frames: ndarray, labels: ndarray | None) -> ndarray:
        """The network's alone."""
        if self._lessons is None or not len(frames):
            return self.learner.run(frames, labels)[0]
        return np.concatenate([scores for _, scores, _ in self._run_in_periods(frames, labels)])

    def _run_in_periods(
        self, frames: ndarray, labels: ndarray | None
    ) -> Iterator[tuple[slice, ndarray, ndarray]]:
        """Stretches in which the templates stay the same, and whose frames the history keeps."""
        model, lessons, start = self._arena.model, self._lessons, 0
        kept = model.rehearsal.history - model.decoding.typical_frames
        has_labels = labels is not None and labels.max() >= 0
        while start < len(frames):
            count = len(frames) if model.continuous else kept
            if lessons and (has_labels or not lessons.is_idle):
                count = min(count, lessons.period - self.clock % lessons.period)
            at, start = slice(start, start + count), start + count
            yield at, *self.learner.run(frames[at], None if labels is None else labels[at])
            if lessons and self.clock % lessons.period == 0:
                lessons.end_period()

    def _frames(self, features: Frames) -> ndarray:
        front_end, self._last_frame_is_valid = self._front_end, features.valid[-1]
        frames = to_frames(front_end, features.values, self._standardise.run)
        if front_end.encoder.is_identity:
            return frames
        age = self.clock - int(self._arena["counters"][0]["recording_start"])
        return encode(front_end.encoder, frames, age, self._arena["levels"])

    def _run_pictures(self, frames: ndarray, labels: ndarray | None, ends: ndarray) -> Decisions:
        """Each picture is a recording of its own, with a frame for each of the encoder's steps."""
        results = []
        for index, steps in enumerate(np.split(frames, len(ends))):
            label = None if labels is None else labels[index : index + 1].repeat(len(steps), 0)
            results.append(self.learner.run(steps, label))
            self.learner.end_recording(self._aligner.none, int(ends[index]) + 1)
        scores, taught = map(np.concatenate, zip(*results, strict=True))
        return self._decoder.decode(ends, scores, taught, self.names)

    def _run_with_drift(
        self, drift: Drift, frames: ndarray, labels: ndarray, features: Frames
    ) -> Decisions:
        parts = []
        for at in drift.periods(self.clock, labels):
            period = Frames(frames[at], features.ends[at], features.valid[at])
            parts.append(self.run(period.values, labels[at], period.ends))
            ahead = len(frames) - at.stop
            drift.observe(period, labels[at], parts[-1], self.clock, len(self.names), ahead)
        return Decisions.join(parts)

    def process_frames(self, frames: ndarray, labels: ndarray | None) -> Decisions:
        """Past the front end. Each frame counts as a sample."""
        ends = self.framer.samples + np.arange(len(frames))
        self.framer.samples += len(frames)
        return self.run(frames, labels, ends) if len(frames) else self._no_decisions()

    def end_recording(self) -> Decisions:
        parts, last_label = [], self._aligner.take_pending()
        if padded := self.framer.end_recording():
            parts.append(self.run(self._frames(padded), None, padded.ends))
        if self._templates:
            self._templates.take_matches()
        if decisions := self._decoder.end_recording(self.framer.samples - 1, self.names):
            parts.append(decisions)
            if self._drift:
                self._drift.end_recording(decisions)
        if not self._last_frame_is_valid:
            last_label = self._aligner.none
        self.learner.end_recording(last_label, self.framer.samples)
        if self._lessons:
            self._lessons.update_templates()
        return Decisions.join(parts) if parts else self._no_decisions()

    def label_past(self, label: int, begin: int, end: int) -> None:
        self.learner.label_past(label, begin, end)
        if self._lessons:
            self._lessons.update_templates()
        if self._drift:
            self._drift.restart()

    def consolidate(self) -> None:
        (self._lessons or self.learner).consolidate()
        if self._drift:
            self._drift.consolidate(len(self.names))

    def replay_again(self) -> None:
        if self._lessons:
            self._lessons.replay_again()
        else:
            self._arena["counters"]["pending_replays"] = self._arena.model.rehearsal.replays
            self.learner.consolidate()

    def _no_decisions(self) -> Decisions:
        return replace(self._none, names=self.names)


_standardise = elementwise(framer.standardised)


@kernel
def standardise(
    features: Annotated[ndarray, "const float32[time, features]"],
    mean: Annotated[ndarray, "const float32[features]"],
    scale: Annotated[ndarray, "const float32[features]"],
    limit: float,
    out: Annotated[ndarray, "float32[time, features]"],
) -> None:
    _standardise(features, mean, scale, limit, out)
