"""The runtime: samples in, decisions out, and learning on the way."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.model import FRAME_LIMIT, FRAME_STEP, Model
from edgesnn.model.model import RULES
from edgesnn.runtime import inputs, learned
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.building_in import built_in
from edgesnn.runtime.decisions import Decisions
from edgesnn.runtime.drift import Drift, can_drift
from edgesnn.runtime.engines import choose_engine, numba_pays
from edgesnn.runtime.learners import Frozen, Online, Rehearsing
from edgesnn.runtime.pipeline import Pipeline
from edgesnn.runtime.state import State
from edgesnn.runtime.tape import with_tape
from edgesnn.runtime.views import Net
from edgesnn.runtime.wiring import wire_memory, wire_net, with_counts
from edgesnn.storage import StateFile, write_atomically

LEARN = ("all", "readout", "none")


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
        check_choice("learn", learn, LEARN)
        check_choice("rule", rule, RULES)
        self.model, self.learn, self.rule = model, learn, rule
        self.checksum, self.state_path = checksum, state_path
        self._state_file = StateFile(state_path) if state_path else None
        learning, used_rule = model.learning, None if learn == "none" else rule
        in_long_blocks = used_rule in ("online", "paper") and model.precision == "float32"
        self._settings = replace(
            learning,
            alpha_post=learning.alpha_post if alpha_post is None else alpha_post,
            t_l=learning.t_l if t_l is None else t_l,
            block=(learning.stream_block if in_long_blocks else None) or learning.block,
        )
        if engine == "auto" and expected_samples is not None:
            engine = "auto" if numba_pays(model, expected_samples, used_rule) else "numpy"
        self._engine = choose_engine(engine)
        self.arena = arena = Arena(model, self._settings.block)
        follows_drift = used_rule in ("rehearsal", "online") and can_drift(model)
        drift = Drift(model, arena) if follows_drift else None
        self._pipeline = Pipeline(arena, self._engine, drift, marks_recordings)
        self._width, self._decode = model.front_end.width, arena.encoding.decode
        self._counted_from: int | None = None
        names = model.outputs.names
        net = wire_net(arena, self._settings, rule, learn, len(names))
        self._use(with_tape(net) if self.engine == "numpy" else net, names)
        self.unsure_below = unsure_below

    @property
    def engine(self) -> str:
        return self._engine.name

    @property
    def unsure_below(self) -> float:
        return self._pipeline.unsure_below

    @unsure_below.setter
    def unsure_below(self, confidence: float) -> None:
        inputs.check_unsure_below(confidence, self.names)
        self._pipeline.unsure_below = confidence

    @property
    def samples(self) -> int:
        return self._pipeline.framer.samples

    @property
    def gaps(self) -> int:
        """How many samples held NaN or infinity. Only late labels are learned from them."""
        return self._pipeline.framer.gaps

    @property
    def look_back(self) -> float:
        """How far `label_past` reaches, in seconds, or in samples if the model has no rate."""
        return self.model.look_back

    def process(self, samples: ArrayLike, labels: ArrayLike | None = None) -> Decisions:
        """Decides on `samples`, [time, channels], and then learns from their `labels`.

        A label is a class index, or -1 for none; in a regression, a row of targets with NaN for
        none. Samples marked -1 are used to follow drift. Without `labels`, they teach nothing.
        """
        x = inputs.as_samples(samples, self.model.signal)
        return self._pipeline.process(x, None if labels is None else self._labels(labels, len(x)))

    def scores(self, frames: ArrayLike, labels: ArrayLike | None = None) -> np.ndarray:
        """The work of the bundle's ONNX graph: frames [time, width] to scores [time, outputs].

        It passes over the front end and makes no decisions. `labels` are by frame.
        """
        x = inputs.as_frames(frames, self._width)
        y = None if labels is None else self._labels(labels, len(x))
        if y is not None and np.abs(x).max(initial=0) > FRAME_LIMIT:
            raise EdgeSNNError(f"Frames to learn from lie within ±{FRAME_LIMIT:g}; these do not.")
        return self._decode(self._pipeline.learner.run(x, y)[self._used_columns])

    def process_frames(self, frames: np.ndarray, labels: ArrayLike | None = None) -> Decisions:
        """Like `process`, past the front end and its drift: `frames` is [time, width] int8.

        Each frame counts as a sample. An int8 model gives the same bits for them on any machine.
        """
        if self.model.is_image:
            raise EdgeSNNError("A picture model takes pictures. Give them to `process`.")
        inputs.check_int8_frames(frames, self._width)
        values = frames * np.float32(FRAME_STEP) + self.arena["offset"]  # which is taken off again
        y = None if labels is None else self._labels(labels, len(frames))
        return self._pipeline.process_frames(np.ascontiguousarray(values), y)

    def end_recording(self) -> Decisions:
        """Marks a boundary: neurons return to rest, and a model without a latency decides."""
        return self._pipeline.end_recording()

    def label_past(self, label: int | str, seconds: float, *, ending: float = 0.0) -> None:
        """Says that the stream was of class `label` from `seconds` ago until `ending` ago."""
        index, *ago = inputs.late_label(self.model, self.names, label, seconds, ending)
        begin, end = (self.samples - samples for samples in ago)
        self._pipeline.label_past(index, begin, end)

    def add_class(self, name: str) -> int:
        """Gives a spare slot to a class that pretraining never saw, and returns its index."""
        if name.casefold() in map(str.casefold, self.names):
            return inputs.class_index(name, self.names)
        inputs.check_new_class(name, self.names, self.model.outputs)
        index = len(self.names)
        self.arena.add_output(index)
        self._use_outputs((*self.names, name))
        return index

    def consolidate(self) -> None:
        """Finishes at once the bounded rehearsal that would otherwise be spread over the stream."""
        self._pipeline.consolidate()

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
        return built_in(self.arena, self.names)

    def count_spikes(self) -> None:
        """Starts the counts below from zero. Replays are not counted."""
        self._counted_from = self._pipeline.clock
        self._use(with_counts(self._pipeline.learner.net), self.names)

    @property
    def counted_frames(self) -> int:
        return 0 if self._counted_from is None else self._pipeline.clock - self._counted_from

    @property
    def spike_counts(self) -> list[np.ndarray]:
        """How often each input was not zero, and then how often each layer's neurons fired."""
        net = self._pipeline.learner.net
        return [net.frame_counts, *(layer.spike_counts for layer in net.layers)]

    @property
    def output_counts(self) -> list[np.ndarray]:
        """How often each layer's outputs, after any pool, were not zero."""
        return [layer.output_counts for layer in self._pipeline.learner.net.layers]

    def _labels(self, labels: ArrayLike, count: int) -> np.ndarray | None:
        if self.learn == "none":
            return None
        return inputs.as_labels(labels, count, self.model.outputs, len(self.names))

    def _use_outputs(self, names: tuple[str, ...]) -> None:
        net = self._pipeline.learner.net
        self._use(net._replace(rule=net.rule._replace(outputs=len(names))), names)

    def _use(self, net: Net, names: tuple[str, ...]) -> None:
        arena, engine, settings = self.arena, self._engine, self._settings
        if self.learn == "none":
            learner = Frozen(net, engine)
        elif self.rule == "rehearsal":
            learner = Rehearsing(net, engine, arena.encoding, wire_memory(arena, settings))
        else:
            learner = Online(net, engine, arena.encoding, settings.t_l, arena["seen"])
        self.names, self._used_columns = names, np.s_[:, : len(names)]
        self._pipeline.use(learner, names)
