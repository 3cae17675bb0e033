"""A rule turns a batch into gradients. The loop around it is in `edgesnn.training.loop`."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor, nn

from edgesnn.training.layers import LIFState
from edgesnn.training.network import SpikingNetwork
from edgesnn.training.objective import Objective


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
