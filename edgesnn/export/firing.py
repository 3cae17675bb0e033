"""Checks that quantising leaves every layer firing."""

from __future__ import annotations

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.export.probes import probe_runs
from edgesnn.model import Model
from edgesnn.runtime import Runtime

_LEAST_FIRING = 0.25  # of the float32 layer's rate


def compare_firing(floats: Model, quantized: Model) -> list[dict[str, float]]:
    """Each layer's firing rate at both precisions. Raises an error if int8 silences one."""
    runs = probe_runs(floats)
    before, after = _firing_rates(floats, runs), _firing_rates(quantized, runs)
    for index in np.flatnonzero(after < _LEAST_FIRING * before):
        raise EdgeSNNError(
            f"Layer {index} falls silent at int8: it fires on {after[index]:.1%} of steps, against "
            f"{before[index]:.1%} at float32. Its weights or thresholds span too wide a range."
        )
    return [{"float32": float(a), "int8": float(b)} for a, b in zip(before, after, strict=True)]


def _firing_rates(model: Model, runs: np.ndarray) -> np.ndarray:
    runtime = Runtime(model, engine="numpy", learn="none")
    runtime.count_spikes()
    for run in runs:
        runtime.scores(run)
        runtime.end_recording()
    return np.array([counts.mean() for counts in runtime.spike_counts[1:]]) / runtime.counted_frames
