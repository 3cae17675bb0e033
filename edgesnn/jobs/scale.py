"""Refuses a stream in other units than the training data's, before a frame is made from it.

A quiet class, a loud person and a turned sensor all change a signal's size, so only what none of
them can explain is refused. docs/data.md states the bounds.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Model, Signal
from edgesnn.streams import Chunk, Stream

# A standing level, such as gravity, is there whatever the wearer does. It is taken to be present
# where the mean is this share of the root mean square. Turning hides most of gravity in a mean.
_GRAVITY_SHARE, _BASELINE_SHARE = 0.1, 0.9
_NOT_AN_ACCELEROMETER = re.compile(r"^[gmw].?x|gyr|rot|ang|mag|lin", re.IGNORECASE)
_STANDING_RATIOS = (0.2, 3.5)
_LOUDEST_RATIO = 30.0
_LOUDEST_RATIO_OF_NOISE = 5.0  # for what jumps all over its type, as bytes of another type do
_LEAST_SAMPLES_OF_NOISE = 64
_FAINTEST_RATIO = 1e-4
_USUAL_CAUSES = {
    "image": "its range (0 to 255 against 0 to 1, say)",
    "events": "that it comes from a like camera",
}
_TINIEST_READING = 1e-30  # small integers that are read as floats fall below this


def with_checked_scale(stream: Stream, model: Model, factors: Sequence[float] | None) -> Stream:
    """The stream times `factors`, one or one a channel. Factors of 1 vouch for it unchecked."""
    chunks = stream.chunks
    if factors is not None:
        if len(factors) not in (1, stream.channels) or not np.isfinite(factors).all():
            raise EdgeSNNError(f"--scale takes one number, or {stream.channels}: one a channel.")
        if set(factors) == {1}:
            return stream
        chunks = _multiplied(chunks, factors)
    return replace(stream, chunks=_checked(chunks, stream, model))


def misfit(samples: np.ndarray, signal: Signal, dtype: str) -> str | None:
    """How `samples` [time, channels], stored as `dtype`, are out of scale; None if they are not."""
    values = np.nan_to_num(samples).astype(np.float64)
    values = values[values.any(1)]  # gaps and digital silence have no scale
    if not len(values):
        return None
    if np.mean(np.abs(values[values != 0]) < _TINIEST_READING) > 0.1:
        return "its samples look like integers that were read as floats"
    if signal.sensor in _USUAL_CAUSES:
        return _misfit_of_pixels(values, signal, dtype)
    # The three axes of a motion sensor are judged together, so its orientation does not matter.
    axes = 3 if signal.sensor == "motion" and signal.channels % 3 == 0 else signal.channels
    sizes = _root_mean_square(values.reshape(len(values), -1, axes))  # [time, sensors]
    means = _root_mean_square(signal.mean.reshape(-1, axes))
    usual = np.hypot(means, _root_mean_square(signal.spread.reshape(-1, axes)))
    known = usual > 0
    medians = np.sort(sizes, 0)[len(sizes) // 2]  # np.median would import all of numpy.ma
    ratios = np.divide(medians, usual, out=np.ones_like(usual), where=known)
    shares = np.divide(means, usual, out=np.zeros_like(usual), where=known)

    is_integer = np.dtype(dtype).kind in "iu"
    may_pop = signal.sensor == "audio" and is_integer and dtype == signal.dtype  # as it starts
    wrong = (ratios > _LOUDEST_RATIO) & (not may_pop)
    if is_integer and len(values) >= _LEAST_SAMPLES_OF_NOISE:
        jumps = np.abs(np.diff(values, axis=0)).mean(0).reshape(-1, axes).max(1)
        fills_type = jumps > np.iinfo(dtype).max / 4
        wrong |= fills_type & (ratios > _LOUDEST_RATIO_OF_NOISE)
    steady, least_share = _steady_sensor(signal, axes)
    if shares[steady] >= least_share and not np.isnan(samples).all(0).any():
        wrong[steady] |= not _STANDING_RATIOS[0] <= ratios[steady] <= _STANDING_RATIOS[1]
    # A converter that counts in whole steps gives nothing between 0 and 1.
    faintest = usual.max() * _FAINTEST_RATIO
    if np.dtype(signal.dtype).kind in "iu":
        faintest = min(1.0, usual.max() / 50)
    wrong |= np.abs(values).max() < faintest
    if not wrong.any():
        return None
    sensor = wrong.argmax()
    where = f"channels {sensor * 3 + 1} to {sensor * 3 + 3}" if len(usual) > 1 else "its samples"
    return f"{where} are about {ratios[sensor]:.2g} times the size of the training data's"


def _misfit_of_pixels(values: np.ndarray, signal: Signal, dtype: str) -> str | None:
    """A picture may be nearly black, and an event camera nearly silent."""
    usual = _root_mean_square(np.hypot(signal.mean, signal.spread))
    is_picture = signal.sensor == "image"
    if not usual or (is_picture and dtype == signal.dtype == "uint8"):
        return None
    ratio = _root_mean_square(values.ravel()) / usual
    if ratio > _LOUDEST_RATIO or (is_picture and ratio < 1 / _LOUDEST_RATIO):
        return f"its values are about {ratio:.3g} times the size of the training data's"
    return None


def _steady_sensor(signal: Signal, axes: int) -> tuple[int, float]:
    """Which sensor may have a standing level, and the least share that shows it has."""
    if signal.sensor == "motion":  # the accelerometer is the first that is not named otherwise
        for sensor, name in enumerate((signal.channel_names or ("",))[::axes]):
            if not _NOT_AN_ACCELEROMETER.search(name):
                return sensor, _GRAVITY_SHARE
    return 0, _BASELINE_SHARE


def _checked(chunks: Iterator[Chunk], stream: Stream, model: Model) -> Iterator[Chunk]:
    waiting: list[np.ndarray] = []

    def check() -> None:
        if waiting and (problem := misfit(np.concatenate(waiting), model.signal, stream.dtype)):
            units = f"its units (g against m/s², say) and --dtype ({stream.dtype})"
            raise EdgeSNNError(
                f"{stream.name}: its scale is far from the model's: {problem}. Check "
                f"{_USUAL_CAUSES.get(model.signal.sensor, units)}. --scale FACTOR converts units, "
                "with one factor or one a channel, and --scale 1 accepts the stream as it is."
            )

    for chunk in chunks:
        if np.nan_to_num(chunk.samples).any():
            waiting.append(chunk.samples)
        if waiting and (chunk.ends_recording or sum(map(len, waiting)) >= model.front_end.window):
            check()
            waiting.clear()
            yield chunk
            yield from chunks
            return
        yield chunk
    check()


def _multiplied(chunks: Iterator[Chunk], factors: Sequence[float]) -> Iterator[Chunk]:
    for chunk in chunks:
        with np.errstate(over="ignore", invalid="ignore"):  # what overflows is a gap
            samples = chunk.samples * np.array(factors, np.float32)
        yield replace(chunk, samples=samples)


def _root_mean_square(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(np.square(values, dtype=np.float64), -1))
