"""The sizes of a model's memory of examples, and the anchors that it starts with."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from edgesnn.budget import plan
from edgesnn.frontend import encode
from edgesnn.model import Decoding, Model, Network, Rehearsal
from edgesnn.runtime.arithmetic import stored
from edgesnn.training.data.dataset import Dataset

BLOCK = 4
_RAM_TARGET = 59 * 1024  # at int8, which leaves a 64 KiB board its stack and serial buffers
_LEAST_MEMORY, _ANCHOR_BYTES, _EXAMPLE_BYTES = 8 * 1024, 32 * 1024, 256
_LEAST_SLOTS, _MOST_SLOTS = 4, 64
_HISTORY_BYTES, _MOST_HISTORY_BYTES, _LEAST_LOOK_BACK_S = 3 * 1024, 16 * 1024, 3.0
_HELD_STEPS = 4  # a frame that sums up a whole window is replayed by holding it this long
_REPLAY_STEPS_PER_FRAME = 8

# Pictures and event frames are too large for a microcontroller, so they get more room.
_SPATIAL_MEMORY, _SPATIAL_ANCHOR_BYTES = 1 << 20, 1 << 18
_CONVOLUTION_WORK, _LEAST_ROUNDS = 5e9, 4  # multiplications in all replays; replays of each class
_SMALLEST_CLUSTER, _LARGEST_SAMPLE = 16, 2048  # pictures


def rehearsal_for(
    network: Network, dataset: Dataset, decoding: Decoding, rng: np.random.Generator
) -> Rehearsal:
    front_end, regression = dataset.front_end, dataset.outputs.regression
    if not dataset.timing.continuous:
        span = steps = decoding.typical_frames
        warm_up, spacing = 0, span
    elif 3 * front_end.window >= dataset.timing.span and front_end.analysis:
        span, steps, warm_up, spacing = 1, _HELD_STEPS, 1, 1
    else:
        span = steps = min(dataset.gathering_frames, dataset.crop_frames)
        warm_up, spacing = steps - 1 if regression else steps // 4, max(1, span // 4)
    # Raw samples cannot be thinned out, as overlapping windows can.
    rows = min(span, max(4, _EXAMPLE_BYTES // front_end.width)) if front_end.analysis else span
    if dataset.is_image and not front_end.encoder.spikes:
        rows = 1  # the steps are all alike
    anchors, anchor_targets = _anchors(dataset, span, rows, rng)
    slots = _SPATIAL_MEMORY // (dataset.outputs.capacity * rows * front_end.width)
    replays = 200 if regression else max(300, min(3000, 60_000 // steps))
    affordable_steps = _REPLAY_STEPS_PER_FRAME * BLOCK
    per_block = max(1, affordable_steps // steps)
    if any(layer.convolution for layer in network.layers):
        work = steps * sum(layer.weights.size * layer.geometry.sites for layer in network.layers)
        affordable = max(int(_CONVOLUTION_WORK / work), _LEAST_ROUNDS * dataset.outputs.capacity)
        replays, per_block = min(replays, affordable), 1
    return Rehearsal(
        anchors,
        anchor_targets,
        slots=int(np.clip(slots, _LEAST_SLOTS, _MOST_SLOTS)) if dataset.spatial else _LEAST_SLOTS,
        history=_history(dataset, max(span, decoding.longest_frames)),
        span=span,
        spacing=spacing,
        steps=steps,
        warm_up=warm_up,
        replays=replays,
        replays_per_block=per_block,
        blocks_per_replay=max(1, steps // affordable_steps) if dataset.spatial else 1,
        anchor_share=0.1,
        jitter=dataset.within_spread * np.float32(_jitter(dataset)),
    )


def _jitter(dataset: Dataset) -> float:
    """As a share of the spread within a class. One offset shifts all of an example's frames."""
    if dataset.outputs.regression or dataset.front_end.encoder.spikes:
        return 0.0
    if dataset.front_end.analysis is None:
        return 0.2
    return 1.3 if dataset.timing.continuous else 0.65


def _anchors(
    dataset: Dataset, span: int, rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Examples cut from the training data, as the runtime cuts them from a stream."""
    ends = dataset.ends
    if dataset.outputs.regression:  # a bundle holds no NaN, so a missing target becomes the mean
        complete = ends[0][~np.isnan(dataset.labels[ends[0]]).any(1)]
        ends = (complete,) if len(complete) else ends
    room = _SPATIAL_ANCHOR_BYTES if dataset.spatial else _ANCHOR_BYTES
    count = int(
        np.clip(room // (len(ends) * rows * dataset.front_end.width), 1, max(map(len, ends)))
    )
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
    targets = dataset.labels[lasts] if dataset.outputs.regression else np.empty((*lasts.shape, 0))
    return stored(frames).astype(np.int8), np.nan_to_num(targets).astype(np.float32)


def _mean_pictures(
    dataset: Dataset, ends: tuple[np.ndarray, ...], most: int, rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Means of like pictures, so that a bundle gives away none of those it was trained on."""
    fewest, regression = min(map(len, ends)), dataset.outputs.regression
    halvings = int(math.log2(np.clip(fewest // _SMALLEST_CLUSTER, 1, most)))
    count = 0 if fewest == 1 else 2**halvings
    anchors = np.empty((len(ends), count, rows, dataset.front_end.width), np.int8)
    targets = np.empty((len(ends), count, dataset.labels.shape[1] if regression else 0), np.float32)
    for group, at in enumerate(ends):
        clusters = [rng.permutation(at)[: max(_LARGEST_SAMPLE, _SMALLEST_CLUSTER * count)]]
        for _ in range(halvings):
            clusters = [half for each in clusters for half in _halves(dataset.frames, each, rng)]
        for index, cluster in enumerate(clusters[:count]):
            mean = dataset.frames[cluster].mean(0, keepdims=True)
            anchors[group, index] = stored(encode(dataset.front_end.encoder, mean)[:rows])
            if regression:
                targets[group, index] = np.nan_to_num(dataset.labels[cluster]).mean(0)
    return anchors, targets


def _halves(frames: np.ndarray, at: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Splits some pictures across the direction in which they differ most."""
    centred, places = frames[at] - frames[at].mean(0), rng.standard_normal(len(at), np.float32)
    for _ in range(10):  # power iteration
        places = centred @ (places @ centred)
        places /= np.abs(places).max() or 1
    return np.array_split(at[places.argsort()], 2)


def _history(dataset: Dataset, longest_example: int) -> int:
    width, hop = dataset.front_end.width, dataset.front_end.hop
    wanted = max(_LEAST_LOOK_BACK_S * (dataset.signal.rate_hz or 0), 2 * dataset.timing.span) / hop
    frames = np.clip(math.ceil(wanted), _HISTORY_BYTES // width, _MOST_HISTORY_BYTES // width)
    return max(int(frames), longest_example) + BLOCK


def with_memory_to_fit(model: Model) -> Model:
    """Gives the rehearsal memory the RAM that the rest of the model leaves."""
    buffers = plan(model, "int8").buffers
    examples = sum(buffer.nbytes for buffer in buffers if buffer.name.startswith("example"))
    free = max(_RAM_TARGET - plan(model, "int8").nbytes + examples, _LEAST_MEMORY)
    slots = np.clip(free * model.rehearsal.slots // examples, _LEAST_SLOTS, _MOST_SLOTS)
    return replace(model, rehearsal=replace(model.rehearsal, slots=int(slots)))
