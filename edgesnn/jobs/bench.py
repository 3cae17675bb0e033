"""Measures whether this device keeps up with a sensor."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from edgesnn.model import Model
from edgesnn.runtime import Runtime

_CHUNK_S = 0.02  # a live stream arrives in pieces this short, or a sample at a time
_MOST_FRAMES = 64  # in a piece
_NOISE_VALUES = 2**16
_FRAMES_A_CLASS = 50


def bench(model: Model, engine: str, rate_hz: float | None, seconds: float) -> dict[str, Any]:
    """Feeds noise of the training data's scale, as a pipe would, for `seconds` in each mode."""
    rate_hz = rate_hz or model.signal.rate_hz
    length = max(1, min(round((rate_hz or 0) * _CHUNK_S), _MOST_FRAMES * model.front_end.hop))
    modes = {}
    for mode, learn in (("inferring", "none"), ("learning", "all")):
        runtime = Runtime(model, engine=engine, learn=learn, marks_recordings=False)
        samples_per_s, longest_s = _measure(runtime, length, seconds)
        modes[mode] = {
            "samples_per_second": samples_per_s,
            "times_real_time": samples_per_s / rate_hz if rate_hz else None,
            "keeps_up": samples_per_s > rate_hz if rate_hz else None,
            "longest_chunk_seconds": longest_s,
        }
    return {
        "engine": runtime.engine,
        "rate_hz": rate_hz,
        "channels": model.signal.channels,
        "chunk_samples": length,
        "arena_bytes": runtime.arena.plan.nbytes,
        **modes,
    }


def _measure(runtime: Runtime, length: int, seconds: float) -> tuple[float, float]:
    """Samples a second, and the longest wait. Every sample is labelled, which is the most work."""
    model, signal = runtime.model, runtime.model.signal
    shape = (max(1, _NOISE_VALUES // (length * signal.channels)), length, signal.channels)
    noise = np.random.default_rng(0).normal(signal.mean, signal.spread, shape).astype(np.float32)
    frames_a_class = 1 if model.is_image else _FRAMES_A_CLASS  # a picture is a whole example

    def feed() -> float:
        labels: Any = runtime.samples // model.front_end.hop // frames_a_class % len(runtime.names)
        if model.outputs.mean is not None:
            labels = np.tile(model.outputs.mean, (length, 1))
        started = time.perf_counter()
        runtime.process(noise[runtime.samples // length % len(noise)], labels)
        return time.perf_counter() - started

    # Until rehearsal is under way, and compiled code is loaded.
    warm_frames = 2 * (frames_a_class + model.learning.block)
    while runtime.samples < model.front_end.window + warm_frames * model.front_end.hop:
        feed()
    first, total, longest = runtime.samples, 0.0, 0.0
    while total < seconds or runtime.samples < first + model.learning.block * model.front_end.hop:
        took = feed()
        total, longest = total + took, max(longest, took)
    return (runtime.samples - first) / total, longest
