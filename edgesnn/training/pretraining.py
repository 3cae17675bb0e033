"""Backpropagation through time, with TESS's local losses added."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgesnn.errors import EdgeSNNError
from edgesnn.model.network import Reset
from edgesnn.training.augmentation import augmented
from edgesnn.training.dataset import Dataset
from edgesnn.training.layers import Activity, LIFState, SpikingNetwork

_BATCH = 96
_NEURONS_PER_THREAD = 256
_MOST_STEPS, _LEAST_STEPS = 1200, 150
_FRAME_BUDGET = 24_000  # steps times frames in a crop, so that long crops get fewer steps
_PEAK_RATE, _WEIGHT_DECAY = 5e-3, 0.05
_LOCAL_WEIGHT, _FIRING_WEIGHT = 0.2, 0.3


@dataclass(frozen=True)
class Recipe:
    """The options of `edgesnn train`."""

    sensor: str = "generic"
    latency: float | None = None  # seconds, or samples if the data has no rate
    spare_classes: int = 2
    hidden: tuple[int, ...] = (128, 128)
    recurrent: bool = False
    reset: Reset = "subtract"
    synaptic_current: bool = False
    steps: int | None = None  # by default, as many as fit in a fixed amount of work
    seed: int = 0
    device: str | None = None  # by default a GPU, if there is one

    def steps_for(self, dataset: Dataset) -> int:
        affordable = _FRAME_BUDGET // dataset.crop_frames
        return self.steps or min(_MOST_STEPS, max(_LEAST_STEPS, affordable))


def local_gain(dataset: Dataset, network: SpikingNetwork) -> float:
    """Scales B o to the range of a logit, or to the finer one of a standardised target."""
    neurons = max(layer.synapses.out_features for layer in network.layers)
    return 4 / neurons if dataset.outputs.regression else 2.8 / math.sqrt(neurons)


def tess_loss(
    network: SpikingNetwork, activity: Activity, labels: Tensor, dataset: Dataset
) -> Tensor:
    """The readout's loss, each layer's local loss, and a cost for firing."""
    gain, outputs = local_gain(dataset, network), activity.scores.shape[-1]
    loss = _task_loss(activity.scores, labels, dataset)
    for layer, spikes in zip(network.layers, activity.spikes, strict=True):
        local = _task_loss(gain * layer.local_scores(spikes)[..., :outputs], labels, dataset)
        firing = spikes.mean() * (0.1 if dataset.outputs.regression else 1)
        loss = loss + _LOCAL_WEIGHT * local + _FIRING_WEIGHT * firing
    return loss


def _task_loss(scores: Tensor, labels: Tensor, dataset: Dataset) -> Tensor:
    """Classes, and a recording's targets, are judged on the mean scores of the labelled steps."""
    known = (labels >= 0)[..., None] if labels.ndim == 2 else ~labels.isnan()
    if labels.ndim == 2:
        return functional.cross_entropy(_mean(scores, known), labels.amax(0).long())
    errors = torch.where(known, scores - labels.nan_to_num(), 0)
    if not dataset.timing.continuous:
        errors, known = _mean(errors, known), known.any(0)
    return functional.huber_loss(errors, torch.zeros_like(errors), reduction="sum") / known.sum()


def _mean(values: Tensor, known: Tensor) -> Tensor:
    return (values * known).sum(0) / known.sum(0).clamp(min=1)


@contextlib.contextmanager
def _threads_for(recipe: Recipe) -> Iterator[None]:
    """Narrow layers gain little from more threads, and lose much if one of them has to wait."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, math.ceil(max(recipe.hidden) / _NEURONS_PER_THREAD)))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def pretrain(
    dataset: Dataset, recipe: Recipe, on_step: Callable[[float], None] = lambda loss: None
) -> SpikingNetwork:
    with _threads_for(recipe):
        return _pretrain(dataset, recipe, on_step)


def _pretrain(dataset: Dataset, recipe: Recipe, on_step: Callable[[float], None]) -> SpikingNetwork:
    device = torch.device(recipe.device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda" and not torch.cuda.is_available():
        raise EdgeSNNError("PyTorch finds no GPU here. Leave out --device to train on the CPU.")
    rng, steps = np.random.default_rng(recipe.seed), recipe.steps_for(dataset)
    network = _fresh_network(dataset, recipe, rng).to(device)
    synapses = [p for name, p in network.named_parameters() if name.endswith(("weight", "bias"))]
    neurons = [p for name, p in network.named_parameters() if name.endswith(("leak", "threshold"))]
    optimiser = torch.optim.AdamW(synapses, weight_decay=_WEIGHT_DECAY)
    optimiser.add_param_group({"params": neurons, "weight_decay": 0})
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [_PEAK_RATE, _PEAK_RATE / 5], max(steps, 10)
    )
    state = None
    for _ in range(steps):
        frames, labels = dataset.batch(_BATCH, rng)
        frames, labels = augmented(frames, labels, dataset, rng)
        activity = network(torch.from_numpy(frames).to(device), state)
        loss = tess_loss(network, activity, torch.from_numpy(labels).to(device), dataset)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        schedule.step()
        _keep_in_range(network, _longest_leak(dataset))
        state = _carried(activity.state)
        on_step(loss.item())
    return network.cpu()


def _fresh_network(dataset: Dataset, recipe: Recipe, rng: np.random.Generator) -> SpikingNetwork:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        network = SpikingNetwork.dense(
            dataset.front_end.width,
            recipe.hidden,
            len(dataset.outputs.names),
            dataset.outputs.spare,
            direct=dataset.outputs.regression,
            reset=recipe.reset,
            recurrent=recipe.recurrent,
            current_leak=0.3 if recipe.synaptic_current else None,
        )
    for layer in network.layers:  # time constants from one frame to the longest allowed
        rates = np.geomspace(1, -math.log(_longest_leak(dataset)), len(layer.leak))
        layer.leak.data[:] = torch.from_numpy(np.exp(-rng.permutation(rates)))
    if network.direct:  # start from the best line, so that spikes only have to add what it lacks
        network.direct.weight.data[:] = torch.from_numpy(dataset.line.weights.T)
        for parameter in (network.direct.bias, *network.readout.parameters()):
            parameter.data.zero_()
    return network


def _longest_leak(dataset: Dataset) -> float:
    """Memory must fade within a crop, or a stream would reach states that training never saw."""
    return math.exp(-3 / max(dataset.crop_frames, 3))


@torch.no_grad()
def _keep_in_range(network: SpikingNetwork, longest_leak: float) -> None:
    for layer in network.layers:
        layer.threshold.clamp_(min=0.1)
        for leak in (layer.leak, layer.current_leak):
            if leak is not None:
                leak.clamp_(0, longest_leak)


def _carried(state: list[LIFState]) -> list[LIFState]:
    """Half of the next crops start where the last ones ended, as after a change of class."""
    keep = (torch.arange(_BATCH, device=state[0].membrane.device) % 2)[:, None]
    return [LIFState(*(part.detach() * keep for part in layer)) for layer in state]
