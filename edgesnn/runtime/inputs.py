"""Checks what a caller hands to the runtime, before any of it can change a weight."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from edgesnn.errors import EdgeSNNError
from edgesnn.frontend.framer import LARGEST_SAMPLE, to_frames
from edgesnn.model import Model, Outputs, Signal
from edgesnn.runtime.heads import UNSURE_NAME, loss_for
from edgesnn.runtime.learning.losses import Loss

FLOAT = np.dtype(np.float32)


def as_samples(samples: ArrayLike, model: Model) -> np.ndarray:
    """[time, channels] float32."""
    x, front_end = _as_array(samples, "samples"), model.front_end
    if x.dtype is not FLOAT or x.shape[1:] != model.signal.mean.shape or not x.flags.c_contiguous:
        x = _converted(x, model.signal)
    if not (front_end.clips or front_end.analysis):  # refuses what is beyond an imported range
        to_frames(front_end, np.where(np.abs(x) <= LARGEST_SAMPLE, x, front_end.mean))
    return x


def _converted(x: np.ndarray, signal: Signal) -> np.ndarray:
    """A flat array is one channel's samples, or else a single sample."""
    channels = signal.channels
    flat = x.ndim == 1 and (channels == 1 or len(x) in (0, channels))
    if flat or (signal.shape and _squeezed(signal.shape) in map(_squeezed, (x.shape, x.shape[1:]))):
        x = x.reshape(-1, channels)
    if x.ndim != 2 or x.shape[1] != channels or x.dtype.kind not in "biuf":
        wanted = ", ".join(map(str, signal.shape or [channels]))
        raise EdgeSNNError(
            f"The model takes numbers shaped [time, {wanted}], not {x.dtype} {list(x.shape)}."
        )
    with np.errstate(over="ignore"):  # what overflows is infinite, and so a gap
        return x.astype(np.float32, order="C")


def as_frames(frames: ArrayLike, width: int) -> np.ndarray:
    try:
        x = np.ascontiguousarray(frames, FLOAT)
        if x.ndim != 2 or x.shape[1] != width:
            raise ValueError
    except (ValueError, TypeError):
        raise EdgeSNNError(f"Frames are numbers shaped [time, {width}].") from None
    if not np.abs(x).max(initial=0) <= LARGEST_SAMPLE:
        raise EdgeSNNError("Frames are finite numbers, but one of these is not.")
    return x


def check_int8_frames(frames: np.ndarray, model: Model) -> None:
    if model.is_image:
        raise EdgeSNNError("A picture model takes pictures. Give them to `process`.")
    x, width = _as_array(frames, "frames"), model.front_end.width
    if x.dtype != np.int8 or x.shape[1:] != (width,):
        raise EdgeSNNError(f"Frames are int8 [time, {width}], not {x.dtype} {list(x.shape)}.")


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [length for length in shape if length != 1]


def _as_array(values: ArrayLike, what: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise EdgeSNNError(f"The rows of the {what} differ in length.") from error


def as_labels(labels: ArrayLike, count: int, loss: Loss, names: Sequence[str]) -> np.ndarray:
    return loss.as_labels(_as_array(labels, "labels"), count, names)


def class_index(label: int | str, names: Sequence[str]) -> int:
    """Names match exactly, or else whatever their case."""
    if not isinstance(label, str):
        if label in range(len(names)):
            return int(label)
    elif label in names:
        return names.index(label)
    elif (folded := [name.casefold() for name in names]).count(label.casefold()) == 1:
        return folded.index(label.casefold())
    raise EdgeSNNError(f"Unknown label {label!r}. The model's classes are {', '.join(names)}.")


def late_label(
    model: Model, names: Sequence[str], label: int | str, seconds: float, ending: float
) -> tuple[int, int, int]:
    """The class, and how many samples ago it begins and ends."""
    loss_for(model.outputs).require_classes("A late label")
    index, unit = class_index(label, names), model.signal.time_unit
    if not 0 <= ending < seconds <= model.look_back:
        raise EdgeSNNError(
            f"A late label must end after it begins, and begin at most {model.look_back:g} "
            f"{unit} ago. This one runs from {seconds:g} to {ending:g} {unit} ago."
        )
    rate = model.signal.samples_per_unit
    return index, round(seconds * rate), round(ending * rate)


def check_unsure_below(confidence: float, names: Sequence[str]) -> None:
    if not 0 <= confidence <= 1:
        raise EdgeSNNError(f"A confidence lies between 0 and 1, unlike {confidence}.")
    if confidence and UNSURE_NAME in names:
        raise EdgeSNNError(
            f"The model has a class named {UNSURE_NAME!r}, which a doubtful decision could not be "
            "told from. Rename the class, or give no level of confidence."
        )


def index_to_add(name: str, names: Sequence[str], outputs: Outputs) -> int:
    """The next index for a new class, or that of a known class in any letter case."""
    if name.casefold() in map(str.casefold, names):
        return class_index(name, names)
    if not name.strip() or name == UNSURE_NAME:
        raise EdgeSNNError(f"{name!r} cannot name a class.")
    loss_for(outputs).require_classes("Adding a class")
    if len(names) == outputs.capacity:
        raise EdgeSNNError(
            f"There is no spare output for the class {name!r}. `edgesnn train --spare-classes` "
            "reserves more, and `edgesnn remove-class` frees that of an added class."
        )
    return len(names)


def index_to_remove(name: str, names: Sequence[str], outputs: Outputs) -> int:
    loss_for(outputs).require_classes("Removing a class")
    if (index := class_index(name, names)) < len(outputs.names):
        raise EdgeSNNError(
            f"The class {names[index]!r} is part of the bundle. Only an added one can be removed."
        )
    return index
