"""What is done with a stream's frames and labels: nothing, TESS in stream order, or rehearsal.

Each frame's scores are made before anything is learned from it. Blocks are counted from the start
of the stream, so a caller's chunks do not change the outcome.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Annotated

import numpy as np
from numpy import ndarray

from edgesnn.errors import EdgeSNNError
from edgesnn.frontend.labels import is_labelled, segment_starts
from edgesnn.model import Learning
from edgesnn.runtime.engines import primitives as p
from edgesnn.runtime.engines.engine import Engine
from edgesnn.runtime.engines.jit import kernel
from edgesnn.runtime.learning.build import build_replay_buffer, build_replay_settings
from edgesnn.runtime.learning.late_labels import LateLabels
from edgesnn.runtime.learning.replay import ReplaySettings, rehearse, score_examples
from edgesnn.runtime.learning.replay_buffer import (
    LIVE_SEGMENT,
    ReplayBuffer,
    add_example,
    close_segment,
    observe,
)
from edgesnn.runtime.learning.tess import Tess, accumulate_update, apply_updates, reset_traces
from edgesnn.runtime.memory.arena import Arena
from edgesnn.runtime.network.forward import FrameArray, ScoreArray, TaughtArray, infer, reset_state
from edgesnn.runtime.network.records import LIVE, History, Network

TargetArray = Annotated[ndarray, "total[time, targets]"]
Labels = ndarray | None  # by frame, in the form that the head's loss gives them
_LEARNING_COST = 5  # times that of inferring a frame
_INT32 = np.dtype(np.int32)


class Learner(ABC):
    network: Network

    def __init__(self, arena: Arena, engine: Engine, network: Network) -> None:
        self._format, self._engine = arena.format, engine
        self._capacity, self._dtype = len(network.readout.bias), network.readout.bias.dtype
        self.use(network)

    @abstractmethod
    def use(self, network: Network) -> None:
        """Binds the kernels to this network."""

    @abstractmethod
    def _run(self, frames: ndarray, labels: Labels, scores: ndarray, taught: ndarray) -> None:
        """Fills in `scores` and `taught`."""

    def work(self, frames: float) -> float:
        """Roughly how many frames could be inferred in the time that a stream of `frames` takes."""
        return frames * _LEARNING_COST

    def run(self, frames: ndarray, labels: Labels) -> tuple[ndarray, ndarray]:
        """Each frame's scores, [time, capacity], and the number of classes taught before it."""
        count = len(frames)
        scores, taught = np.empty((count, self._capacity), self._dtype), np.empty(count, _INT32)
        self._run(frames, labels, scores, taught)
        return scores, taught

    def end_recording(self, last_label: ndarray, next_sample: int) -> None:
        """`last_label` is one that came after the recording's last frame, or none."""
        reset_state(self.network, LIVE)
        self.network.counters["recording_start"] = self.network.counters["clock"]

    def consolidate(self) -> None:  # noqa: B027
        """Finishes the learning that is still pending."""

    def label_past(self, label: int, begin: int, end: int) -> None:
        """Of the samples from number `begin` up to `end`."""
        raise EdgeSNNError("Late labels need the rehearsal rule, and a runtime that learns.")


class Frozen(Learner):
    def __init__(self, arena: Arena, engine: Engine, network: Network) -> None:
        if arena.model.matching and not arena.model.continuous:  # examples are cut from the history
            network = network._replace(history=History(arena["history"]))
        super().__init__(arena, engine, network)

    def use(self, network: Network) -> None:
        self.network, self._infer = network, self._engine.bind(infer, network)

    def _run(self, frames: ndarray, labels: Labels, scores: ndarray, taught: ndarray) -> None:
        self._infer.run(frames, scores, taught)

    def work(self, frames: float) -> float:
        return frames


@kernel
def learn_online(
    network: Network,
    tess: Tess,
    frames: FrameArray,
    y: TargetArray,
    scores: ScoreArray,
    taught: TaughtArray,
) -> None:
    counters, start = network.counters[0], 0
    while start < len(frames):
        row, age = counters["clock"] % tess.block, counters["clock"] - counters["recording_start"]
        stop = min(start + tess.block - row, len(frames))
        infer(network, frames[start:stop], scores[start:stop], taught[start:stop])
        accumulate_update(tess, scores[start:stop], y[start:stop], row, age)
        if counters["clock"] % tess.block == 0:
            apply_updates(tess, 1, 1)
        start = stop


class Online(Learner):
    """TESS on every frame, in the stream's order."""

    def __init__(
        self, arena: Arena, engine: Engine, network: Network, tess: Tess, settings: Learning
    ) -> None:
        self._tess, self._t_l = tess, settings.t_l
        self._label, self._label_start = -1, 0
        self._filled = arena["filled"] if arena.model.matching else None
        super().__init__(arena, engine, network)
        rows = np.vstack([np.eye(self._capacity), np.full(self._capacity, np.nan)])
        self._one_hot = arena.format.encode_targets(rows)  # the last row is for no label

    def use(self, network: Network) -> None:
        self.network, self._learn = network, self._engine.bind(learn_online, network, self._tess)

    def _run(self, frames: ndarray, labels: Labels, scores: ndarray, taught: ndarray) -> None:
        if labels is None:  # the traces must go on all the same
            self._learn.run(frames, np.full_like(scores, self._tess.no_target), scores, taught)
        elif labels.ndim == 2:
            self._learn.run(frames, self._format.encode_targets(labels), scores, taught)
        else:
            self._learn.run(frames, self._one_hot[self._after_t_l(labels)], scores, taught)
            if self._filled is not None:  # or the classes' templates would outvote this lesson
                self._filled[labels[labels >= 0]] = 0
            seen = self.network.seen
            for label in set(labels[seen[labels] == 0].tolist()) - {-1}:
                seen[label] = 1
                taught[np.argmax(labels == label) + 1 :] += 1

    def _after_t_l(self, labels: ndarray) -> ndarray:
        """Without the first t_l frames after each change of class."""
        clock = self.network.counters[0]["clock"]
        is_steady = clock - self._label_start >= self._t_l
        if is_steady and not np.count_nonzero(labels != self._label):  # as in most short calls
            return labels
        at = np.flatnonzero(labels >= 0)
        if not len(at):
            return labels
        starts = segment_starts(labels[at], clock + at, self._label, self._label_start)
        self._label, self._label_start = labels[at[-1]], starts[-1]
        labels = labels.copy()
        labels[at[clock + at - starts < self._t_l]] = -1
        return labels

    def end_recording(self, last_label: ndarray, next_sample: int) -> None:
        self._label = -1
        reset_traces(self._tess)
        super().end_recording(last_label, next_sample)

    def consolidate(self) -> None:
        apply_updates(self._tess, 1, 1)


@kernel
def learn_by_rehearsal(
    network: Network,
    tess: Tess,
    buffer: ReplayBuffer,
    settings: ReplaySettings,
    frames: FrameArray,
    groups: Annotated[ndarray, "int32[time]"],
    targets: TargetArray,
    scores: ScoreArray,
    taught: TaughtArray,
) -> None:
    counters, start = network.counters[0], 0
    while start < len(frames):
        stop = min(start + tess.block - counters["clock"] % tess.block, len(frames))
        infer(network, frames[start:stop], scores[start:stop], taught[start:stop])
        for t in range(start, stop):
            taught[t] = p.count_nonzero(buffer.seen)
            if buffer.targets is not None and groups[t] >= 0:
                p.copy(targets[t], buffer.targets.latest)
            observe(buffer, LIVE_SEGMENT, counters["clock"] - stop + t, groups[t])
        is_due = counters["clock"] % (tess.block * settings.blocks_per_replay) == 0
        if is_due and counters["pending_replays"]:
            rehearse(network, tess, buffer, settings, settings.replays_per_block)
        start = stop


class Rehearsing(Learner):
    """Labelled frames go into the replay buffer, and a few replays follow each block of frames."""

    def __init__(
        self, arena: Arena, engine: Engine, network: Network, tess: Tess, settings: Learning
    ) -> None:
        self._buffer = buffer = build_replay_buffer(arena, settings)
        self._records = (tess, buffer, build_replay_settings(arena))
        self._late_labels = LateLabels(arena.model, buffer)
        self._pending, self._labels = buffer.counters["pending_replays"], buffer.segments["label"]
        super().__init__(arena, engine, network._replace(history=History(buffer.history)))

    def use(self, network: Network) -> None:
        self.network, self._infer = network, self._engine.bind(infer, network)
        self._learn = self._engine.bind(learn_by_rehearsal, network, *self._records)
        self._rehearse = self._engine.bind(rehearse, network, *self._records)
        if self._buffer.marks:
            self._score = self._engine.bind(score_examples, network, self._records[-1])

    @property
    def has_open_segment(self) -> bool:
        return self._labels.item(LIVE_SEGMENT) >= 0

    def summed_scores(self, examples: ndarray) -> ndarray:
        """[examples, capacity]: over the steps of a replay that would teach."""
        settings = self._records[-1]
        scores = np.empty((len(examples), settings.steps, self._capacity), self._dtype)
        self._score.run(examples, scores)
        return scores[:, settings.warm_up :].sum(1)

    def _run(self, frames: ndarray, labels: Labels, scores: ndarray, taught: ndarray) -> None:
        is_idle = not (self._pending.item() or self.has_open_segment)
        if is_idle and (labels is None or not is_labelled(labels).any()):
            self._infer.run(frames, scores, taught)  # the same result, in longer batches
        else:
            self._learn.run(frames, *self._groups_and_targets(labels, len(frames)), scores, taught)

    def work(self, frames: float) -> float:
        return super().work(frames + self._buffer.replays * self._records[-1].steps)

    def _groups_and_targets(self, labels: Labels, count: int) -> tuple[ndarray, ndarray]:
        """Each frame's group in the replay buffer, or -1, and its real-valued targets."""
        if labels is not None and labels.ndim == 2:
            return is_labelled(labels).astype(np.int32) - 1, self._format.encode_targets(labels)
        groups = np.full(count, -1, np.int32) if labels is None else labels
        return groups, np.empty((count, 0), self._dtype)

    def end_recording(self, last_label: ndarray, next_sample: int) -> None:
        buffer, counters = self._buffer, self._buffer.counters[0]
        live, newest = buffer.segments[LIVE_SEGMENT], counters["clock"] - 1
        (group,), (targets,) = self._groups_and_targets(last_label[None], 1)
        if group >= 0 and live["label"] < 0 and newest >= counters["recording_start"]:
            if buffer.targets is not None:
                buffer.targets.latest[:] = targets
            observe(buffer, LIVE_SEGMENT, newest, group)
        if buffer.whole_recordings and live["label"] >= 0:  # a label anywhere stands for all of it
            live["last"] = newest
            add_example(buffer, LIVE_SEGMENT, live["earliest"])
            live["label"] = -1
        close_segment(buffer, LIVE_SEGMENT)
        self._late_labels.start_recording(next_sample, int(counters["clock"]))
        super().end_recording(last_label, next_sample)

    def consolidate(self) -> None:
        close_segment(self._buffer, LIVE_SEGMENT)
        self._rehearse.run(self._buffer.replays)

    def label_past(self, label: int, begin: int, end: int) -> None:
        self._late_labels.add(label, begin, end)
