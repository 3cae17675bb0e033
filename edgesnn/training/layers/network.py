"""A whole spiking network as a PyTorch module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from edgesnn.model import Network, Readout
from edgesnn.training.layers.dynamics import Spike
from edgesnn.training.layers.lif import LIF, LIFState, to_array


class Activity(NamedTuple):
    scores: Tensor  # [time, batch, outputs]
    spikes: list[Tensor]  # of each layer, [time, batch, neurons], before its pool
    state: list[LIFState]


class SpikingNetwork(nn.Module):
    """LIF layers in a row, and a linear readout of the last one's spikes.

    With `direct`, a linear function of the frames is added to the scores.
    `decoder_steps` makes a temporal decoder: a learned weight for each step of a picture.
    In evaluation mode spikes are always hard, and batch norm uses its running statistics.
    """

    def __init__(
        self, layers: Sequence[LIF], outputs: int, *, direct: bool = False, decoder_steps: int = 0
    ) -> None:
        super().__init__()
        self.stack = nn.ModuleList(layers)
        self.readout = nn.Linear(layers[-1].outputs, outputs)
        self.direct = nn.Linear(layers[0].inputs, outputs) if direct else None
        self.decoder = nn.Parameter(torch.zeros(decoder_steps)) if decoder_steps else None

    @classmethod
    def dense(
        cls,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        spare: int = 0,
        *,
        direct: bool = False,
        **neuron: Any,
    ) -> SpikingNetwork:
        """`neuron` holds options of `LIF`, for every layer."""
        layers = [LIF(*shape, outputs + spare, **neuron) for shape in pairwise([inputs, *hidden])]
        return cls(layers, outputs, direct=direct)

    @property
    def layers(self) -> list[LIF]:
        return [layer for layer in self.stack if isinstance(layer, LIF)]

    @property
    def step_weights(self) -> Tensor | None:
        """[steps], the temporal decoder's weights. They are positive, and their mean is 1."""
        return None if self.decoder is None else len(self.decoder) * self.decoder.softmax(0)

    def set_spike(self, spike: Spike) -> None:
        for layer in self.layers:
            layer.spike = spike

    def forward(self, frames: Tensor, state: Sequence[LIFState] | None = None) -> Activity:
        """`frames` is [time, batch, inputs]. The step weights are not applied to the scores."""
        spikes, after = [], []

        def run_layer(index: int, x: Tensor, shortcut: Tensor | None) -> Tensor:
            fired, layer_state = self.stack[index](x, state[index] if state else None, shortcut)
            spikes.append(fired)
            after.append(layer_state)
            return fired

        x = self.propagate(frames, run_layer)
        scores = self.readout(x) + self.direct(frames) if self.direct else self.readout(x)
        return Activity(scores, spikes, after)

    def propagate(self, x: Tensor, run: Callable[[int, Tensor, Tensor | None], Tensor]) -> Tensor:
        """From frames to the readout's input. `run(index, x, shortcut)` gives a layer's spikes."""
        layers, inputs = self.layers, [x]
        for index, layer in enumerate(layers):
            shortcut = layer.shortcut(layers[index - 1], inputs[-2]) if layer.residual else None
            inputs.append(layer.pooled(run(index, inputs[-1], shortcut)))
        return inputs[-1]

    def describe(self) -> Network:
        """Its input means are zero."""
        readouts = (_as_readout(each) for each in (self.readout, self.direct) if each)
        return Network(tuple(layer.describe() for layer in self.layers), *readouts)

    @classmethod
    def from_description(cls, network: Network) -> SpikingNetwork:
        layers = [LIF.from_description(layer) for layer in network.layers]
        module = cls(layers, network.widths[-1], direct=network.direct is not None)
        for linear, part in ((module.readout, network.readout), (module.direct, network.direct)):
            if linear and part:
                weight, bias = torch.tensor(part.weights.T), torch.tensor(part.bias)
                linear.load_state_dict({"weight": weight, "bias": bias})
        return module


def _as_readout(linear: nn.Linear) -> Readout:
    input_mean = np.zeros(linear.in_features, np.float32)
    return Readout(to_array(linear.weight.T), to_array(linear.bias), input_mean)
