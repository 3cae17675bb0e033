"""Adds copies of the recordings, as if their sensor had been worn in other ways.

Each copy of a subject's recordings is one more subject. A way of wearing is a matrix
[channels, channels], by which samples are multiplied.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from edgesnn.frontend import to_frames
from edgesnn.frontend.framer import LARGEST_SAMPLE
from edgesnn.model import FRAME_LIMIT
from edgesnn.model.matching import MAX_PARTS
from edgesnn.streams import Recording
from edgesnn.training.data.dataset import Dataset, labelled_features, starts_of
from edgesnn.training.data.front_end import group_means, parts_of
from edgesnn.training.losses.base import segments

_MOTION_COPIES, _TILT, _SWING = 4, math.radians(15), 0.2  # the swing's factor is log-normal
_GRAVITY_SHARE = 0.5  # of a triad's magnitude that is steady, above which it is no gyroscope
_SMALLEST_ARMBAND = 6  # channels
_MOST_COPIED, _MOST_COMPARED = 1 << 17, 1 << 14  # frames
_PIECE_SPANS = 16  # a stream that is too long to copy whole is sampled in pieces of this length
_CONFUSED = 0.25  # of the squared distance between two classes
_MOST_CLIPPED = 0.5  # of a copy's values


def with_copies(dataset: Dataset, recordings: list[Recording], seed: int) -> Dataset:
    """`recordings` are those of the dataset, whose front end stays as it is."""
    rng, labelled = np.random.default_rng(seed), _labelled(recordings)
    ways = safe_ways(dataset, labelled, rng)
    by_subject = defaultdict(list)
    for recording in labelled:
        by_subject[recording.subject].append(recording)
    is_motion = dataset.signal.sensor == "motion"
    wearers = list(by_subject.values()) * (_MOTION_COPIES if is_motion else 1)
    share = _MOST_COPIED * len(by_subject) / (len(wearers) * len(dataset.frames))
    columns = [(dataset.frames, dataset.labels, dataset.lengths, dataset.subjects)]
    for index, own in enumerate(wearers):
        pieces = _sampled(own, share, dataset, rng)
        if is_motion:
            way = _tilted(ways, dataset.signal.channels, rng)
            copies = (_worn(_swung(each, rng), way) for each in pieces)
        elif ways:
            copies = (_worn(each, ways[index % len(ways)]) for each in pieces)
        else:
            break
        frames, labels, lengths = _framed(copies, dataset)
        # Turning readings that have an offset, such as a converter's counts, gives nonsense.
        if np.mean(np.abs(frames) >= FRAME_LIMIT) <= _MOST_CLIPPED:
            subjects = np.full(len(frames), columns[-1][-1].max() + 1)
            columns.append((frames, labels, lengths, subjects))
    frames, labels, lengths, subjects = map(np.concatenate, zip(*columns, strict=True))
    starts = starts_of(lengths)
    return replace(dataset, frames=frames, labels=labels, starts=starts, subjects=subjects)


def can_be_worn(dataset: Dataset) -> bool:
    sensor, channels = dataset.signal.sensor, dataset.signal.channels
    has_triads, is_armband = channels % 3 == 0, channels >= _SMALLEST_ARMBAND
    fits = (sensor == "motion" and has_triads) or (sensor == "emg" and is_armband)
    return fits and not dataset.loss.targets


def safe_ways(
    dataset: Dataset, recordings: list[Recording], rng: np.random.Generator
) -> list[np.ndarray]:
    """The mirrors of each axis, or the rolls by one channel, that turn no class into another."""
    pieces = _sampled(recordings, _MOST_COMPARED / len(dataset.frames), dataset, rng)
    if dataset.signal.sensor == "motion":
        ways = _mirrors(pieces)
    else:
        ways = [np.roll(np.eye(dataset.signal.channels), step, 1) for step in (1, -1)]
    before, errors = _class_means(pieces, dataset)
    chance = errors[:, None] + errors  # the distance between two classes that do not differ
    apart = _distances(before, before) - chance
    too_near = np.where(apart > chance / 2, chance + _CONFUSED * apart, 0)

    def is_safe(way: np.ndarray) -> bool:
        after, _ = _class_means((_worn(each, way) for each in pieces), dataset)
        return not (_distances(after, before) < too_near).any()

    return list(filter(is_safe, ways))


def _class_means(recordings: Iterable[Recording], dataset: Dataset) -> tuple[np.ndarray, ...]:
    """[classes, parts * width], and [classes]: about the squared error of each.

    Parts in time tell a movement from its reverse.
    """
    frames, labels, lengths = _framed(recordings, dataset)
    known, classes = labels >= 0, len(dataset.outputs.names)
    parts = parts_of((starts_of(lengths) * classes + labels)[known], MAX_PARTS)
    cells = labels[known] * MAX_PARTS + parts
    means = group_means(frames[known], cells, classes * MAX_PARTS).reshape(classes, -1)
    alike = max(dataset.front_end.window / dataset.front_end.hop / 2, 1)  # as windows overlap
    counts = np.maximum(np.bincount(cells, minlength=classes * MAX_PARTS) / alike, 1)
    return means, (np.square(dataset.within_spread).sum() / counts).reshape(classes, -1).sum(1)


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Squared, from each row of `a` to each row of `b`."""
    return np.array([np.square(row - b).sum(1) for row in a])


def _mirrors(recordings: list[Recording]) -> list[np.ndarray]:
    """A rate of turn is an axial vector: a mirror reverses its other two axes."""
    steady = []
    for each in recordings:
        for run in _runs(each):
            triads = np.nan_to_num(each.samples[run]).reshape(-1, each.samples.shape[1] // 3, 3)
            power = np.square(triads, dtype=float).sum(2).mean(0)
            steady.append(np.linalg.norm(triads.mean(0), axis=1) / np.sqrt(power + 1e-30))
    signs = np.where(np.mean(steady, 0) > _GRAVITY_SHARE, 1, -1)
    return [np.diag(np.kron(signs, 1 - 2 * axis)) for axis in np.eye(3)]


def _tilted(mirrors: list[np.ndarray], channels: int, rng: np.random.Generator) -> np.ndarray:
    """Tilts each triad at random. Half of the results are mirrored too."""
    way = np.zeros((channels, channels))
    for at in range(0, channels, 3):  # Cayley's formula for a rotation
        skew = np.cross(np.eye(3), rng.normal(0, _TILT / math.sqrt(3), 3) / 2)
        way[at : at + 3, at : at + 3] = np.linalg.solve(np.eye(3) - skew, np.eye(3) + skew)
    return way @ mirrors[rng.integers(len(mirrors))] if mirrors and rng.random() < 0.5 else way


def _swung(recording: Recording, rng: np.random.Generator) -> Recording:
    """Makes each movement larger or smaller, about its mean."""
    samples = recording.samples.copy()
    for run in _runs(recording):
        known = np.maximum(np.isfinite(samples[run]).sum(0), 1)
        mean = np.nansum(samples[run], 0, float) / known
        samples[run] = mean + (samples[run] - mean) * rng.lognormal(0, _SWING)
    return replace(recording, samples=samples)


def _worn(recording: Recording, way: np.ndarray) -> Recording:
    return replace(recording, samples=recording.samples @ way.astype(np.float32))


def _runs(recording: Recording) -> list[slice]:
    return [slice(*bounds) for bounds in segments(np.asarray(recording.labels))]


def _labelled(recordings: list[Recording]) -> list[Recording]:
    return [each for each in recordings if each.labels is not None and each.labels.max() >= 0]


def _sampled(
    recordings: list[Recording], share: float, dataset: Dataset, rng: np.random.Generator
) -> list[Recording]:
    """About this share of each class, in float32 and with NaN for every gap."""
    if share < 1:
        by_class = defaultdict(list)
        for piece in _labelled(list(_pieces(recordings, dataset))):
            labels = np.asarray(piece.labels)
            by_class[frozenset(np.unique(labels[labels >= 0]))].append(piece)
        recordings = [
            pieces[at]
            for pieces in by_class.values()
            for at in rng.permutation(len(pieces))[: math.ceil(share * len(pieces))]
        ]
    floats = ((each, np.asarray(each.samples, np.float32)) for each in recordings)
    return [
        replace(each, samples=np.where(np.abs(x) <= LARGEST_SAMPLE, x, np.float32("nan")))
        for each, x in floats
    ]


def _pieces(recordings: list[Recording], dataset: Dataset) -> Iterator[Recording]:
    """Only a continuous stream may be cut."""
    for each in recordings:
        count = len(each.samples) // (_PIECE_SPANS * dataset.timing.span)
        count = max(count, 1) if dataset.timing.continuous else 1
        columns = (np.array_split(np.asarray(x), count) for x in (each.samples, each.labels))
        yield from map(Recording, *columns)


def _framed(recordings: Iterable[Recording], dataset: Dataset) -> tuple[np.ndarray, ...]:
    """Their frames end to end, the frames' labels, and each recording's number of frames."""
    front_end, each_frame, columns = dataset.front_end, dataset.timing.continuous, []
    for each in recordings:
        features, labels = labelled_features(
            each, dataset.signal, front_end.analysis, dataset.loss, each_frame
        )
        columns.append((to_frames(front_end, features), labels, [len(labels)]))
    return tuple(map(np.concatenate, zip(*columns, strict=True)))
