"""A B that suits a network's first responses, in place of square waves. See docs/rules.md.

Square waves ask each channel for an arbitrary pattern of classes over its windows. A convolution
shares its weights between them, so a narrow one can give little of that.
"""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from edgesnn.training import processes
from edgesnn.training.network import SpikingNetwork
from edgesnn.training.tess import is_labelled, targets_of

EXAMPLES = 5000  # are enough to fit to


@torch.no_grad()
def fit_b(network: SpikingNetwork, batches: Iterable[Iterable[Tensor]]) -> None:
    """Sets each B to the signs of a ridge fit from the rates that it sees to the targets.

    A batch is frames and labels. The rows of spare classes, and silent neurons' columns, stay.
    """
    outputs = network.readout.out_features
    # Sums of products among an example's 1, rates and targets, from which covariances follow.
    moments = [
        each.b_matrix.new_zeros([1 + each.b_matrix.shape[1] + outputs] * 2, dtype=torch.float64)
        for each in network.layers
    ]
    for frames, labels in batches:
        rates, targets = _means(network, frames, labels)
        for total, seen in zip(moments, rates, strict=True):
            rows = functional.pad(torch.cat([seen, targets], 1), (1, 0), value=1).double()
            total.addmm_(rows.T, rows)
    for layer, total in zip(network.layers, map(processes.averaged, moments), strict=True):
        spreads = (total - total[0].outer(total[0]) / total[0, 0])[1:-outputs, 1:]
        among_rates, with_targets = spreads[:, :-outputs], spreads[:, -outputs:]
        ridge = among_rates.diagonal().mean().clamp(min=1e-6)
        among_rates.diagonal().add_(ridge)
        weights, rows = torch.linalg.solve(among_rates, with_targets).T, layer.b_matrix[:outputs]
        rows.copy_(torch.where(weights.abs() > 1e-9, weights.sign(), rows))


def _means(network: SpikingNetwork, frames: Tensor, labels: Tensor) -> tuple[list[Tensor], Tensor]:
    """Over each example's labelled steps, one at a time: what each B sees, and the targets."""
    layers, state = network.layers, None
    counts = [frames.new_zeros(())] * len(layers)
    total = steps = frames.new_zeros(())
    for step in range(len(frames)):
        _, spikes, state = network(frames[step : step + 1], state)
        targets = targets_of(labels[step], network.readout.out_features)
        labelled = is_labelled(targets)
        counts = [each.addcmul(new[0], labelled) for each, new in zip(counts, spikes, strict=True)]
        total, steps = total + targets.nan_to_num(), steps + labelled
    steps = steps.clamp(min=1)
    rates = [layer.seen_by_b(each) / steps for layer, each in zip(layers, counts, strict=True)]
    return rates, total / steps
