"""Fits a front end: whitening for streams, and one scale a channel for pictures and events."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.model import Encoder, FeatureConfig, FrontEnd, Signal
from edgesnn.model.geometry import Size
from edgesnn.model.sensing import MAX_BINARY_DIGITS, MAX_ENCODER_STEPS

WIDTH = 32
_SHRINKAGE = 0.05  # towards uncorrelated features
_RIDGE = 1e-3
_FLATTENING = 0.25  # 1 would give every kept direction the same spread
SPATIAL_SENSORS = ("image", "events")
_PICTURE_STEPS = {"direct": 4, "binary": 8, "rate": 8}
_STREAM_ENCODERS = ("direct", "rate", "delta")
_MAX_COLOURS = 4
_RATE_RANGE = 2.0  # standard deviations either way, or typical counts of events


def fit_front_end(
    config: FeatureConfig | None, features: np.ndarray, groups: np.ndarray
) -> tuple[FrontEnd, np.ndarray]:
    """Whitens features by how they vary within a group: one subject's class, in `groups` [frames].

    The directions in which groups differ most are kept. A gradient step of the first layer then
    weighs features as a linear discriminant would, which lets it learn from seconds of data.
    Also returns [width], each frame value's spread within a group.
    """
    mean, spread = features.mean(0, dtype=np.float64), features.std(0, dtype=np.float64)
    scale = 1 / np.where(spread > 1e-6 * np.abs(mean), spread, 1)
    standard = ((features - mean) * scale).astype(np.float32)
    mean, scale = mean.astype(np.float32), scale.astype(np.float32)
    if config is None:
        return FrontEnd(mean, scale), residuals(standard, groups).std(0)

    within = covariance(residuals(standard, groups))
    within += np.diag(_SHRINKAGE * np.diag(within) + _RIDGE)
    axes, variances = discriminant_axes(within, covariance(standard), WIDTH)
    variances = np.maximum(variances, 1)
    gains = variances ** (-_FLATTENING / 2)
    gains /= np.sqrt(np.mean(variances * gains**2))
    projection = np.ascontiguousarray(axes * gains, np.float32)
    return FrontEnd(mean, scale, config, projection), gains.astype(np.float32)


def discriminant_axes(
    within: np.ndarray, total: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Axes [features, count] that whiten the covariance `within`, and the variance along each.

    They are those along which the `total` covariance is largest.
    """
    variances, axes = np.linalg.eigh(within)
    whitening = axes / np.sqrt(variances)
    variances, axes = np.linalg.eigh(whitening.T @ total @ whitening)
    return whitening @ axes[:, ::-1][:, :count], variances[::-1][:count]


def parts_of(runs: np.ndarray, parts: int) -> np.ndarray:
    """Cuts each run of equal values into equal parts, and returns each element's part."""
    firsts = np.flatnonzero(np.diff(runs, prepend=-1))
    lengths = np.diff(firsts, append=len(runs))
    return (np.arange(len(runs)) - firsts.repeat(lengths)) * parts // lengths.repeat(lengths)


def residuals(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - group_means(values, groups)[groups]


def group_means(values: np.ndarray, groups: np.ndarray, count: int = 0) -> np.ndarray:
    """[groups, columns], for at least `count` groups; zero for a number that no row has."""
    counts = np.maximum(np.bincount(groups, minlength=count), 1)
    sums = np.stack([np.bincount(groups, column, count) for column in values.T], 1)
    return (sums / counts[:, None]).astype(np.float32)


def covariance(centred: np.ndarray) -> np.ndarray:
    return (centred.T @ centred).astype(np.float64) / len(centred)


class Layout(NamedTuple):
    grid: Size
    channels: int
    planar: bool = False  # whether a sample is [channel, row, column], and not the reverse

    @property
    def width(self) -> int:
        return math.prod(self.grid) * self.channels


def layout_of(signal: Signal) -> Layout:
    """A flat sample is a grid of one row. So is a non-spatial sensor's [position, channel]."""
    match signal.shape or (signal.channels,):
        case (length,):
            return Layout((1, length), 1)
        case (rows, columns) if signal.sensor in SPATIAL_SENSORS:
            return Layout((rows, columns), 1)
        case (length, channels):
            return Layout((1, length), channels)
        case (planes, rows, columns) if (
            signal.sensor == "events" or planes <= _MAX_COLOURS < columns
        ):
            return Layout((rows, columns), planes, planar=True)
        case (rows, columns, channels):
            return Layout((rows, columns), channels)
    raise EdgeSNNError(f"A sample of shape {signal.shape} is neither 1-D nor a picture.")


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
