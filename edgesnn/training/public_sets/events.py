"""DVS Gesture and CIFAR10-DVS, as tonic publishes them, binned into clips of frames."""

from __future__ import annotations

import io
import math
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgesnn.streams.errors import error_context
from edgesnn.streams.events.binning import Events
from edgesnn.training.public_sets.files import cache_folder, members
from edgesnn.training.public_sets.samples import Samples, Splits

GESTURES = (
    *("hand_clap", "right_hand_wave", "left_hand_wave", "right_arm_clockwise"),
    *("right_arm_anticlockwise", "left_arm_clockwise", "left_arm_anticlockwise", "arm_roll"),
    *("air_drums", "air_guitar", "other"),
)
OBJECTS = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_DVS128 = (128, 128)
_LAST_TRAINING_USER = 23
_TEST_PARTS = 10  # CIFAR10-DVS has no split of its own


@dataclass(frozen=True)
class Binning:
    """How a recording becomes samples of `steps` frames."""

    steps: int = 10
    size: tuple[int, int] | None = None  # rows and columns; by default the sensor's
    seconds: float | None = None  # of a clip; by default, a recording is one clip

    def clips(self, events: Events, sensor: tuple[int, int]) -> np.ndarray:
        """Counts [clips, steps, 2, rows, columns]. A partial clip is kept only if it is alone."""
        times, column, row, polarity = (each.astype(np.int64) for each in events)
        if not len(times):
            raise ValueError("a recording has no events")
        if min(row.min(), column.min()) < 0 or row.max() >= sensor[0] or column.max() >= sensor[1]:
            raise ValueError(f"an event lies outside the sensor's {sensor[0]} x {sensor[1]} pixels")
        times -= times.min()
        length = round(self.seconds * 1e6) if self.seconds else times.max() + 1
        clips, (rows, columns) = max((times.max() + 1) // length, 1), self.size or sensor
        shape, frame = (clips * self.steps, 2, rows, columns), times * self.steps // length
        places = frame, polarity > 0, row * rows // sensor[0], column * columns // sensor[1]
        bins = np.ravel_multi_index([each[frame < shape[0]] for each in places], shape)
        counts = np.bincount(bins, minlength=np.prod(shape)).clip(max=np.iinfo(np.uint16).max)
        return counts.astype(np.uint16).reshape(clips, self.steps, *shape[1:])


def binned(
    recordings: Iterable[tuple[np.ndarray, int, bool]], class_names: tuple[str, ...]
) -> Splits:
    """From each recording's clips, its label, and whether it is for testing."""
    if not (listed := list(recordings)):
        raise ValueError("it holds no recording")
    clips, labels, is_test = zip(*listed, strict=True)
    counts = [len(each) for each in clips]
    samples = Samples(np.concatenate(clips), np.repeat(np.int64(labels), counts), class_names)
    return Splits.of(samples, np.repeat(is_test, counts))


def dvs_gesture(path: Path | None, binning: Binning) -> Splits:
    """A file is userNN_lighting/label.npy, with rows of x, y, polarity and milliseconds."""
    found = {}
    for folder in [path] if path else _download_gestures():
        for name, content in members(folder, "user*/*.npy"):
            column, row, polarity, milliseconds = np.load(io.BytesIO(content)).T
            events = Events(np.rint(milliseconds * 1e3), column, row, polarity)
            is_test = int(name.parent.name[4:].partition("_")[0]) > _LAST_TRAINING_USER
            found[name.parts[-2:]] = binning.clips(events, _DVS128), int(name.stem), is_test
    return binned((found[key] for key in sorted(found)), GESTURES)


def cifar10_dvs(path: Path | None, binning: Binning) -> Splits:
    """A file is class/cifar10_class_N.aedat4. The last tenth of each class is for testing."""
    found: dict[str, dict[int, np.ndarray]] = {name: {} for name in OBJECTS}
    for folder in [path] if path else _download_objects():
        for name, content in members(folder, *(f"{each}/*.aedat4" for each in OBJECTS)):
            number = int(name.stem.rpartition("_")[2])
            found[name.parent.name][number] = binning.clips(_aedat4(name, content), _DVS128)
    recordings = (
        (clips[number], label, place >= len(clips) - math.ceil(len(clips) / _TEST_PARTS))
        for label, clips in enumerate(found.values())
        for place, number in enumerate(sorted(clips))
    )
    return binned(recordings, OBJECTS)


def _download_gestures() -> list[Path]:
    from tonic.datasets import DVSGesture

    splits = (DVSGesture(str(cache_folder()), train) for train in (True, False))
    return [Path(each.location_on_system, each.folder_name) for each in splits]


def _download_objects() -> list[Path]:
    from tonic.datasets import CIFAR10DVS

    return sorted({Path(file).parent for file in CIFAR10DVS(str(cache_folder())).data})


def _aedat4(name: Path, content: bytes) -> Events:
    from edgesnn.streams.events.aedat import read_events

    with tempfile.TemporaryDirectory() as folder:  # the decoder takes nothing but a path
        (path := Path(folder, "events")).write_bytes(content)
        with path.open("rb") as file, error_context(name):
            return Events(*map(np.concatenate, zip(*read_events(file), strict=True)))
