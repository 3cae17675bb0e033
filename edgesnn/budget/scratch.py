"""The working space that layers share, as they run one at a time. Its sizes are set by speed."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from edgesnn.budget.buffers import Buffer, Format
from edgesnn.model import Layer, Model, Network

_SPAN_NEURONS = 2**15  # a span of more would leave the processor's cache
_PATCH_VALUES, _LEAST_PATCHES = 2**16, 384  # what a convolution unfolds at once
_NARROW_CHANNELS, _SCATTERED_INPUTS = 64, 1024
TILE = 32  # rows and columns of the weights that are tabulated at once


def span_of(model: Model, form: Format, block: int) -> int:
    """How many frames go through a layer before the next layer's turn."""
    cached = max(_SPAN_NEURONS // max(model.network.widths[1:]), model.front_end.encoder.steps)
    return max(min(form.least_span, cached), block)


def is_narrow(layer: Layer) -> bool:
    """Such a convolution is quicker from each input's side than from each site's."""
    return layer.convolution is not None and layer.channels <= _NARROW_CHANNELS


def tabulated(network: Network) -> list[Layer]:
    """The wide convolutions that take plain spikes, and whose weights come in whole tiles."""
    return [
        layer
        for before, layer in pairwise(network.layers)
        if layer.convolution and not is_narrow(layer)
        if before.outputs == before.neurons or before.geometry.pooling == "max"
        if layer.fan_in % TILE == layer.channels % TILE == 0
    ]


def patches_at_once(layer: Layer, form: Format, span: int, block: int) -> tuple[int, int]:
    """How many sites a convolution unfolds at a time: to infer, and to learn."""
    if layer.convolution is None:
        return 0, 0
    most, sites = max(_PATCH_VALUES // layer.fan_in, _LEAST_PATCHES), layer.convolution.sites
    return min(most, span * sites), min(most, 2 * block * sites, form.updated_sites)


def scratch(model: Model, form: Format, span: int, block: int) -> Iterator[Buffer]:
    network, outputs = model.network, model.outputs.capacity
    needs = [_needs(layer, form, span, block) for layer in network.layers]
    read = max(readout.inputs for readout in (network.readout, network.direct) if readout)
    needs.append((max(2 * block, outputs, read), outputs, 0, 0))
    events, sums, patches, pre_patches = map(max, *needs)
    yield Buffer("events", "neurons", (events,), "uint16")
    yield Buffer("sums", "neurons", (sums,), form.total)
    yield Buffer("patches", "neurons", (patches,), form.spike)
    yield Buffer("pre_patches", "traces", (pre_patches,), form.value, learning=True)
    yield Buffer("errors", "traces", (block, outputs), form.total, learning=True)

    tiles = max((layer.fan_in // TILE for layer in tabulated(network)), default=0)
    rows = _LEAST_PATCHES if tiles else 0
    yield Buffer("tables.sums", "neurons", (4 * TILE if tiles else 0, TILE), form.total)
    yield Buffer("tables.patterns", "neurons", (tiles, rows), "uint32")
    yield Buffer("tables.totals", "neurons", (rows, TILE), form.total)


def _needs(layer: Layer, form: Format, span: int, block: int) -> tuple[int, int, int, int]:
    """How many events, sums, values of patches, and values of presynaptic patches."""
    inferred, learned = patches_at_once(layer, form, span, block)
    events, sums = max(learned, layer.fan_in), min(span * layer.channels, form.summed_values)
    if is_narrow(layer):
        events, sums = max(events, _SCATTERED_INPUTS), layer.neurons + layer.channels
    elif layer.convolution:
        sums = min(inferred, _LEAST_PATCHES) * layer.channels
    patches, pre_patches = inferred * layer.fan_in, learned * (layer.fan_in + 1)
    return max(events, layer.b_width), max(sums, layer.b_width), patches, pre_patches
