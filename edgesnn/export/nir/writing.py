"""Writes a model's network as a NIR graph, which is read back and verified first."""

from __future__ import annotations

import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import nir
import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.export.backends import runtime_backend
from edgesnn.export.exporting import Source, read_source
from edgesnn.export.nir.fitting import with_b
from edgesnn.export.nir.network import Converter
from edgesnn.export.nir.reading import PRODUCER, read_graph
from edgesnn.export.operators import Planes
from edgesnn.export.verification import compare
from edgesnn.model import Convolution, Layer, Model
from edgesnn.model.geometry import shortcut_stride
from edgesnn.storage import write_atomically

Activity = tuple[str, Planes]  # a node, and the shape of its output
_MIN_DECAY = 2**-30  # in a step: a finite time constant whose leak is still 1 in float32


@dataclass(frozen=True)
class Written:
    model: Model
    dt: float
    takes_samples: bool  # if not, the graph starts at frames, as the ONNX graph does
    agreement: float  # the share of decisions that the graph, read back, has in common with it


def export_nir(
    source: Source,
    out: str | Path = "model.nir",
    *,
    state: str | Path | None = None,
    dt: float | None = None,
) -> Written:
    """`source` and `state` are as for `export`. `dt` is by default the time between two frames."""
    out = Path(out)
    _require_replaceable(out)
    model = read_source(source, state)
    _require_expressible(model)
    front_end = model.front_end
    dt = front_end.hop / model.signal.samples_per_unit if dt is None else dt
    if not 0 < dt < math.inf:
        raise EdgeSNNError(f"--dt must be positive, not {dt}.")
    # An imported network is written in its original units.
    takes_samples = not (front_end.clips or front_end.mean.any())
    scale = float(front_end.scale[0]) if takes_samples else 1.0
    graph = _Builder(model, dt, scale).graph()
    with tempfile.TemporaryDirectory(prefix="edgesnn-") as scratch:
        staged = Path(scratch, "graph.nir")
        nir.write(staged, graph)
        agreement = _verify(model, staged, dt, scale)
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, staged.read_bytes())
    return Written(model, dt, takes_samples, agreement)


def _require_replaceable(out: Path) -> None:
    try:
        replaceable = not out.exists() or read_graph(out).written_by_edgesnn
    except EdgeSNNError:
        replaceable = False
    if not replaceable:
        raise EdgeSNNError(
            f"{out} exists, and edgesnn did not write it, so it is left as it is. Name another "
            "place with --out, or remove it."
        )


def _require_expressible(model: Model) -> None:
    unsupported = {
        "int8 arithmetic. Start from the checkpoint or a float32 bundle": model.precision == "int8",
        "the weights of a picture's steps in its decoder": model.decoding.step_weights,
    }
    for index, layer in enumerate(model.network.layers):
        geometry = layer.geometry
        unsupported |= {
            f"layer {index}'s subtractive reset. Train with --reset zero": layer.reset != "zero",
            f"layer {index}'s max pool": geometry.pooling == "max" and geometry.pool != (1, 1),
        }
    for what, present in unsupported.items():
        if present:
            raise EdgeSNNError(f"NIR cannot express {what}.")


def _verify(model: Model, file: Path, dt: float, scale: float) -> float:
    try:
        graph = nir.read(file)
    except ValueError as error:  # it works out shapes as if every kernel were square
        raise EdgeSNNError(
            "The `nir` package cannot read this network's shapes back. It takes only square or "
            f"1-D kernels, and no convolution after a dense layer ({error})."
        ) from error
    network = Converter(read_graph(graph), dt, None, scale).convert().network
    again = replace(model, network=with_b(network, {}, model.outputs.capacity))
    return compare(model, "The NIR graph", runtime_backend(again))


class _Builder:
    def __init__(self, model: Model, dt: float, input_scale: float) -> None:
        self._network, self._dt, self._input_scale = model.network, dt, input_scale
        one_row = all(layer.geometry.input_grid[0] == 1 for layer in model.network.layers)
        self._axes = 1 if one_row else 2
        self._nodes: dict[str, nir.NIRNode] = {}
        self._edges: list[tuple[str, str]] = []

    def graph(self) -> nir.NIRGraph:
        network, first = self._network, self._network.layers[0]
        planes = (first.input_channels, *first.geometry.input_grid)
        # The input of each layer, and then of the readout.
        inputs = [(self._add("input", nir.Input(self._shape(planes, first))), planes)]
        for index, layer in enumerate(network.layers):
            name, own = f"layer{index}", (layer.weights, layer.bias, layer.convolution)
            feeds = [self._synapses(f"{name}_weights", *own, inputs[index])]
            if layer.residual:
                before = network.layers[index - 1]
                feeds.append(self._shortcut(f"{name}_shortcut", before, layer, inputs[index - 1]))
            self._add(name, self._neurons(layer), *feeds)
            if layer.recurrent is not None:
                loop = self._add(f"{name}_recurrent", nir.Linear(layer.recurrent.T.copy()), name)
                self._edges.append((loop, name))
            inputs.append((self._pool(name, layer), (layer.channels, *layer.geometry.output_grid)))
        readouts = {"readout": (network.readout, inputs[-1]), "direct": (network.direct, inputs[0])}
        ends = [
            self._synapses(name, part.weights, part.bias, None, source)
            for name, (part, source) in readouts.items()
            if part
        ]
        self._add("output", nir.Output(np.array(network.widths[-1:])), *ends)
        metadata = {"producer": PRODUCER, "dt": self._dt}
        return nir.NIRGraph(self._nodes, self._edges, metadata, type_check=False)

    def _add(self, name: str, node: nir.NIRNode, *feeds: str) -> str:
        self._nodes[name] = node
        self._edges += [(feed, name) for feed in feeds]
        return name

    def _shape(self, planes: Planes, of: Layer) -> np.ndarray:
        return np.array([planes[0], *planes[-self._axes :]] if of.convolution else planes[:1])

    def _synapses(
        self, name: str, weights: np.ndarray, bias: np.ndarray, g: Convolution | None, x: Activity
    ) -> str:
        source, planes = x
        weights = weights * np.float32(self._input_scale if source == "input" else 1)
        if g is None:
            by_plane = weights.reshape(*planes[1:], planes[0], -1).transpose(3, 2, 0, 1)
            node = nir.Affine(by_plane.reshape(len(bias), -1), bias)
            shape = self._nodes[source].output_type["output"]
            if shape is None or len(shape) > 1:
                shape = np.array([planes[0], *planes[-self._axes :]])
                source = self._add(f"{name}_flat", nir.Flatten({"input": shape}, 0, -1), source)
            return self._add(name, node, source)
        kernels = weights.reshape(*g.kernel, -1, len(bias)).transpose(3, 2, 0, 1).copy()
        if self._axes == 2:
            node = nir.Conv2d(g.input_grid, kernels, g.stride, g.padding, (1, 1), 1, bias)
        else:
            length, stride, padding = g.input_grid[1], g.stride[1], g.padding[1]
            node = nir.Conv1d(length, kernels[:, :, 0], stride, padding, 1, 1, bias)
        return self._add(name, node, source)

    def _shortcut(self, name: str, first: Layer, second: Layer, x: Activity) -> str:
        """As weights that copy each channel, at the block's stride."""
        copies = np.eye(first.input_channels, second.channels, dtype=np.float32)
        grid, stride = first.geometry.input_grid, shortcut_stride(first.geometry, second.geometry)
        geometry = first.convolution and Convolution(grid, (1, 1), stride)
        return self._synapses(name, copies, 0 * second.bias, geometry, x)

    def _pool(self, name: str, layer: Layer) -> str:
        grid, size = layer.geometry.grid, layer.geometry.pool
        if size == (1, 1):
            return name
        if self._axes == 2:
            return self._add(f"{name}_pool", nir.AvgPool2d(*np.array([size, size, (0, 0)])), name)
        means = np.tile(np.eye(layer.channels) / size[1], (size[1], 1))  # NIR has no 1-D pool
        geometry, x = Convolution(grid, size, size), (name, (layer.channels, *grid))
        return self._synapses(f"{name}_pool", means, 0 * layer.bias, geometry, x)

    def _neurons(self, layer: Layer) -> nir.NIRNode:
        """Each r and w_in cancels its time constant, so the weights stay as they are."""
        shape, dt = self._shape((layer.channels, *layer.geometry.grid), layer), self._dt

        def each(values: np.ndarray) -> np.ndarray:
            return values.astype(np.float64).repeat(layer.geometry.sites).reshape(shape)

        def time_constant(leak: np.ndarray) -> np.ndarray:
            return dt / np.maximum(1 - each(leak), _MIN_DECAY)

        threshold, tau, zeros = each(layer.threshold), time_constant(layer.leak), np.zeros(shape)
        if layer.current_leak is not None:
            tau_syn = time_constant(layer.current_leak)
            return nir.CubaLIF(tau_syn, tau, tau / dt, zeros, threshold, zeros, tau_syn / dt)
        if (layer.leak == 1).all():
            return nir.IF(zeros + 1 / dt, threshold, zeros)
        return nir.LIF(tau, tau / dt, zeros, threshold, zeros)
