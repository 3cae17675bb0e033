"""Discretises NIR's neurons, which are differential equations, by Euler's forward rule."""

from __future__ import annotations

from dataclasses import dataclass

import nir
import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.export.nir.linear import per_neuron
from edgesnn.export.operators import Planes

SPIKING = (nir.LIF, nir.CubaLIF, nir.IF, nir.Threshold)
INTEGRATING = (nir.LI, nir.I)
SNNTORCH_DT = 1e-4  # which its exporter always assumes
_ROUNDING = 1e-6  # of parameters that were written in float32


@dataclass(frozen=True)
class Neurons:
    """u[t] = leak * v[t-1] + gain * input + offset, with each field [neurons].

    Potentials count from `v_reset`, so that a reset is to zero, and neurons start there.
    """

    leak: np.ndarray
    gain: np.ndarray
    offset: np.ndarray
    threshold: np.ndarray
    current_leak: np.ndarray | None = None  # if set, gain * input passes through a current


def discretize(node: nir.NIRNode, planes: Planes, dt: float, *, subtracts: bool = False) -> Neurons:
    def values(name: str) -> np.ndarray:
        return per_neuron(getattr(node, name, 0), planes)

    zeros = per_neuron(0, planes)
    if isinstance(node, nir.Threshold):
        return Neurons(zeros, zeros + 1, zeros, values("threshold"))
    origin = 0 if subtracts else values("v_reset")
    threshold = values("v_threshold") - origin
    if isinstance(node, nir.IF | nir.I):
        return Neurons(zeros + 1, dt * values("r"), zeros, threshold)
    has_current = isinstance(node, nir.CubaLIF)
    decay, gain = _decay(values("tau_mem" if has_current else "tau"), values("r"), dt)
    offset = decay * (values("v_leak") - origin)
    if not has_current:
        return Neurons(1 - decay, gain, offset, threshold)
    if offset.any():
        raise EdgeSNNError(
            "its v_leak is not its v_reset. edgesnn cannot express that beside a synaptic current."
        )
    current_decay, current_gain = _decay(values("tau_syn"), values("w_in"), dt)
    return Neurons(1 - decay, gain * current_gain, offset, threshold, 1 - current_decay)


def looks_like_snntorch(node: nir.NIRNode) -> bool:
    """snnTorch's exporter sets r to cancel the time constant at its own time step."""
    if not isinstance(node, nir.LIF | nir.CubaLIF):
        return False
    tau = node.tau if isinstance(node, nir.LIF) else node.tau_mem
    return bool(np.allclose(node.r, tau / SNNTORCH_DT, rtol=10 * _ROUNDING, atol=0))


def _decay(tau: np.ndarray, r: np.ndarray, dt: float) -> tuple[np.ndarray, np.ndarray]:
    """The share that is lost in a step, and the gain of an input."""
    if not (tau >= dt * (1 - _ROUNDING)).all():
        raise EdgeSNNError(
            f"a time constant of {tau.min():g} is shorter than the step of {dt:g}. Check --dt."
        )
    # For a neuron without a leak, snnTorch writes both as infinite.
    leakless = np.isinf(tau) & np.isposinf(r)
    ratio = np.divide(r, tau, out=np.full_like(r, 1 / SNNTORCH_DT), where=~leakless)
    return np.minimum(dt / tau, 1), dt * ratio
