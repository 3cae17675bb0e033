"""The linear part of a layer: dense or convolutional weights, and a norm that folds into them."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgesnn.model import Convolution
from edgesnn.model.geometry import Size
from edgesnn.training import processes
from edgesnn.training.recipes.recipe import Norm

_STANDARD_GAIN = 1.8  # spikes have a small variance, so a gain of 1 would rarely reach threshold
_EPSILON = 1e-10


def as_planes(flat: Tensor, grid: Size) -> Tensor:
    """[..., sites * channels] as [pictures, channels, rows, columns], channels last in memory."""
    return flat.reshape(-1, *grid, flat.shape[-1] // math.prod(grid)).permute(0, 3, 1, 2)


def as_flat(planes: Tensor, like: Tensor) -> Tensor:
    """The reverse of `as_planes`, with the leading axes of `like`."""
    return planes.permute(0, 2, 3, 1).reshape(*like.shape[:-1], -1)


class Synapses(nn.Linear):
    """[..., inputs] to drives [..., neurons]. Time is folded into the batch.

    `weight` is [channels, inputs of one neuron], in the order of `edgesnn.model.Layer`.
    """

    def __init__(
        self, inputs: int, channels: int, convolution: Convolution | None, norm: Norm
    ) -> None:
        taps = convolution.taps if convolution else 1
        super().__init__(taps * inputs, channels, bias=norm != "batch")
        self.convolution = convolution
        self.batch_norm = BatchNorm(channels) if norm == "batch" else None
        self.gain = nn.Parameter(torch.ones(channels)) if norm == "weight" else None

    def forward(self, x: Tensor) -> Tensor:
        if shape := self.convolution:
            kernels = as_planes(self.weights(), shape.kernel)
            planes = as_planes(x, shape.input_grid)
            if shape.grid[1] == 1:  # PyTorch 2.13 can get one column wrong with channels last
                planes, kernels = (each.flatten().view(each.shape) for each in (planes, kernels))
            planes = functional.conv2d(planes, kernels, self.bias, shape.stride, shape.padding)
            drives = as_flat(planes, x)
        else:
            drives = functional.linear(x, self.weights(), self.bias)
        if self.batch_norm:
            return self.batch_norm(drives.reshape(-1, self.out_features)).view(drives.shape)
        return drives

    def weights(self) -> Tensor:
        """`weight`, standardised over each channel's inputs if that is the norm."""
        if self.gain is None:
            return self.weight
        standard = functional.layer_norm(self.weight, (self.in_features,), eps=_EPSILON)
        return standard * (self.gain[:, None] * _STANDARD_GAIN / math.sqrt(self.in_features))

    def fix_gain(self) -> None:
        """Stops the norm's gain, if there is one, from learning."""
        if (gain := self.batch_norm.weight if self.batch_norm else self.gain) is not None:
            gain.requires_grad_(False)

    def folded(self) -> tuple[Tensor, Tensor]:
        """The plain weights and bias that give the drives of evaluation mode."""
        if not (norm := self.batch_norm):
            return self.weights(), self.bias
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        return self.weight * scale[:, None], norm.bias - norm.running_mean * scale


class BatchNorm(nn.BatchNorm1d):
    """Of [rows, channels], over the rows of all processes. PyTorch's SyncBatchNorm needs a GPU."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        if not self.training or processes.count() == 1:
            return super().forward(rows)
        mean = processes.all_mean(rows.mean(0))
        centred = rows - mean
        variance = processes.all_mean(centred.square().mean(0))
        with torch.no_grad():
            self.num_batches_tracked += 1
            weight = self.momentum or 1 / int(self.num_batches_tracked)
            total = len(rows) * processes.count()
            self.running_mean.lerp_(mean, weight)
            self.running_var.lerp_(variance * total / (total - 1), weight)
        return torch.addcmul(self.bias, centred, self.weight * (variance + self.eps).rsqrt())
