"""A network as a standard, stateful ONNX graph whose weights stay in the bundle's `.npy` files.

Each layer is one matrix product or convolution over the whole block and a `Scan` for its neurons,
which onnxruntime runs several times faster than a step at a time. Inputs and outputs are flat, and
float32 at either precision, since float32 holds every value of an int8 model exactly.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data

from edgesnn.export.operators import FLOAT, Activity, FloatNodes, IntegerNodes
from edgesnn.model import Layer, Network, Readout, fixed_point
from edgesnn.model.bundle import tensor_file
from edgesnn.model.network import shortcut_sites

OPSET, IR_VERSION = 17, 8  # pinned: onnx's own defaults are newer than onnxruntime accepts
PICTURE_SCORES = "picture_scores"

# Binary points and limits, which matter at int8.
_INPUT, _VALUE = (fixed_point.INPUT_BITS, 127), (fixed_point.VALUE_BITS, fixed_point.VALUE_LIMIT)
_FACTOR = (fixed_point.FACTOR_BITS, 2**fixed_point.FACTOR_BITS)
STATE_FORMATS = {"membrane": _VALUE, "current": _VALUE, "spikes": _INPUT}
_NEURON_VECTORS = {"leak": _FACTOR, "threshold": _VALUE, "drop": _VALUE, "current_leak": _FACTOR}
_VECTORS = {"bias": (fixed_point.BIAS_BITS, fixed_point.BIAS_LIMIT), **_NEURON_VECTORS}
_MATRICES = ("weights", "recurrent")

Parameters = dict[str, str]  # for each field of a layer or readout, its name in the graph


def state_names(network: Network) -> list[tuple[int, str]]:
    """The layer and the quantity behind `state_in.N` and `state_out.N`, in order of N."""
    return [(index, name) for index, layer in enumerate(network.layers) for name in _state(layer)]


def _state(layer: Layer) -> list[str]:
    optional = {"current": layer.current_leak, "spikes": layer.recurrent}
    return ["membrane", *(name for name, needed in optional.items() if needed is not None)]


def build_graph(network: Network, step_weights: Sequence[float] = ()) -> bytes:
    graph = (FloatNodes if network.readout.weight_bits is None else IntegerNodes)("edgesnn")
    parameters = {owner: _parameters(graph, owner, part) for owner, part in network.parts.items()}
    activities = [Activity(graph.encode("frames", *_INPUT))]  # of each layer, then of the readout
    for index, layer in enumerate(network.layers):
        names = parameters[f"layers.{index}"]
        drives = _drive(graph, activities[index], layer, names)
        if layer.residual:
            shortcut = _shortcut(graph, activities[index - 1], network.layers[index - 1], layer)
            drives = graph.add(drives, shortcut)
        activities.append(_neurons(graph, network, index, names, drives))
    scores = _drive(graph, activities[-1], network.readout, parameters["readout"])
    if direct := network.direct:
        scores = graph.add(scores, _drive(graph, activities[0], direct, parameters["direct"]))
    graph.decode(scores, fixed_point.VALUE_BITS, named="scores")

    def state_values(prefix: str) -> Iterator[onnx.ValueInfoProto]:
        for number, (index, name) in enumerate(state_names(network)):
            neurons = network.layers[index].neurons
            yield _floats(f"{prefix}.{number}", neurons, doc=f"layer {index} {name}")

    inputs = [_floats("frames", "time", network.widths[0]), *state_values("state_in")]
    outputs = [_floats("scores", "time", network.widths[-1]), *state_values("state_out")]
    if step_weights:
        outputs.append(_floats(_weighted_mean(graph, step_weights), network.widths[-1]))
    model = helper.make_model(
        helper.make_graph(graph.nodes, "edgesnn", inputs, outputs, graph.tensors),
        producer_name="edgesnn",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    return bytes(model.SerializeToString())


def _drive(graph: FloatNodes, x: Activity, part: Layer | Readout, names: Parameters) -> str:
    """The weights are reordered to suit the input, which costs time only at loading."""
    weights, bias = names["weights"], names["bias"]
    if isinstance(part, Layer) and (geometry := part.convolution):
        planes = graph.as_planes(x, part.input_channels, geometry.input_grid)
        by_tap = graph.reshape(weights, *geometry.kernel, -1, part.channels)
        kernels = graph.node("Transpose", by_tap, perm=(3, 2, 0, 1))  # [to, from, row, column]
        return graph.convolve(planes, kernels, bias, part)
    if x.planes:
        by_site = graph.reshape(weights, math.prod(x.planes[1:]), x.planes[0], -1)
        by_channel = graph.node("Transpose", by_site, perm=(1, 0, 2))
        x = Activity(graph.node("Flatten", x.name))
        weights = graph.reshape(by_channel, part.inputs, -1)
    return graph.drive(x.name, weights, bias, part)


def _shortcut(graph: FloatNodes, x: Activity, first: Layer, second: Layer) -> str:
    """A residual block's input, in the shape of its second layer's drive."""
    channels, grid = first.input_channels, first.geometry.input_grid
    planes, sites = graph.as_planes(x, channels, grid), shortcut_sites(first, second)
    if len(sites) < math.prod(grid):
        line = graph.reshape(planes, -1, channels, 1, math.prod(grid))
        planes = graph.node("Gather", line, graph.indices(*sites), axis=3)
    if missing := second.channels - channels:
        planes = graph.node("Pad", planes, graph.indices(0, 0, 0, 0, 0, missing, 0, 0))
    return graph.as_drive(graph.reshape(planes, -1, *_shape(second)))


def _neurons(
    graph: FloatNodes, network: Network, index: int, parameters: Parameters, drives: str
) -> Activity:
    """From a block's drives to the layer's pooled spikes."""
    owner, layer = f"layers.{index}", network.layers[index]
    numbers = {name: state_names(network).index((index, name)) for name in _state(layer)}
    shape = _shape(layer)
    planes = (layer.channels, *layer.geometry.grid) if layer.convolution else None
    before = [graph.encode(f"state_in.{n}", *STATE_FORMATS[name]) for name, n in numbers.items()]
    if planes:
        rows = [Activity(graph.reshape(each, 1, -1)) for each in before]
        before = [graph.as_planes(row, layer.channels, layer.geometry.grid) for row in rows]
        before = [graph.reshape(each, *shape) for each in before]
        parameters = parameters | {
            name: graph.reshape(parameters[name], -1, 1, 1)
            for name in _NEURON_VECTORS
            if name in parameters
        }
    after, fired = [f"{owner}.{name}" for name in numbers], f"{owner}.fired"
    body = _neuron_step(type(graph)(f"{owner}.step"), layer, parameters)
    graph.nodes.append(
        helper.make_node("Scan", [*before, drives], [*after, fired], body=body, num_scan_inputs=1)
    )
    for value, (name, number) in zip(after, numbers.items(), strict=True):
        if planes:
            row = graph.as_flat(Activity(graph.reshape(value, 1, *shape), planes))
            value = graph.reshape(row, -1)
        graph.decode(value, STATE_FORMATS[name][0], named=f"state_out.{number}")
    if layer.geometry.pool == (1, 1):
        return Activity(graph.spikes(fired), planes)
    pooled = graph.pool(fired, layer.geometry)
    return Activity(pooled, (layer.channels, *layer.geometry.output_grid))


def _neuron_step(step: FloatNodes, layer: Layer, names: Parameters) -> onnx.GraphProto:
    """`Scan`'s body: the equations of `edgesnn.model.Layer` for one frame."""
    before = {name: f"{step.prefix}.{name}" for name in (*_state(layer), "drive")}
    drive, after = before["drive"], {}
    if layer.recurrent is not None:
        drive = step.add(drive, step.drive(before["spikes"], names["recurrent"], None, layer))
    if layer.current_leak is not None:
        drive = step.add(step.scale(before["current"], names["current_leak"]), drive)
        after["current"] = drive
    potential = step.add(step.scale(before["membrane"], names["leak"]), drive)
    fired = step.node("Cast", step.node("Greater", potential, names["threshold"]), to=step.element)
    # Arithmetic, because onnxruntime's `Where` is several times slower.
    drop = potential if layer.reset == "zero" else names.get("drop", names["threshold"])
    after["membrane"] = step.saturate(step.node("Sub", potential, step.node("Mul", fired, drop)))
    if layer.recurrent is not None:  # an output needs a name of its own
        after["spikes"] = step.node("Identity", step.spikes(fired))

    def neurons(name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, step.element, _shape(layer))

    outputs = [*(neurons(after[name]) for name in _state(layer)), neurons(fired)]
    return helper.make_graph(step.nodes, step.prefix, list(map(neurons, before.values())), outputs)


def _shape(layer: Layer) -> tuple[int, ...]:
    return (layer.channels, *layer.geometry.grid) if layer.convolution else (layer.neurons,)


def _weighted_mean(graph: FloatNodes, step_weights: Sequence[float]) -> str:
    """Both factors are cut to one length, so that a block of any length runs."""
    shares = graph.constant(np.divide(step_weights, len(step_weights)), FLOAT)
    start = graph.indices(0)
    shares = graph.node("Slice", shares, start, graph.node("Shape", "scores", end=1))
    scores = graph.node("Slice", "scores", start, graph.indices(len(step_weights)))
    return graph.node("MatMul", shares, scores, named=PICTURE_SCORES)


def _parameters(graph: FloatNodes, owner: str, part: Layer | Readout) -> Parameters:
    """Adds the part's files to the graph, and brings each into its number format."""
    parameters = {}
    for field in (*_MATRICES, *_VECTORS):
        if (array := getattr(part, field, None)) is not None:
            name = f"network.{owner}.{field}"
            graph.tensors.append(_external(name, array))
            parameters[field] = (
                graph.weights(name) if field in _MATRICES else graph.encode(name, *_VECTORS[field])
            )
    return parameters


def _floats(name: str, *shape: int | str, doc: str = "") -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, FLOAT, shape, doc)


def _external(name: str, array: np.ndarray) -> TensorProto:
    file, content = tensor_file(name, np.ascontiguousarray(array))
    tensor = numpy_helper.from_array(array, name)
    set_external_data(tensor, file, len(content) - array.nbytes, array.nbytes)
    tensor.ClearField("raw_data")
    return tensor
