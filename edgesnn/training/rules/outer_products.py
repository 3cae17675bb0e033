"""The running sum of TESS's two outer products, for dense or convolutional weights."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.grad import conv2d_weight

from edgesnn.model import Convolution
from edgesnn.training.layers.synapses import as_planes


class OuterProducts:
    """ΔW = Σ a[t] ⊗ q[t] + b[t] ⊗ x[t], where q[t] = decay q[t-1] + x[t]. A bias has x = 1.

    Since x[t] = q[t] - decay q[t-1], that is Σ (a[t] + b[t] - decay b[t+1]) ⊗ q[t]: one product
    a step, computed one step late. With `constant_x`, q is a multiple of x, and one product covers
    all steps.
    """

    def __init__(
        self,
        weights: Tensor,  # [channels, inputs of one neuron]
        bias: Tensor | None = None,
        convolution: Convolution | None = None,
        decay: float = 0.0,
        constant_x: bool = False,
    ) -> None:
        self._weights, self._bias, self._convolution = weights, bias, convolution
        self._decay, self._constant_x = decay, constant_x
        self._weight_sum = torch.zeros_like(weights)
        self._bias_sum = weights.new_zeros(len(weights))
        self._q_of_one = 0.0
        # The factors of the next product: of the neurons, of the inputs, and of the bias.
        self._pending: tuple[Tensor, Tensor, float] | None = None

    def add(self, x: Tensor, a: Tensor, b: Tensor | None = None) -> None:
        """The next step. `x` is [batch, inputs], and the others are [batch, neurons]."""
        self._q_of_one = self._decay * self._q_of_one + 1
        if self._pending is None:
            self._pending = a if b is None else a + b, x, 1.0
            return
        post, q, one = self._pending
        if self._constant_x:
            post = torch.add(post, a, alpha=self._q_of_one)
            self._pending = post if b is None else post.add_(b), x, 1.0
        else:
            self._multiply(post if b is None else torch.sub(post, b, alpha=self._decay), q, one)
            q = torch.add(x, q, alpha=self._decay)
            self._pending = a if b is None else a + b, q, self._q_of_one

    def finish(self) -> Tensor:
        """A scalar whose gradient is ΔW. Autograd carries that through any weight norm."""
        if self._pending:
            self._multiply(*self._pending)
            self._pending = None
        total = (self._weights * self._weight_sum).sum()
        return total if self._bias is None else total + self._bias @ self._bias_sum

    def _multiply(self, post: Tensor, pre: Tensor, one: float) -> None:
        self._bias_sum.add_(post.reshape(-1, len(self._bias_sum)).sum(0), alpha=one)
        if shape := self._convolution:
            kernels = as_planes(self._weight_sum, shape.kernel)
            pre, post = as_planes(pre, shape.input_grid), as_planes(post, shape.grid)
            kernels += conv2d_weight(pre, kernels.shape, post, shape.stride, shape.padding)
        else:
            self._weight_sum.addmm_(post.T, pre)
