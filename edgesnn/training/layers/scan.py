"""A layer's neurons over time, as one autograd node.

The backward pass is written out because autograd's own would record a dozen small operations a
step. Sequences are [time, batch, neurons], states [batch, neurons], and parameters [neurons].
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from edgesnn.training.layers.dynamics import Spike, stepper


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
    """The potentials, and the histories of the membranes, currents and spikes."""
    steps, has_current = len(drives), current_leak is not None
    drives = drives.contiguous() if recurrent is None else _copy(drives)
    potentials, currents = torch.empty_like(drives), _history(current, steps * has_current)
    membranes, spikes = _history(membrane, steps), _history(spike, steps)
    run_forward = stepper(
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
        run_backward = stepper(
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
