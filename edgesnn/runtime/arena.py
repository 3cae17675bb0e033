"""Allocates a model's planned memory, once, and builds the kernels' views into it."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from edgesnn.budget import plan
from edgesnn.model import Layer, Learning, Model, Network, Readout
from edgesnn.runtime.views import Memory, Net, Neurons, Rule, Synapses

_NOISE_LENGTH = 2048


class Arena:
    """One block of memory, and a view of it for each buffer of the plan."""

    def __init__(self, model: Model) -> None:
        self.model, self.plan = model, plan(model)
        block = np.zeros(self.plan.nbytes + self.plan.alignment, np.uint8)
        self.bytes = block[-block.ctypes.data % self.plan.alignment :][: self.plan.nbytes]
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

    def load_pretrained(self) -> None:
        for buffer in self.plan.buffers:
            if buffer.saved or buffer.role == "traces":
                self[buffer.name].fill(0)
        for index, layer in enumerate(self.model.network.layers):
            weights = self[f"layers.{index}.weights"]
            weights[: layer.inputs] = layer.weights
            if layer.recurrent is not None:
                weights[layer.inputs :] = layer.recurrent
            self[f"layers.{index}.bias"][:] = layer.bias
        readout = self.model.network.readout
        self["readout.weights"][:, : len(readout.bias)] = readout.weights
        self["readout.bias"][: len(readout.bias)] = readout.bias
        self["runs"]["label"] = -1
        self["tally"][["due", "replayed", "random"]] = (0, 0, 0)

    def network(self, outputs: int) -> Network:
        """A copy of the network as it is now, with the first `outputs` outputs."""
        layers = []
        for index, layer in enumerate(self.model.network.layers):
            weights, bias = (self[f"layers.{index}.{part}"].copy() for part in ("weights", "bias"))
            recurrent = None if layer.recurrent is None else weights[layer.inputs :]
            weights = weights[: layer.inputs]
            layers.append(replace(layer, weights=weights, bias=bias, recurrent=recurrent))
        readout = Readout(
            self["readout.weights"][:, :outputs].copy(),
            self["readout.bias"][:outputs].copy(),
            self.model.network.readout.input_mean,
        )
        return Network(tuple(layers), readout)

    def net(self, learning: Learning, rule: str, learn: str, outputs: int) -> Net:
        """`rule` and `learn` are as for `edgesnn.load`."""
        network, paper = self.model.network, rule == "paper"
        *steps, readout_step = learning.step_sizes[rule]
        if learn != "all":
            steps = [0.0] * len(steps)
            readout_step = learning.readout_only_step if rule == "rehearsal" else readout_step
        layers = tuple(
            self._neurons(f"layers.{index}", layer, steps[index], centred=not paper)
            for index, layer in enumerate(network.layers)
        )
        constants = Rule(
            block=learning.block,
            lambda_pre=np.float32(learning.lambda_pre),
            lambda_post=np.float32(learning.lambda_post),
            alpha_pre=np.float32(learning.alpha_pre),
            alpha_post=np.float32(learning.alpha_post),
            gain=np.float32(1 if paper else learning.gain),
            smoothing=1 if paper else learning.smoothing,
            softmax=not self.model.outputs.regression,
            outputs=outputs,
            errors=self["errors"],
        )
        readout = self._synapses("readout", network.readout, readout_step, centred=not paper)
        history = (
            self["history"] if rule == "rehearsal" and learn != "none" else self["history"][:0]
        )
        return Net(
            layers, readout, constants, self["offset"], self["frames"], history, self["tally"]
        )

    def memory(self, learning: Learning) -> Memory:
        model, settings = self.model, self.model.rehearsal
        buffers = {name: self[name] for name in Memory._fields if name in self.views}
        return Memory(
            **buffers,
            anchors=np.ascontiguousarray(settings.anchors),
            anchor_targets=np.ascontiguousarray(settings.anchor_targets),
            noise=_noise(_NOISE_LENGTH + model.front_end.width),
            jitter=settings.jitter,
            whole=not model.continuous,
            settle=learning.t_l if model.continuous else model.decoding.longest_frames,
            span=settings.span,
            longest=model.longest_example,
            spacing=settings.spacing,
            steps=settings.steps,
            warm_up=settings.warm_up,
            replays=settings.replays,
            replays_per_block=settings.replays_per_block,
            anchor_share=round(256 * settings.anchor_share),
        )

    def _neurons(self, owner: str, layer: Layer, step: float, *, centred: bool) -> Neurons:
        views = {name: self.views.get(f"{owner}.{name}") for name in Neurons._fields}
        return Neurons(
            **{name: view for name, view in views.items() if view is not None},
            synapses=self._synapses(owner, layer, step, centred=centred),
            leak=layer.leak,
            current_leak=layer.leak[:0] if layer.current_leak is None else layer.current_leak,
            threshold=layer.threshold,
            resets_to_zero=layer.reset == "zero",
            inputs=layer.inputs,
            b_matrix=layer.b_matrix.astype(np.float32),
        )

    def _synapses(self, owner: str, of: Layer | Readout, step: float, *, centred: bool) -> Synapses:
        return Synapses(
            weights=self[f"{owner}.weights"],
            bias=self[f"{owner}.bias"],
            centre=of.input_mean if centred else np.zeros_like(of.input_mean),
            step=np.float32(step),
            pre=self[f"{owner}.pre"],
            post=self[f"{owner}.post"],
            mean_scores=self[f"{owner}.mean_scores"],
            events=self["events"],
        )


@functools.cache
def _noise(length: int) -> np.ndarray:
    """Bell-shaped noise that is the same on every machine: the sum of four hashed bytes."""
    mixed = np.arange(1, length + 1, dtype=np.uint32)
    for multiplier in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
        mixed *= np.uint32(multiplier)
        mixed ^= mixed >> np.uint32(15)
    sums = mixed.view(np.uint8).reshape(length, 4).sum(1, dtype=np.int32)
    return ((sums - 510) / 148).astype(np.float32)  # the sum's mean and standard deviation
