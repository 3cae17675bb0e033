"""A network as a standard, stateful ONNX graph whose weights stay in the bundle's `.npy` files.

Each layer is one matrix product over the whole block and a `Scan` for its neurons, which
onnxruntime runs several times faster than a step at a time. Inputs and outputs are float32 at
either precision, since float32 holds every value of an int8 model exactly.
"""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgesnn.export.operators import NODES, FloatNodes
from edgesnn.model import Layer, Network, Readout
from edgesnn.model.bundle import tensor_file
from edgesnn.model.fixed_point import (
    BIAS_BITS,
    BIAS_LIMIT,
    FACTOR_BITS,
    INPUT_BITS,
    VALUE_BITS,
    VALUE_LIMIT,
)

OPSET, IR_VERSION = 17, 8  # pinned: onnx's own defaults are newer than onnxruntime accepts

# Binary points and limits, which matter at int8.
_INPUT, _VALUE, _FACTOR = (
    (INPUT_BITS, 127),
    (VALUE_BITS, VALUE_LIMIT),
    (FACTOR_BITS, 2**FACTOR_BITS),
)
STATE_FORMATS = {"membrane": _VALUE, "current": _VALUE, "spikes": _INPUT}
_VECTORS = {
    "bias": (BIAS_BITS, BIAS_LIMIT),
    "leak": _FACTOR,
    "threshold": _VALUE,
    "current_leak": _FACTOR,
}
_MATRICES = ("weights", "recurrent")

Parameters = dict[str, str]  # for each field of a layer or readout, its name in the graph


def state_names(network: Network) -> list[tuple[int, str]]:
    """The layer and the quantity behind `state_in.N` and `state_out.N`, in order of N."""
    return [(index, name) for index, layer in enumerate(network.layers) for name in _state(layer)]


def _state(layer: Layer) -> list[str]:
    optional = {"current": layer.current_leak, "spikes": layer.recurrent}
    return ["membrane", *(name for name, needed in optional.items() if needed is not None)]


def build_graph(network: Network) -> bytes:
    graph, states = NODES[network.readout.weights.dtype.name]("edgesnn"), state_names(network)
    tensors: list[TensorProto] = []
    parameters = {
        owner: _parameters(graph, tensors, owner, part) for owner, part in network.parts.items()
    }

    def drive(x: str, owner: str) -> str:
        own = parameters[owner]
        return graph.drive(x, own["weights"], own["bias"], network.parts[owner])

    x = frames = graph.encoded("frames", *_INPUT)
    for index, layer in enumerate(network.layers):
        owner = f"layers.{index}"
        numbers = {name: number for number, (at, name) in enumerate(states) if at == index}
        x = _neurons(graph, owner, layer, parameters[owner], numbers, drive(x, owner))
    scores = drive(x, "readout")
    if network.direct:
        scores = graph.added(scores, drive(frames, "direct"))
    graph.decoded(scores, VALUE_BITS, named="scores")

    def state_values(prefix: str) -> list[onnx.ValueInfoProto]:
        return [
            _floats(
                f"{prefix}.{number}", network.layers[index].neurons, doc=f"layer {index} {name}"
            )
            for number, (index, name) in enumerate(states)
        ]

    inputs = [_floats("frames", "time", network.widths[0]), *state_values("state_in")]
    outputs = [_floats("scores", "time", network.widths[-1]), *state_values("state_out")]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "edgesnn", inputs, outputs, tensors),
        producer_name="edgesnn",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    return bytes(model.SerializeToString())


def _neurons(
    graph: FloatNodes,
    owner: str,
    layer: Layer,
    parameters: Parameters,
    numbers: dict[str, int],
    drives: str,
) -> str:
    """From a block's drives to its spikes. `numbers` has the N of each of the layer's states."""
    before = [graph.encoded(f"state_in.{n}", *STATE_FORMATS[name]) for name, n in numbers.items()]
    after, fired = [f"{owner}.{name}" for name in numbers], f"{owner}.fired"
    body = _neuron_step(type(graph)(f"{owner}.step"), layer, parameters)
    graph.nodes.append(
        helper.make_node("Scan", [*before, drives], [*after, fired], body=body, num_scan_inputs=1)
    )
    for value, (name, number) in zip(after, numbers.items(), strict=True):
        graph.decoded(value, STATE_FORMATS[name][0], named=f"state_out.{number}")
    return graph.spikes(fired)


def _neuron_step(step: FloatNodes, layer: Layer, own: Parameters) -> onnx.GraphProto:
    """`Scan`'s body: the equations of `edgesnn.model.Layer` for one frame."""
    before = {name: f"{step.prefix}.{name}" for name in (*_state(layer), "drive")}
    drive, after = before["drive"], {}
    if layer.recurrent is not None:
        drive = step.added(drive, step.drive(before["spikes"], own["recurrent"], None, layer))
    if layer.current_leak is not None:
        drive = step.added(step.scaled(before["current"], own["current_leak"]), drive)
        after["current"] = drive
    potential = step.added(step.scaled(before["membrane"], own["leak"]), drive)
    fired = step.add("Greater", potential, own["threshold"])
    if layer.reset == "zero":
        after_spike = step.constant(0)
    else:
        after_spike = step.saturated(step.add("Sub", potential, own["threshold"]))
    after["membrane"] = step.add("Where", fired, after_spike, potential)
    if layer.recurrent is not None:
        after["spikes"] = step.spikes(fired)

    def vector(name: str, element: int = step.element) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, element, [layer.neurons])

    outputs = [*(vector(after[name]) for name in _state(layer)), vector(fired, TensorProto.BOOL)]
    return helper.make_graph(step.nodes, step.prefix, list(map(vector, before.values())), outputs)


def _parameters(
    graph: FloatNodes, tensors: list[TensorProto], owner: str, part: Layer | Readout
) -> Parameters:
    """Adds the part's files to `tensors`, and brings each into the graph's number format."""
    parameters = {}
    for field in (*_MATRICES, *_VECTORS):
        if (array := getattr(part, field, None)) is not None:
            name = f"network.{owner}.{field}"
            tensors.append(_external(name, array))
            parameters[field] = (
                graph.weights(name) if field in _MATRICES else graph.encoded(name, *_VECTORS[field])
            )
    return parameters


def _floats(name: str, *shape: int | str, doc: str = "") -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape, doc)


def _external(name: str, array: np.ndarray) -> TensorProto:
    file, content = tensor_file(name, np.ascontiguousarray(array))
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = TensorProto(name=name, data_type=element, dims=array.shape)
    tensor.data_location = TensorProto.EXTERNAL
    place = {"location": file, "offset": len(content) - array.nbytes, "length": array.nbytes}
    for key, value in place.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor
