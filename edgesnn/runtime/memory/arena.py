"""A model's planned memory, allocated once, and the weights in it."""

from __future__ import annotations

import copyreg
import io
import pickle
from dataclasses import replace
from typing import Any

import numpy as np

from edgesnn.model import Layer, Model, Network
from edgesnn.model.checks import MAX_ARENA_BYTES, require
from edgesnn.model.fixed_point import BIAS_BITS
from edgesnn.runtime.engines.number_formats import FORMATS
from edgesnn.runtime.memory.buffers import Plan


class Arena:
    """One block of memory, and a view of it for each buffer of the plan."""

    def __init__(self, model: Model, plan: Plan) -> None:
        require(plan.nbytes <= MAX_ARENA_BYTES, "its buffers fit in 2 GiB")
        self.model, self.plan, self.format = model, plan, FORMATS[model.precision]
        self.bytes = _aligned(plan.nbytes, plan.alignment)
        self.views: dict[str, np.ndarray] = {}
        start = 0
        for buffer in plan.buffers:
            raw = self.bytes[start : start + buffer.nbytes]
            self.views[buffer.name] = raw.view(buffer.dtype).reshape(buffer.shape)
            start += plan.padded(buffer)
        self.load_pretrained()

    def __getitem__(self, name: str) -> np.ndarray:
        return self.views[name]

    @property
    def saved(self) -> dict[str, np.ndarray]:
        """The views that hold what has been learned."""
        return {buffer.name: self[buffer.name] for buffer in self.plan.buffers if buffer.saved}

    def can_learn(self, part: str) -> bool:
        """A frozen layer's weights stay in the bundle."""
        return f"{part}.weights" in self.views

    def weights(self, part: str) -> tuple[np.ndarray, np.ndarray]:
        """Its weights, [fan_in, width], and its bias, as the kernels use them."""
        if self.can_learn(part):
            return self[f"{part}.weights"], self[f"{part}.bias"]
        return self._pretrained(part)

    def _pretrained(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        part = self.model.network.parts[name]
        recurrent = getattr(part, "recurrent", None)
        weights = part.weights if recurrent is None else np.vstack([part.weights, recurrent])
        return weights, self.format.encode_bias(part.bias)

    def load_pretrained(self) -> None:
        for buffer in self.plan.buffers:
            if buffer.saved or buffer.role == "traces":
                self[buffer.name].fill(0)
        self["segments"]["label"] = -1
        self["recent_examples"].fill(0)
        self["counters"][["pending_replays", "replayed", "random"]] = (0, 0, 0)
        self["counters"]["outputs"] = len(self.model.outputs.names)
        self.load_pretrained_weights()

    def load_pretrained_weights(self) -> None:
        for part in filter(self.can_learn, self.model.network.parts):
            for view, values in zip(self.weights(part), self._pretrained(part), strict=True):
                view.fill(0)
                view[..., : values.shape[-1]] = values
        for added in range(len(self.model.outputs.names), self["counters"][0]["outputs"]):
            self.add_output(added)

    def add_output(self, index: int) -> None:
        """A new class starts as the average of those before it, so it loses until it is taught."""
        for view in self.weights("readout"):
            mean = view[..., :index].mean(-1)
            view[..., index] = mean if view.dtype.kind == "f" else np.floor(mean)

    def layers_have_learned(self) -> bool:
        layers = (f"layers.{index}" for index in range(len(self.model.network.layers)))
        return any(not np.array_equal(self.weights(x)[0], self._pretrained(x)[0]) for x in layers)

    def network(self, outputs: int) -> Network:
        """A copy of the network as it is now, with the first `outputs` outputs."""
        parts = self.model.network.parts
        for name in filter(self.can_learn, parts):
            part = parts[name]
            width = part.channels if isinstance(part, Layer) else outputs
            weights, bias = (view[..., :width].copy() for view in self.weights(name))
            weights, own = np.split(weights, [len(part.weights)])
            if isinstance(part, Layer) and part.recurrent is not None:
                part = replace(part, recurrent=own)
            parts[name] = replace(part, weights=weights, bias=self.format.decode(bias, BIAS_BITS))
        return Network.from_parts(parts)


def dump_with_views(arena: Arena, holder: object) -> bytes:
    """Pickles `holder`. In a plain copy, each view of the arena would get its own memory."""
    memory = arena.bytes

    def reduce(array: np.ndarray) -> Any:
        if array is memory:
            return _aligned, (len(memory), arena.plan.alignment, memory.copy())
        if np.may_share_memory(array, memory):
            offset = array.ctypes.data - memory.ctypes.data
            return np.ndarray, (array.shape, array.dtype, memory, offset, array.strides)
        return array.__reduce__()

    pickler = pickle.Pickler(file := io.BytesIO())
    pickler.dispatch_table = copyreg.dispatch_table | {np.ndarray: reduce}
    pickler.dump(holder)
    return file.getvalue()


def _aligned(size: int, alignment: int, content: np.ndarray | None = None) -> np.ndarray:
    memory = np.zeros(size + alignment, np.uint8)
    memory = memory[-memory.ctypes.data % alignment :][:size]
    if content is not None:
        memory[:] = content
    return memory
