"""What is done with a stream's frames and labels: nothing, rehearsal, or TESS in stream order."""

from __future__ import annotations

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.frontend.framer import may_have_gap
from edgesnn.frontend.labels import is_labelled, run_starts
from edgesnn.runtime import examples, tess
from edgesnn.runtime.encoding import Floats
from edgesnn.runtime.engines import Engine
from edgesnn.runtime.examples import LATE_RUN, LIVE_RUN
from edgesnn.runtime.views import LIVE, Memory, Net


class Frozen:
    """Infers, and learns nothing.

    Labels are by frame: [time] classes with -1 for none, or [time, targets] with NaN for none.
    """

    def __init__(self, net: Net, engine: Engine) -> None:
        self.net, self.engine = net, engine
        self.pinned, self.counters = engine.pin(net), net.counters[0]
        self._infer = engine.infer
        self._slots, self._dtype = len(net.readout.bias), net.readout.bias.dtype

    def is_idle(self) -> bool:
        """Whether frames without labels need only be inferred."""
        return True

    def run(self, frames: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        """The scores of each frame, [time, outputs + spare]."""
        scores = np.empty((len(frames), self._slots), self._dtype)
        if self.is_idle() and (labels is None or not is_labelled(labels).any()):
            finite = self._infer(self.pinned, frames, scores)
        elif finite := not may_have_gap(frames):
            self._learn(frames, labels, scores)
        if not finite:
            raise EdgeSNNError("Frames are finite numbers, but one of these is not.")
        return scores

    def _learn(self, frames: np.ndarray, labels: np.ndarray | None, scores: np.ndarray) -> None:
        self._infer(self.pinned, frames, scores)

    def end_recording(self, last_label: np.ndarray) -> None:
        """`last_label` is one that came after the recording's last frame, or none."""
        tess.rest(self.net, LIVE)
        self.counters["recording_start"] = self.counters["clock"]

    def consolidate(self) -> None:
        """Finishes the learning that is still due."""

    def label_past(self, recording_start: int, frames: range, label: int) -> None:
        raise EdgeSNNError("Late labels need the rehearsal rule, and a runtime that learns.")


class Online(Frozen):
    def __init__(
        self, net: Net, engine: Engine, encoding: Floats, t_l: int, shown: np.ndarray
    ) -> None:
        super().__init__(net, engine)
        self._encoding, self._t_l, self._shown = encoding, t_l, shown
        self._label, self._label_start = -1, 0
        slots = self._slots
        self._one_hot = encoding.targets(np.vstack([np.eye(slots), np.full(slots, np.nan)]))

    def is_idle(self) -> bool:
        return False  # traces must go on all the same

    def _learn(self, frames: np.ndarray, labels: np.ndarray | None, scores: np.ndarray) -> None:
        if labels is None:
            targets = np.full_like(scores, self.net.rule.no_target)
        elif labels.ndim == 1:
            targets = self._one_hot[self._settled(labels)]
        else:
            targets = self._encoding.targets(labels)
        self.engine.learn_online(self.pinned, frames, targets, scores)

    def _settled(self, labels: np.ndarray) -> np.ndarray:
        """Without the first t_l frames after each change of class."""
        is_settled = self.counters["clock"] - self._label_start >= self._t_l
        if is_settled and not np.count_nonzero(labels != self._label):  # as in most short calls
            return labels
        at = np.flatnonzero(labels >= 0)
        if not len(at):
            return labels
        known, clock = labels[at], self.counters["clock"] + at
        starts = run_starts(known, clock, self._label, self._label_start)
        self._label, self._label_start = known[-1], starts[-1]
        self._shown[known] = 1
        labels = labels.copy()
        labels[at[clock - starts < self._t_l]] = -1
        return labels

    def end_recording(self, last_label: np.ndarray) -> None:
        self._label = -1
        super().end_recording(last_label)

    def consolidate(self) -> None:
        tess.update(self.net, 1, 1)


class Rehearsing(Frozen):
    def __init__(self, net: Net, engine: Engine, encoding: Floats, memory: Memory) -> None:
        super().__init__(net, engine)
        self._encoding = encoding
        self._memory, self._live = memory, memory.runs[LIVE_RUN]
        self._stores = (memory, net.history, net.counters)
        self._pinned_memory = engine.pin(memory)
        self._due, self._labels = (
            net.counters["pending_replays"],
            memory.runs["label"],
        )  # quicker than a field

    def is_idle(self) -> bool:
        return not self._due.item() and self._labels.item(LIVE_RUN) < 0

    def _learn(self, frames: np.ndarray, labels: np.ndarray | None, scores: np.ndarray) -> None:
        split = self._split(labels, len(frames))
        self.engine.learn_by_rehearsal(self.pinned, self._pinned_memory, frames, *split, scores)

    def _split(self, labels: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The group of memory slots that each frame belongs to, and its regression targets."""
        if labels is not None and labels.ndim == 2:
            return is_labelled(labels).astype(np.int32) - 1, self._encoding.targets(labels)
        unused = np.empty((count, 0), self._memory.run_target.dtype)
        return np.full(count, -1, np.int32) if labels is None else labels, unused

    def end_recording(self, last_label: np.ndarray) -> None:
        live, newest = self._live, self.counters["clock"] - 1
        (group,), (target,) = self._split(last_label[None], 1)
        if group >= 0 and live["label"] < 0 and newest >= self.counters["recording_start"]:
            examples.observe(*self._stores, LIVE_RUN, newest, group)
            self._memory.run_target[:] = target
            examples.harvest(*self._stores, LIVE_RUN)
        if self._memory.whole and live["label"] >= 0:  # a label anywhere stands for all of it
            live["last"] = newest
            examples.keep(*self._stores, LIVE_RUN, live["earliest"])
            live["label"] = -1
        examples.close_run(*self._stores, LIVE_RUN)
        super().end_recording(last_label)

    def consolidate(self) -> None:
        examples.close_run(*self._stores, LIVE_RUN)
        if self.counters["pending_replays"]:
            self.engine.rehearse(self.pinned, self._pinned_memory, self._memory.replays)

    def label_past(self, recording_start: int, frames: range, label: int) -> None:
        """Learns frames of the history as if their label had come with them."""
        oldest = self.counters["clock"] - len(self.net.history)
        current_start = self.counters["recording_start"]
        self.counters["recording_start"] = max(recording_start, oldest)
        frames = range(max(frames.start, oldest), frames.stop)
        self._retract(frames, label)
        for frame in frames:
            examples.observe(*self._stores, LATE_RUN, frame, label)
            examples.harvest(*self._stores, LATE_RUN)
        examples.close_run(*self._stores, LATE_RUN)
        self.counters["recording_start"] = current_start

    def _retract(self, frames: range, label: int) -> None:
        """Removes the examples of other classes whose middle frame is one of these."""
        memory, slots = self._memory, self._memory.examples.shape[1]
        if self._live["label"] != label and int(self._live["last"]) in frames:
            examples.close_run(*self._stores, LIVE_RUN)
        numbers, middles = memory.recent_examples.T
        within = middles - np.uint32(frames.start & 0xFFFFFFFF) < len(frames)
        for number in sorted(numbers[within & (numbers > 0)].tolist(), reverse=True):
            group, slot = divmod(number - 1, slots)
            if group != label:  # the class's later examples move down by one
                filled = memory.filled[group] = memory.seen[group] = memory.filled[group] - 1
                memory.examples[group, slot:filled] = memory.examples[group, slot + 1 : filled + 1]
                numbers[numbers == number] = 0
                numbers[(numbers > number) & (numbers <= (group + 1) * slots)] -= 1
