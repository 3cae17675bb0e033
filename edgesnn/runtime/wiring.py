"""Builds what the kernels work on, from an arena's views and its model's constants."""

from __future__ import annotations

import numpy as np

from edgesnn.model import Layer, Learning, Readout
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.encoding import noise, weight_shift
from edgesnn.runtime.views import Memory, Net, Neurons, Rule, Synapses

_NOISE_LENGTH = 2048
# In standard deviations of a target, so that one wild label does little. The published rule has
# no limit, so it gets one that only such a label reaches.
_ERROR_LIMIT = 2


def wire_net(arena: Arena, learning: Learning, rule: str, learn: str, outputs: int) -> Net:
    """`rule` and `learn` are as for `Runtime`."""
    model, code, paper = arena.model, arena.encoding, rule == "paper"
    parts = model.network.parts
    steps = dict(zip(parts, learning.step_sizes[rule], strict=True))
    if learn != "all" or len(set(learning.frozen_layers)) == len(model.network.layers):
        steps |= {owner: 0.0 for owner, part in parts.items() if isinstance(part, Layer)}
        if rule == "rehearsal":
            steps["readout"] = learning.readout_only_step
    synapses = {
        owner: _synapses(arena, owner, part, steps[owner], centred=not paper)
        for owner, part in parts.items()
    }
    readout = synapses["readout"]
    remembers = rule == "rehearsal" and learn != "none"
    return Net(
        layers=tuple(
            _neurons(arena, owner, part, synapses[owner])
            for owner, part in parts.items()
            if isinstance(part, Layer)
        ),
        readout=readout,
        direct=synapses.get("direct", readout._replace(weights=readout.weights[:0])),
        rule=Rule(
            block=learning.block,
            lambda_pre=code.factor(learning.lambda_pre),
            lambda_post=code.factor(learning.lambda_post),
            alpha_pre=code.whole(learning.alpha_pre),
            alpha_post=code.whole(learning.alpha_post),
            gain=code.gain(1 if paper else learning.gain),
            smoothing=1 if paper else learning.smoothing,
            softmax=not model.outputs.regression,
            outputs=outputs,
            error_limit=code.value(max(model.network.widths) + 8 if paper else _ERROR_LIMIT),
            one=code.value(1),
            no_target=code.targets(np.nan),
            errors=arena["errors"],
        ),
        offset=arena["offset"],
        frames=arena["frames"],
        history=arena["history"] if remembers else arena["history"][:0],
        tally=arena["tally"],
    )


def wire_memory(arena: Arena, learning: Learning) -> Memory:
    model, settings = arena.model, arena.model.rehearsal
    return Memory(
        **{name: arena[name] for name in Memory._fields if name in arena.views},
        anchors=np.ascontiguousarray(settings.anchors),
        anchor_targets=np.ascontiguousarray(arena.encoding.targets(settings.anchor_targets)),
        noise=noise(_NOISE_LENGTH + model.front_end.width),
        jitter=arena.encoding.jitter(settings.jitter),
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


def _neurons(arena: Arena, owner: str, layer: Layer, synapses: Synapses) -> Neurons:
    code, leak = arena.encoding, arena.encoding.factor(layer.leak)
    state = ("membrane", "current", "last_spikes", "potentials", "spikes")
    return Neurons(
        **{name: arena[f"{owner}.{name}"] for name in (*state, "pre_trace", "post_trace")},
        synapses=synapses,
        leak=leak,
        current_leak=leak[:0] if layer.current_leak is None else code.factor(layer.current_leak),
        threshold=code.value(layer.threshold),
        resets_to_zero=layer.reset == "zero",
        inputs=layer.inputs,
        b_matrix=code.whole(layer.b_matrix, np.int8),
    )


def _synapses(
    arena: Arena, owner: str, part: Layer | Readout, step: float, *, centred: bool
) -> Synapses:
    if f"{owner}.weights" in arena.views:
        weights, bias = arena[f"{owner}.weights"], arena[f"{owner}.bias"]
    else:
        (weights, bias), step = arena.pretrained(part), 0
    factor, step_shift, bias_shift = arena.encoding.step(step, part)
    return Synapses(
        weights=np.ascontiguousarray(weights),
        bias=bias,
        weight_shift=weight_shift(part),
        centre=arena.encoding.value(part.input_mean * np.float32(centred)),
        step=factor,
        step_shift=step_shift,
        bias_shift=bias_shift,
        pre=arena[f"{owner}.pre"],
        post=arena[f"{owner}.post"],
        mean_scores=arena[f"{owner}.mean_scores"],
        events=arena["events"],
        sums=arena["sums"][: len(bias)],
    )
