"""Spiking layers and their readout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model.checks import require, require_array

Reset = Literal["subtract", "zero"]
SURROGATE_HEIGHT = 0.3  # Ψ(u) = SURROGATE_HEIGHT * max(0, 1 - |u - threshold|)


@dataclass(frozen=True, eq=False)
class Layer:
    """Leaky integrate-and-fire neurons. All state starts at zero.

    i[t] = current_leak * i[t-1] + x[t] @ weights + o[t-1] @ recurrent + bias
    u[t] = leak * v[t-1] + i[t]
    o[t] = u[t] > threshold
    v[t] = u[t] - o[t] * (threshold if reset == "subtract" else u[t])
    """

    weights: np.ndarray  # [inputs, neurons]
    bias: np.ndarray  # [neurons]
    leak: np.ndarray  # [neurons]
    threshold: np.ndarray  # [neurons]
    b_matrix: np.ndarray  # [outputs + spare classes, neurons], ±1
    input_mean: np.ndarray  # [fan_in] in pretraining; TESS centres its trace on it
    reset: Reset = "subtract"
    recurrent: np.ndarray | None = None  # [neurons, neurons]
    current_leak: np.ndarray | None = None  # [neurons]

    def __post_init__(self) -> None:
        require_array("weights", self.weights, None, None)
        require(self.weights.size, "a layer needs inputs and neurons")
        for name in ("bias", "leak", "threshold", "current_leak"):
            require_array(name, getattr(self, name), self.neurons)
        require_array("recurrent", self.recurrent, self.neurons, self.neurons)
        require_array("b_matrix", self.b_matrix, None, self.neurons, dtype=np.int8)
        require_array("input_mean", self.input_mean, self.fan_in)
        for leak in (self.leak, self.current_leak):
            require(leak is None or ((leak >= 0) & (leak <= 1)).all(), "leaks lie in [0, 1]")

    @property
    def inputs(self) -> int:
        return self.weights.shape[0]

    @property
    def neurons(self) -> int:
        return self.weights.shape[1]

    @property
    def fan_in(self) -> int:
        """The inputs, then the layer's own spikes if it is recurrent."""
        return self.inputs + (0 if self.recurrent is None else self.neurons)


@dataclass(frozen=True, eq=False)
class Readout:
    """scores[t] = o[t] @ weights + bias"""

    weights: np.ndarray  # [neurons, outputs]
    bias: np.ndarray  # [outputs]
    input_mean: np.ndarray  # [neurons]: the last layer's firing rates in pretraining

    def __post_init__(self) -> None:
        require_array("the readout's weights", self.weights, None, None)
        require_array("the readout's bias", self.bias, self.weights.shape[1])
        require_array("the readout's input_mean", self.input_mean, self.weights.shape[0])


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]
    readout: Readout

    def __post_init__(self) -> None:
        require(self.layers, "a network needs a layer")
        for layer, following in zip(self.layers, self.receivers, strict=True):
            require(layer.neurons == len(following.weights), "each layer feeds the next")

    @property
    def receivers(self) -> list[Layer | Readout]:
        """What each layer's spikes go to."""
        return [*self.layers[1:], self.readout]

    @property
    def widths(self) -> tuple[int, ...]:
        """Inputs, the neurons of each layer, and outputs."""
        hidden = (layer.neurons for layer in self.layers)
        return (self.layers[0].inputs, *hidden, len(self.readout.bias))


def square_waves(rows: int, neurons: int) -> np.ndarray:
    """A B matrix of Walsh functions, which are orthogonal if `neurons` is a power of two.

    >>> square_waves(3, 4).tolist()
    [[1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]]
    """
    if rows >= neurons:
        raise EdgeSNNError(
            f"A layer of {neurons} neurons cannot give each of {rows} outputs (spare classes "
            f"included) a square wave of its own. Use --hidden with more than {rows} neurons."
        )
    shared_bits = np.arange(1, rows + 1)[:, None] & np.arange(neurons)  # row 0 would be flat
    parity = np.sum([(shared_bits >> bit) & 1 for bit in range(neurons.bit_length())], axis=0) % 2
    return (1 - 2 * parity).astype(np.int8)
