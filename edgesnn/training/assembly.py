"""Joins a trained network to its front end, and derives how it will decide and learn."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import torch

from edgesnn.budget import plan
from edgesnn.model import Decoding, Learning, Model, Network, Rehearsal
from edgesnn.runtime.arithmetic import stored
from edgesnn.training.dataset import Dataset
from edgesnn.training.layers import SpikingNetwork
from edgesnn.training.pretraining import local_gain

_BLOCK = 4
# Step sizes for a whole replay, times the mean squared length of a layer's centred input.
_FIRST_STEP, _LATER_STEP, _READOUT_STEP, _READOUT_ONLY_STEP = 0.18, 0.2, 0.08, 1.0
_DIRECT_STEP, _REGRESSION_LAYER_SHARE = 0.1, 0.03
_ONLINE_SHARE, _PAPER_SHARE = 0.3, 0.03  # of those, in stream order

_RAM_TARGET = 59 * 1024  # at int8, which leaves a 64 KiB board its stack and serial buffers
_LEAST_MEMORY, _ANCHOR_BYTES, _EXAMPLE_BYTES = 8 * 1024, 32 * 1024, 256
_LEAST_SLOTS, _MOST_SLOTS = 4, 64
_HISTORY_BYTES, _MOST_HISTORY_BYTES, _LEAST_LOOK_BACK_S = 3 * 1024, 16 * 1024, 3.0
_LEAD_RANGE = (0.05, 2.0)  # a stranger's lead is not as large as a known person's can be
_HELD_STEPS = 4  # a frame that sums up a whole window is replayed by holding it this long
_REPLAY_STEPS_PER_FRAME = 8


def assemble(network: SpikingNetwork, dataset: Dataset, seed: int = 0) -> Model:
    """A model that is ready for export, with settings that follow from the data's statistics."""
    rng = np.random.default_rng(seed)
    frames, labels = dataset.batch(512, rng)
    with torch.no_grad():
        activity = network(torch.from_numpy(frames).to(network.readout.weight.device))
    used = labels >= 0 if labels.ndim == 2 else ~np.isnan(labels).all(-1)
    inputs = [frames[used], *(spikes.cpu().numpy()[used] for spikes in activity.spikes)]
    described = network.describe([x.mean(0) for x in inputs])

    decoding = _decoding(dataset, activity.scores.cpu().numpy(), labels)
    rehearsal = _rehearsal(dataset, decoding, rng)
    powers = [max(float(x.var(0).sum()), 1.0) for x in inputs]
    learning = _learning(dataset, described, powers, rehearsal, local_gain(dataset, network))
    parts = (dataset.signal, dataset.front_end, described, dataset.outputs, decoding, learning)
    return _with_memory_to_fit(Model(*parts, rehearsal))


def _decoding(dataset: Dataset, scores: np.ndarray, labels: np.ndarray) -> Decoding:
    if not dataset.timing.continuous:
        typical, long = np.percentile(dataset.lengths, [50, 99])
        return Decoding(None, typical_frames=int(typical), longest_frames=math.ceil(1.5 * long))
    latency, frames = (
        dataset.timing.span / dataset.signal.samples_per_unit,
        dataset.gathering_frames,
    )
    if dataset.outputs.regression:
        return Decoding(latency, decay=max(0.0, 1 - 4 / frames))
    # A new class with half the usual lead still overtakes the old one within the latency.
    lead = float(np.clip(_usual_lead(scores, labels) / 2, *_LEAD_RANGE))
    return Decoding(latency, decay=1 - 1 / (8 * frames), bound=lead * (frames - 1))


def _usual_lead(scores: np.ndarray, labels: np.ndarray) -> float:
    """Of the true class over the next, in nats a frame. `scores` is [time, crops, classes]."""
    used = (labels >= 0)[..., None]
    means = (scores * used).sum(0) / np.maximum(used.sum(0), 1)
    is_true = np.arange(means.shape[1]) == labels.max(0)[:, None]
    return float(np.median((means * is_true).sum(1) - np.where(is_true, -np.inf, means).max(1)))


def _learning(
    dataset: Dataset, network: Network, powers: list[float], rehearsal: Rehearsal, gain: float
) -> Learning:
    """`powers` has the mean squared length of the centred frames, and of each layer's spikes."""
    taught, regression = rehearsal.steps - rehearsal.warm_up, dataset.outputs.regression
    steps = [
        (_LATER_STEP if index else _FIRST_STEP)
        / (powers[index] + (0 if layer.recurrent is None else powers[index + 1]))
        for index, layer in enumerate(network.layers)
    ]
    if regression:  # B o is a coarse estimate of a target, so its errors are mostly noise
        steps = [_REGRESSION_LAYER_SHARE * step for step in steps]
    steps.append(_READOUT_STEP / powers[-1])
    if network.direct:
        steps.append(_DIRECT_STEP / powers[0])
    shares = {"rehearsal": 1.0, "online": _ONLINE_SHARE, "paper": _PAPER_SHARE}
    follows_stream = dataset.timing.continuous and not regression
    # A single raw sample says little about a class, so its scores are judged as an average.
    each_frame_tells = dataset.front_end.analysis or (regression and dataset.timing.continuous)
    return Learning(
        step_sizes={
            rule: tuple(share * step / taught for step in steps) for rule, share in shares.items()
        },
        readout_only_step=(_READOUT_STEP if regression else _READOUT_ONLY_STEP)
        / powers[-1]
        / taught,
        block=_BLOCK,
        t_l=_frames_until_pure(dataset, rehearsal.span) if follows_stream else 0,
        gain=gain,
        smoothing=1 if each_frame_tells else rehearsal.steps,
    )


def _frames_until_pure(dataset: Dataset, span: int) -> int:
    """After a change of class, until an example holds nothing of the class before."""
    analysis = dataset.front_end.analysis
    return (analysis.reach // analysis.hop - 1 if analysis else 0) + span - 1


def _rehearsal(dataset: Dataset, decoding: Decoding, rng: np.random.Generator) -> Rehearsal:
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
    anchors, anchor_targets = _anchors(dataset, span, rows, rng)
    return Rehearsal(
        anchors,
        anchor_targets,
        slots=_LEAST_SLOTS,
        history=_history(dataset, max(span, decoding.longest_frames)),
        span=span,
        spacing=spacing,
        steps=steps,
        warm_up=warm_up,
        replays=200 if regression else max(300, min(3000, 60_000 // steps)),
        replays_per_block=max(1, _REPLAY_STEPS_PER_FRAME * _BLOCK // steps),
        anchor_share=0.1,
        jitter=dataset.within_spread * np.float32(_jitter(dataset)),
    )


def _jitter(dataset: Dataset) -> float:
    """As a share of the spread within a class. One offset shifts all of an example's frames."""
    if dataset.outputs.regression:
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
    affordable = _ANCHOR_BYTES // (len(ends) * rows * dataset.front_end.width)
    count = int(np.clip(affordable, 1, max(map(len, ends))))
    lasts = np.stack([np.resize(rng.permutation(at), count) for at in ends])  # [groups, count]
    firsts = dataset.starts[lasts]
    if dataset.timing.continuous:
        firsts = np.maximum(firsts, lasts - span + 1)
    lengths = (lasts - firsts + 1)[..., None]
    at = firsts[..., None] + (2 * np.arange(rows) + 1) * lengths // (2 * rows)
    targets = dataset.labels[lasts] if dataset.outputs.regression else np.empty((*lasts.shape, 0))
    return stored(dataset.frames[at]).astype(np.int8), np.nan_to_num(targets).astype(np.float32)


def _history(dataset: Dataset, longest_example: int) -> int:
    width, hop = dataset.front_end.width, dataset.front_end.hop
    wanted = max(_LEAST_LOOK_BACK_S * (dataset.signal.rate_hz or 0), 2 * dataset.timing.span) / hop
    frames = np.clip(math.ceil(wanted), _HISTORY_BYTES // width, _MOST_HISTORY_BYTES // width)
    return max(int(frames), longest_example) + _BLOCK


def _with_memory_to_fit(model: Model) -> Model:
    """Gives the rehearsal memory the RAM that the rest of the model leaves."""
    buffers = plan(model, "int8").buffers
    examples = sum(buffer.nbytes for buffer in buffers if buffer.name.startswith("example"))
    free = max(_RAM_TARGET - plan(model, "int8").nbytes + examples, _LEAST_MEMORY)
    slots = np.clip(free * model.rehearsal.slots // examples, _LEAST_SLOTS, _MOST_SLOTS)
    return replace(model, rehearsal=replace(model.rehearsal, slots=int(slots)))
