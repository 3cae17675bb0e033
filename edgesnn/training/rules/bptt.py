"""Backpropagation through time, and what it minimises."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from edgesnn.training.data.dataset import Dataset
from edgesnn.training.layers.lif import LIFState
from edgesnn.training.layers.network import Activity, SpikingNetwork
from edgesnn.training.losses import Loss
from edgesnn.training.recipes.recipe import FIRING_WEIGHT, LOCAL_WEIGHT


@dataclass(frozen=True)
class Objective:
    """The task's loss, each layer's local TESS loss, and a cost for firing."""

    loss: Loss
    gain: float  # of B o in a local loss
    continuous: bool = False  # as in `Timing`
    local_weight: float = LOCAL_WEIGHT
    firing_weight: float = FIRING_WEIGHT

    @classmethod
    def of(cls, network: SpikingNetwork, dataset: Dataset, **weights: float) -> Objective:
        gain = dataset.loss.local_gain(max(layer.b_matrix.shape[1] for layer in network.layers))
        return cls(dataset.loss, gain, dataset.timing.continuous, **weights)

    def __call__(self, network: SpikingNetwork, activity: Activity, labels: Tensor) -> Tensor:
        loss, outputs = self.loss, activity.scores.shape[-1]
        scores, weights = activity.scores, network.step_weights
        scores = scores if weights is None else scores * weights[:, None, None]
        total = loss.batch_loss(scores, labels, self.continuous)
        firing_weight = self.firing_weight * loss.firing_scale
        for layer, spikes in zip(network.layers, activity.spikes, strict=True):
            total = total + spikes.sum() * (firing_weight / spikes.numel())  # `mean` is slower
            spikes, local_labels = loss.local_inputs(spikes, labels)
            scores = self.gain * layer.local_scores(spikes)[..., :outputs]
            local = loss.batch_loss(scores, local_labels, self.continuous)
            total = total + self.local_weight * local
        return total


def tess_loss(
    network: SpikingNetwork, activity: Activity, labels: Tensor, dataset: Dataset
) -> Tensor:
    """The readout's loss, each layer's local loss, and a cost for firing."""
    return Objective.of(network, dataset)(network, activity, labels)


class Rule(nn.Module):
    """Backpropagation through time. Other rules override `forward`."""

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
