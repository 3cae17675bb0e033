"""How the values of a sample lie in space, and the front end that keeps them there."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.model import Encoder, FrontEnd, Signal
from edgesnn.model.geometry import Size
from edgesnn.model.sensing import MAX_BINARY_DIGITS, MAX_ENCODER_STEPS

SPATIAL_SENSORS = ("image", "events")
_PICTURE_STEPS = {"direct": 4, "binary": 8, "rate": 8}
_STREAM_ENCODERS = ("direct", "rate", "delta")
_MOST_COLOURS = 4
_RATE_RANGE = 2.0  # standard deviations either way, or typical counts of events


class Layout(NamedTuple):
    grid: Size
    channels: int
    planar: bool = False  # whether a sample is [channel, row, column], and not the reverse

    @property
    def width(self) -> int:
        return math.prod(self.grid) * self.channels


def layout_of(signal: Signal) -> Layout:
    """A flat sample is a line. So is any other sensor's [position, channel]."""
    match signal.shape or (signal.channels,):
        case (length,):
            return Layout((1, length), 1)
        case (rows, columns) if signal.sensor in SPATIAL_SENSORS:
            return Layout((rows, columns), 1)
        case (length, channels):
            return Layout((1, length), channels)
        case (planes, rows, columns) if (
            signal.sensor == "events" or planes <= _MOST_COLOURS < columns
        ):
            return Layout((rows, columns), planes, planar=True)
        case (rows, columns, channels):
            return Layout((rows, columns), channels)
    raise EdgeSNNError(f"A sample of shape {signal.shape} is neither a line nor a picture.")


def choose_encoder(sensor: str, kind: str, steps: int | None) -> Encoder:
    if sensor == "image":
        check_choice("encoder", kind, tuple(_PICTURE_STEPS))
        most = MAX_BINARY_DIGITS if kind == "binary" else MAX_ENCODER_STEPS
        if steps is not None and not 1 <= steps <= most:
            raise EdgeSNNError(f"The {kind} encoder takes --time-steps from 1 to {most}.")
        return Encoder(kind, steps or _PICTURE_STEPS[kind])  # type: ignore[arg-type]
    check_choice("encoder", kind, _STREAM_ENCODERS)
    if steps is not None:
        raise EdgeSNNError("--time-steps is for --sensor image. A stream has one step a frame.")
    if kind == "rate":
        return Encoder("rate", low=0 if sensor == "events" else -_RATE_RANGE, high=_RATE_RANGE)
    return Encoder(kind)  # type: ignore[arg-type]


def fit_spatial_front_end(signal: Signal, encoder: Encoder, samples: np.ndarray) -> FrontEnd:
    """Treats all sites alike, as a convolution does."""
    layout = layout_of(signal)
    shape = (layout.channels, -1) if layout.planar else (-1, layout.channels)
    sites = 1 if layout.planar else 0
    mean, spread = signal.mean.reshape(shape), signal.spread.reshape(shape)
    if signal.sensor == "events":  # silence stays zero, and a typical count becomes 1
        offset, unit = 0.0, np.abs(samples).sum(dtype=float) / max(np.count_nonzero(samples), 1)
    elif encoder.spikes:  # into [0, 1), so that a byte's binary digits are its bits
        offset = samples.min()
        unit = samples.max() - offset + (np.dtype(signal.dtype).kind in "iu")
    else:
        offset = mean.mean(sites, keepdims=True)
        unit = np.sqrt((spread**2 + (mean - offset) ** 2).mean(sites, keepdims=True))
    offsets, scales = (
        np.broadcast_to(each, mean.shape).astype(np.float32).ravel()
        for each in (offset, 1 / np.where(unit > 0, unit, 1))
    )
    planes = layout.channels if layout.planar else 1
    return FrontEnd(offsets, scales, planes=planes, encoder=encoder)
