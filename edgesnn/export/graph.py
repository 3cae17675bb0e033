"""A network as a standard, stateful ONNX graph whose weights stay in the bundle's `.npy` files.

Each layer is one matrix product over the whole block and a `Scan` for its neurons, which
onnxruntime runs several times faster than a step at a time.
"""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgesnn.model import Layer, Network
from edgesnn.model.bundle import tensor_file

OPSET, IR_VERSION = 17, 8  # pinned: onnx's own defaults are newer than onnxruntime accepts


def state_names(network: Network) -> list[tuple[int, str]]:
    """The layer and the quantity behind `state_in.N` and `state_out.N`, in order of N."""
    return [(index, name) for index, layer in enumerate(network.layers) for name in _state(layer)]


def _state(layer: Layer) -> list[str]:
    optional = {"current": layer.current_leak, "spikes": layer.recurrent}
    return ["membrane", *(name for name, needed in optional.items() if needed is not None)]


def build_graph(network: Network) -> bytes:
    states, x = state_names(network), "frames"
    nodes, tensors = [], []
    for index, layer in enumerate(network.layers):
        own = f"network.layers.{index}"
        numbers = [number for number, (owner, _) in enumerate(states) if owner == index]
        parts = ("weights", "bias", "leak", "threshold", "recurrent", "current_leak")
        tensors += _external(own, layer, parts)
        nodes += _affine(own, x, f"{own}.drives")
        nodes += [
            helper.make_node(
                "Scan",
                [*(f"state_in.{number}" for number in numbers), f"{own}.drives"],
                [*(f"state_out.{number}" for number in numbers), f"{own}.fired"],
                body=_neuron_step(own, layer),
                num_scan_inputs=1,
            ),
            helper.make_node("Cast", [f"{own}.fired"], [f"{own}.spikes"], to=TensorProto.FLOAT),
        ]
        x = f"{own}.spikes"
    tensors += _external("network.readout", network.readout, ("weights", "bias"))
    nodes += _affine("network.readout", x, "scores")

    def state_values(prefix: str) -> list[onnx.ValueInfoProto]:
        return [
            _floats(
                f"{prefix}.{number}", network.layers[index].neurons, doc=f"layer {index} {name}"
            )
            for number, (index, name) in enumerate(states)
        ]

    inputs = [_floats("frames", "time", network.widths[0]), *state_values("state_in")]
    outputs = [_floats("scores", "time", network.widths[-1]), *state_values("state_out")]
    graph = helper.make_graph(nodes, "edgesnn", inputs, outputs, tensors)
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(
        graph, producer_name="edgesnn", opset_imports=opsets, ir_version=IR_VERSION
    )
    return bytes(model.SerializeToString())


def _neuron_step(own: str, layer: Layer) -> onnx.GraphProto:
    """`Scan`'s body: the equations of `edgesnn.model.Layer` for one frame."""
    nodes: list[onnx.NodeProto] = []

    def node(operator: str, *inputs: str, **attributes: object) -> str:
        output = f"{own}.step.{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))  # type: ignore[arg-type]
        return output

    before = {name: f"{own}.step.{name}" for name in (*_state(layer), "drive")}
    drive, threshold, after = before["drive"], f"{own}.threshold", {}
    if layer.recurrent is not None:
        drive = node("Add", drive, node("MatMul", before["spikes"], f"{own}.recurrent"))
    if layer.current_leak is not None:
        drive = node("Add", node("Mul", f"{own}.current_leak", before["current"]), drive)
        after["current"] = drive
    potential = node("Add", node("Mul", f"{own}.leak", before["membrane"]), drive)
    fired = node("Greater", potential, threshold)
    if layer.reset == "zero":
        after_spike = node("Constant", value_float=0.0)
    else:
        after_spike = node("Sub", potential, threshold)
    after["membrane"] = node("Where", fired, after_spike, potential)
    if layer.recurrent is not None:
        after["spikes"] = node("Cast", fired, to=TensorProto.FLOAT)

    inputs = [_floats(name, layer.neurons) for name in before.values()]
    outputs = [_floats(after[name], layer.neurons) for name in _state(layer)]
    outputs.append(helper.make_tensor_value_info(fired, TensorProto.BOOL, [layer.neurons]))
    return helper.make_graph(nodes, f"{own}.step", inputs, outputs)


def _affine(own: str, x: str, out: str) -> list[onnx.NodeProto]:
    return [helper.make_node("Gemm", [x, f"{own}.weights", f"{own}.bias"], [out])]


def _floats(name: str, *shape: int | str, doc: str = "") -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape, doc)


def _external(own: str, holder: object, parts: tuple[str, ...]) -> list[TensorProto]:
    tensors = []
    for part in parts:
        if (array := getattr(holder, part)) is None:
            continue
        file, content = tensor_file(f"{own}.{part}", np.ascontiguousarray(array))
        tensor = TensorProto(name=f"{own}.{part}", data_type=TensorProto.FLOAT, dims=array.shape)
        tensor.data_location = TensorProto.EXTERNAL
        place = {"location": file, "offset": len(content) - array.nbytes, "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        tensors.append(tensor)
    return tensors
