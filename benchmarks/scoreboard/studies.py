"""What robustness.py and learning_curve.py share: two tasks, scored through the Python API.

The recordings are those of the scoreboard's watch and emg_shift, with other people as new users.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edgesnn import Runtime
from edgesnn.model import Model
from edgesnn.streams import Recordings, read_recordings
from edgesnn.training import Recipe, assemble, load_checkpoint, prepare, save_checkpoint, train
from edgesnn.training.loop.run import pretrain
from scoreboard.commands import write_stream
from scoreboard.tasks import Clip, Fold, Task, User, group_by, joined, load, shuffled


@dataclass(frozen=True)
class Study:
    name: str
    task: Task  # with one fold
    untested: list[list[Clip]]  # for each user, all the data that is not in the test
    work: Path

    @property
    def users(self) -> list[User]:
        return self.task.folds[0].users

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.task.sensor, self.task.latency_s)

    def model(self) -> Model:
        """Pretrained with default settings, and kept for reuse."""
        path = self.work / f"{self.name}.pt"
        if not path.exists():
            save_checkpoint(train(self._recordings(), self.recipe).model, path)
        return load_checkpoint(path)

    def model_without(self, label: int) -> Model:
        """Pretrained without one class, and with learning rates that are not tuned."""
        data = self._recordings()
        names = data.class_names[:label] + data.class_names[label + 1 :]
        kept = [each for each in data.recordings if each.labels[0] != label]
        kept = [replace(each, labels=each.labels - (each.labels > label)) for each in kept]
        data = replace(data, recordings=kept, class_names=names)
        dataset = prepare(data, self.task.sensor, self.task.latency_s)
        return assemble(pretrain(dataset, self.recipe), dataset)

    def answers(self, runtime: Runtime, test: Sequence[Clip]) -> tuple[np.ndarray, ...]:
        """The true label, the decision and its confidence at each scored sample."""
        first, (samples, labels) = runtime.samples, joined(test)
        decisions = runtime.process(samples)
        runtime.end_recording()
        at = self.task.scored_in_stream(test)
        latest = np.searchsorted(decisions.sample, first + at, "right") - 1
        return labels[at], decisions.label[latest], decisions.confidence[latest]

    def accuracy(self, runtime: Runtime, test: Sequence[Clip], without: int = -1) -> float:
        """In percent, over every class but `without`."""
        truth, predicted, _ = self.answers(runtime, test)
        return 100 * float(np.mean((truth == predicted)[truth != without]))

    def _recordings(self) -> Recordings:
        path, clips = self.work / f"{self.name}.npz", self.task.folds[0].train
        return read_recordings(write_stream(path, self.task, clips, labels=True, train=True))


def adapt(runtime: Runtime, samples: np.ndarray, labels: np.ndarray) -> Runtime:
    runtime.process(samples, labels)
    runtime.consolidate()
    runtime.end_recording()
    return runtime


def watch(data: Path, work: Path) -> Study:
    """Pretrained on six right wrists. Four other people show 8 s a class, on either wrist."""
    clips, rate, names = load(data / "watch.npz")
    users, untested = [], []
    for own in group_by([c for c in clips if c.subject <= 4], lambda c: (c.subject, c.session)):
        middles = [(c, max(400, len(c.x) // 2)) for c in own]
        test = shuffled([c.cut(middle, None) for c, middle in middles], seed=1)
        users.append(User([c.cut(0, 400) for c in own], test))
        untested.append([c.cut(0, middle) for c, middle in middles])
    fold = Fold([c for c in clips if c.subject > 4 and c.session == 1], [], users)
    return Study("watch", Task("motion", 3.0, rate, names, [fold]), untested, work)


def emg_shift(data: Path, work: Path) -> Study:
    """Pretrained on 14 people. Seven others, with the armband turned, show 6 s a class."""
    clips, rate, names = load(data / "emg_shift.npz")
    users = [
        User([c for c in own if c.session == 1], shuffled([c for c in own if c.session > 1], 1))
        for own in group_by([c for c in clips if c.subject < 7], lambda c: c.subject)
    ]
    fold = Fold([c for c in clips if c.subject >= 7 and c.session == 0], [], users)
    untested = [user.calibration for user in users]
    return Study("emg_shift", Task("emg", 0.3, rate, names, [fold]), untested, work)


def studies_from_arguments(description: str | None) -> list[Study]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder with watch.npz and emg_shift.npz")
    parser.add_argument("work", type=Path, help="checkpoints are kept here, and reused")
    options = parser.parse_args()
    return [make(options.data, options.work) for make in (watch, emg_shift)]
