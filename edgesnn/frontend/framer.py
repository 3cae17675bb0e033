"""Cuts a stream into frames, with the same result however the stream is chunked."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgesnn.errors import EdgeSNNError
from edgesnn.frontend.features import extract_features
from edgesnn.frontend.gaps import LARGEST_SAMPLE, RecentGaps, is_present
from edgesnn.model import FRAME_LIMIT, FeatureConfig, FrontEnd, Signal

_LARGEST_ENERGY = np.float32(LARGEST_SAMPLE**2)
_FLOAT = np.dtype(np.float32)
_LIMIT, _NO_LIMIT = np.float32(FRAME_LIMIT), np.float32(np.inf)


class Frames(NamedTuple):
    values: np.ndarray  # [frames, features]
    ends: np.ndarray  # [frames]: the last sample that each saw, counted from the stream's start
    valid: np.ndarray  # [frames] bool: few of the samples that it saw were gaps


class Framer:
    """Samples to features. Gaps hold the channel's last valid value, and are counted."""

    def __init__(
        self,
        signal: Signal,
        analysis: FeatureConfig | None,
        buffers: Mapping[str, np.ndarray] | None = None,
        watch: Callable[[np.ndarray], None] | None = None,
    ) -> None:
        """`watch` is given the last hop of samples of each frame, with their gaps filled."""
        if buffers is None:
            shapes = self.buffer_shapes(signal, analysis)
            buffers = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        self._analysis, self._watch = analysis, watch
        self._waiting, self._context = buffers["window"], buffers["context"]
        self._last_valid = buffers["last_valid"]
        self._last_valid[:] = signal.mean
        self._waiting_samples = 0
        self._framed = False  # whether this recording has had a frame
        self._recent_gaps = RecentGaps(analysis.reach if analysis else 1)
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
        if not np.vdot(samples, samples) <= _LARGEST_ENERGY:  # quick, and false for NaN too
            samples = self._fill_gaps(samples)
        self._last_valid[:] = samples[-1]
        self.samples += len(samples)
        if self._analysis is None:
            values, ends = samples, np.arange(first, self.samples)
            if self._watch:
                self._watch(samples)
        else:
            values, ends = self._windowed_features(self._analysis, samples)
        return Frames(values, ends, self._recent_gaps.valid(ends))

    def end_recording(self) -> Frames | None:
        """Start afresh. A recording shorter than a window gets one frame, from padded samples."""
        frames = None
        if self._analysis and self._waiting_samples and not self._framed:
            last = self._waiting[self._waiting_samples - 1]
            padding = np.tile(last, (self._analysis.window - self._waiting_samples, 1))
            values, _ = self._windowed_features(self._analysis, padding)
            ends = np.array([self.samples - 1])
            frames = Frames(values, ends, self._recent_gaps.valid(ends))
        self._waiting_samples, self._framed = 0, False
        self._recent_gaps.start_recording(self.samples)
        return frames

    def _fill_gaps(self, samples: np.ndarray) -> np.ndarray:
        valid = is_present(samples)
        gaps = np.flatnonzero(~valid.all(1))
        self.gaps += len(gaps)
        self._recent_gaps.add(self.samples + gaps)
        latest_valid = np.maximum.accumulate(valid * np.arange(1, len(samples) + 1)[:, None])
        return np.take_along_axis(np.vstack([self._last_valid, samples]), latest_valid, 0)

    def _windowed_features(
        self, analysis: FeatureConfig, samples: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        samples = np.concatenate([self._waiting[: self._waiting_samples], samples])
        ends = np.arange(analysis.window - 1, len(samples), analysis.hop)
        rest = samples[len(ends) * analysis.hop :]
        self._waiting[: len(rest)], self._waiting_samples = rest, len(rest)
        if not len(ends):
            return np.empty((0, self._context.size), np.float32), ends
        if self._watch:
            self._watch(samples[analysis.window - analysis.hop : ends[-1] + 1])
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
