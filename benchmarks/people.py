"""Pretraining and new users for the adaptation benchmarks, from public recordings.

Each user calibrates class by class, and is tested on other recordings or later parts of them.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edgesnn import Runtime
from edgesnn.model import Model
from edgesnn.streams import Recording, Recordings, read_recordings
from edgesnn.training import Recipe, assemble, load_checkpoint, prepare, save_checkpoint, train
from edgesnn.training.loop.run import pretrain


@dataclass(frozen=True)
class User:
    calibration: list[Recording]
    spare: list[Recording]  # never tested on, and longer than the calibration
    test: list[Recording]


@dataclass(frozen=True)
class Study:
    name: str
    recipe: Recipe
    data: Recordings  # for pretraining
    users: list[User]
    work: Path

    @property
    def rate(self) -> float:
        return self.data.rate_hz

    def model(self) -> Model:
        """Pretrained with default settings, and kept for reuse."""
        path = self.work / f"{self.name}.pt"
        if not path.exists():
            save_checkpoint(train(self.data, self.recipe).model, path)
        return load_checkpoint(path)

    def model_without(self, label: int) -> Model:
        """Pretrained without a class, and without the probes that would tune its step sizes."""
        names = self.data.class_names[:label] + self.data.class_names[label + 1 :]
        kept = [each for each in self.data.recordings if label_of(each) != label]
        kept = [replace(each, labels=each.labels - (each.labels > label)) for each in kept]
        data = replace(self.data, recordings=kept, class_names=names)
        dataset = prepare(data, self.recipe.sensor, self.recipe.latency)
        return assemble(pretrain(dataset, self.recipe), dataset)


def label_of(recording: Recording) -> int:
    return int(recording.labels[0])


def cut(recording: Recording, start: int, stop: int | None) -> Recording:
    part = slice(start, stop)
    return replace(recording, samples=recording.samples[part], labels=recording.labels[part])


def joined(recordings: Sequence[Recording]) -> tuple[np.ndarray, np.ndarray]:
    """One unbroken stream, and its labels."""
    samples, labels = zip(*((each.samples, each.labels) for each in recordings), strict=True)
    return np.concatenate(samples), np.concatenate(labels)


def taught(runtime: Runtime, samples: np.ndarray, labels: np.ndarray) -> Runtime:
    runtime.process(samples, labels)
    runtime.consolidate()
    runtime.end_recording()
    return runtime


def probes(test: Sequence[Recording], latency: int, rate: float) -> np.ndarray:
    """The samples at which answers count: four a second, from one latency into each recording."""
    lengths = [len(each.samples) for each in test]
    starts = np.cumsum([0, *lengths[:-1]])
    steps = [np.arange(latency - 1, length, round(rate / 4)) for length in lengths]
    return np.concatenate([start + at for start, at in zip(starts, steps, strict=True)])


def answers(runtime: Runtime, test: Sequence[Recording]) -> tuple[np.ndarray, ...]:
    """The truth, the decision and its confidence at each probe."""
    model, first = runtime.model, runtime.samples
    rate, (samples, labels) = model.signal.rate_hz, joined(test)
    decisions = runtime.process(samples)
    runtime.end_recording()
    at = probes(test, round(model.decoding.latency * rate), rate)
    latest = np.searchsorted(decisions.sample, first + at, "right") - 1
    return labels[at], decisions.label[latest], decisions.confidence[latest]


def accuracy(runtime: Runtime, test: Sequence[Recording], without: int = -1) -> float:
    """In percent, over the probes of every class but `without`."""
    truth, said, _ = answers(runtime, test)
    return 100 * float(np.mean((truth == said)[truth != without]))


def _select(path: Path) -> tuple[Recordings, Callable[..., list[Recording]]]:
    data, sessions = read_recordings(path), np.load(path)["session"]

    def select(subjects: Sequence[int], wanted: Sequence[int]) -> list[Recording]:
        pairs = zip(data.recordings, sessions, strict=True)
        return [each for each, at in pairs if int(each.subject) in subjects and at in wanted]

    return data, select


def _shuffled(recordings: list[Recording]) -> list[Recording]:
    return [recordings[i] for i in np.random.default_rng(1).permutation(len(recordings))]


def watch(folder: Path, work: Path) -> Study:
    """Pretrained on six right wrists. Four other people show 8 s a class, on either wrist."""
    data, select = _select(folder / "watch.npz")
    users = []
    for own in (select([subject], [wrist]) for subject in range(1, 5) for wrist in (0, 1)):
        middles = [max(400, len(each.samples) // 2) for each in own]
        halves = list(zip(own, middles, strict=True))
        test = _shuffled([cut(each, middle, None) for each, middle in halves])
        spare = [cut(each, 0, middle) for each, middle in halves]
        users.append(User([cut(each, 0, 400) for each in own], spare, test))
    known = replace(data, recordings=select(range(5, 11), [1]))
    return Study("watch", Recipe("motion", 3.0), known, users, work)


def emg_shift(folder: Path, work: Path) -> Study:
    """Pretrained on 14 people. Seven others, with the band turned, show 6 s a class."""
    data, select = _select(folder / "emg_shift.npz")
    users = [
        User(
            select([subject], [1]), select([subject], [1]), _shuffled(select([subject], [2, 3, 4]))
        )
        for subject in range(7)
    ]
    known = replace(data, recordings=select(range(7, 21), [0]))
    return Study("emg_shift", Recipe("emg", 0.3), known, users, work)


def studies(description: str | None) -> list[Study]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder with watch.npz and emg_shift.npz")
    parser.add_argument("work", type=Path, help="checkpoints are kept here, and reused")
    arguments = parser.parse_args()
    arguments.work.mkdir(exist_ok=True)
    return [make(arguments.data, arguments.work) for make in (watch, emg_shift)]


def print_table(header: Sequence[str], rows: dict[str, Sequence[float]], digits: int = 1) -> None:
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for name, values in rows.items():
        print(f"| {name} | " + " | ".join(f"{value:.{digits}f}" for value in values) + " |")
    print()
