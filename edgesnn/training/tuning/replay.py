"""Sizes a model's replay buffer, and chooses its anchors: the examples from pretraining."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from edgesnn.budget import plan
from edgesnn.frontend import encode
from edgesnn.model import Decoding, Model, Network, Rehearsal
from edgesnn.runtime.engines.arithmetic import quantize
from edgesnn.training.data.dataset import Dataset

BLOCK = 4
_RAM_TARGET = 59 * 1024  # at int8, which leaves a 64 KiB board its stack and serial buffers
_MIN_BUFFER_BYTES, _ANCHOR_BYTES, _EXAMPLE_BYTES = 8 * 1024, 32 * 1024, 256
_MIN_SLOTS, _MAX_SLOTS = 4, 64
_HISTORY_BYTES, _MAX_HISTORY_BYTES, _MIN_LOOK_BACK_S = 3 * 1024, 16 * 1024, 3.0
_HELD_STEPS = 4  # a frame that summarises a whole window is repeated this often in a replay
_REPLAY_STEPS_PER_FRAME = 8

# Pictures and event frames are too large for a microcontroller, so they get more memory.
_SPATIAL_BUFFER_BYTES, _SPATIAL_ANCHOR_BYTES = 1 << 20, 1 << 18
_CONVOLUTION_WORK, _MIN_ROUNDS = 5e9, 4  # multiplications in all replays; replays of each class
_SMALLEST_CLUSTER, _MOST_CLUSTERED = 16, 2048  # pictures


def rehearsal_for(
    network: Network, dataset: Dataset, decoding: Decoding, rng: np.random.Generator
) -> Rehearsal:
    front_end, warm_up = dataset.front_end, None
    if not dataset.timing.continuous:
        span = steps = spacing = decoding.typical_frames
        warm_up = 0
    elif 3 * front_end.window >= dataset.timing.span and front_end.analysis:
        span, steps, warm_up, spacing = 1, _HELD_STEPS, 1, 1
    else:
        span = steps = min(dataset.latency_frames, dataset.crop_frames)
        spacing = max(1, span // 4)
    usual_warm_up, replays, jitter = dataset.loss.replay_settings(dataset, steps)
    # Raw samples cannot be subsampled, unlike overlapping windows.
    rows = min(span, max(4, _EXAMPLE_BYTES // front_end.width)) if front_end.analysis else span
    if dataset.is_image and not front_end.encoder.spikes:
        rows = 1  # the steps are all alike
    anchors, anchor_targets = _anchors(dataset, span, rows, rng)
    slots = _SPATIAL_BUFFER_BYTES // (dataset.outputs.capacity * rows * front_end.width)
    affordable_steps = _REPLAY_STEPS_PER_FRAME * BLOCK
    per_block = max(1, affordable_steps // steps)
    if any(layer.convolution for layer in network.layers):
        work = steps * network.connections
        affordable = max(int(_CONVOLUTION_WORK / work), _MIN_ROUNDS * dataset.outputs.capacity)
        replays, per_block = min(replays, affordable), 1
    return Rehearsal(
        anchors,
        anchor_targets,
        slots=int(np.clip(slots, _MIN_SLOTS, _MAX_SLOTS)) if dataset.spatial else _MIN_SLOTS,
        history=_history_frames(dataset, max(span, decoding.longest_frames)),
        span=span,
        spacing=spacing,
        steps=steps,
        warm_up=usual_warm_up if warm_up is None else warm_up,
        replays=replays,
        replays_per_block=per_block,
        blocks_per_replay=max(1, steps // affordable_steps) if dataset.spatial else 1,
        anchor_share=0.1,
        jitter=dataset.within_spread * np.float32(0 if front_end.encoder.spikes else jitter),
    )


def _anchors(
    dataset: Dataset, span: int, rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Examples cut from the training data, as the runtime cuts them from a stream."""
    targets = dataset.targets
    # A bundle holds no NaN. If no example has all its targets, a missing one becomes the mean.
    complete = [at[~np.isnan(targets[at]).any(1)] for at in dataset.ends]
    ends = complete if all(map(len, complete)) else list(dataset.ends)
    nbytes = _SPATIAL_ANCHOR_BYTES if dataset.spatial else _ANCHOR_BYTES
    example_bytes = rows * dataset.front_end.width
    count = int(np.clip(nbytes // (len(ends) * example_bytes), 1, max(map(len, ends))))
    if dataset.is_image:
        return _mean_pictures(dataset, ends, count, rows, rng)
    lasts = np.stack([np.resize(rng.permutation(at), count) for at in ends])  # [groups, count]
    firsts = dataset.starts[lasts]
    if dataset.timing.continuous:
        firsts = np.maximum(firsts, lasts - span + 1)
    lengths = (lasts - firsts + 1)[..., None]
    at = firsts[..., None] + (2 * np.arange(rows) + 1) * lengths // (2 * rows)
    frames = dataset.frames[at]  # [groups, count, rows, width]
    if (encoder := dataset.front_end.encoder).spikes:
        frames = np.array([[encode(encoder, example) for example in group] for group in frames])
    return quantize(frames).astype(np.int8), np.nan_to_num(targets[lasts]).astype(np.float32)


def _mean_pictures(
    dataset: Dataset, ends: list[np.ndarray], most: int, rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Means of similar pictures, so that a bundle holds no training picture."""
    fewest, targets = min(map(len, ends)), np.nan_to_num(dataset.targets)
    halvings = int(math.log2(np.clip(fewest // _SMALLEST_CLUSTER, 1, most)))
    count = 0 if fewest == 1 else 2**halvings
    anchors = np.empty((len(ends), count, rows, dataset.front_end.width), np.int8)
    mean_targets = np.empty((len(ends), count, targets.shape[1]), np.float32)
    for group, at in enumerate(ends):
        clusters = [rng.permutation(at)[: max(_MOST_CLUSTERED, _SMALLEST_CLUSTER * count)]]
        for _ in range(halvings):
            clusters = [half for each in clusters for half in _bisect(dataset.frames, each, rng)]
        for index, cluster in enumerate(clusters[:count]):
            mean = dataset.frames[cluster].mean(0, keepdims=True)
            anchors[group, index] = quantize(encode(dataset.front_end.encoder, mean)[:rows])
            mean_targets[group, index] = targets[cluster].mean(0)
    return anchors, mean_targets


def _bisect(frames: np.ndarray, at: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Splits some pictures at the median of their first principal component."""
    centred, projections = frames[at] - frames[at].mean(0), rng.standard_normal(len(at), np.float32)
    for _ in range(10):  # power iteration
        projections = centred @ (projections @ centred)
        projections /= np.abs(projections).max() or 1
    return np.array_split(at[projections.argsort()], 2)


def _history_frames(dataset: Dataset, longest_example: int) -> int:
    width, hop = dataset.front_end.width, dataset.front_end.hop
    wanted = max(_MIN_LOOK_BACK_S * (dataset.signal.rate_hz or 0), 2 * dataset.timing.span) / hop
    frames = np.clip(math.ceil(wanted), _HISTORY_BYTES // width, _MAX_HISTORY_BYTES // width)
    return max(int(frames), longest_example) + BLOCK


def fit_replay_buffer(model: Model) -> Model:
    """Gives the replay buffer the RAM that the rest of the model leaves."""
    memory = plan(model, "int8")
    examples = sum(each.nbytes for each in memory.buffers if each.name.startswith("example"))
    free = max(_RAM_TARGET - memory.nbytes + examples, _MIN_BUFFER_BYTES)
    slots = np.clip(free * model.rehearsal.slots // examples, _MIN_SLOTS, _MAX_SLOTS)
    return replace(model, rehearsal=replace(model.rehearsal, slots=int(slots)))
