"""A layer's neurons over time, as one autograd node.

The backward pass is written out because autograd's own would record a dozen small operations a
step. No gradient flows through the reset by a hard spike. With soft spikes, the gradient is exact.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from edgesnn.training.spikes import Spike


def integrate(
    drives: Tensor,  # [time, batch, neurons]
    membrane: Tensor,  # [batch, neurons], as are the next two
    current: Tensor,
    spike: Tensor,
    leak: Tensor,  # [neurons], as are the next two
    threshold: Tensor,
    current_leak: Tensor | None,
    recurrent: Tensor | None,  # [from, to]
    to_zero: bool,
    kind: Spike,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The potentials, and the histories of the membranes, currents and spikes."""
    # Row t of each history is the state before step t.
    membranes, spikes = _history(membrane, len(drives)), _history(spike, len(drives))
    currents = _history(current, 0 if current_leak is None else len(drives))
    potentials, c = torch.empty_like(drives), kind.compression
    offset = -(c or 1) * threshold
    for t, (drive, potential) in enumerate(zip(drives, potentials, strict=True)):
        if recurrent is not None:
            drive = torch.addmm(drive, spike, recurrent)
        if current_leak is not None:
            drive = torch.addcmul(drive, current_leak, currents[t], out=currents[t + 1])
        torch.addcmul(drive, leak, membrane, out=potential)
        if c is None:
            spike = torch.gt(potential, threshold, out=spikes[t + 1])
        else:
            spike = torch.add(offset, potential, alpha=c, out=spikes[t + 1]).sigmoid_()
        drop = potential if to_zero else threshold
        membrane = torch.addcmul(potential, spike, drop, value=-1, out=membranes[t + 1])
    return potentials, membranes, currents, spikes


class Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Takes what `integrate` does. Returns the spikes, and the last membrane and current."""
        _, membranes, currents, spikes = histories = integrate(*arguments)
        *parameters, ctx.to_zero, ctx.kind = arguments[4:]
        ctx.save_for_backward(*histories, *parameters)
        return spikes[1:], membranes[-1], currents[-1]

    @staticmethod
    def backward(
        ctx: Any, d_spikes: Tensor, d_membrane: Tensor, d_current: Tensor
    ) -> tuple[Tensor | None, ...]:
        potentials, membranes, currents, spikes, *parameters = ctx.saved_tensors
        leak, threshold, current_leak, recurrent = parameters
        c, learns_leak = ctx.kind.compression, ctx.needs_input_grad[4]
        d_potentials = torch.empty_like(potentials)
        d_drives = d_potentials if current_leak is None else torch.empty_like(potentials)
        # Each step is finished while it is in the cache, so sums over time are kept as it goes.
        d_leak, d_drop, d_spike = torch.zeros_like(d_membrane), torch.zeros_like(d_membrane), None
        for t in reversed(range(len(potentials))):
            potential, spike = potentials[t], spikes[t + 1]
            d_spike = d_spikes[t] if d_spike is None else d_spike.add_(d_spikes[t])
            if c is None:
                d_excess = ctx.kind.slopes(potential, threshold).mul_(d_spike)
            else:
                drop = potential if ctx.to_zero else threshold
                d_spike = torch.addcmul(d_spike, d_membrane, drop, value=-1)
                d_excess = torch.ops.aten.sigmoid_backward(d_spike, spike).mul_(c)
            d_drop += d_excess
            if ctx.to_zero:
                d_membrane = torch.addcmul(d_membrane, d_membrane, spike, value=-1)
            else:
                d_drop.addcmul_(d_membrane, spike)
            d_drive = torch.add(d_excess, d_membrane, out=d_potentials[t])
            d_membrane = leak * d_drive
            if learns_leak:
                d_leak.addcmul_(d_drive, membranes[t])
            if current_leak is not None:
                d_drive = torch.add(d_drive, d_current, out=d_drives[t])
                d_current = current_leak * d_drive
            d_spike = None if recurrent is None else d_drive @ recurrent.T
        return (
            d_drives,
            d_membrane,
            d_current,
            d_spike,
            d_leak.sum(0),
            -d_drop.sum(0),
            None if current_leak is None else (d_drives * currents[:-1]).sum((0, 1)),
            None if recurrent is None else spikes[:-1].flatten(0, 1).T @ d_drives.flatten(0, 1),
            None,
            None,
        )


def _history(first: Tensor, steps: int) -> Tensor:
    history = first.new_empty((1 + steps, *first.shape))
    history[0] = first
    return history
