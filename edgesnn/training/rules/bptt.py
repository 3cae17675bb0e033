"""What training minimises: the task's loss, TESS's local losses, and a cost for firing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgesnn.training import processes
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.layers.lif import LIFState
from edgesnn.training.layers.network import Activity, SpikingNetwork
from edgesnn.training.recipes.recipe import FIRING_WEIGHT, LOCAL_WEIGHT
from edgesnn.training.tuning.settings import local_gain


@dataclass(frozen=True)
class Objective:
    """Labels are [time, batch] with -1 for none, or [time, batch, targets] with NaN for none."""

    gain: float  # of B o in a local loss
    continuous: bool = False  # whether a regression is judged at every step
    local_weight: float = LOCAL_WEIGHT
    firing_weight: float = FIRING_WEIGHT

    @classmethod
    def of(cls, network: SpikingNetwork, dataset: Dataset, **weights: float) -> Objective:
        widths = [layer.b_matrix.shape[1] for layer in network.layers]
        return cls(local_gain(dataset.outputs, widths), dataset.timing.continuous, **weights)

    def __call__(self, network: SpikingNetwork, activity: Activity, labels: Tensor) -> Tensor:
        loss = self.task(network.weighted(activity.scores), labels)
        outputs, classes = activity.scores.shape[-1], labels.ndim == 2
        firing_weight = self.firing_weight * (1 if classes else 0.1)
        local_labels = labels.amax(0, keepdim=True) if classes else labels
        for layer, spikes in zip(network.layers, activity.spikes, strict=True):
            loss = loss + spikes.sum() * (firing_weight / spikes.numel())  # `mean` is slower
            if classes:  # only the mean counts, and B is cheaper to apply after it
                spikes = _mean(spikes, (labels >= 0)[..., None])[None]
            local = self.task(self.gain * layer.local_scores(spikes)[..., :outputs], local_labels)
            loss = loss + self.local_weight * local
        return loss

    def task(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Classes, and a recording's targets, are judged on the labelled steps' mean scores."""
        if labels.ndim == 2:
            means = _mean(scores, (labels >= 0)[..., None])
            return functional.cross_entropy(means, labels.amax(0).long())
        known = ~labels.isnan()
        errors = torch.where(known, scores - labels.nan_to_num(), 0)
        if not self.continuous:
            errors, known = _mean(errors, known), known.any(0)
        total = functional.huber_loss(errors, torch.zeros_like(errors), reduction="sum")
        return total / processes.all_mean(known.sum(dtype=total.dtype))


def tess_loss(
    network: SpikingNetwork, activity: Activity, labels: Tensor, dataset: Dataset
) -> Tensor:
    """The readout's loss, each layer's local loss, and a cost for firing."""
    return Objective.of(network, dataset)(network, activity, labels)


def _mean(values: Tensor, known: Tensor) -> Tensor:
    """Over the known steps."""
    return (values * (known / known.sum(0).clamp(min=1))).sum(0)


class Rule(nn.Module):
    """Backpropagation through time. Other rules replace `forward`."""

    def __init__(self, network: SpikingNetwork, objective: Objective) -> None:
        super().__init__()
        self.network, self.objective = network, objective

    def forward(
        self, frames: Tensor, labels: Tensor, state: Sequence[LIFState] | None = None
    ) -> tuple[Tensor, list[LIFState]]:
        """A scalar, and the state after the batch. `frames` is [time, batch, inputs].

        The scalar's value is the loss, and its `backward` gives the rule's gradients.
        """
        activity = self.network(frames, state)
        return self.objective(self.network, activity, labels), activity.state
