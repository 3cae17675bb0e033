"""A model's planned memory, allocated once, and the weights in it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edgesnn.budget import plan
from edgesnn.model import Layer, Model, Network, Readout
from edgesnn.model.checks import MAX_ARENA_BYTES, require
from edgesnn.model.fixed_point import BIAS_BITS
from edgesnn.runtime.encoding import ENCODINGS


class Arena:
    """One block of memory, and a view of it for each buffer of the plan."""

    def __init__(self, model: Model, block: int | None = None) -> None:
        """`block` is by default the model's own."""
        self.model, self.encoding = model, ENCODINGS[model.precision]
        self.plan = plan(model, block=block)
        require(self.plan.nbytes <= MAX_ARENA_BYTES, "its buffers fit in 2 GiB")
        memory = np.zeros(self.plan.nbytes + self.plan.alignment, np.uint8)
        self.bytes = memory[-memory.ctypes.data % self.plan.alignment :][: self.plan.nbytes]
        self.views: dict[str, np.ndarray] = {}
        start = 0
        for buffer in self.plan.buffers:
            raw = self.bytes[start : start + buffer.nbytes]
            self.views[buffer.name] = raw.view(buffer.dtype).reshape(buffer.shape)
            start += self.plan.padded(buffer)
        self.load_pretrained()

    def __getitem__(self, name: str) -> np.ndarray:
        return self.views[name]

    @property
    def saved(self) -> dict[str, np.ndarray]:
        """The views that hold what has been learned."""
        return {buffer.name: self[buffer.name] for buffer in self.plan.buffers if buffer.saved}

    def pretrained(self, part: Layer | Readout) -> tuple[np.ndarray, np.ndarray]:
        """Its weights, [fan_in, width], and its bias, as the runtime holds them."""
        recurrent = getattr(part, "recurrent", None)
        weights = part.weights if recurrent is None else np.vstack([part.weights, recurrent])
        return weights, self.encoding.bias(part.bias)

    def load_pretrained(self) -> None:
        for buffer in self.plan.buffers:
            if buffer.saved or buffer.role == "traces":
                self[buffer.name].fill(0)
        for owner, part in self.model.network.parts.items():
            if f"{owner}.weights" in self.views:  # a frozen layer's stay in the bundle
                weights, bias = self.pretrained(part)
                self[f"{owner}.weights"][:, : len(bias)] = weights
                self[f"{owner}.bias"][: len(bias)] = bias
        self["runs"]["label"] = -1
        self["recent_examples"].fill(0)
        self["counters"][["pending_replays", "replayed", "random"]] = (0, 0, 0)

    def add_output(self, index: int) -> None:
        """A new class starts as the average of those before it, so it never wins."""
        for view in (self["readout.weights"], self["readout.bias"]):
            view[..., index] = self.encoding.mean(view[..., :index])

    def network(self, outputs: int) -> Network:
        """A copy of the network as it is now, with the first `outputs` outputs."""
        parts = self.model.network.parts
        for owner, part in parts.items():
            if f"{owner}.weights" not in self.views:
                continue
            width = part.channels if isinstance(part, Layer) else outputs
            weights, own = np.split(self[f"{owner}.weights"][:, :width].copy(), [len(part.weights)])
            bias = self.encoding.decode(self[f"{owner}.bias"][:width].copy(), BIAS_BITS)
            if isinstance(part, Layer) and part.recurrent is not None:
                part = replace(part, recurrent=own)
            parts[owner] = replace(part, weights=weights, bias=bias)
        return Network.from_parts(parts)
