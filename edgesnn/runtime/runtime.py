"""The runtime: samples in, decisions out, and learning on the way."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from edgesnn.errors import EdgeSNNError
from edgesnn.frontend import Framer, Frames, LabelAligner, to_frames
from edgesnn.model import FRAME_STEP, Model
from edgesnn.model.model import RULES
from edgesnn.runtime import inputs, learned
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.decisions import UNSURE, Decisions
from edgesnn.runtime.decoders import FrameDecoder, RecordingDecoder, Verdicts, ranked
from edgesnn.runtime.drift import Drift
from edgesnn.runtime.engines import choose_engine
from edgesnn.runtime.learners import Frozen, Online, Rehearsing
from edgesnn.runtime.state import State
from edgesnn.runtime.storage import StateFile, write_atomically
from edgesnn.runtime.timeline import Timeline
from edgesnn.runtime.wiring import wire_memory, wire_net

LEARN = ("all", "readout", "none")
_PIECE = 1 << 16  # values handled at once, which bounds the temporary arrays


class Runtime:
    """One model on one stream. `edgesnn.load` makes one from a bundle.

    engine: "auto", "numpy" or "numba". `expected_samples` helps "auto" to choose.
    learn: "all" layers, the "readout" alone, or "none".
    rule: "rehearsal" runs TESS on a fixed memory of examples, class by class in turn. "online"
        runs it on the stream as it comes. "paper" is online with the published ΔW, unmodified.
    alpha_post, t_l: override the bundle's values.
    unsure_below: the confidence under which a decision is UNSURE.
    marks_recordings: whether `end_recording` will be called. If that is not known, a model
        without a latency starts to slide a window once a recording is longer than it expects.
    """

    def __init__(
        self,
        model: Model,
        *,
        engine: str = "auto",
        learn: str = "all",
        rule: str = "rehearsal",
        alpha_post: int | None = None,
        t_l: int | None = None,
        unsure_below: float = 0.0,
        marks_recordings: bool | None = None,
        expected_samples: int | None = None,
        checksum: str = "",
        state_path: Path | None = None,
    ) -> None:
        inputs.check_choice("learn", learn, LEARN)
        inputs.check_choice("rule", rule, RULES)
        if not 0 <= unsure_below <= 1:
            raise EdgeSNNError(f"A confidence lies between 0 and 1, unlike {unsure_below}.")
        self.model, self.learn, self.rule = model, learn, rule
        self.checksum, self.state_path, self.unsure_below = checksum, state_path, unsure_below
        self._state_file = StateFile(state_path) if state_path else None
        self._settings = replace(
            model.learning,
            alpha_post=model.learning.alpha_post if alpha_post is None else alpha_post,
            t_l=model.learning.t_l if t_l is None else t_l,
        )
        self._engine = choose_engine(engine, self._layer_steps(expected_samples))
        self.arena = arena = Arena(model)
        self._framer = Framer(model.signal, model.front_end.analysis, arena.views)
        self._aligner = LabelAligner(inputs.no_label(model.outputs))
        self._decoder: FrameDecoder | RecordingDecoder = (
            FrameDecoder(model, arena, self._engine)
            if model.continuous
            else RecordingDecoder(model, arena, marks_recordings)
        )
        follows_drift = learn != "none" and rule != "paper" and not model.outputs.regression
        self._drift = Drift(model, arena) if follows_drift else None
        self._timeline, self._last_frame_is_sound = Timeline(model), True
        self._use_outputs(model.outputs.names)

    @property
    def engine(self) -> str:
        return self._engine.name

    @property
    def samples(self) -> int:
        return self._framer.samples

    @property
    def gaps(self) -> int:
        """How many samples held NaN or infinity. Nothing is learned from frames that saw one."""
        return self._framer.gaps

    @property
    def look_back(self) -> float:
        """How far `label_past` reaches, in seconds, or in samples if the model has no rate."""
        return self.model.look_back

    def process(self, samples: ArrayLike, labels: ArrayLike | None = None) -> Decisions:
        """Decides on `samples`, [time, channels], and then learns from their `labels`.

        A label is a class index, or -1 for none; in a regression, a row of targets with NaN for
        none. Samples marked -1 are used to follow drift. Without `labels`, they teach nothing.
        """
        x = inputs.as_samples(samples, self.model.signal.channels)
        y = None
        if labels is not None and self.learn != "none":
            y = inputs.as_labels(labels, len(x), self.model.outputs, len(self.names))
        length = max(self.model.front_end.hop, _PIECE // max(x.shape[1], 16))
        parts = [
            part
            for start in range(0, len(x), length)
            for part in self._piece(x[start : start + length], y, start)
        ]
        return Decisions.join(parts) if parts else self._no_decisions()

    def process_frames(self, frames: np.ndarray, labels: ArrayLike | None = None) -> Decisions:
        """Like `process`, past the front end and its drift: `frames` is [time, width] int8.

        Each frame counts as a sample. An int8 model gives the same bits for them on any machine.
        """
        width = self.model.front_end.width
        if frames.dtype != np.int8 or frames.shape[1:] != (width,):
            raise EdgeSNNError(f"Frames are int8 shaped [time, {width}], not {list(frames.shape)}.")
        if labels is not None:
            labels = inputs.as_labels(labels, len(frames), self.model.outputs, len(self.names))
        if not len(frames):
            return self._no_decisions()
        ends = self.samples + np.arange(len(frames))
        self._framer.samples += len(frames)
        values = frames * np.float32(FRAME_STEP) + self.arena["offset"]  # which is taken off again
        return self._decisions(self._judge(np.ascontiguousarray(values), labels, ends))

    def end_recording(self) -> Decisions:
        """Marks a boundary: neurons return to rest, and a model without a latency decides."""
        parts = []
        last_label = self._aligner.take_pending()
        if padded := self._framer.end_recording():
            parts = self._frames(padded, None, drifts=False)
        if not self._last_frame_is_sound:
            last_label = self._aligner.none
        if verdicts := self._decoder.end_recording(self.samples - 1, len(self.names)):
            parts.append(self._decisions(verdicts))
            if self._drift:
                self._drift.end_recording(verdicts)
        self._learner.end_recording(last_label)
        self._timeline.start_recording(self.samples, self._clock)
        return Decisions.join(parts) if parts else self._no_decisions()

    def label_past(self, label: int | str, seconds: float, *, ending: float = 0.0) -> None:
        """Says that the stream was of class `label` from `seconds` ago until `ending` ago."""
        index, *ago = inputs.late_label(self.model, self.names, label, seconds, ending)
        begin, end = (self.samples - samples for samples in ago)
        for recording_start, frames in self._timeline.frames(begin, end, self._clock):
            self._learner.label_past(recording_start, frames, index)
        if self._drift:
            self._drift.restart()

    def add_class(self, name: str) -> int:
        """Gives a spare slot to a class that pretraining never saw, and returns its index."""
        if name in self.names:
            return self.names.index(name)
        inputs.check_new_class(name, self.names, self.model.outputs)
        index = len(self.names)
        self.arena.add_output(index)
        self._use_outputs((*self.names, name))
        return index

    def consolidate(self) -> None:
        """Finishes at once the bounded rehearsal that would otherwise be spread over the stream."""
        self._learner.consolidate()
        if self._drift:
            self._drift.review(len(self.names))

    def save(self, path: str | Path | None = None, *, consolidate: bool = True) -> Path:
        """Writes what has been learned, atomically, to `path` or to the file given to `load`."""
        target = Path(path) if path else self.state_path
        if target is None:
            raise EdgeSNNError("This runtime has no state file. Give `save` a path.")
        if consolidate:
            self.consolidate()
        content = self.state().to_bytes()
        if self._state_file and target == self._state_file.path:
            self._state_file.write(content)
        else:
            write_atomically(target, content)
        return target

    def state(self) -> State:
        return learned.capture(self.arena, self.checksum, self.names)

    def restore(self, state: State, source: Path) -> None:
        learned.restore(self.arena, self.checksum, state, source)
        self._use_outputs(state.names)

    def reset(self) -> None:
        """Forgets everything that was learned. The state file changes only at the next `save`."""
        self.end_recording()
        self.arena.load_pretrained()
        self._use_outputs(self.model.outputs.names)

    def adapted_model(self) -> Model:
        """The model with what has been learned built in, ready for export."""
        return learned.built_in(self.arena, self.names)

    @property
    def _clock(self) -> int:
        return int(self._learner.tally["clock"])

    def _use_outputs(self, names: tuple[str, ...]) -> None:
        self.names = names
        arena, engine, settings = self.arena, self._engine, self._settings
        net = wire_net(arena, settings, self.rule, self.learn, len(names))
        if self.learn == "none":
            self._learner = Frozen(net, engine)
        elif self.rule == "rehearsal":
            self._learner = Rehearsing(net, engine, arena.encoding, wire_memory(arena, settings))
        else:
            self._learner = Online(net, engine, arena.encoding, settings.t_l, arena["offered"])

    def _layer_steps(self, samples: int | None) -> float | None:
        """A rough measure of the work ahead. Learning a frame costs about four of inferring one."""
        if samples is None:
            return None
        frames, rehearsal = samples / self.model.front_end.hop, self.model.rehearsal
        if self.learn != "none":
            frames = 4 * (frames + (self.rule == "rehearsal") * rehearsal.replays * rehearsal.steps)
        return frames * len(self.model.network.layers)

    def _piece(self, x: np.ndarray, y: np.ndarray | None, start: int) -> list[Decisions]:
        first, frames, labels = self.samples, self._framer.process(x), None
        if y is not None:
            labels = self._aligner.align(y[start : start + len(x)], first, frames)
        elif self._aligner.has_pending:  # from the call before, after its last frame
            labels = self._aligner.align(self._aligner.none[None][:0], first, frames)
        return self._frames(frames, labels, y is not None) if len(frames.ends) else []

    def _frames(self, frames: Frames, labels: np.ndarray | None, drifts: bool) -> list[Decisions]:
        values, ends = to_frames(self.model.front_end, frames.values), frames.ends
        self._last_frame_is_sound = bool(frames.sound[-1])
        if self._drift is None or labels is None or not drifts:
            return [self._decisions(self._judge(values, labels, ends))]
        decisions = []
        for part in self._drift.periods(self._clock, labels):
            verdicts = self._judge(values[part], labels[part], ends[part])
            decisions.append(self._decisions(verdicts))
            period = Frames(values[part], ends[part], frames.sound[part])
            self._drift.observe(period, labels[part], verdicts, self._clock)
        return decisions

    def _judge(self, values: np.ndarray, labels: np.ndarray | None, ends: np.ndarray) -> Verdicts:
        return self._decoder.decode(self._learner.run(values, labels), ends, len(self.names))

    def _decisions(self, verdicts: Verdicts) -> Decisions:
        outputs = self.model.outputs
        if outputs.regression:
            values = verdicts.evidence * outputs.spread + outputs.mean
            return Decisions(verdicts.samples, self.names, values=values)
        slope, intercept = learned.confidence_line(self.arena, len(self.names))
        confidence = 1 / (1 + np.exp(-slope * verdicts.margins - intercept))
        winners = verdicts.winners
        if self.unsure_below:
            winners = np.where(confidence < self.unsure_below, UNSURE, winners)
        return Decisions(verdicts.samples, self.names, winners, confidence, verdicts.margins)

    def _no_decisions(self) -> Decisions:
        nothing = np.empty((0, len(self.names)), np.float32)
        return self._decisions(ranked(self.arena, np.empty(0, np.int64), nothing))
