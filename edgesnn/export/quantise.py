"""A float32 model to an int8 one."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Layer, Model, Network, Readout
from edgesnn.model.fixed_point import (
    BIAS_BITS,
    BIAS_LIMIT,
    FACTOR_BITS,
    INPUT_BITS,
    MOST_WEIGHT_BITS,
    VALUE_BITS,
)
from edgesnn.runtime.encoding import Integers

_HEADROOM = 1.2  # for weights to grow in learning
_CODE = Integers()


def at_precision(model: Model, precision: str | None) -> Model:
    """None keeps the model's own."""
    if precision in (None, model.precision):
        return model
    if precision != "int8":
        raise EdgeSNNError(
            f"A model of {model.precision} cannot become {precision}. Only float32 converts, to "
            "int8, so start from the checkpoint or a float32 bundle."
        )
    return quantise(model)


def quantise(model: Model) -> Model:
    """Weights become int8, and the other parameters move to the nearest fixed-point number."""
    if model.precision == "int8":
        return model
    parts = {owner: _quantised(owner, part) for owner, part in model.network.parts.items()}
    return replace(model, network=Network.from_parts(parts))


def _quantised(owner: str, part: Layer | Readout) -> Layer | Readout:
    matrices = {"weights": part.weights, "recurrent": getattr(part, "recurrent", None)}
    present = {name: matrix for name, matrix in matrices.items() if matrix is not None}
    largest = max(float(np.abs(matrix).max()) for matrix in present.values())
    bits = math.floor(math.log2(127 / (_HEADROOM * max(largest, 1e-9))))
    # However the weights change, a neuron's sum must fit in 32 bits at the bias's binary point.
    largest_input = 127 if owner in ("layers.0", "direct") else 1 << INPUT_BITS
    worst_sum = 127 * largest_input * len(part.input_mean)
    least_bits = MOST_WEIGHT_BITS - math.floor(math.log2((2**31 - 2 * BIAS_LIMIT) / worst_sum))
    bits = min(bits, MOST_WEIGHT_BITS)
    if bits < max(least_bits, 0):
        raise EdgeSNNError(
            f"{owner} cannot be held in int8: with weights up to {largest:.3g} and "
            f"{len(part.input_mean):,} inputs, its sums could overflow."
        )
    changes = {name: _CODE.encode(matrix, bits, np.int8, 127) for name, matrix in present.items()}
    changes["bias"] = _CODE.decode(_CODE.bias(part.bias), BIAS_BITS)
    if isinstance(part, Layer):
        changes["threshold"] = _CODE.decode(_CODE.value(part.threshold), VALUE_BITS)
        for name in ("leak", "current_leak"):
            if (leak := getattr(part, name)) is not None:
                changes[name] = _CODE.decode(_CODE.factor(leak), FACTOR_BITS)
    return replace(part, weight_bits=bits, **changes)
