"""Cuts a stream into frames, with the same result however the stream is chunked."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgesnn.errors import EdgeSNNError
from edgesnn.frontend.features import extract_features
from edgesnn.model import FRAME_LIMIT, FeatureConfig, FrontEnd, Signal

LARGEST_SAMPLE = 1e15  # beyond this, a window's energy would overflow float32
_LARGEST_ENERGY = np.float32(LARGEST_SAMPLE**2)
_ALL_VALID = np.broadcast_to(True, 2**31 - 1)  # a view of one byte
_FLOAT = np.dtype(np.float32)
_LIMIT, _NO_LIMIT = np.float32(FRAME_LIMIT), np.float32(np.inf)


class Frames(NamedTuple):
    values: np.ndarray  # [frames, features]
    ends: np.ndarray  # [frames]: the last sample that each saw, counted from the stream's start
    valid: np.ndarray  # [frames] bool: no sample that it saw was a gap


class Framer:
    """Samples to features. Gaps hold the channel's last valid value, and are counted."""

    def __init__(
        self,
        signal: Signal,
        analysis: FeatureConfig | None,
        buffers: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        if buffers is None:
            shapes = self.buffer_shapes(signal, analysis)
            buffers = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        self._analysis = analysis
        self._waiting, self._context = buffers["window"], buffers["context"]
        self._last_valid = buffers["last_valid"]
        self._last_valid[:] = signal.mean
        self._waiting_samples = 0
        self._framed = False  # whether this recording has had a frame
        self._last_gap = -np.inf
        self.samples = 0
        self.gaps = 0  # samples with a NaN or infinite channel

    @staticmethod
    def buffer_shapes(signal: Signal, analysis: FeatureConfig | None) -> dict[str, tuple[int, ...]]:
        return {
            "window": (analysis.window if analysis else 0, signal.channels),
            "context": (analysis.context, analysis.features) if analysis else (0, 0),
            "last_valid": (signal.channels,),
        }

    def process(self, samples: np.ndarray) -> Frames:
        """`samples` is [time, channels] float32, and not empty."""
        first = self.samples
        gaps = None
        if not np.vdot(samples, samples) <= _LARGEST_ENERGY:  # quick, and false for NaN too
            samples, gaps = self._fill_gaps(samples)
        self._last_valid[:] = samples[-1]
        self.samples += len(samples)
        if self._analysis is None:
            values, ends, reach = samples, np.arange(first, self.samples), 1
        else:
            values, ends = self._windowed_features(self._analysis, samples)
            reach = self._analysis.reach
        if gaps is None and first >= self._last_gap + reach:
            return Frames(values, ends, _ALL_VALID[: len(ends)])
        known = np.append(self._last_gap, [] if gaps is None else first + gaps)
        self._last_gap = known[-1]
        return Frames(
            values, ends, ends >= known[np.searchsorted(known, ends, "right") - 1] + reach
        )

    def end_recording(self) -> Frames | None:
        """Start afresh. A recording shorter than a window gets one frame, from padded samples."""
        frames = None
        if self._analysis and self._waiting_samples and not self._framed:
            last = self._waiting[self._waiting_samples - 1]
            padding = np.tile(last, (self._analysis.window - self._waiting_samples, 1))
            values, _ = self._windowed_features(self._analysis, padding)
            frames = Frames(values, np.array([self.samples - 1]), np.array([self._last_gap < 0]))
        self._waiting_samples, self._framed, self._last_gap = 0, False, -np.inf
        return frames

    def _fill_gaps(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        valid = np.abs(samples) <= LARGEST_SAMPLE
        gaps = np.flatnonzero(~valid.all(1))
        self.gaps += len(gaps)
        latest_valid = np.maximum.accumulate(valid * np.arange(1, len(samples) + 1)[:, None])
        return np.take_along_axis(np.vstack([self._last_valid, samples]), latest_valid, 0), gaps

    def _windowed_features(
        self, analysis: FeatureConfig, samples: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        samples = np.concatenate([self._waiting[: self._waiting_samples], samples])
        ends = np.arange(analysis.window - 1, len(samples), analysis.hop)
        rest = samples[len(ends) * analysis.hop :]
        self._waiting[: len(rest)], self._waiting_samples = rest, len(rest)
        if not len(ends):
            return np.empty((0, self._context.size), np.float32), ends
        by_channel = np.ascontiguousarray(samples.T)
        windows = sliding_window_view(by_channel, analysis.window, 1)[:, :: analysis.hop]
        features = extract_features(analysis, windows.swapaxes(0, 1))
        if not self._framed:
            self._context[:], self._framed = features[0], True
        features = np.concatenate([self._context[1:], features])
        self._context[:] = features[-analysis.context :]
        stacked = np.hstack([features[age : age + len(ends)] for age in range(analysis.context)])
        return stacked, ends + self.samples - len(samples)


def standardised(features: Any, mean: Any, scale: Any, limit: Any) -> Any:
    """Of arrays or of single numbers, so that the runtime can compile it."""
    return np.minimum(np.maximum((features - mean) * scale, -limit), limit)


def _standardise(features: Any, mean: Any, scale: Any, limit: Any, out: np.ndarray) -> None:
    out[...] = standardised(features, mean, scale, limit)


def to_frames(
    front_end: FrontEnd, features: np.ndarray, standardise: Callable[..., None] = _standardise
) -> np.ndarray:
    """[time, features] to [time, width]: the network's input, but for an encoder."""
    frames, is_last = np.empty(features.shape, _FLOAT), front_end.projection is None
    limit = _LIMIT if is_last and front_end.clips else _NO_LIMIT
    standardise(features, front_end.mean, front_end.scale, limit, frames)
    if front_end.projection is not None:
        frames = frames @ front_end.projection
    if not front_end.clips and (largest := np.abs(frames).max(initial=0)) > FRAME_LIMIT:
        raise EdgeSNNError(
            f"An input is {largest / FRAME_LIMIT:.3g} times the most that this imported network "
            "takes. Export it again with a larger --largest-input."
        )
    if front_end.planes > 1:
        by_plane = frames.reshape(
            len(frames), front_end.planes, front_end.width // front_end.planes
        )
        return np.ascontiguousarray(by_plane.swapaxes(1, 2).reshape(frames.shape))
    return frames if is_last else np.minimum(np.maximum(frames, -_LIMIT), _LIMIT)
