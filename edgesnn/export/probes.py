"""The frames on which an export is checked."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edgesnn.frontend import Framer, encode, to_frames
from edgesnn.model import FRAME_STEP, Model

_FRAMES, _LONGEST_RUN = 256, 32
_LEAST_RUNS, _SHORTEST_RUN = 4, 4
_PRODUCTS = 4e9  # of weights and inputs in all the runs, which is what shortens a large network's


def probe_runs(model: Model) -> np.ndarray:
    """[runs, steps, width]: runs that start from rest. A picture model's are whole pictures."""
    products = sum(layer.weights.size * layer.geometry.sites for layer in model.network.layers)
    frames = min(_FRAMES, int(_PRODUCTS / products))
    if model.is_image:
        steps = model.front_end.encoder.steps
    else:
        steps = int(np.clip(frames // _LEAST_RUNS, _SHORTEST_RUN, _LONGEST_RUN))
    count = max(_LEAST_RUNS, frames // steps)
    return (_anchors if model.rehearsal.anchors.size else _noise)(model, count, steps)


def _anchors(model: Model, count: int, steps: int) -> np.ndarray:
    """Real frames, of one class after another in turn."""
    anchors, width = model.rehearsal.anchors.swapaxes(0, 1), model.front_end.width
    if model.is_image:
        rows = np.arange(steps) * model.rehearsal.rows // steps
        runs = anchors.reshape(-1, model.rehearsal.rows, width)[:count, rows]
    else:
        runs = np.resize(anchors, (count, steps, width))
    return runs * np.float32(FRAME_STEP)


def _noise(model: Model, count: int, steps: int) -> np.ndarray:
    """From samples with the signal's mean and spread."""
    signal, front_end = model.signal, model.front_end
    rows = count if model.is_image else count * steps
    length = (front_end.analysis.reach if front_end.analysis else 0) + rows * front_end.hop
    spread = signal.spread if signal.spread.any() else 1 / front_end.scale.max()  # if unknown
    samples = np.random.default_rng(0).normal(signal.mean, spread, (length, signal.channels))
    features = Framer(signal, front_end.analysis).process(samples.astype(np.float32)).values
    values = to_frames(replace(front_end, clips=True), features[-rows:])
    return encode(front_end.encoder, values).reshape(count, steps, -1)
