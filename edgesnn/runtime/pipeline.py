"""The path of a stream: samples, frames, scores, decisions. It trusts its input."""

from __future__ import annotations

import numpy as np

from edgesnn.frontend import Framer, Frames, LabelAligner, encode, to_frames
from edgesnn.frontend.framer import LARGEST_SAMPLE
from edgesnn.runtime import inputs, learned, primitives
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.decisions import UNSURE, Decisions
from edgesnn.runtime.decoders import (
    FrameDecoder,
    RecordingDecoder,
    Verdicts,
    decode_pictures,
    ranked,
)
from edgesnn.runtime.drift import Drift
from edgesnn.runtime.engines import Engine
from edgesnn.runtime.learners import Frozen
from edgesnn.runtime.timeline import Timeline
from edgesnn.runtime.views import Express

_PIECE = 1 << 16  # values handled at once, which bounds the temporary arrays
_INT32, _INT64, _FLOAT = map(np.dtype, ("int32", "int64", "float32"))


class Pipeline:
    """`use` must give it a learner before the first sample."""

    def __init__(
        self,
        arena: Arena,
        engine: Engine,
        drift: Drift | None,
        marks_recordings: bool | None,
    ) -> None:
        self._arena, self._engine, self._drift = arena, engine, drift
        self._model = model = arena.model
        self.framer = Framer(model.signal, model.front_end.analysis, arena.views)
        self._timeline, self.unsure_below = Timeline(model), 0.0
        self._aligner = LabelAligner(inputs.no_label(model.outputs))
        self._decoder: FrameDecoder | RecordingDecoder = (
            FrameDecoder(model, arena, engine)
            if model.continuous
            else RecordingDecoder(model, arena, marks_recordings)
        )
        self._last_frame_is_valid = True
        self._line, self._offered = np.zeros(2), arena["seen"]

    def use(self, learner: Frozen, names: tuple[str, ...]) -> None:
        self.learner, self.names = learner, names
        self._express, self._line_is_for = self._wire_express(), b""

    @property
    def clock(self) -> int:
        return int(self.learner.counters["clock"])

    def process(self, x: np.ndarray, y: np.ndarray | None) -> Decisions:
        """`x` is [time, channels] float32, and `y` has a label for each sample."""
        if self._express and y is None and len(x) and self.learner.is_idle():
            decisions = self._at_once(x)
            if decisions is not None:
                return decisions
        front_end = self._model.front_end
        length = max(front_end.hop, _PIECE // max(x.shape[1] * front_end.encoder.steps, 16))
        parts = []
        for start in range(0, len(x), length):
            piece = slice(start, start + length)
            parts += self._piece(x[piece], None if y is None else y[piece])
        return self._joined(parts)

    def process_frames(self, values: np.ndarray, labels: np.ndarray | None) -> Decisions:
        """Each frame counts as a sample."""
        ends = self.framer.samples + np.arange(len(values))
        self.framer.samples += len(values)
        return self._joined(
            [self._decisions(self._judge(values, labels, ends))] if len(values) else []
        )

    def end_recording(self) -> Decisions:
        parts = []
        last_label = self._aligner.take_pending()
        if padded := self.framer.end_recording():
            parts = self._frames(padded, None, drifts=False)
        if not self._last_frame_is_valid:
            last_label = self._aligner.none
        if verdicts := self._decoder.end_recording(self.framer.samples - 1, len(self.names)):
            parts.append(self._decisions(verdicts))
            if self._drift:
                self._drift.end_recording(verdicts)
        self._rest(last_label, self.framer.samples)
        return self._joined(parts)

    def label_past(self, label: int, begin: int, end: int) -> None:
        """Of the samples from number `begin` up to `end`."""
        for recording_start, frames in self._timeline.frames(begin, end, self.clock):
            self.learner.label_past(recording_start, frames, label)
        if self._drift:
            self._drift.restart()

    def consolidate(self) -> None:
        self.learner.consolidate()
        if self._drift:
            self._drift.review(len(self.names))

    def _rest(self, last_label: np.ndarray, next_sample: int) -> None:
        self.learner.end_recording(last_label)
        self._timeline.start_recording(next_sample, self.clock)

    def _wire_express(self) -> Express | None:
        """Where one sample is one frame, Python's share of a short call would be most of it."""
        front_end, net = self._model.front_end, self.learner.net
        classifies = not self._model.outputs.regression and front_end.only_standardises
        if not (classifies and isinstance(self._decoder, FrameDecoder)):
            return None
        mean, scale = map(np.ascontiguousarray, (front_end.mean, front_end.scale))
        frames = np.empty(net.frames.shape, np.float32)
        scores = np.empty((len(frames), len(net.readout.bias)), net.readout.bias.dtype)
        judge, last_valid = self._decoder.judge(len(self.names)), self._arena["last_valid"]
        return self._engine.pin(
            Express(net, judge, self._line, mean, scale, last_valid, frames, scores)
        )

    def _at_once(self, x: np.ndarray) -> Decisions | None:
        count, first = len(x), self.framer.samples
        numbers, winners = np.empty(count, _INT64), np.empty(count, _INT32)
        margins, confidences = np.empty(count, _FLOAT), np.empty(count, _FLOAT)
        self._refresh_line()
        if not self._engine.answer(self._express, x, first, numbers, winners, margins, confidences):
            return None
        self.framer.samples, self._last_frame_is_valid = first + count, True
        return self._classes(numbers, winners, confidences, margins)

    def _piece(self, x: np.ndarray, y: np.ndarray | None) -> list[Decisions]:
        front_end = self._model.front_end
        if not (front_end.clips or front_end.analysis):  # so that a refused sample changes nothing
            to_frames(front_end, np.where(np.abs(x) <= LARGEST_SAMPLE, x, front_end.mean))
        first, frames, labels = self.framer.samples, self.framer.process(x), None
        if y is not None:
            labels = self._aligner.align(y, first, frames)
        elif self._aligner.has_pending:  # from the call before, after its last frame
            labels = self._aligner.align(self._aligner.none[None][:0], first, frames)
        if self._model.is_image:
            return [self._decisions(self._pictures(frames, labels))]
        return self._frames(frames, labels, y is not None) if len(frames.ends) else []

    def _encoded(self, features: np.ndarray) -> np.ndarray:
        front_end = self._model.front_end
        age = self.clock - int(self.learner.counters["recording_start"])
        return encode(front_end.encoder, to_frames(front_end, features), age, self._arena["levels"])

    def _frames(self, frames: Frames, labels: np.ndarray | None, drifts: bool) -> list[Decisions]:
        values, ends = self._encoded(frames.values), frames.ends
        self._last_frame_is_valid = bool(frames.valid[-1])
        if self._drift is None or labels is None or not drifts:
            return [self._decisions(self._judge(values, labels, ends))]
        parts = []
        for part in self._drift.periods(self.clock, labels):
            verdicts = self._judge(values[part], labels[part], ends[part])
            parts.append(self._decisions(verdicts))
            period = Frames(values[part], ends[part], frames.valid[part])
            self._drift.observe(period, labels[part], verdicts, self.clock, len(self.names))
        return parts

    def _pictures(self, frames: Frames, labels: np.ndarray | None) -> Verdicts:
        scores, pictures = [], np.split(self._encoded(frames.values), len(frames.ends))
        for index, steps in enumerate(pictures):
            label = None if labels is None else labels[index : index + 1].repeat(len(steps), 0)
            scores.append(self.learner.run(steps, label)[:, : len(self.names)])
            self._rest(self._aligner.none, int(frames.ends[index]) + 1)
        return decode_pictures(self._arena, np.stack(scores), frames.ends)

    def _judge(self, values: np.ndarray, labels: np.ndarray | None, ends: np.ndarray) -> Verdicts:
        return self._decoder.decode(self.learner.run(values, labels), ends, len(self.names))

    def _joined(self, parts: list[Decisions]) -> Decisions:
        if parts:
            return Decisions.join(parts)
        nothing = np.empty((0, len(self.names)), np.float32)
        return self._decisions(ranked(self._arena, np.empty(0, np.int64), nothing))

    def _decisions(self, verdicts: Verdicts) -> Decisions:
        outputs, (samples, winners, margins, values) = self._model.outputs, verdicts
        if values is not None:
            return Decisions(samples, self.names, values=values * outputs.spread + outputs.mean)
        confidences = np.empty_like(margins)
        self._refresh_line()
        slope, intercept = self._line.tolist()
        primitives.confide(margins, slope, intercept, confidences)
        return self._classes(samples, winners, confidences, margins)

    def _refresh_line(self) -> None:
        if (offered := self._offered.tobytes()) != self._line_is_for:
            self._line[:] = learned.confidence_line(self._arena, len(self.names))
            self._line_is_for = offered

    def _classes(
        self, samples: np.ndarray, winners: np.ndarray, confidences: np.ndarray, margins: np.ndarray
    ) -> Decisions:
        if self.unsure_below:
            winners = np.where(confidences < self.unsure_below, UNSURE, winners)
        return Decisions(samples, self.names, winners, confidences, margins)
