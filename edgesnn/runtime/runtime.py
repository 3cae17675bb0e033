"""The runtime: samples in, decisions out, and learning on the way."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.model import FRAME_LIMIT, FRAME_STEP, Model
from edgesnn.model.bundle import Bundle, default_state, read_bundle
from edgesnn.runtime import inputs
from edgesnn.runtime.engines.engine import Engine
from edgesnn.runtime.heads import Decisions, head_for
from edgesnn.runtime.learning.build import build_tess
from edgesnn.runtime.learning.drift import can_drift
from edgesnn.runtime.learning.learners import Frozen, Learner
from edgesnn.runtime.learning.lessons import named_findings
from edgesnn.runtime.learning.rules import RULES
from edgesnn.runtime.memory.arena import Arena, dump_with_views
from edgesnn.runtime.memory.plan import plan
from edgesnn.runtime.network.build import build_network, with_spike_counts
from edgesnn.runtime.pipeline import Pipeline
from edgesnn.runtime.state.learned_state import State, capture, read_state, restore
from edgesnn.runtime.state.merge_state import merge_state
from edgesnn.runtime.state.remove_output import without_output
from edgesnn.storage import StateFile, write_atomically

LEARN = ("all", "readout", "none")


def load(
    bundle: str | Path | Bundle = "model",
    state: str | Path | None = None,
    engine: str = "auto",
    *,
    frozen: bool = False,
    **options: Any,
) -> Runtime:
    """Opens a bundle, and resumes from its learned state if there is any.

    `state` is the file that is resumed from and that `save` writes: by default `model.state`
    beside `model/`. With `frozen`, the pretrained model runs as it is and learns nothing.
    `Runtime` describes the other options.
    """
    if not isinstance(bundle, Bundle):
        bundle = read_bundle(bundle)
    if frozen:
        return Runtime(bundle.model, engine=engine, **{**options, "learn": "none"})
    path = Path(state) if state else default_state(bundle.folder)
    runtime = Runtime(
        bundle.model, engine=engine, checksum=bundle.checksum, state_path=path, **options
    )
    if path.exists():
        runtime.restore(read_state(path), path)
    return runtime


class Runtime:
    """One model on one stream. `edgesnn.load` makes one from a bundle.

    engine: "auto", "numpy" or "numba". `expected_samples` helps "auto" to choose.
    learn: "all" layers, the "readout" alone, or "none".
    rule: "rehearsal" runs TESS on a replay buffer of fixed size, class by class in turn. "online"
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
        self.head, self._engine, chosen = head_for(model), Engine(model), RULES[rule]
        settings = chosen.settings(model, alpha_post, t_l)
        block = None if learn == "none" else settings.block
        self.arena = arena = Arena(model, plan(model, block=block))
        network = build_network(arena)
        if learn == "none":
            learner: Learner = Frozen(arena, self._engine, network)
        else:
            rates, loss = chosen.learning_rates(model, learn), self.head.loss
            tess = build_tess(arena, network, loss, settings, rates, published=chosen.published)
            learner = chosen.learner(arena, self._engine, network, tess, settings)
        drifts = learn != "none" and can_drift(model) and not chosen.published
        self._pipeline = Pipeline(arena, self._engine, self.head, learner, drifts, marks_recordings)
        self.unsure_below = unsure_below
        self._counted_from: int | None = None
        frames_a_sample = model.front_end.encoder.steps / model.front_end.hop
        frames = None if expected_samples is None else expected_samples * frames_a_sample
        self._engine.start(engine, None if frames is None else learner.work(frames))

    def __getstate__(self) -> bytes:
        return dump_with_views(self.arena, vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    @property
    def engine(self) -> str:
        return self._engine.name

    @property
    def names(self) -> tuple[str, ...]:
        """Of the outputs, with the classes that were added."""
        return self._pipeline.names

    @property
    def unshown_classes(self) -> tuple[str, ...]:
        """The added classes that no label has taught yet. `save` leaves them out."""
        seen, filled = self.arena["seen"], self.arena["filled"]
        added = range(len(self.model.outputs.names), len(self.names))
        return tuple(self.names[index] for index in added if not (seen[index] or filled[index]))

    @property
    def unsure_below(self) -> float:
        return self._unsure_below

    @unsure_below.setter
    def unsure_below(self, confidence: float) -> None:
        inputs.check_unsure_below(confidence, self.names)
        self._unsure_below = confidence

    @property
    def samples(self) -> int:
        return self._pipeline.framer.samples

    @property
    def gaps(self) -> int:
        """How many samples held NaN or infinity. Labels are dropped where there are many."""
        return self._pipeline.framer.gaps

    @property
    def stuck_channels(self) -> tuple[int, ...]:
        """The indices of channels that varied in training, and have now been constant for long.

        While there are any, only labels teach.
        """
        return self._pipeline.stuck.now

    @property
    def ever_stuck_channels(self) -> tuple[int, ...]:
        """Those that have been among `stuck_channels` at any time in this stream."""
        return self._pipeline.stuck.ever

    @property
    def look_back(self) -> float:
        """How far `label_past` reaches, in seconds, or in samples if the model has no rate."""
        return self.model.look_back

    @property
    def findings(self) -> dict[str, dict[str, int]]:
        """How often the check on a lesson has found each thing, by the class that it concerned."""
        return named_findings(self.arena.views.get("lesson.findings", ()), self.names)

    def process(self, samples: ArrayLike, labels: ArrayLike | None = None) -> Decisions:
        """Decides on `samples`, [time, channels], and then learns from their `labels`.

        A label is a class index, or -1 for none; in a regression, a row of targets with NaN for
        none. Samples marked -1 are used to follow drift. Without `labels`, they teach nothing.
        """
        x = inputs.as_samples(samples, self.model)
        y = None if labels is None else self._labels(labels, len(x))
        return self._pipeline.process(x, y).mark_unsure(self._unsure_below)

    def scores(self, frames: ArrayLike, labels: ArrayLike | None = None) -> np.ndarray:
        """As the bundle's ONNX graph does: frames [time, width] to scores [time, outputs].

        It skips the front end and makes no decisions. `labels` are by frame.
        """
        x = inputs.as_frames(frames, self.model.front_end.width)
        y = None if labels is None else self._labels(labels, len(x))
        if y is not None and np.abs(x).max(initial=0) > FRAME_LIMIT:
            raise EdgeSNNError(f"Frames to learn from lie within ±{FRAME_LIMIT:g}; these do not.")
        scores = self._pipeline.scores(x, y)
        return self.arena.format.decode(scores[:, : len(self.names)])

    def process_frames(self, frames: np.ndarray, labels: ArrayLike | None = None) -> Decisions:
        """Like `process`, past the front end and its drift: `frames` is [time, width] int8.

        Each frame counts as a sample. An int8 model gives the same bits for them on any machine.
        """
        inputs.check_int8_frames(frames, self.model)
        values = frames * np.float32(FRAME_STEP) + self.arena["offset"]  # which is taken off again
        y = None if labels is None else self._labels(labels, len(frames))
        decisions = self._pipeline.process_frames(np.ascontiguousarray(values), y)
        return decisions.mark_unsure(self._unsure_below)

    def end_recording(self) -> Decisions:
        """Marks a boundary: the neurons are reset, and a model without a latency decides."""
        return self._pipeline.end_recording().mark_unsure(self._unsure_below)

    def label_past(self, label: int | str, seconds: float, *, ending: float = 0.0) -> None:
        """Says that the stream was of class `label` from `seconds` ago until `ending` ago."""
        index, *ago = inputs.late_label(self.model, self.names, label, seconds, ending)
        begin, end = (self.samples - samples for samples in ago)
        self._pipeline.label_past(index, begin, end)

    def add_class(self, name: str) -> int:
        """Adds a class that pretraining never saw, if one is spare. Returns its index."""
        index = inputs.index_to_add(name, self.names, self.model.outputs)
        if index == len(self.names):
            self.arena.add_output(index)
            self._set_names((*self.names, name))
        return index

    def remove_class(self, name: str) -> None:
        """Frees the output of an added class, and ends the recording.

        The classes that were added after it move down by one index.
        """
        index = inputs.index_to_remove(name, self.names, self.model.outputs)
        self.end_recording()
        if self.rule != "rehearsal":  # the updates that wait have a column for each class
            self._pipeline.learner.consolidate()
        self.restore(without_output(self.model, self.state(), index), Path())
        # B is fixed, so a class that moves has another row of it, which the layers must learn.
        # Replays would erase an added class that has no examples, as after the online rules.
        seen, filled = self.arena["seen"], self.arena["filled"]
        if filled[index:].any() and filled[seen > 0].all() and self.arena.layers_have_learned():
            self._pipeline.replay_again()

    def consolidate(self) -> None:
        """Makes at once the pending replays, which would otherwise be spread over the stream."""
        self._pipeline.consolidate()

    def save(self, path: str | Path | None = None, *, consolidate: bool = True) -> Path:
        """Writes what has been learned, atomically, to `path` or to the file given to `load`."""
        target = Path(path) if path else self.state_path
        if target is None:
            raise EdgeSNNError("This runtime has no state file. Give `save` a path.")
        if consolidate:
            self.consolidate()
        content = self._without_unshown_classes().state().to_bytes()
        if self._state_file and target == self._state_file.path:
            self._state_file.write(content)
        else:
            write_atomically(target, content)
        return target

    def state(self) -> State:
        return capture(self.arena, self.checksum, self.names)

    def restore(self, state: State, source: Path) -> None:
        restore(self.arena, self.checksum, state, source)
        self._set_names(state.names)

    def reset(self) -> None:
        """Forgets everything that was learned. The state file changes only at the next `save`."""
        self.end_recording()
        self.arena.load_pretrained()
        self._set_names(self.model.outputs.names)

    def adapted_model(self) -> Model:
        """The model with what has been learned merged in, ready for export."""
        return merge_state(self.arena, self.head, self.names)

    def count_spikes(self) -> None:
        """Starts the counts below from zero. Replays are not counted."""
        self._counted_from = self._pipeline.clock
        self._pipeline.learner.use(with_spike_counts(self._pipeline.learner.network))

    @property
    def counted_frames(self) -> int:
        return 0 if self._counted_from is None else self._pipeline.clock - self._counted_from

    @property
    def spike_counts(self) -> list[np.ndarray]:
        """How often each input was not zero, and then how often each layer's neurons fired."""
        counts = [each.counts for each in self._pipeline.learner.network.spike_counts]
        return counts[:1] + counts[1::2]

    @property
    def output_counts(self) -> list[np.ndarray]:
        """How often each layer's outputs, after any pool, were not zero."""
        return [each.counts for each in self._pipeline.learner.network.spike_counts[2::2]]

    def _without_unshown_classes(self) -> Runtime:
        """A copy if there are any, as they may yet be shown to this runtime."""
        if not self.unshown_classes:
            return self
        copy = Runtime(
            self.model, engine=self.engine, learn=self.learn, rule=self.rule, checksum=self.checksum
        )
        copy.restore(self.state(), Path())
        for name in self.unshown_classes:
            copy.remove_class(name)
        return copy

    def _labels(self, labels: ArrayLike, count: int) -> np.ndarray | None:
        if self.learn == "none":
            return None
        return inputs.as_labels(labels, count, self.head.loss, self.names)

    def _set_names(self, names: tuple[str, ...]) -> None:
        self._pipeline.names, self.arena["counters"]["outputs"] = names, len(names)
