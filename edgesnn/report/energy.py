"""Estimates the energy of the network's synaptic arithmetic, from the spikes that it made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from edgesnn.model import Network

MULTIPLY_ACCUMULATE_PJ, ADDITION_PJ = 4.6, 0.9


class Operations(NamedTuple):
    """For one frame."""

    multiply_accumulates: float
    additions: float

    @property
    def picojoules(self) -> float:
        return MULTIPLY_ACCUMULATE_PJ * self.multiply_accumulates + ADDITION_PJ * self.additions


def operations(network: Network, firing_rates: Sequence[float]) -> tuple[Operations, Operations]:
    """With spikes, where each costs one addition a synapse; and the same weights without."""
    first = network.layers[0].weights.size  # frames are not spikes
    outgoing = [
        receiver.weights.size + (0 if layer.recurrent is None else layer.recurrent.size)
        for layer, receiver in zip(network.layers, network.receivers, strict=True)
    ]
    additions = sum(rate * count for rate, count in zip(firing_rates, outgoing, strict=True))
    return Operations(first, additions), Operations(first + sum(outgoing), 0)
