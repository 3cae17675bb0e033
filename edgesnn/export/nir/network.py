"""Converts a NIR graph to a `Network` with the same spikes. An error names the node at fault."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import nir
import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.export.nir.linear import POOLS, Linear, append_node, pool_window
from edgesnn.export.nir.neurons import INTEGRATING, Neurons, discretize, looks_like_snntorch
from edgesnn.export.nir.reading import Graph, error_prefix, find_chain
from edgesnn.export.operators import Planes
from edgesnn.export.quantize import rescaled
from edgesnn.model import Layer, Network, Readout
from edgesnn.model.checks import MAX_SITES
from edgesnn.model.geometry import DENSE, Size, windows
from edgesnn.model.network import shortcut_sites
from edgesnn.training.layers.b_matrix import b_pool_for

# "subtract" takes the threshold off after the next step's leak, as snnTorch does by default.
Reset = Literal["zero", "subtract", "subtract-at-once"]
_MAX_STEPS_TO_FIRE = 100  # steps to the threshold under the largest weight, for an IF whose r is 1


@dataclass(frozen=True)
class Converted:
    network: Network  # its B matrices and input means are blank
    planes: int  # as in `FrontEnd`
    spiking_output: bool  # if so, the readout is the identity
    output_leak: float | None  # of the integrator that the scores feed, if the graph ends in one


class _Source(NamedTuple):
    planes: Planes
    pool: Size = (1, 1)  # which the layer applies itself, in place of each route's first node


def input_shape(graph: Graph) -> tuple[int, ...]:
    name = graph.find_one(nir.Input)
    with error_prefix(graph.describe(name)):
        shape = tuple(map(int, graph.nodes[name].input_type["input"]))
        if min(shape, default=1) < 1 or math.prod(shape) > MAX_SITES:
            raise EdgeSNNError(f"its shape is {shape}, and an input has 1 to {MAX_SITES:,} values.")
    return shape


class Converter:
    """The network takes the graph's inputs times `input_scale`.

    Without `reset`, neurons reset as the graph says, unless it looks like snnTorch's.
    """

    def __init__(self, graph: Graph, dt: float, reset: Reset | None, input_scale: float) -> None:
        for name, node in graph.nodes.items():
            with error_prefix(graph.describe(name)):
                if not (reset or graph.written_by_edgesnn) and looks_like_snntorch(node):
                    raise EdgeSNNError(
                        "it looks like snnTorch's, which writes each of its resets as a reset to "
                        "zero. Give --reset subtract (snnTorch's default) or --reset zero."
                    )
        self._graph, self._dt, self._input_scale = graph, dt, input_scale
        self._reset: Reset = reset or "zero"
        self._chain, self._routes = find_chain(graph)
        self._input, self._end = self._chain[0], self._chain[-1]
        self._sources = {self._input: _Source(_input_planes(graph, self._consumers(self._input)))}

    def convert(self) -> Converted:
        layers: list[Layer] = []
        for place in range(1, len(self._chain) - 1):
            layers.append(self._layer(place, layers[-1] if layers else None))
        if not layers:
            raise EdgeSNNError("It has no spiking neurons between its input and its output.")
        readout, direct, leak = self._readouts()
        spiking = not (self._routes[self._end][self._chain[-2]] or direct or leak is not None)
        channels, *grid = self._sources[self._input].planes
        planes = channels if math.prod(grid) > 1 else 1
        return Converted(Network(tuple(layers), readout, direct), planes, spiking, leak)

    def _consumers(self, source: str) -> set[str]:
        """The first node on each route from `source`."""
        return {(*each[source], to)[0] for to, each in self._routes.items() if source in each}

    def _layer(self, place: int, before: Layer | None) -> Layer:
        name, previous = self._chain[place], self._chain[place - 1]
        skipped = self._chain[place - 2] if before else previous
        forward, node = self._linear(previous, name), self._graph.nodes[name]
        self._sources[name] = _Source(forward.planes)
        loop = self._linear(name, name) if name in self._routes[name] else None
        shortcut = self._linear(skipped, name) if before and skipped in self._routes[name] else None
        with error_prefix(self._graph.describe(name)):
            if any(each and each.planes != forward.planes for each in (loop, shortcut)):
                raise EdgeSNNError("its inputs are of different shapes.")
            reset = "zero" if isinstance(node, nir.Threshold) else self._reset
            neurons = discretize(node, forward.planes, self._dt, subtracts=reset != "zero")
            layer = _layer_of(forward, loop, neurons, reset)
            if before and shortcut:
                layer = _as_residual(before, layer, shortcut.scaled(neurons.gain))
            if isinstance(node, nir.IF) and np.all(node.r == 1):
                _require_firing(layer, self._dt)
            return self._with_pool(name, layer)

    def _with_pool(self, name: str, layer: Layer) -> Layer:
        """A layer can pool its own spikes, if they all go through one plain pool."""
        firsts = self._consumers(name)
        pool = self._graph.nodes[firsts.pop()]
        if firsts or not (layer.convolution and isinstance(pool, POOLS)):
            return layer
        size, stride, padding = pool_window(pool)
        if size != stride or any(padding):
            return layer
        geometry = replace(layer.convolution, pool=size)
        self._sources[name] = _Source((layer.channels, *geometry.output_grid), size)
        return replace(layer, convolution=geometry)

    def _readouts(self) -> tuple[Readout, Readout | None, float | None]:
        """The readout, the direct path, and the leak of the integrator that they feed."""
        end, node, leak = self._end, self._graph.nodes[self._end], None
        sources = [name for name in (self._chain[-2], self._input) if name in self._routes[end]]
        linears = [self._linear(source, end) for source in sources]
        with error_prefix(self._graph.describe(end)):
            if isinstance(node, INTEGRATING):
                neurons = discretize(node, linears[0].planes, self._dt)
                if np.ptp(neurons.leak):
                    raise EdgeSNNError("its time constants differ, and edgesnn needs them equal.")
                linears = [linear.dense().scaled(neurons.gain) for linear in linears]
                linears[0] = replace(linears[0], bias=linears[0].bias + neurons.offset)
                leak = float(neurons.leak[0])
            readout, *direct = map(_readout, linears)
        return readout, direct[0] if direct else None, leak

    def _linear(self, source: str, target: str) -> Linear:
        (planes, pool), route, linear = self._sources[source], self._routes[target][source], None
        gain = 1 / self._input_scale if source == self._input else 1
        if pool != (1, 1):
            gain = math.prod(pool) if isinstance(self._graph.nodes[route[0]], nir.SumPool2d) else 1
            route = route[1:]
        for name in route:
            with error_prefix(self._graph.describe(name)):
                linear = append_node(linear, self._graph.nodes[name], planes)
            planes = linear.planes
        with error_prefix(self._graph.describe(target)):
            linear = linear or Linear.identity(planes)
        return replace(linear, weights=gain * linear.weights)


def _input_planes(graph: Graph, firsts: set[str]) -> Planes:
    """`firsts` are the nodes that take the input. If they are all dense, it stays flat."""
    shape, kinds = input_shape(graph), {type(node) for node in graph.nodes.values()}
    if all(isinstance(graph.nodes[name], nir.Affine | nir.Linear) for name in firsts):
        axes = 0
    elif nir.Conv1d in kinds:
        axes = 1
    else:
        axes = 2 if kinds & {nir.Conv2d, *POOLS} else len(shape[1:3])
    rows, columns = (1, 1, *(shape[-axes:] if axes else ()))[-2:]
    return math.prod(shape) // (rows * columns), rows, columns


def _layer_of(forward: Linear, loop: Linear | None, neurons: Neurons, reset: Reset) -> Layer:
    # A convolution shares its neurons' parameters between sites, and is never recurrent.
    vectors = [each for each in vars(neurons).values() if each is not None]
    forward = (forward.dense() if loop else forward.dense_if_varying(*vectors)).scaled(neurons.gain)
    loop = loop and loop.dense().scaled(neurons.gain)

    def by_channel(values: np.ndarray) -> np.ndarray:
        return values[: len(forward.bias)].astype(np.float32)

    drop = None
    if reset == "subtract" and (neurons.leak < 1).any():
        if not neurons.leak.all():
            raise EdgeSNNError("its leak is 0, so it cannot have a delayed subtractive reset.")
        drop = by_channel(neurons.threshold / neurons.leak)
    geometry = forward.convolution or DENSE
    geometry = replace(geometry, b_pool=b_pool_for(geometry.grid, len(forward.bias)))
    bias = forward.bias + by_channel(neurons.offset) + (loop.bias if loop else 0)
    return Layer(
        weights=forward.weights.astype(np.float32),
        bias=by_channel(bias),
        leak=by_channel(neurons.leak),
        threshold=by_channel(neurons.threshold),
        b_matrix=np.ones((0, math.prod(geometry.b_grid) * len(bias)), np.int8),
        input_mean=np.zeros(len(forward.weights) + (len(bias) if loop else 0), np.float32),
        reset="zero" if reset == "zero" else "subtract",
        recurrent=loop.weights.astype(np.float32) if loop else None,
        current_leak=None if neurons.current_leak is None else by_channel(neurons.current_leak),
        convolution=forward.convolution and geometry,
        drop=drop,
    )


def _as_residual(first: Layer, second: Layer, shortcut: Linear) -> Layer:
    """`second` as the end of a residual block, rescaled so that its shortcut's weights are 1."""
    g, channels = shortcut.convolution or DENSE, first.input_channels
    gains = np.ones(second.channels)
    plain = shortcut.weights.shape == (channels, second.channels) and channels <= second.channels
    if plain:
        gains[:channels] = shortcut.weights.diagonal()
        sites = windows(g.input_grid, g.kernel, g.stride, g.padding)[:, 0]
        plain = np.array_equal(sites, shortcut_sites(first, second))
    if not (plain and gains.min() > 0 and np.count_nonzero(shortcut.weights) == channels):
        raise EdgeSNNError("its shortcut has weights of its own, and edgesnn's have none.")
    bias = second.bias + shortcut.bias.astype(np.float32)
    return rescaled(replace(second, bias=bias, residual=True), 1 / gains)


def _require_firing(layer: Layer, dt: float) -> None:
    if dt < 1 and _MAX_STEPS_TO_FIRE * np.abs(layer.weights).max() < layer.threshold.min():
        raise EdgeSNNError(
            f"with a step of {dt:g} it would hardly ever fire. Sinabs counts time in steps, so its "
            "graphs take --dt 1; --rate gives the samples' rate."
        )


def _readout(linear: Linear) -> Readout:
    """With its outputs in the graph's order."""
    dense, (channels, rows, columns) = linear.dense(), linear.planes
    order = np.arange(len(dense.bias)).reshape(rows * columns, channels).T.ravel()
    weights, bias = dense.weights[:, order].astype(np.float32), dense.bias[order].astype(np.float32)
    return Readout(weights, bias, np.zeros(len(weights), np.float32))
