"""A trained network rebuilt in snnTorch and in SpikingJelly. Sequences are [time, batch, ...].

Each gets its library's own LIF in its cheapest setting, with a layer's mean leak and threshold as
constants. Their spikes therefore differ from edgesnn's, but their dense products cost the same
whatever fires.
"""

from __future__ import annotations

import numpy as np
import snntorch
import torch
from spikingjelly.activation_based import neuron, surrogate
from torch import Tensor, nn

from edgesnn.model import Layer, Network


class _SnnTorchNeurons(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        leak, threshold = float(layer.leak.mean()), float(layer.threshold.mean())
        self.leaky = snntorch.Leaky(leak, threshold, reset_mechanism=layer.reset)

    def reset_state(self, like: Tensor) -> None:
        self.leaky.mem = torch.zeros_like(like)

    def step(self, drive: Tensor) -> Tensor:
        return self.leaky(drive)[0]

    def forward(self, drives: Tensor) -> Tensor:
        return torch.stack([self.step(drive) for drive in drives.unbind()])


class _SpikingJellyNeurons(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.lif = neuron.LIFNode(
            tau=1 / (1 - min(max(float(layer.leak.mean()), 0.01), 0.99)),
            decay_input=False,
            v_threshold=float(layer.threshold.mean()),
            v_reset=0.0 if layer.reset == "zero" else None,
            surrogate_function=surrogate.Sigmoid(),
            detach_reset=True,
            step_mode="m",
        )

    def reset_state(self, like: Tensor) -> None:
        self.lif.v = torch.zeros_like(like)

    def step(self, drive: Tensor) -> Tensor:
        return self.lif(drive[None])[0]

    def forward(self, drives: Tensor) -> Tensor:
        return self.lif(drives)


PEERS = {"snnTorch": _SnnTorchNeurons, "SpikingJelly": _SpikingJellyNeurons}


class LayerByLayer(nn.Module):
    """Layer by layer, with time folded into the batch for each product."""

    def __init__(self, network: Network, peer: str) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_Block(layer, peer) for layer in network.layers)
        self.readout = _linear(network.readout.weights, network.readout.bias)

    def forward(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The scores, and each layer's output."""
        outputs = [x := block(x) for block in self.blocks]
        return self.readout(x), outputs


class StepByStep(LayerByLayer):
    """As snnTorch's tutorials are written: all layers for one step, then the next. Dense only."""

    def forward(self, frames: Tensor) -> tuple[Tensor, list[Tensor]]:
        for block in self.blocks:
            block.neurons.reset_state(
                frames.new_empty(frames.shape[1], block.synapses.out_features)
            )
        scores = []
        for x in frames:
            for block in self.blocks:
                x = block.neurons.step(block.synapses(x))
            scores.append(self.readout(x))
        return torch.stack(scores), []


class _Block(nn.Module):
    """Flat activity in and out. Seen as pictures, it is in PyTorch's fast channels-last order."""

    def __init__(self, layer: Layer, peer: str) -> None:
        super().__init__()
        self.shape, self.neurons = layer.convolution, PEERS[peer](layer)
        self.synapses = _convolution(layer) if self.shape else _linear(layer.weights, layer.bias)
        self.recurrent = None if layer.recurrent is None else _linear(layer.recurrent)
        pools = {"average": nn.AvgPool2d, "max": nn.MaxPool2d}
        pooled = layer.outputs != layer.neurons
        self.pool = pools[self.shape.pooling](self.shape.pool) if pooled else None

    def forward(self, x: Tensor) -> Tensor:
        drives = (
            _on_grid(self.synapses, x, self.shape.input_grid) if self.shape else self.synapses(x)
        )
        self.neurons.reset_state(drives[0])
        if self.recurrent:
            steps = [torch.zeros_like(drives[0])]
            for drive in drives.unbind():
                steps.append(self.neurons.step(drive + self.recurrent(steps[-1])))
            return torch.stack(steps[1:])
        spikes = self.neurons(drives)
        return _on_grid(self.pool, spikes, self.shape.grid) if self.pool else spikes


def _on_grid(module: nn.Module, x: Tensor, grid: tuple[int, int]) -> Tensor:
    pictures = x.flatten(0, 1).unflatten(1, (*grid, -1)).permute(0, 3, 1, 2)
    return module(pictures).permute(0, 2, 3, 1).reshape(*x.shape[:2], -1)


def _linear(weights: np.ndarray, bias: np.ndarray | None = None) -> nn.Linear:
    module = nn.Linear(*weights.shape, bias=bias is not None)
    return _loaded(module, weights.T, bias)


def _convolution(layer: Layer) -> nn.Conv2d:
    shape, channels = layer.geometry, (layer.input_channels, layer.channels)
    module = nn.Conv2d(*channels, shape.kernel, shape.stride, shape.padding)
    weights = layer.weights.reshape(*shape.kernel, *channels).transpose(3, 2, 0, 1)
    return _loaded(module, weights, layer.bias).to(memory_format=torch.channels_last)


def _loaded(module: nn.Module, weights: np.ndarray, bias: np.ndarray | None) -> nn.Module:
    arrays = {"weight": weights} | ({} if bias is None else {"bias": bias})
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    return module
