"""A layer's neurons over time, as one autograd node.

The backward pass is written out because autograd's own would record a dozen small operations a
step. The spike's derivative is TESS's triangle Ψ, and no gradient flows through the reset's spike.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from edgesnn.model.network import SURROGATE_HEIGHT


class Scan(torch.autograd.Function):
    """Sequences are [time, batch, neurons], and states [batch, neurons]."""

    @staticmethod
    def forward(
        ctx: Any,
        drives: Tensor,
        membrane: Tensor,
        current: Tensor,
        spike: Tensor,
        leak: Tensor,
        threshold: Tensor,
        current_leak: Tensor | None,
        recurrent: Tensor | None,  # [from, to]
        to_zero: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the spikes, and the last membrane and current."""
        # Row t of each history is the state before step t.
        membranes, spikes = _history(membrane, len(drives)), _history(spike, len(drives))
        currents = _history(current, 0 if current_leak is None else len(drives))
        potentials = torch.empty_like(drives)
        for t, (drive, potential) in enumerate(zip(drives, potentials, strict=True)):
            if recurrent is not None:
                drive = torch.addmm(drive, spikes[t], recurrent)
            if current_leak is not None:
                drive = torch.addcmul(drive, current_leak, currents[t], out=currents[t + 1])
            torch.addcmul(drive, leak, membranes[t], out=potential)
            spike = torch.gt(potential, threshold, out=spikes[t + 1])
            drop = potential if to_zero else threshold
            torch.addcmul(potential, spike, drop, value=-1, out=membranes[t + 1])
        ctx.to_zero = to_zero
        ctx.save_for_backward(
            potentials, membranes, currents, spikes, leak, threshold, current_leak, recurrent
        )
        return spikes[1:], membranes[-1], currents[-1]

    @staticmethod
    def backward(
        ctx: Any, d_spikes: Tensor, d_membrane: Tensor, d_current: Tensor
    ) -> tuple[Tensor | None, ...]:
        potentials, membranes, currents, spikes, *parameters = ctx.saved_tensors
        leak, threshold, current_leak, recurrent = parameters
        slopes = (potentials - threshold).abs_().neg_().add_(1).relu_().mul_(SURROGATE_HEIGHT)
        d_excess = d_spikes * slopes  # of potential - threshold
        d_potentials = torch.empty_like(potentials)
        d_drives = d_potentials if current_leak is None else torch.empty_like(potentials)
        d_drop, d_spike = torch.zeros_like(d_membrane), None
        for t in reversed(range(len(potentials))):
            if d_spike is not None:
                d_excess[t].addcmul_(d_spike, slopes[t])
            if ctx.to_zero:
                d_membrane = torch.addcmul(d_membrane, d_membrane, spikes[t + 1], value=-1)
            else:
                d_drop.addcmul_(d_membrane, spikes[t + 1])
            d_membrane = leak * torch.add(d_excess[t], d_membrane, out=d_potentials[t])
            if current_leak is not None:
                d_current = current_leak * torch.add(d_potentials[t], d_current, out=d_drives[t])
            if recurrent is not None:
                d_spike = d_drives[t] @ recurrent.T
        return (
            d_drives,
            d_membrane,
            d_current,
            d_spike,
            (d_potentials * membranes[:-1]).sum((0, 1)),
            -d_excess.sum((0, 1)) - d_drop.sum(0),
            None if current_leak is None else (d_drives * currents[:-1]).sum((0, 1)),
            None if recurrent is None else spikes[:-1].flatten(0, 1).T @ d_drives.flatten(0, 1),
            None,
        )


def _history(first: Tensor, steps: int) -> Tensor:
    history = first.new_empty((1 + steps, *first.shape))
    history[0] = first
    return history
