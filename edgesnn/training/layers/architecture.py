"""Builds an untrained network from a recipe's list of layers.

Layers are separated by commas. `128` is a dense layer. `32c3` is a convolution with 32 channels
and a kernel of 3, padded to keep its grid. These may follow, in this order:

    s2      a stride                    v       no padding
    p2, m2  an average or a max pool    g       an average over the whole grid
    l1      a fixed leak                +       closes a residual block of two layers
"""

from __future__ import annotations

import math
import re
from dataclasses import replace

import numpy as np
import torch

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Convolution
from edgesnn.model.geometry import Size
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.data.front_end import Layout, layout_of
from edgesnn.training.layers.b_matrix import b_pool_for
from edgesnn.training.layers.lif import LIF, learn_b
from edgesnn.training.layers.network import SpikingNetwork
from edgesnn.training.recipes.recipe import Recipe

_NUMBER = r"[1-9][0-9]{0,4}"
_LAYER = re.compile(
    rf"(?P<channels>{_NUMBER})"
    rf"(c(?P<kernel>{_NUMBER})(s(?P<stride>{_NUMBER}))?(?P<unpadded>v)?"
    rf"((?P<pooling>[pm])(?P<pool>{_NUMBER})|(?P<whole>g))?)?"
    r"(l(?P<leak>1|0(\.[0-9]+)?))?(?P<residual>\+)?"
)
_DEFAULT_HIDDEN = (128, 128)
_LARGEST_LAST_GRID = 8


def build(dataset: Dataset, recipe: Recipe, rng: np.random.Generator) -> SpikingNetwork:
    encoder, decoder = dataset.front_end.encoder, recipe.temporal_decoder
    decoder = encoder.kind == "binary" if decoder is None else decoder
    if decoder and not dataset.is_image:
        raise EdgeSNNError("The temporal decoder is for --sensor image.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        network = SpikingNetwork(
            _layers(dataset, recipe),
            len(dataset.outputs.names),
            direct=dataset.loss.direct_path,
            decoder_steps=encoder.steps if decoder else 0,
        )
    for layer in network.layers:
        if recipe.learn_b:
            learn_b(layer)
        if layer.leak.requires_grad:  # time constants from one frame to the longest allowed
            rates = np.geomspace(1, -math.log(max_leak(dataset)), len(layer.leak))
            layer.leak.data[:] = torch.from_numpy(np.exp(-rng.permutation(rates)))
    if network.direct:  # starts as the linear fit, so that the spikes only model its residual
        network.direct.weight.data[:] = torch.from_numpy(dataset.linear_fit[0].T)
        for parameter in (network.direct.bias, *network.readout.parameters()):
            parameter.data.zero_()
    try:  # fail before training if a bundle cannot hold these layers
        network.describe()
    except ValueError as error:
        raise EdgeSNNError(f"These layers cannot be built: {error}.") from error
    return network


def max_leak(dataset: Dataset) -> float:
    """Memory must fade within a crop, or a stream would reach states that training never saw."""
    return math.exp(-3 / max(dataset.time_steps, 3))


def _layers(dataset: Dataset, recipe: Recipe) -> list[LIF]:
    parsed = [_parse(each) for each in _layer_specs(dataset, recipe)]
    layout, norm = Layout((1, 1), dataset.front_end.width), recipe.norm or "none"
    if any(each["kernel"] for each in parsed):
        if dataset.front_end.analysis:
            raise EdgeSNNError(
                f"The features of --sensor {recipe.sensor} have no order for a convolution to use. "
                "Choose image, events or generic."
            )
        layout = layout_of(dataset.signal)
        norm = recipe.norm or ("weight" if recipe.rule == "tess" else "batch")
    layers = []
    for each in parsed:
        convolution = _convolution(each, layout.grid) if each["kernel"] else None
        leak = float(each["leak"]) if each["leak"] else recipe.leak
        layer = LIF(
            layout.channels if convolution else layout.width,
            int(each["channels"]),
            dataset.outputs.capacity,
            leak=leak or 0,
            learn_leak=leak is None,
            threshold=recipe.threshold,
            reset=recipe.reset,
            recurrent=recipe.recurrent and not convolution,
            current_leak=0.3 if recipe.synaptic_current else None,
            convolution=convolution,
            norm=norm,
            residual=bool(each["residual"]),
        )
        layers.append(layer)
        layout = Layout(layer.geometry.output_grid, layer.channels)
    return layers


def _layer_specs(dataset: Dataset, recipe: Recipe) -> list[str]:
    if recipe.layers:
        return [each.strip() for each in recipe.layers.split(",")]
    if recipe.hidden or not dataset.spatial:
        return [str(neurons) for neurons in recipe.hidden or _DEFAULT_HIDDEN]
    # Strides, which cost less than pools, halve the grid until it is small enough to read out.
    rows, columns = layout_of(dataset.signal).grid
    halvings = max(0, math.ceil(math.log2(max(rows, columns) / _LARGEST_LAST_GRID)))
    kernel = 3 if rows > 1 else 5
    return [
        f"{32 if index else 16}c{kernel}s{2 if index < halvings else 1}"
        for index in range(max(halvings, 3))
    ]


def _parse(text: str) -> re.Match[str]:
    if match := _LAYER.fullmatch(text):
        return match
    raise EdgeSNNError(
        f"{text!r} is not a layer. --layers takes a list such as 16c3s2,32c3p2,128, which "
        "docs/recipes.md explains."
    )


def _convolution(layer: re.Match[str], grid: Size) -> Convolution:
    def size(length: str | int) -> Size:
        return int(length) if grid[0] > 1 else 1, int(length)

    kernel = size(layer["kernel"])
    padding = (0, 0) if layer["unpadded"] else (kernel[0] // 2, kernel[1] // 2)
    try:
        plain = Convolution(grid, kernel, size(layer["stride"] or 1), padding)
        return replace(
            plain,
            pool=plain.grid if layer["whole"] else size(layer["pool"] or 1),
            pooling="max" if layer["pooling"] == "m" else "average",
            b_pool=b_pool_for(plain.grid, int(layer["channels"])),
        )
    except ValueError as error:
        raise EdgeSNNError(
            f"The layer {layer[0]} cannot take a grid of {grid[0]} x {grid[1]}: {error}."
        ) from error
