"""Checks what a caller hands to the runtime, before any of it can change a weight."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Model, Outputs, Signal
from edgesnn.runtime.decisions import UNSURE_NAME

FLOAT = np.dtype(np.float32)


def as_samples(samples: ArrayLike, signal: Signal) -> np.ndarray:
    """[time, channels]. A flat array is one channel's samples, or else a single sample."""
    x, channels = _as_array(samples, "samples"), signal.channels
    if x.dtype is FLOAT and x.shape[1:] == (channels,):
        return np.ascontiguousarray(x)  # Numba would compile anew for another layout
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
    """The learner checks that they are finite, as it can do so sooner."""
    try:
        x = np.ascontiguousarray(frames, FLOAT)
        if x.ndim != 2 or x.shape[1] != width:
            raise ValueError
    except (ValueError, TypeError):
        raise EdgeSNNError(f"Frames are numbers shaped [time, {width}].") from None
    return x


def check_int8_frames(frames: np.ndarray, width: int) -> None:
    if frames.dtype != np.int8 or frames.shape[1:] != (width,):
        raise EdgeSNNError(
            f"Frames are int8 shaped [time, {width}], not {frames.dtype} {list(frames.shape)}."
        )


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [length for length in shape if length != 1]


def _as_array(values: ArrayLike, what: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise EdgeSNNError(f"The rows of the {what} differ in length.") from error


def no_label(outputs: Outputs) -> np.ndarray:
    if outputs.regression:
        return np.full(len(outputs.names), np.nan, np.float32)
    return np.array(-1, np.int32)


def as_labels(labels: ArrayLike, count: int, outputs: Outputs, classes: int) -> np.ndarray:
    """[count] int32 classes, or [count, targets] standardised. One class may stand for all."""
    y = _as_array(labels, "labels")
    if outputs.regression:
        return _as_targets(y, count, outputs)
    if y.shape not in ((), (count,)) or (y.size and y.dtype.kind not in "iu"):
        raise EdgeSNNError(
            f"Labels are a class index for each of the {count} samples, "
            f"not {y.dtype} {list(y.shape)}."
        )
    if y.size and not -1 <= y.min() <= y.max() < classes:
        unknown = y.max() if y.max() >= classes else y.min()
        raise EdgeSNNError(f"Unknown label {unknown}: classes are 0 to {classes - 1}, or -1.")
    return np.full(count, y, np.int32)


def _as_targets(y: np.ndarray, count: int, outputs: Outputs) -> np.ndarray:
    shape = (count, len(outputs.names))
    if y.ndim == 1 and 1 in shape and y.size == count * shape[1]:
        y = y.reshape(shape)
    if y.shape != shape or y.dtype.kind not in "iuf":
        raise EdgeSNNError(f"Targets are numbers shaped {list(shape)}, not {list(y.shape)}.")
    with np.errstate(over="ignore"):
        targets = np.ascontiguousarray((y - outputs.mean) / outputs.spread, np.float32)
    return np.where(np.isfinite(targets), targets, np.float32("nan"))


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
    if model.outputs.regression:
        raise EdgeSNNError("Late labels are classes, but this model is a regression.")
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


def check_new_class(name: str, names: Sequence[str], outputs: Outputs) -> None:
    if not name.strip() or name == UNSURE_NAME:
        raise EdgeSNNError(f"{name!r} cannot name a class.")
    if outputs.regression:
        raise EdgeSNNError("A regression has no classes to add to.")
    if len(names) == outputs.capacity:
        raise EdgeSNNError(
            f"There is no spare slot for the class {name!r}. `edgesnn train --spare-classes` "
            "reserves more."
        )
