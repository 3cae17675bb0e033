"""Spiking layers as ordinary PyTorch modules. `edgesnn.model.Layer` has their equations."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrize import register_parametrization

from edgesnn.model import Convolution, Layer
from edgesnn.model.geometry import DENSE, shortcut_stride
from edgesnn.model.network import Reset
from edgesnn.training.layers.b_matrix import b_matrix_for
from edgesnn.training.layers.dynamics import Scan, Spike, integrate
from edgesnn.training.layers.synapses import Synapses, as_flat, as_planes
from edgesnn.training.recipes.recipe import Norm


class LIFState(NamedTuple):
    """Each is [batch, neurons]."""

    membrane: Tensor  # after the reset
    current: Tensor
    spikes: Tensor


class LIF(nn.Module):
    """A layer of leaky integrate-and-fire neurons, with a learned leak and threshold a channel.

    `outputs` is the number of rows of its B matrix: the classes, spare ones included. With a
    `convolution`, `inputs` and `neurons` count channels. Activity is always flat, in the order
    [row, column, channel]. A leak of 1 makes integrate-and-fire neurons, and 0 memoryless ones.
    """

    b_matrix: Tensor
    drop: Tensor | None  # what a reset subtracts, if that is not the threshold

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
        convolution: Convolution | None = None,
        norm: Norm = "none",
        residual: bool = False,
        learn_leak: bool = True,
        b_matrix: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self.reset, self.residual, self.spike = reset, residual, Spike()
        self.geometry, self.channels = convolution or DENSE, neurons
        self.inputs = math.prod(self.geometry.input_grid) * inputs
        self.neurons = self.geometry.sites * neurons
        self.outputs = math.prod(self.geometry.output_grid) * neurons  # the spikes, pooled
        self.synapses = Synapses(inputs, neurons, convolution, norm)
        self.recurrent = nn.Linear(neurons, neurons, bias=False) if recurrent else None
        self.leak = _per_channel(leak, neurons).requires_grad_(learn_leak)
        self.threshold = _per_channel(threshold, neurons)
        self.current_leak = None if current_leak is None else _per_channel(current_leak, neurons)
        b_matrix = b_matrix_for(outputs, neurons, self.geometry) if b_matrix is None else b_matrix
        self.register_buffer("b_matrix", torch.tensor(b_matrix).float())
        self.register_buffer("drop", None)
        with torch.no_grad():  # PyTorch's defaults would leave most neurons silent
            self.synapses.weight.mul_(2)
            if norm != "batch":
                self.synapses.bias.add_(0.3 * threshold)

    def forward(
        self, x: Tensor, state: LIFState | None = None, shortcut: Tensor | None = None
    ) -> tuple[Tensor, LIFState]:
        """[time, batch, inputs] to spikes [time, batch, neurons], and the state after them."""
        drives = self.synapses(x) if shortcut is None else self.synapses(x) + shortcut
        spikes, membrane, current = Scan.apply(*self._dynamics(drives, state))
        return spikes, LIFState(membrane, current, spikes[-1])

    @torch.no_grad()
    def step(self, drive: Tensor, state: LIFState | None = None) -> tuple[Tensor, LIFState]:
        """One step's drive [batch, neurons] to the potentials and the state, with no gradients."""
        potentials, *histories = integrate(*self._dynamics(drive[None], state))
        return potentials[0], LIFState(*(history[-1] for history in histories))

    def _dynamics(self, drives: Tensor, state: LIFState | None) -> tuple[Any, ...]:
        drop = self.threshold if self.drop is None else self.drop
        return (
            drives,
            *(state or [drives.new_zeros(drives.shape[1:])] * 3),
            self.per_neuron(self.leak.clamp(0, 1)),
            self.per_neuron(self.threshold),
            None if self.reset == "zero" else self.per_neuron(drop),
            None if self.current_leak is None else self.per_neuron(self.current_leak.clamp(0, 1)),
            None if self.recurrent is None else self.recurrent.weight.T,
            self.spike if self.training else Spike(self.spike.surrogate),
        )

    def per_neuron(self, per_channel: Tensor) -> Tensor:
        return per_channel.repeat(self.geometry.sites) if self.geometry.sites > 1 else per_channel

    def pooled(self, spikes: Tensor) -> Tensor:
        """[..., neurons] to [..., outputs]."""
        return self._pool(spikes, self.geometry.pool, self.geometry.pooling)

    def pool_for_b(self, spikes: Tensor) -> Tensor:
        return self._pool(spikes, self.geometry.b_pool, "average")

    def local_scores(self, spikes: Tensor) -> Tensor:
        """B o, whose loss TESS minimises."""
        return self.pool_for_b(spikes) @ self.b_matrix.T

    def _pool(self, spikes: Tensor, size: tuple[int, int], pooling: str) -> Tensor:
        if size == (1, 1):
            return spikes
        pool = functional.max_pool2d if pooling == "max" else functional.avg_pool2d
        return as_flat(pool(as_planes(spikes, self.geometry.grid), size), spikes)

    def shortcut(self, before: LIF, x: Tensor) -> Tensor:
        """What a residual layer adds to its drive, from the input `x` of the layer `before`."""
        rows, columns = shortcut_stride(before.geometry, self.geometry)
        taken = x.unflatten(-1, (*before.geometry.input_grid, -1))[..., ::rows, ::columns, :]
        return functional.pad(taken, (0, self.channels - taken.shape[-1])).flatten(-3)

    def describe(self) -> Layer:
        (weights, bias), current_leak = self.synapses.folded(), self.current_leak
        fan_in = weights.shape[1] + (self.neurons if self.recurrent else 0)
        return Layer(
            weights=to_array(weights.T),
            bias=to_array(bias),
            leak=to_array(self.leak.clamp(0, 1)),
            threshold=to_array(self.threshold),
            b_matrix=to_array(self.b_matrix).astype(np.int8),
            input_mean=np.zeros(fan_in, np.float32),
            reset=self.reset,
            recurrent=None if self.recurrent is None else to_array(self.recurrent.weight.T),
            current_leak=None if current_leak is None else to_array(current_leak.clamp(0, 1)),
            convolution=self.synapses.convolution,
            residual=self.residual,
            drop=None if self.drop is None else to_array(self.drop),
        )

    @classmethod
    def from_description(cls, layer: Layer) -> LIF:
        module = cls(
            layer.input_channels,
            layer.channels,
            len(layer.b_matrix),
            reset=layer.reset,
            recurrent=layer.recurrent is not None,
            current_leak=None if layer.current_leak is None else 0.0,
            convolution=layer.convolution,
            residual=layer.residual,
            b_matrix=layer.b_matrix,
        )
        arrays = {k: getattr(layer, k) for k in ("leak", "threshold", "current_leak", "b_matrix")}
        arrays |= {"synapses.weight": layer.weights.T, "synapses.bias": layer.bias}
        arrays["recurrent.weight"] = None if layer.recurrent is None else layer.recurrent.T
        module.load_state_dict({k: torch.tensor(v) for k, v in arrays.items() if v is not None})
        module.drop = None if layer.drop is None else torch.tensor(layer.drop)
        return module


def _per_channel(value: float, channels: int) -> nn.Parameter:
    return nn.Parameter(torch.full((channels,), float(value)))


def to_array(tensor: Tensor) -> np.ndarray:
    return np.array(tensor.detach().cpu().numpy(), np.float32, order="C")


def learn_b(layer: LIF) -> None:
    """Makes B the signs of a trained parameter, which starts small so that signs can flip."""
    layer.b_matrix = nn.Parameter(layer.b_matrix / (2 * math.sqrt(layer.b_matrix.shape[1])))
    register_parametrization(layer, "b_matrix", _Signs())


class _Signs(nn.Module):
    def forward(self, latent: Tensor) -> Tensor:
        """±1, with a straight-through gradient."""
        return torch.where(latent < 0, -1.0, 1.0) + (latent - latent.detach())
