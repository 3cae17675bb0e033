"""A layer's neurons over time, forward and backward, and the spike's surrogate gradients.

Each step is written once, for `[t, i, j]`: time, example and neuron. On a CPU, Numba compiles it
into loops over scalars. On other devices `i` and `j` are whole slices, and the same lines are
PyTorch operations. All compiled code is in this file, as Numba's cache ignores edits to others.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload, register_jitable
from torch import Tensor

from edgesnn.errors import check_choice
from edgesnn.model.network import SURROGATE_HEIGHT

Values = Any  # tensors, or arrays of float32
Index = Any  # a slice, or a number
# With Python's own numbers, Numba would compute in float64.
_ZERO, _ONE, _HEIGHT = np.float32(0), np.float32(1), np.float32(SURROGATE_HEIGHT)
_OPTIONS: Any = {"error_model": "numpy"}  # no check for a zero divisor


def _sigmoid(x: Values) -> Values:
    return x.sigmoid_()


def _positive(x: Values) -> Values:
    return x.relu_()


overload(_sigmoid, _OPTIONS, strict=False)(lambda x: lambda x: _ONE / (_ONE + math.exp(-x)))
overload(_positive, strict=False)(lambda x: lambda x: max(x, _ZERO))


@register_jitable
def triangle(excess: Values) -> Values:
    """TESS's Ψ."""
    return _positive(_ONE - abs(excess)) * _HEIGHT


@register_jitable(forceinline=True, **_OPTIONS)
def _forward(
    t: int, i: Index, j: Index, sequences: Values, neurons: Values, currents: Values, c: Values
) -> None:
    """Row t of `membranes`, `currents` and `spikes` is the state before step t."""
    drives, potentials, membranes, spikes = sequences
    leak, thresholds, drops, current_leak, to_zero = neurons
    drive, threshold, drop = drives[t, i, j], thresholds[j], drops[j]
    if currents is not None:
        currents[t + 1, i, j] = drive = drive + current_leak[j] * currents[t, i, j]
    potentials[t, i, j] = u = drive + leak[j] * membranes[t, i, j]
    if c is None:
        spikes[t + 1, i, j] = u > threshold
    else:
        spikes[t + 1, i, j] = _sigmoid((u - threshold) * c)
    membranes[t + 1, i, j] = u - spikes[t + 1, i, j] * (u if to_zero else drop)


@register_jitable(forceinline=True, **_OPTIONS)
def _backward(
    t: int,
    i: Index,
    j: Index,
    sequences: Values,
    neurons: Values,
    sums: Values,
    d_current: Values,
    surrogate_gradient: Values,
    c: Values,
) -> None:
    """`sums` and `d_current` are [examples, neurons], and carry over to the previous step.

    No gradient flows through the reset by a hard spike. With soft spikes, the gradient is exact.
    """
    d_drives, potentials, membranes, spikes, d_spikes = sequences
    leak, thresholds, drops, current_leak, to_zero = neurons
    d_membrane, d_leak, d_threshold, d_drop = sums
    u, spike, threshold = potentials[t, i, j], spikes[t + 1, i, j], thresholds[j]
    d_spike, d_v, drop = d_spikes[t, i, j], d_membrane[i, j], drops[j]
    if c is not None:
        d_spike = d_spike - d_v * (u if to_zero else drop)
        d_excess = d_spike * spike * (_ONE - spike) * c
    elif surrogate_gradient is not None:
        d_excess = d_spike * surrogate_gradient[t, i, j]
    else:
        d_excess = d_spike * triangle(u - threshold)
    d_drive = d_excess + (d_v - d_v * spike if to_zero else d_v)
    d_threshold[i, j] -= d_excess
    d_drop[i, j] -= d_v * spike
    d_leak[i, j] += d_drive * membranes[t, i, j]
    d_membrane[i, j] = d_drive * leak[j]
    if d_current is not None:
        d_drive = d_drive + d_current[i, j]
        d_current[i, j] = d_drive * current_leak[j]
    d_drives[t, i, j] = d_drive


@numba.njit(cache=True, **_OPTIONS)
def _forward_loops(first: int, stop: int, sequences: Values, *others: Values) -> None:
    for t in range(first, stop):
        for i in range(sequences[0].shape[1]):
            for j in range(sequences[0].shape[2]):
                _forward(t, i, j, sequences, *others)


@numba.njit(cache=True, **_OPTIONS)
def _backward_loops(first: int, stop: int, sequences: Values, *others: Values) -> None:
    for t in range(stop - 1, first - 1, -1):
        for i in range(sequences[0].shape[1]):
            for j in range(sequences[0].shape[2]):
                _backward(t, i, j, sequences, *others)


def _stepper(*arguments: Any, backwards: bool = False) -> Callable[[range], None]:
    """A function that runs a range of steps. `arguments` are those of a step, after its indices."""
    step, loops = (_backward, _backward_loops) if backwards else (_forward, _forward_loops)
    like = arguments[0][0]
    if like.is_cpu and like.dtype == torch.float32:
        arrays = _for_numba(arguments)
        return lambda steps: loops(steps.start, steps.stop, *arrays)

    def on_tensors(steps: range) -> None:
        for t in reversed(steps) if backwards else steps:
            step(t, slice(None), slice(None), *arguments)

    return on_tensors


def _for_numba(value: Any) -> Any:
    """Arrays share their tensors' memory."""
    if isinstance(value, tuple):
        return tuple(map(_for_numba, value))
    if isinstance(value, Tensor):
        return value.detach().numpy()
    return np.float32(value) if isinstance(value, float) else value


# All surrogates have the same height and area, so that one learning rate suits them all.
# They may overwrite their argument.
SURROGATES: dict[str, Callable[[Tensor], Tensor]] = {
    "triangle": triangle,
    "sigmoid": lambda excess: excess.mul_(2).tanh_().square_().sub_(1).mul_(-SURROGATE_HEIGHT),
    "fast-sigmoid": lambda excess: excess.abs_().mul_(2).add_(1).pow_(-2).mul_(SURROGATE_HEIGHT),
    "arctangent": lambda excess: (
        excess.mul_(math.pi).square_().add_(1).pow_(-1).mul_(SURROGATE_HEIGHT)
    ),
}


@dataclass(frozen=True)
class Spike:
    """A hard step, with a surrogate for its derivative. The triangle is TESS's Ψ.

    With a `compression` c it is the soft spike sigmoid(c * excess), with its true derivative.
    """

    surrogate: str = "triangle"
    compression: float | None = None

    def __post_init__(self) -> None:
        check_choice("surrogate", self.surrogate, tuple(SURROGATES))

    def surrogate_gradient(self, potentials: Tensor, threshold: Tensor) -> Tensor:
        return SURROGATES[self.surrogate](potentials - threshold)


def integrate(
    drives: Tensor,
    membrane: Tensor,
    current: Tensor,
    spike: Tensor,
    leak: Tensor,
    threshold: Tensor,
    drop: Tensor | None,  # what a reset subtracts; None resets to zero
    current_leak: Tensor | None,
    recurrent: Tensor | None,  # [from, to]
    kind: Spike,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The potentials, and the histories of the membranes, currents and spikes.

    Sequences are [time, batch, neurons], states [batch, neurons], and parameters [neurons].
    """
    steps, has_current = len(drives), current_leak is not None
    drives = drives.contiguous() if recurrent is None else _copy(drives)
    potentials, currents = torch.empty_like(drives), _history(current, steps * has_current)
    membranes, spikes = _history(membrane, steps), _history(spike, steps)
    run_forward = _stepper(
        (drives, potentials, membranes, spikes),
        _neurons(leak, threshold, drop, current_leak),
        currents if has_current else None,
        kind.compression and float(kind.compression),
    )
    if recurrent is None:
        run_forward(range(steps))
    else:
        for t in range(steps):
            drives[t].addmm_(spikes[t], recurrent)
            run_forward(range(t, t + 1))
    return potentials, membranes, currents, spikes


class Scan(torch.autograd.Function):
    """One node for all steps, since autograd would record a dozen small operations a step."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Takes what `integrate` does. Returns the spikes, and the last membrane and current."""
        _, membranes, currents, spikes = histories = integrate(*arguments)
        *parameters, ctx.kind = arguments[4:]
        ctx.save_for_backward(*histories, *parameters)
        return spikes[1:], membranes[-1], currents[-1]

    @staticmethod
    def backward(
        ctx: Any, d_spikes: Tensor, d_membrane: Tensor, d_current: Tensor
    ) -> tuple[Tensor | None, ...]:
        potentials, membranes, currents, spikes, *parameters = ctx.saved_tensors
        leak, threshold, drop, current_leak, recurrent = parameters
        kind, has_current = ctx.kind, current_leak is not None
        d_spikes = d_spikes.contiguous() if recurrent is None else _copy(d_spikes)
        d_drives, d_spike = torch.empty_like(potentials), None
        d_membrane, d_current = _copy(d_membrane), _copy(d_current)
        sums = d_membrane.new_zeros(3, *d_membrane.shape)
        computed_in_step = kind.compression or kind.surrogate == "triangle"
        run_backward = _stepper(
            (d_drives, potentials, membranes, spikes, d_spikes),
            _neurons(leak, threshold, drop, current_leak),
            (d_membrane, *sums),
            d_current if has_current else None,
            None if computed_in_step else kind.surrogate_gradient(potentials, threshold),
            kind.compression and float(kind.compression),
            backwards=True,
        )
        if recurrent is None:
            run_backward(range(len(d_drives)))
        else:
            for t in reversed(range(len(d_drives))):
                if d_spike is not None:
                    d_spikes[t] += d_spike
                run_backward(range(t, t + 1))
                d_spike = d_drives[t] @ recurrent.T
        d_leak, d_threshold, d_drop = sums.sum(1)
        return (
            d_drives,
            d_membrane,
            d_current,
            d_spike,
            d_leak,
            d_threshold,
            None if drop is None else d_drop,
            (d_drives * currents[:-1]).sum((0, 1)) if has_current else None,
            None if recurrent is None else spikes[:-1].flatten(0, 1).T @ d_drives.flatten(0, 1),
            None,
        )


def _neurons(
    leak: Tensor, threshold: Tensor, drop: Tensor | None, current_leak: Tensor | None
) -> tuple[Any, ...]:
    """`leak` replaces absent arguments, so that Numba has fewer variants to compile."""
    optional = (leak if each is None else each for each in (drop, current_leak))
    return leak, threshold, *optional, drop is None


def _history(first: Tensor, steps: int) -> Tensor:
    history = first.new_empty((1 + steps, *first.shape))
    history[0] = first
    return history


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)
