"""Spiking layers as ordinary PyTorch modules. `edgesnn.model.Layer` has their equations."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from edgesnn.model import Layer, Network, Readout, square_waves
from edgesnn.model.network import Reset
from edgesnn.training.scan import Scan


class LIFState(NamedTuple):
    """Each is [batch, neurons]."""

    membrane: Tensor  # after the reset
    current: Tensor
    spikes: Tensor


class LIF(nn.Module):
    """A dense layer of leaky integrate-and-fire neurons, with learned leaks and thresholds.

    `outputs` is the number of rows of its B matrix: the classes, spare ones included.
    """

    b_matrix: Tensor

    def __init__(
        self,
        inputs: int,
        neurons: int,
        outputs: int,
        *,
        leak: float = 0.5,
        threshold: float = 1.0,
        reset: Reset = "subtract",
        recurrent: bool = False,
        current_leak: float | None = None,
    ) -> None:
        super().__init__()
        self.reset = reset
        self.synapses = nn.Linear(inputs, neurons)
        self.recurrent = nn.Linear(neurons, neurons, bias=False) if recurrent else None
        self.leak = _per_neuron(leak, neurons)
        self.threshold = _per_neuron(threshold, neurons)
        self.current_leak = None if current_leak is None else _per_neuron(current_leak, neurons)
        self.register_buffer("b_matrix", torch.tensor(square_waves(outputs, neurons)).float())
        with torch.no_grad():  # PyTorch's defaults would leave most neurons silent
            self.synapses.weight.mul_(2)
            self.synapses.bias.add_(0.3 * threshold)

    def forward(self, x: Tensor, state: LIFState | None = None) -> tuple[Tensor, LIFState]:
        """[time, batch, inputs] to spikes [time, batch, neurons], and the state after them."""
        drives = self.synapses(x)
        spikes, membrane, current = Scan.apply(
            drives,
            *(state or [torch.zeros_like(drives[0])] * 3),
            self.leak.clamp(0, 1),
            self.threshold,
            None if self.current_leak is None else self.current_leak.clamp(0, 1),
            None if self.recurrent is None else self.recurrent.weight.T,
            self.reset == "zero",
        )
        return spikes, LIFState(membrane, current, spikes[-1])

    def local_scores(self, spikes: Tensor) -> Tensor:
        """B o, whose loss is the one that TESS descends."""
        return spikes @ self.b_matrix.T

    def describe(self, input_mean: np.ndarray) -> Layer:
        return Layer(
            weights=_array(self.synapses.weight.T),
            bias=_array(self.synapses.bias),
            leak=_array(self.leak.clamp(0, 1)),
            threshold=_array(self.threshold),
            b_matrix=_array(self.b_matrix).astype(np.int8),
            input_mean=input_mean,
            reset=self.reset,
            recurrent=None if self.recurrent is None else _array(self.recurrent.weight.T),
            current_leak=None
            if self.current_leak is None
            else _array(self.current_leak.clamp(0, 1)),
        )

    @classmethod
    def from_description(cls, layer: Layer) -> LIF:
        module = cls(
            layer.inputs,
            layer.neurons,
            len(layer.b_matrix),
            reset=layer.reset,
            recurrent=layer.recurrent is not None,
            current_leak=None if layer.current_leak is None else 0.0,
        )
        arrays = {
            "synapses.weight": layer.weights.T,
            "synapses.bias": layer.bias,
            "recurrent.weight": None if layer.recurrent is None else layer.recurrent.T,
            **{
                key: getattr(layer, key)
                for key in ("leak", "threshold", "current_leak", "b_matrix")
            },
        }
        module.load_state_dict({k: torch.tensor(v) for k, v in arrays.items() if v is not None})
        return module


class Activity(NamedTuple):
    scores: Tensor  # [time, batch, outputs]
    spikes: list[Tensor]  # of each layer, [time, batch, neurons]
    state: list[LIFState]


class SpikingNetwork(nn.Module):
    """LIF layers in a row, and a linear readout of the last one's spikes.

    With `direct`, a linear function of the frames is added to the scores, for a regression.
    """

    def __init__(self, layers: Sequence[LIF], outputs: int, *, direct: bool = False) -> None:
        super().__init__()
        self.stack = nn.ModuleList(layers)
        self.readout = nn.Linear(layers[-1].synapses.out_features, outputs)
        self.direct = nn.Linear(layers[0].synapses.in_features, outputs) if direct else None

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
        shapes = pairwise([inputs, *hidden])
        return cls(
            [LIF(*shape, outputs + spare, **neuron) for shape in shapes], outputs, direct=direct
        )

    @property
    def layers(self) -> list[LIF]:
        return [layer for layer in self.stack if isinstance(layer, LIF)]

    def forward(self, frames: Tensor, state: Sequence[LIFState] | None = None) -> Activity:
        """`frames` is [time, batch, inputs]."""
        x, spikes, after = frames, [], []
        for index, layer in enumerate(self.layers):
            x, layer_state = layer(x, state[index] if state else None)
            spikes.append(x)
            after.append(layer_state)
        scores = self.readout(x) + self.direct(frames) if self.direct else self.readout(x)
        return Activity(scores, spikes, after)

    def describe(self, means: Sequence[np.ndarray]) -> Network:
        """`means` has the mean of the frames, and then of each layer's spikes."""
        layers = []
        for layer, before, own in zip(self.layers, means, means[1:], strict=False):
            layers.append(layer.describe(np.append(before, own) if layer.recurrent else before))
        direct = _described(self.direct, means[0]) if self.direct else None
        return Network(tuple(layers), _described(self.readout, means[-1]), direct)

    @classmethod
    def from_description(cls, network: Network) -> SpikingNetwork:
        layers = [LIF.from_description(layer) for layer in network.layers]
        module = cls(layers, network.widths[-1], direct=network.direct is not None)
        for linear, part in ((module.readout, network.readout), (module.direct, network.direct)):
            if linear and part:
                weight, bias = torch.tensor(part.weights.T), torch.tensor(part.bias)
                linear.load_state_dict({"weight": weight, "bias": bias})
        return module


def _described(linear: nn.Linear, input_mean: np.ndarray) -> Readout:
    return Readout(_array(linear.weight.T), _array(linear.bias), input_mean)


def _per_neuron(value: float, neurons: int) -> nn.Parameter:
    return nn.Parameter(torch.full((neurons,), float(value)))


def _array(tensor: Tensor) -> np.ndarray:
    return np.array(tensor.detach().cpu().numpy(), np.float32, order="C")
