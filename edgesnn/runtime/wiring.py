"""Builds what the kernels work on, from an arena's views and its model's constants."""

from __future__ import annotations

import numpy as np

from edgesnn.budget.buffers import FORMATS
from edgesnn.budget.scratch import is_narrow, patches_at_once, tabulated
from edgesnn.model import Layer, Learning, Readout
from edgesnn.model.geometry import PADDING, Size, windows
from edgesnn.model.network import shortcut_sites
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.encoding import noise, weight_shift
from edgesnn.runtime.views import Grid, Memory, Net, Neurons, Rule, Synapses, Tables

_NOISE_LENGTH = 2048
# In standard deviations of a target, so that one wild label does little. The published rule has
# no limit, so it gets one that only such a label reaches.
_ERROR_LIMIT = 2
_UNCOUNTED = np.zeros(0, np.int64)
_NO_WINDOWS = np.zeros((0, 1), np.int32)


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
            _neurons(arena, index, synapses[f"layers.{index}"])
            for index in range(len(model.network.layers))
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
        frame_counts=_UNCOUNTED,
        history=arena["history"] if remembers else arena["history"][:0],
        counters=arena["counters"],
        clock=arena["counters"]["clock"],
        tape=[],
    )


def with_counts(net: Net) -> Net:
    """The same network, counting the stream's spikes."""

    def counters(of: np.ndarray) -> np.ndarray:
        return np.zeros(of.shape[1], np.int64)

    layers = (
        layer._replace(spike_counts=counters(layer.spikes), output_counts=counters(layer.outputs))
        for layer in net.layers
    )
    return net._replace(layers=tuple(layers), frame_counts=counters(net.frames))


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
        blocks_per_replay=settings.blocks_per_replay,
        anchor_share=round(256 * settings.anchor_share),
    )


def _neurons(arena: Arena, index: int, synapses: Synapses) -> Neurons:
    code, layer, owner = arena.encoding, arena.model.network.layers[index], f"layers.{index}"
    state = ("membrane", "current", "last_spikes", "potentials", "spikes")
    spikes, b_matrix = arena[f"{owner}.spikes"][1:], code.whole(layer.b_matrix, np.int8)

    def each_site(by_channel: np.ndarray) -> np.ndarray:
        return np.tile(by_channel, layer.geometry.sites)

    leak, centre = each_site(code.factor(layer.leak)), synapses.centre
    threshold = each_site(code.value(layer.threshold))
    return Neurons(
        **{name: arena[f"{owner}.{name}"] for name in (*state, "pre_trace", "post_trace")},
        synapses=synapses,
        recurrent=synapses.weights[len(layer.weights) :],
        grid=_grid(arena, index),
        leak=leak,
        current_leak=leak[:0]
        if layer.current_leak is None
        else each_site(code.factor(layer.current_leak)),
        threshold=threshold,
        drop=threshold if layer.drop is None else each_site(code.value(layer.drop)),
        resets_to_zero=layer.reset == "zero",
        inputs=layer.inputs,
        input_centre=np.tile(centre[: layer.input_channels], layer.inputs // layer.input_channels),
        edge_centre=centre[len(centre) - layer.edge :],
        b_matrix=np.ascontiguousarray(b_matrix),
        b_columns=np.ascontiguousarray(b_matrix.T),
        outputs=arena.views.get(f"{owner}.outputs", spikes),
        b_inputs=arena.views.get(f"{owner}.b_inputs", spikes),
        signals=_as_rows(arena["sums"], layer.b_width, 1),
        spike_counts=_UNCOUNTED,
        output_counts=_UNCOUNTED,
    )


def _grid(arena: Arena, index: int) -> Grid:
    layers, owner = arena.model.network.layers, f"layers.{index}"
    layer, before, shape = layers[index], layers[index - 1], layers[index].geometry
    span, block = len(arena["frames"]), len(arena["errors"])
    inferred, learned = patches_at_once(layer, FORMATS[arena.model.precision], span, block)

    def pooled_by(size: Size) -> np.ndarray:
        return _NO_WINDOWS if size == (1, 1) else windows(shape.grid, size, size)

    cells = shape.b_cells
    seen = windows(shape.input_grid, shape.kernel, shape.stride, shape.padding)
    return Grid(
        windows=seen if layer.convolution else _NO_WINDOWS,
        input_channels=layer.input_channels,
        reach=_reach(seen, layer) if is_narrow(layer) else np.zeros((0, 1, 2), np.int32),
        pool_windows=pooled_by(shape.pool),
        pools_by_max=shape.pooling == "max",
        b_windows=pooled_by(shape.b_pool),
        cells=cells,
        shortcut_sites=shortcut_sites(before, layer) if layer.residual else cells[:0],
        shortcut_channels=before.input_channels,
        blank=np.zeros((span if inferred else 0, layer.input_channels), arena["frames"].dtype),
        patches=_as_rows(arena["patches"], layer.fan_in, inferred),
        pre_patches=_as_rows(arena["pre_patches"], layer.fan_in + 1, learned),
        drives=arena[f"{owner}.potentials"].reshape(-1, layer.channels),
        post=arena[f"{owner}.post"].reshape(-1, layer.channels),
    )


def _reach(seen: np.ndarray, layer: Layer) -> np.ndarray:
    """The inverse of `seen`, [sites, taps]."""
    sites, taps = np.nonzero(seen != PADDING)
    by_tap = np.full((layer.inputs // layer.input_channels, seen.shape[1]), len(seen))
    by_tap[seen[sites, taps], taps] = sites
    used_taps = np.argsort(by_tap, 1)[:, : (by_tap < len(seen)).sum(1).max()]
    return np.stack([used_taps, np.take_along_axis(by_tap, used_taps, 1)], -1).astype(np.int32, "C")


def _synapses(
    arena: Arena, owner: str, part: Layer | Readout, step: float, *, centred: bool
) -> Synapses:
    if f"{owner}.weights" in arena.views:
        weights, bias = arena[f"{owner}.weights"], arena[f"{owner}.bias"]
    else:
        (weights, bias), step = arena.pretrained(part), 0
    factor, step_shift, bias_shift = arena.encoding.step(step, part)
    tables = Tables(arena.encoding.spike, *(arena[f"tables.{name}"] for name in Tables._fields[1:]))
    if part not in tabulated(arena.model.network):
        tables = tables._replace(totals=tables.totals[:0])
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
        sums=_as_rows(arena["sums"], len(bias)),
        tables=tables,
    )


def _as_rows(scratch: np.ndarray, width: int, rows: int | None = None) -> np.ndarray:
    """By default, as many as fit."""
    rows = len(scratch) // width if rows is None else rows
    return scratch[: rows * width].reshape(rows, width)
