"""Personalisation tasks on public recordings: pretrain on some people, adapt to others."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SCORE_EVERY_S = 0.25


@dataclass(frozen=True)
class Clip:
    """One recording of one class."""

    x: np.ndarray  # [time, channels]
    label: int
    subject: int
    session: int = 0
    rep: int = 0  # the repetition within a session

    def cut(self, start: int, stop: int | None) -> Clip:
        return Clip(self.x[start:stop], self.label, self.subject, self.session, self.rep)


@dataclass(frozen=True)
class User:
    calibration: list[Clip]  # in the order in which a person would record them
    test: list[Clip]


@dataclass(frozen=True)
class Fold:
    """The training data of one model, and the new users that it is tested on."""

    train: list[Clip]
    known: list[Clip]  # unseen clips of the pretraining people: measures forgetting
    users: list[User]


@dataclass(frozen=True)
class Task:
    sensor: str
    latency_s: float | None  # None: one decision per clip. Otherwise an unbroken stream.
    rate_hz: float
    class_names: list[str]
    folds: list[Fold]

    def scored_samples(self, clip: Clip) -> np.ndarray:
        """Samples of a clip at which the latest decision is scored."""
        if self.latency_s is None:
            return np.array([len(clip.x) - 1])
        first, step = (round(s * self.rate_hz) for s in (self.latency_s, SCORE_EVERY_S))
        return np.arange(first - 1, len(clip.x), step)

    def scored_in_stream(self, clips: Sequence[Clip]) -> np.ndarray:
        """The same for clips that are joined end to end."""
        pairs = zip(offsets(clips), clips, strict=True)
        return np.concatenate([start + self.scored_samples(clip) for start, clip in pairs])

    def first_scored(self, clips: Sequence[Clip]) -> np.ndarray:
        """The index of each clip's first entry in `scored_in_stream`."""
        return np.cumsum([0] + [len(self.scored_samples(c)) for c in clips[:-1]])


def offsets(clips: Sequence[Clip]) -> np.ndarray:
    return np.cumsum([0] + [len(c.x) for c in clips[:-1]])


def joined(clips: Sequence[Clip]) -> tuple[np.ndarray, np.ndarray]:
    """One unbroken stream [time, channels], and its labels [time]."""
    labels = np.repeat([c.label for c in clips], [len(c.x) for c in clips])
    return np.concatenate([c.x for c in clips]), labels


def shuffled(clips: Sequence[Clip], seed: int = 0) -> list[Clip]:
    return [clips[i] for i in np.random.default_rng(seed).permutation(len(clips))]


def load(path: Path) -> tuple[list[Clip], float, list[str]]:
    """The clips, the sample rate and the class names."""
    with np.load(path) as file:
        z = dict(file)
    starts = z["starts"]
    ids = [z.get(key, np.zeros_like(starts)).tolist() for key in ("subject", "session", "rep")]
    rows = zip(np.split(z["x"], starts[1:]), z["y"][starts].tolist(), *ids, strict=True)
    return [Clip(*row) for row in rows], float(z["rate_hz"]), z["class_names"].tolist()


def group_by(clips: list[Clip], key: Callable[[Clip], object]) -> Iterator[list[Clip]]:
    for value in dict.fromkeys(map(key, clips)):
        yield [c for c in clips if key(c) == value]


def watch(data: Path) -> Task:
    """Pretrained on right wrists; a new wearer, on either wrist, shows 8 s of each exercise."""
    clips, rate, names = load(data / "watch.npz")
    old = [c for c in clips if c.subject <= 6 and c.session == 1]
    users = [
        User([c.cut(0, 400) for c in own], [c.cut(len(c.x) // 2, None) for c in own])
        for own in group_by([c for c in clips if c.subject > 6], lambda c: (c.subject, c.session))
    ]
    fold = Fold([c.cut(0, -250) for c in old], [c.cut(-250, None) for c in old], users)
    return Task("motion", 3.0, rate, names, [fold])


def sports(data: Path) -> Task:
    """A new athlete shows 20 s of each of 19 activities."""
    clips, rate, names = load(data / "sports.npz")
    old = [c for c in clips if c.subject <= 5]
    users = [
        User([c.cut(0, 500) for c in own], [c.cut(3750, None) for c in own])
        for own in group_by([c for c in clips if c.subject > 5], lambda c: c.subject)
    ]
    fold = Fold([c.cut(0, -500) for c in old], [c.cut(-500, None) for c in old], users)
    return Task("motion", 4.0, rate, names, [fold])


def emg_shift(data: Path) -> Task:
    """A new wearer with a rotated armband shows each gesture twice, for 3 s."""
    clips, rate, names = load(data / "emg_shift.npz")
    old = [c for c in clips if c.subject < 14 and c.session == 0]
    users = [
        User([c for c in own if c.session == 1], [c for c in own if c.session > 1])
        for own in group_by([c for c in clips if c.subject >= 14], lambda c: c.subject)
    ]
    fold = Fold([c for c in old if c.rep < 4], [c for c in old if c.rep == 4], users)
    return Task("emg", 0.3, rate, names, [fold])


def myo(data: Path) -> Task:
    """A new wearer shows each gesture once, for 5 s, and is tested in two later rounds."""
    clips, rate, names = load(data / "myo.npz")
    old = [c for c in clips if c.subject < 22 and c.subject not in (7, 8, 9)]  # copies of user 22
    users = [
        User([c for c in own if (c.session, c.rep) == (0, 0)], [c for c in own if c.session > 0])
        for own in group_by([c for c in clips if c.subject >= 22], lambda c: c.subject)
    ]
    fold = Fold([c for c in old if c.rep < 3], [c for c in old if c.rep == 3], users)
    return Task("emg", 0.3, rate, names, [fold])


def digits(data: Path) -> Task:
    """A new speaker says "zero" five times, then "one" five times, and so on."""
    clips, rate, names = load(data / "digits.npz")
    folds = []
    for k in range(3):
        old = [c for c in clips if c.subject % 3 != k]
        users = [
            User(
                sorted((c for c in own if c.rep < 5), key=lambda c: c.label),
                [c for c in own if c.rep >= 30],
            )
            for own in group_by([c for c in clips if c.subject % 3 == k], lambda c: c.subject)
        ]
        folds.append(Fold([c for c in old if c.rep < 46], [c for c in old if c.rep >= 46], users))
    return Task("audio", None, rate, names, folds)


def beats(data: Path) -> Task:
    """A new patient's first five minutes are labelled. Some classes are rare or absent."""
    clips, rate, names = load(data / "beats.npz")
    old = [c for c in clips if c.session == 0]
    users = [
        User([c for c in own if c.session == 1], [c for c in own if c.session == 2])
        for own in group_by([c for c in clips if c.session > 0], lambda c: c.subject)
    ]
    train = [c for i, c in enumerate(old) if i % 20]
    return Task("generic", None, rate, names, [Fold(train, old[::20], users)])


TASKS = {task.__name__: task for task in (watch, sports, emg_shift, myo, digits, beats)}
