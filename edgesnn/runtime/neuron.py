"""The neuron's equations, for one neuron or for an array of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.model.network import SURROGATE_HEIGHT
from edgesnn.runtime.marking import kernel

Value = Any  # a float32 scalar or array
_HEIGHT, _ONE, _ZERO = np.float32(SURROGATE_HEIGHT), np.float32(1), np.float32(0)


@kernel
def integrate(state: Value, leak: Value, drive: Value) -> Value:
    """One step of a membrane, a synaptic current or a trace."""
    return leak * state + drive


@kernel
def fires(potential: Value, threshold: Value) -> Value:
    return potential > threshold


@kernel
def after_reset(potential: Value, spike: Value, threshold: Value, to_zero: bool) -> Value:
    return potential - spike * (potential if to_zero else threshold)


@kernel
def surrogate(potential: Value, threshold: Value) -> Value:
    """Ψ, which stands in for the derivative of the spike."""
    return _HEIGHT * np.maximum(_ZERO, _ONE - np.abs(potential - threshold))
