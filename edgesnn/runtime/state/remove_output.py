"""Takes one output out of a learned state, whatever buffers the plan has for each output."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edgesnn.model import Model
from edgesnn.runtime.memory.plan import plan
from edgesnn.runtime.state.learned_state import State


def without_output(model: Model, state: State, index: int) -> State:
    """Later outputs move down by one, and the last is blank, as a spare one is."""
    tensors = dict(state.tensors)
    for name, axis in output_axes(model):
        blank = np.zeros_like(tensors[name].take([index], axis))
        tensors[name] = np.concatenate([np.delete(tensors[name], index, axis), blank], axis)
    return replace(state, names=state.names[:index] + state.names[index + 1 :], tensors=tensors)


def output_axes(model: Model) -> list[tuple[str, int]]:
    """Each saved buffer and axis that grows by one entry with one more spare class."""
    layers = tuple(
        replace(layer, b_matrix=np.vstack([layer.b_matrix, layer.b_matrix[:1]]))
        for layer in model.network.layers
    )
    wider = replace(
        model,
        network=replace(model.network, layers=layers),
        outputs=replace(model.outputs, spare=model.outputs.spare + 1),
    )
    shapes = {buffer.name: buffer.shape for buffer in plan(wider).buffers}
    return [
        (buffer.name, axis)
        for buffer in plan(model).buffers
        for axis, length in enumerate(buffer.shape)
        if buffer.saved and shapes[buffer.name][axis] == length + 1
    ]
