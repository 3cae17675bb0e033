"""How a trained network will decide and learn, derived from the data. It needs no PyTorch."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from edgesnn.model import (
    Decoding,
    Layer,
    Learning,
    Model,
    Network,
    Outputs,
    Rehearsal,
)
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.tuning.replay import BLOCK, rehearsal_for, with_memory_to_fit

# Step sizes for a whole replay, times the mean squared length of a layer's centred input.
_FIRST_STEP, _LATER_STEP, _READOUT_STEP, _READOUT_ONLY_STEP = 0.18, 0.2, 0.08, 1.0
_GRID_READOUT_STEP = 2.0  # after a convolution, whose many outputs vary more independently
_DIRECT_STEP, _REGRESSION_LAYER_SHARE = 0.1, 0.03
_ONLINE_SHARE, _PAPER_SHARE = 0.3, 0.03  # of those, in stream order
_STREAM_BLOCK = 32  # frames: faster, and it costs a dense classifier no accuracy
_LEAD_RANGE = (0.05, 2.0)  # a stranger's lead is not as large as a known person's can be


def assemble_from(
    network: Network,
    dataset: Dataset,
    inputs: Sequence[np.ndarray],
    scores: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
    step_weights: tuple[float, ...] = (),
) -> Model:
    """`scores` [time, crops, outputs] and `labels` are those of a batch from the dataset.

    `inputs` has, at its labelled steps, the frames and then each layer's pooled spikes.
    """
    decoding = _decoding(dataset, scores, labels, step_weights)
    rehearsal = rehearsal_for(network, dataset, decoding, rng)
    learning = _learning(dataset, network, inputs, rehearsal)
    parts = (dataset.signal, dataset.front_end, network, dataset.outputs, decoding, learning)
    model = Model(*parts, rehearsal)
    return model if dataset.spatial else with_memory_to_fit(model)


def local_gain(outputs: Outputs, b_widths: Sequence[int]) -> float:
    """Scales B o to the range of a logit, or to the finer one of a standardised target."""
    return 4 / max(b_widths) if outputs.regression else 2.8 / math.sqrt(max(b_widths))


def _decoding(
    dataset: Dataset, scores: np.ndarray, labels: np.ndarray, step_weights: tuple[float, ...]
) -> Decoding:
    if dataset.is_image:
        steps = dataset.time_steps
        return Decoding(None, typical_frames=steps, longest_frames=steps, step_weights=step_weights)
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
    dataset: Dataset, network: Network, inputs: Sequence[np.ndarray], rehearsal: Rehearsal
) -> Learning:
    taught, regression = rehearsal.steps - rehearsal.warm_up, dataset.outputs.regression
    powers = [max(float(x.var(0).sum()), 1.0) for x in inputs]  # mean squared lengths, centred
    steps = [
        (_LATER_STEP if index else _FIRST_STEP)
        / (_load(layer, inputs[index]) + (0 if layer.recurrent is None else powers[index + 1]))
        for index, layer in enumerate(network.layers)
    ]
    if regression:  # B o is a coarse estimate of a target, so its errors are mostly noise
        steps = [_REGRESSION_LAYER_SHARE * step for step in steps]
    readout, alone = _READOUT_STEP, _READOUT_STEP if regression else _READOUT_ONLY_STEP
    if network.layers[-1].convolution and not regression:
        readout = alone = _GRID_READOUT_STEP
    steps.append(readout / powers[-1])
    if network.direct:
        steps.append(_DIRECT_STEP / powers[0])
    shares = {"rehearsal": 1.0, "online": _ONLINE_SHARE, "paper": _PAPER_SHARE}
    follows_stream = dataset.timing.continuous and not regression
    dense = not any(layer.convolution for layer in network.layers)
    # A single raw sample says little about a class, so its scores are judged as an average.
    each_frame_tells = dataset.front_end.analysis or (regression and dataset.timing.continuous)
    return Learning(
        step_sizes={
            rule: tuple(share * step / taught for step in steps) for rule, share in shares.items()
        },
        readout_only_step=alone / powers[-1] / taught,
        block=BLOCK,
        t_l=_frames_until_pure(dataset, rehearsal.span) if follows_stream else 0,
        gain=local_gain(dataset.outputs, [layer.b_width for layer in network.layers]),
        stream_block=_STREAM_BLOCK if dense and not (regression or dataset.is_image) else None,
        smoothing=1 if each_frame_tells else rehearsal.steps,
    )


def _load(layer: Layer, inputs: np.ndarray) -> float:
    """What a layer's step is divided by: the mean squared length of a neuron's centred input.

    A convolution's ΔW is summed over its sites, so their number counts too.
    """
    geometry = layer.geometry
    by_site = inputs.reshape(-1, layer.input_channels)
    power = max(geometry.taps * float(by_site.var(0, np.float64).sum()), 1.0)
    return power * geometry.sites


def _frames_until_pure(dataset: Dataset, span: int) -> int:
    """After a change of class, until an example holds nothing of the class before."""
    analysis = dataset.front_end.analysis
    return (analysis.reach // analysis.hop - 1 if analysis else 0) + span - 1
