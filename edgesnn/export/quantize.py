"""Quantises a float32 model to int8."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Layer, Model, Network, Readout
from edgesnn.model import fixed_point as fixed
from edgesnn.runtime.engines.number_formats import Int8

_HEADROOM = 1.2  # for weights to grow in learning
_TINY = 1e-9
_MATRICES, _LEVELS = ("weights", "recurrent"), ("threshold", "drop")
_INT8 = Int8()
# A channel's membrane should move within this range, which int16 holds with precision to spare.
_MIN_RANGE, _MAX_RANGE = 0.25, 16
# Each channel's largest weight should reach this share of the layer's. A dense neuron matters less.
_MIN_SHARE, _MIN_DENSE_SHARE = 1 / 4, 1 / 16


def at_precision(model: Model, precision: str | None) -> Model:
    """Converts the model to `precision`. None keeps its own."""
    if precision in (None, model.precision):
        return model
    if precision != "int8":
        raise EdgeSNNError(
            f"A model of {model.precision} cannot become {precision}. Only float32 converts to "
            "int8, so start from the checkpoint or a float32 bundle."
        )
    return quantize(replace(model, network=equalize_scales(model.network)))


def equalize_scales(network: Network) -> Network:
    """Rescales each layer's channels so that they can share one int8 scale. No spike changes.

    A neuron fires alike if its weights, bias and threshold are all multiplied by one number, and
    a power of two does that exactly. A shortcut has no weights, so its layer cannot be rescaled.
    """
    parts = network.parts
    for owner, layer in parts.items():
        if isinstance(layer, Layer) and not layer.residual:
            parts[owner] = rescaled(layer, _channel_factors(owner, layer))
    return Network.from_parts(parts)


def rescaled(layer: Layer, factors: np.ndarray | float) -> Layer:
    """Multiplies each channel's potentials by its factor, which is positive."""
    arrays = _arrays(layer, *_MATRICES, "bias", *_LEVELS)
    return replace(layer, **{name: (x * factors).astype(np.float32) for name, x in arrays.items()})


def _channel_factors(owner: str, layer: Layer) -> np.ndarray:
    """[channels] powers of two, which are 1 unless a channel's scale would cost it precision."""
    weights = np.vstack([*_arrays(layer, *_MATRICES).values()], dtype=np.float64)
    sizes = [np.linalg.norm(weights, axis=0), layer.bias, *_arrays(layer, *_LEVELS).values()]
    magnitude = np.abs(sizes).max(0).clip(_TINY)
    largest = np.abs(weights).max(0).clip(_TINY)
    ceiling = 127 / _HEADROOM / 2 ** _min_weight_bits(owner, layer)
    most = np.floor(np.log2(np.minimum(_MAX_RANGE / magnitude, ceiling / largest)))
    doublings = np.ceil(np.log2(_MIN_RANGE / magnitude)).clip(0).clip(None, most)
    doublings[magnitude == _TINY] = 0
    share = _MIN_SHARE if layer.convolution else _MIN_DENSE_SHARE
    wanted = share * (largest * 2**doublings).max()
    doublings = np.maximum(doublings, np.ceil(np.log2(wanted / largest))).clip(None, most)
    return np.exp2(doublings, dtype=np.float32)


def quantize(model: Model) -> Model:
    """Weights become int8, and the other parameters move to the nearest fixed-point number."""
    if model.precision == "int8":
        return model
    parts = {owner: _quantized(owner, part) for owner, part in model.network.parts.items()}
    return replace(model, network=Network.from_parts(parts))


def _quantized(owner: str, part: Layer | Readout) -> Layer | Readout:
    matrices = _arrays(part, *_MATRICES)
    largest = max(_TINY, *(float(np.abs(matrix).max()) for matrix in matrices.values()))
    bits = min(math.floor(math.log2(127 / (_HEADROOM * largest))), fixed.MOST_WEIGHT_BITS)
    if bits < _min_weight_bits(owner, part):
        raise EdgeSNNError(
            f"{owner} cannot be held in int8: with weights up to {largest:.3g} and "
            f"{len(part.input_mean):,} inputs, its sums could overflow."
        )
    changes = {name: _INT8.encode(matrix, bits, np.int8, 127) for name, matrix in matrices.items()}
    changes["bias"] = _INT8.decode(_INT8.encode_bias(part.bias), fixed.BIAS_BITS)
    for name, level in _arrays(part, *_LEVELS).items():
        # A neuron whose threshold is below zero, however little, fires at rest.
        steps = _INT8.encode_value(level)
        changes[name] = _INT8.decode(np.where(level < 0, steps.clip(None, -1), steps))
    for name, leak in _arrays(part, "leak", "current_leak").items():
        changes[name] = _INT8.decode(_INT8.encode_factor(leak), fixed.FACTOR_BITS)
    return replace(part, weight_bits=bits, **changes)


def _arrays(part: Layer | Readout, *names: str) -> dict[str, np.ndarray]:
    """Those of these fields that it has."""
    return {name: getattr(part, name) for name in names if getattr(part, name, None) is not None}


def _min_weight_bits(owner: str, part: Layer | Readout) -> int:
    """However the weights change, a neuron's sum must fit in 32 bits at the bias's binary point."""
    largest_input = 127 if owner in ("layers.0", "direct") else 1 << fixed.INPUT_BITS
    worst_sum = 127 * largest_input * len(part.input_mean)
    spare_bits = math.floor(math.log2((2**31 - 2 * fixed.BIAS_LIMIT) / worst_sum))
    return max(0, fixed.MOST_WEIGHT_BITS - spare_bits)
