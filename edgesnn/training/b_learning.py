"""A B that is trained with its layer, in place of square waves. See docs/rules.md.

Square waves ask each channel for an arbitrary pattern of classes over its windows. A convolution
shares its weights between them, so a narrow one can give little of that.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from edgesnn.training.layers import LIF


def learn_b(layer: LIF) -> None:
    """Makes B the signs of a new parameter, which is small enough at first to be overturned."""
    layer.b_matrix = nn.Parameter(layer.b_matrix / (2 * math.sqrt(layer.b_matrix.shape[1])))
    register_parametrization(layer, "b_matrix", _Signs())


class _Signs(nn.Module):
    def forward(self, leanings: Tensor) -> Tensor:
        """±1, whose gradient passes straight through."""
        return torch.where(leanings < 0, -1.0, 1.0) + (leanings - leanings.detach())
