"""Spiking layers and their readout."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, get_args

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model.checks import MAX_FAN_IN, SINCE_2, require, require_array
from edgesnn.model.fixed_point import MOST_WEIGHT_BITS
from edgesnn.model.geometry import DENSE, Convolution, shortcut_stride, windows

Reset = Literal["subtract", "zero"]
SURROGATE_HEIGHT = 0.3  # Ψ(u) = SURROGATE_HEIGHT * max(0, 1 - |u - threshold|)


@dataclass(frozen=True, eq=False)
class Layer:
    """Leaky integrate-and-fire neurons. All state starts at zero.

    i[t] = current_leak * i[t-1] + x[t] @ weights + o[t-1] @ recurrent + bias
    u[t] = leak * v[t-1] + i[t]
    o[t] = u[t] > threshold
    v[t] = u[t] - o[t] * (drop if reset == "subtract" else u[t])

    In a dense layer, each channel is one neuron. A convolution has one at each site of its grid.
    A residual layer closes a block of two: the input of the layer before is added to i[t], taken
    at the block's stride, and into the first channels if it has fewer.
    """

    weights: np.ndarray  # [inputs of one neuron, channels]
    bias: np.ndarray  # [channels]
    leak: np.ndarray  # [channels]
    threshold: np.ndarray  # [channels]
    b_matrix: np.ndarray  # [outputs + spare classes, b_width], ±1
    input_mean: np.ndarray  # [fan_in] in pretraining; TESS centres its trace on it
    reset: Reset = "subtract"
    recurrent: np.ndarray | None = None  # [neurons, neurons]
    current_leak: np.ndarray | None = None  # [channels]
    weight_bits: int | None = None  # if set, weights are int8, in steps of 2 ** -weight_bits
    convolution: Convolution | None = field(default=None, metadata=SINCE_2)
    residual: bool = field(default=False, metadata=SINCE_2)
    drop: np.ndarray | None = field(default=None, metadata=SINCE_2)  # [channels]; None: threshold

    def __post_init__(self) -> None:
        _require_weights(self.weights, self.weight_bits)
        require(self.weights.size, "a layer needs inputs and neurons")
        require(max(self.fan_in, self.b_width) <= MAX_FAN_IN, f"no layer is over {MAX_FAN_IN} wide")
        require(self.reset in get_args(Reset), f"{self.reset!r} is not a kind of reset")
        for name in ("bias", "leak", "threshold", "current_leak", "drop"):
            require_array(name, getattr(self, name), self.channels)
        require_array(
            "recurrent", self.recurrent, self.neurons, self.neurons, dtype=self.weights.dtype.type
        )
        require_array("b_matrix", self.b_matrix, None, self.b_width, dtype=np.int8)
        require_array("input_mean", self.input_mean, self.fan_in)
        for leak in (self.leak, self.current_leak):
            require(leak is None or ((leak >= 0) & (leak <= 1)).all(), "leaks lie in [0, 1]")
        if self.convolution:
            require(self.recurrent is None, "a convolution is not recurrent")
            require(len(self.weights) % self.convolution.taps == 0, "weights fill the kernel")
            by_tap = self.input_mean.reshape(-1, self.input_channels)
            require((by_tap == by_tap[0]).all(), "a convolution's input has one mean a channel")

    @property
    def geometry(self) -> Convolution:
        return self.convolution or DENSE

    @property
    def input_channels(self) -> int:
        return len(self.weights) // self.geometry.taps

    @property
    def inputs(self) -> int:
        return math.prod(self.geometry.input_grid) * self.input_channels

    @property
    def channels(self) -> int:
        return self.weights.shape[1]

    @property
    def neurons(self) -> int:
        return self.geometry.sites * self.channels

    @property
    def extra_inputs(self) -> int:
        """What its neurons see besides the input: their own spikes, or a site of padding."""
        return self.input_channels if self.convolution else self.fan_in - len(self.weights)

    @property
    def outputs(self) -> int:
        """What the next layer gets: the spikes, pooled."""
        return math.prod(self.geometry.output_grid) * self.channels

    @property
    def b_width(self) -> int:
        return math.prod(self.geometry.b_grid) * self.channels

    @property
    def fan_in(self) -> int:
        """Of one neuron: its inputs, then the layer's own spikes if it is recurrent."""
        return len(self.weights) + (0 if self.recurrent is None else self.neurons)


@dataclass(frozen=True, eq=False)
class Readout:
    """scores[t] = x[t] @ weights + bias"""

    weights: np.ndarray  # [inputs, outputs]
    bias: np.ndarray  # [outputs]
    input_mean: np.ndarray  # [inputs] in pretraining
    weight_bits: int | None = None

    def __post_init__(self) -> None:
        _require_weights(self.weights, self.weight_bits)
        require_array("the readout's bias", self.bias, self.weights.shape[1])
        require_array("the readout's input_mean", self.input_mean, self.inputs)
        require(self.inputs <= MAX_FAN_IN, f"no readout has over {MAX_FAN_IN} inputs")

    @property
    def inputs(self) -> int:
        return len(self.weights)


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]
    readout: Readout  # of the last layer's spikes
    # Of the frames, added to the scores. One step's spikes alone are too coarse for a regression.
    direct: Readout | None = None

    def __post_init__(self) -> None:
        require(self.layers, "a network needs a layer")
        for layer, following in zip(self.layers, self.receivers, strict=True):
            require(layer.outputs == following.inputs, "each layer feeds the next")
        require(not self.layers[0].residual, "a residual block has two layers")
        for first, second in pairwise(self.layers):
            if first.convolution and second.convolution:
                grids = first.convolution.output_grid, second.convolution.input_grid
                require(grids[0] == grids[1], "each convolution's grid is the next one's")
            if second.residual:
                fits = first.input_channels <= second.channels
                sites = len(shortcut_sites(first, second))
                require(fits and sites == second.geometry.sites, "a block's input fits its output")
        ends = (self.widths[0], self.widths[-1])
        require(not self.direct or self.direct.weights.shape == ends, "the direct path fits")
        formats = {part.weights.dtype for part in self.parts.values()}
        require(len(formats) == 1, "all weights have one number type")

    @property
    def parts(self) -> dict[str, Layer | Readout]:
        """Everything that has weights, by name."""
        layers = {f"layers.{index}": layer for index, layer in enumerate(self.layers)}
        return {
            **layers,
            "readout": self.readout,
            **({"direct": self.direct} if self.direct else {}),
        }

    @classmethod
    def from_parts(cls, parts: Mapping[str, Layer | Readout]) -> Network:
        layers = tuple(part for part in parts.values() if isinstance(part, Layer))
        return cls(layers, *(part for part in parts.values() if isinstance(part, Readout)))

    @property
    def receivers(self) -> list[Layer | Readout]:
        """What each layer's spikes go to."""
        return [*self.layers[1:], self.readout]

    @property
    def connections(self) -> int:
        """Of all layers, from their inputs to their neurons."""
        return sum(layer.weights.size * layer.geometry.sites for layer in self.layers)

    @property
    def widths(self) -> tuple[int, ...]:
        """Inputs, the neurons of each layer, and outputs."""
        hidden = (layer.neurons for layer in self.layers)
        return (self.layers[0].inputs, *hidden, len(self.readout.bias))


def shortcut_sites(first: Layer, second: Layer) -> np.ndarray:
    """[sites of `second`]: the site of a residual block's input that is added to each."""
    stride = shortcut_stride(first.geometry, second.geometry)
    return windows(first.geometry.input_grid, (1, 1), stride)[:, 0]


def _require_weights(weights: np.ndarray, bits: int | None) -> None:
    require_array("weights", weights, None, None, dtype=np.float32 if bits is None else np.int8)
    require(bits is None or 0 <= bits <= MOST_WEIGHT_BITS, "weight_bits is in range")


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
