"""The working space that layers share, as they run one at a time. Its sizes are set by speed."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from edgesnn.model import Layer, Model, Network
from edgesnn.runtime.engines.number_formats import NumberFormat
from edgesnn.runtime.memory.buffers import Buffer

_BATCH_NEURONS = 2**15  # a batch of more would leave the processor's cache
_PATCH_VALUES, _LEAST_PATCHES = 2**16, 384  # what a convolution unfolds at once
_NARROW_CHANNELS, _SCATTERED_INPUTS = 64, 1024
TILE = 32  # rows and columns of the weights that a lookup table covers


def batch_size(model: Model, form: NumberFormat, block: int) -> int:
    """How many frames go through a layer before the next layer's turn."""
    cached = max(_BATCH_NEURONS // max(model.network.widths[1:]), model.front_end.encoder.steps)
    return max(min(form.batch, cached), block)


def is_narrow(layer: Layer) -> bool:
    """Such a convolution is quicker from each input's side than from each site's."""
    return layer.convolution is not None and layer.channels <= _NARROW_CHANNELS


def uses_tables(network: Network) -> list[Layer]:
    """The wide convolutions that take plain spikes, and whose weights come in whole tiles."""
    return [
        layer
        for before, layer in pairwise(network.layers)
        if layer.convolution and not is_narrow(layer)
        if before.outputs == before.neurons or before.geometry.pooling == "max"
        if layer.fan_in % TILE == layer.channels % TILE == 0
    ]


def patches_at_once(layer: Layer, rows: int) -> int:
    """How many sites a convolution unfolds at a time, of `rows` frames."""
    most = max(_PATCH_VALUES // layer.fan_in, _LEAST_PATCHES)
    return min(most, rows * layer.geometry.sites) if layer.convolution else 0


def updated_patches(layer: Layer, form: NumberFormat, block: int) -> int:
    """The same, when a block's update is applied."""
    return min(patches_at_once(layer, 2 * block), form.updated_sites)


def scratch(model: Model, form: NumberFormat, batch: int, block: int) -> Iterator[Buffer]:
    network, outputs = model.network, model.outputs.capacity
    needs = [_needs(layer, form, batch, block) for layer in network.layers]
    read = max(readout.inputs for readout in (network.readout, network.direct) if readout)
    needs.append((max(2 * block, outputs, read), outputs, 0, 0))
    events, sums, patches, pre_patches = map(max, *needs)
    yield Buffer("events", "neurons", (events,), "uint16")
    yield Buffer("sums", "neurons", (sums,), form.total)
    yield Buffer("patches", "neurons", (patches,), form.spike)
    yield Buffer("pre_patches", "traces", (pre_patches,), form.value, learning=True)
    yield Buffer("errors", "traces", (block, outputs), form.total, learning=True)

    tiles = max((layer.fan_in // TILE for layer in uses_tables(network)), default=0)
    rows = _LEAST_PATCHES if tiles else 0
    yield Buffer("tables.sums", "neurons", (4 * TILE if tiles else 0, TILE), form.total)
    yield Buffer("tables.patterns", "neurons", (tiles, rows), "uint32")
    yield Buffer("tables.totals", "neurons", (rows, TILE), form.total)


def _needs(layer: Layer, form: NumberFormat, batch: int, block: int) -> tuple[int, int, int, int]:
    """How many events, sums, values of patches, and values of presynaptic patches."""
    inferred, updated = patches_at_once(layer, batch), updated_patches(layer, form, block)
    events, sums = max(updated, layer.fan_in), min(batch * layer.channels, form.summed_values)
    if is_narrow(layer):
        events, sums = max(events, _SCATTERED_INPUTS), layer.neurons + layer.channels
    elif layer.convolution:
        sums = min(inferred, _LEAST_PATCHES) * layer.channels
    patches, pre_patches = inferred * layer.fan_in, updated * (layer.fan_in + 1)
    return max(events, layer.b_width), max(sums, layer.neurons), patches, pre_patches
