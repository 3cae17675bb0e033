"""Sizes a model's replay buffer, and sets how it is replayed."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from edgesnn.budget import plan
from edgesnn.model import Decoding, Model, Network, Rehearsal
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.tuning.anchors import choose_anchors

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
    anchor_bytes = _SPATIAL_ANCHOR_BYTES if dataset.spatial else _ANCHOR_BYTES
    most = max(1, anchor_bytes // (len(dataset.ends) * rows * front_end.width))
    anchors, anchor_targets = choose_anchors(dataset, span, rows, most, rng)
    slots = slots_within(_SPATIAL_BUFFER_BYTES, dataset.outputs.capacity * rows * front_end.width)
    affordable_steps = _REPLAY_STEPS_PER_FRAME * BLOCK
    per_block = max(1, affordable_steps // steps)
    if any(layer.convolution for layer in network.layers):
        work = steps * network.connections
        affordable = max(int(_CONVOLUTION_WORK / work), _MIN_ROUNDS * dataset.outputs.capacity)
        replays, per_block = min(replays, affordable), 1
    return Rehearsal(
        anchors,
        anchor_targets,
        slots=slots if dataset.spatial else _MIN_SLOTS,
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
    slots = slots_within(free * model.rehearsal.slots, examples)
    return replace(model, rehearsal=replace(model.rehearsal, slots=slots))


def slots_within(nbytes: int, bytes_a_slot: int) -> int:
    return int(np.clip(nbytes // bytes_a_slot, _MIN_SLOTS, _MAX_SLOTS))
