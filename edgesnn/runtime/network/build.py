"""Builds the network's records from an arena's views and its model's constants."""

from __future__ import annotations

import numpy as np

from edgesnn import model
from edgesnn.model.geometry import PADDING, Size, windows
from edgesnn.model.network import shortcut_sites
from edgesnn.runtime.engines.number_formats import weight_shift
from edgesnn.runtime.memory.arena import Arena
from edgesnn.runtime.memory.scratch import is_narrow, patches_at_once, uses_tables
from edgesnn.runtime.network.records import (
    Convolution,
    Layer,
    LookupTables,
    Matrix,
    Network,
    Pooling,
    Scatter,
    Shortcut,
    SpikeCounts,
    Synapses,
    SynapticCurrent,
)


def build_network(arena: Arena) -> Network:
    layers: list[Layer] = []
    for _ in arena.model.network.layers:
        layers.append(_next_layer(arena, layers))
    return Network(
        offset=arena["offset"],
        input_one=arena.format.input_one,
        inputs=arena["frames"],
        layers=tuple(layers),
        readout=_synapses(arena, "readout"),
        direct=_synapses(arena, "direct") if arena.model.network.direct else None,
        counters=arena["counters"],
        seen=arena["seen"],
    )


def with_spike_counts(network: Network) -> Network:
    """Counts the inputs, and then each layer's spikes and outputs."""
    counted = [network.inputs]
    for layer in network.layers:
        counted += [layer.spikes[1:], layer.outputs]
    counts = (SpikeCounts(values, np.zeros(values.shape[1], np.int64)) for values in counted)
    return network._replace(spike_counts=tuple(counts))


def matrix(arena: Arena, values: np.ndarray) -> Matrix:
    sums = as_rows(arena["sums"], values.shape[1])
    return Matrix(np.ascontiguousarray(values), arena["events"], sums)


def pooling(
    arena: Arena, layer: model.Layer, size: Size, by_max: bool, spikes: np.ndarray
) -> Pooling | None:
    if size == (1, 1):
        return None
    sums = arena["sums"][: layer.channels]
    return Pooling(windows(layer.geometry.grid, size, size), by_max, spikes, sums)


def as_rows(scratch: np.ndarray, width: int, rows: int | None = None) -> np.ndarray:
    """By default, as many as fit."""
    rows = len(scratch) // width if rows is None else rows
    return scratch[: rows * width].reshape(rows, width)


def _synapses(arena: Arena, name: str) -> Synapses:
    values, bias = arena.weights(name)
    weights, part = matrix(arena, values), arena.model.network.parts[name]
    if part in uses_tables(arena.model.network):
        scratch = (arena[f"tables.{field}"] for field in ("sums", "patterns", "totals"))
        tables = LookupTables(arena.format.input_one, *scratch)
        weights = weights._replace(sums=weights.sums[: len(tables.totals)], tables=tables)
    return Synapses(weights, bias, weight_shift(part))


def _next_layer(arena: Arena, before: list[Layer]) -> Layer:
    name, form = f"layers.{len(before)}", arena.format
    layer = arena.model.network.layers[len(before)]
    synapses, spikes, shape = _synapses(arena, name), arena[f"{name}.spikes"], layer.geometry

    def by_neuron(by_channel: np.ndarray) -> np.ndarray:
        return np.tile(by_channel, shape.sites)

    threshold = by_neuron(form.encode_value(layer.threshold))
    recurrent = synaptic = shortcut = None
    if layer.recurrent is not None:
        recurrent = matrix(arena, synapses.weights.values[len(layer.weights) :])
    if layer.current_leak is not None:
        current_leak = by_neuron(form.encode_factor(layer.current_leak))
        synaptic = SynapticCurrent(current_leak, arena[f"{name}.current"])
    if layer.residual:
        first = arena.model.network.layers[len(before) - 1]
        sites = np.ascontiguousarray(shortcut_sites(first, layer))
        shortcut = Shortcut(before[-1].inputs, first.input_channels, sites)
    return Layer(
        inputs=before[-1].outputs if before else arena["frames"],
        synapses=synapses,
        leak=by_neuron(form.encode_factor(layer.leak)),
        threshold=threshold,
        drop=threshold if layer.drop is None else by_neuron(form.encode_value(layer.drop)),
        resets_to_zero=layer.reset == "zero",
        membrane=arena[f"{name}.membrane"],
        last_spikes=arena[f"{name}.last_spikes"],
        potentials=arena[f"{name}.potentials"],
        spikes=spikes,
        outputs=arena.views.get(f"{name}.outputs", spikes[1:]),
        recurrent=recurrent,
        synaptic=synaptic,
        convolution=_convolution(arena, name, layer) if layer.convolution else None,
        pooling=pooling(arena, layer, shape.pool, shape.pooling == "max", spikes[1:]),
        shortcut=shortcut,
    )


def _convolution(arena: Arena, name: str, layer: model.Layer) -> Convolution:
    shape, frames = layer.geometry, arena["frames"]
    covered = windows(shape.input_grid, shape.kernel, shape.stride, shape.padding)
    input_sites = layer.inputs // layer.input_channels
    return Convolution(
        windows=covered,
        input_sites=input_sites,
        input_channels=layer.input_channels,
        padding=np.zeros((len(frames), layer.input_channels), frames.dtype),
        patches=as_rows(arena["patches"], layer.fan_in, patches_at_once(layer, len(frames))),
        potentials=arena[f"{name}.potentials"].reshape(-1, layer.channels),
        scatter=_scatter(covered, input_sites) if is_narrow(layer) else None,
    )


def _scatter(covered: np.ndarray, input_sites: int) -> Scatter:
    """The inverse of `covered`, [sites, taps]."""
    sites, taps = np.nonzero(covered != PADDING)
    by_tap = np.full((input_sites, covered.shape[1]), len(covered))
    by_tap[covered[sites, taps], taps] = sites
    used_taps = np.argsort(by_tap, 1)[:, : (by_tap < len(covered)).sum(1).max()]
    receivers = np.stack([used_taps, np.take_along_axis(by_tap, used_taps, 1)], -1)
    return Scatter(receivers.astype(np.int32, "C"))
