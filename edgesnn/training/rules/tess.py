"""TESS from scratch: each layer learns from its own loss, forward in time. See docs/rules.md.

    h[t] = λ_post h[t-1] + Ψ(u[t-1])
    q[t] = λ_pre q[t-1] + x[t]
    m[t] = Bᵀ (f(gain B o[t]) - y[t])
    ΔW[t] = α_pre (m ⊙ Ψ(u[t])) ⊗ q[t] + α_post (m ⊙ h[t]) ⊗ x[t]

Only the neurons' state and the traces h and q are kept from step to step. The constants are the
authors', as on the device, and α_pre is 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Convolution, Learning
from edgesnn.training import processes
from edgesnn.training.layers.lif import LIF, LIFState
from edgesnn.training.layers.network import SpikingNetwork
from edgesnn.training.layers.synapses import as_planes
from edgesnn.training.losses import Loss
from edgesnn.training.rules.bptt import Objective, Rule


class _LayerLearner:
    """Runs one layer through a batch, and sums its ΔW."""

    def __init__(self, rule: Tess, layer: LIF, state: LIFState, constant_x: bool) -> None:
        self.state, self._rule, self._layer, self._constant_x = state, rule, layer, constant_x
        synapses, decay = layer.synapses, Learning.lambda_pre
        self._delta_w = OuterProducts(
            synapses.weights(), synapses.bias, synapses.convolution, decay, constant_x
        )
        self._delta_v = layer.recurrent and OuterProducts(layer.recurrent.weight, decay=decay)
        self._b = layer.b_matrix[: rule.network.readout.out_features]
        self._delta_b = OuterProducts(self._b) if self._b.requires_grad else None
        self._threshold = layer.per_neuron(layer.threshold)
        self._windows = torch.from_numpy(layer.geometry.b_cells + 1).to(self._b.device)  # 0: none
        self._constant_drive: Tensor | None = None
        self._h: Tensor | None = None  # α_post h; None while it is zero

    def step(self, x: Tensor, shortcut: Tensor | None, y: Tensor) -> Tensor:
        """x [batch, inputs] to spikes o [batch, neurons]."""
        layer, o_before, h = self._layer, self.state.spikes, self._h
        drive = layer.synapses(x) if self._constant_drive is None else self._constant_drive
        self._constant_drive = drive if self._constant_x else None
        u, self.state = layer.step(drive if shortcut is None else drive + shortcut, self.state)
        o = self.state.spikes

        psi = layer.spike.surrogate_gradient(u, self._threshold)
        if alpha_post := self._rule.alpha_post:  # h[t+1] = λ_post h[t] + Ψ(u[t])
            self._h = alpha_post * psi
            if h is not None:
                self._h.add_(h, alpha=Learning.lambda_post)
        m = self._learning_signal(o, y)
        causal, non_causal = psi.mul_(m), None if h is None else m.mul_(h)
        self._delta_w.add(x, causal, non_causal)  # updates q; ΔW += causal ⊗ q + non_causal ⊗ x
        if self._delta_v:
            self._delta_v.add(o_before, causal, non_causal)
        return o

    def _learning_signal(self, o: Tensor, y: Tensor) -> Tensor:
        """m [batch, neurons]. In a convolution, each neuron gets the m of its window."""
        objective, o = self._rule.objective, self._layer.pool_for_b(o)
        errors = _errors(objective.loss, objective.gain * (o @ self._b.T), y)
        if self._delta_b:
            self._delta_b.add(o, errors)
        by_window = (errors @ self._b).view(len(o), -1, self._layer.channels)
        return functional.pad(by_window, (0, 0, 1, 0)).index_select(1, self._windows).flatten(1)

    def finish(self) -> Tensor:
        """A scalar whose gradient is ΔW, scaled like the gradient of the local loss."""
        total = self._delta_w.finish() + (self._delta_v.finish() if self._delta_v else 0)
        of_b = self._delta_b.finish() if self._delta_b else 0
        return (total / math.prod(self._layer.geometry.b_pool) + of_b) * self._rule.objective.gain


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


class Tess(Rule):
    """The first `t_l` labelled steps of an example update no layer.

    Leaks, thresholds and the temporal decoder keep their initial values.
    """

    def __init__(
        self, network: SpikingNetwork, objective: Objective, alpha_post: float = 1, t_l: int = 0
    ) -> None:
        super().__init__(network, objective)
        self.alpha_post, self.t_l = alpha_post, t_l
        if any(layer.synapses.batch_norm for layer in network.layers):
            raise EdgeSNNError(
                "Batch norm needs all steps at once, and TESS stores none. Use --norm weight."
            )
        for name, parameter in network.named_parameters():
            if name.endswith(("leak", "threshold", "decoder")):
                parameter.requires_grad_(False)

    def forward(
        self, frames: Tensor, labels: Tensor, state: Sequence[LIFState] | None = None
    ) -> tuple[Tensor, list[LIFState]]:
        network, layers, (steps, batch, _) = self.network, self.network.layers, frames.shape
        if steps <= self.t_l:
            raise EdgeSNNError(
                f"With t_l = {self.t_l}, none of the {steps} steps would be learned."
            )
        constant_x = frames.stride(0) == 0  # one picture, shown at every step
        state = state or [LIFState(*[frames.new_zeros(batch, each.neurons)] * 3) for each in layers]
        learners = [
            _LayerLearner(self, layer, state[index], constant_x and not index)
            for index, layer in enumerate(layers)
        ]
        del state  # so that the first step frees it
        readout = _ReadoutLearner(network, self.objective)
        labelled_steps = frames.new_zeros(batch, 1)

        def run_layer(index: int, x: Tensor, shortcut: Tensor | None) -> Tensor:
            return learners[index].step(x, shortcut, y_from_t_l)

        with torch.no_grad():
            for t in range(steps):
                y = self.objective.loss.y(labels[t])
                labelled_steps += _is_labelled(y)
                y_from_t_l = torch.where(labelled_steps > self.t_l, y, math.nan)
                readout.step(network.propagate(frames[t], run_layer), frames[t], y)
        loss, update = readout.finish()
        update = update + sum(learner.finish() for learner in learners) / (steps * batch)
        return loss + (update - update.detach()), [learner.state for learner in learners]


class _ReadoutLearner:
    """Gives the readout the gradient that it has under BPTT, without storing the steps."""

    def __init__(self, network: SpikingNetwork, objective: Objective) -> None:
        self._linears = [each for each in (network.readout, network.direct) if each]
        self._products = [OuterProducts(each.weight, each.bias) for each in self._linears]
        self._loss = objective.loss
        self._per_step = objective.loss.per_step and objective.continuous
        zero = network.readout.bias.new_zeros(())
        self._loss_sum = self._terms = self._labelled_steps = self._y_sum = self._y_count = zero
        self._x_sums = [zero] * len(self._linears)

    def step(self, spikes: Tensor, frame: Tensor, y: Tensor) -> None:
        inputs = [spikes, frame][: len(self._linears)]
        if self._per_step:
            self._accumulate_update(inputs, y)
            return
        labelled = _is_labelled(y)
        pairs = zip(self._x_sums, inputs, strict=True)
        self._x_sums = [total.addcmul(x, labelled) for total, x in pairs]
        self._labelled_steps = self._labelled_steps + labelled
        self._y_sum, self._y_count = self._y_sum + y.nan_to_num(), self._y_count + y.isfinite()

    def finish(self) -> tuple[Tensor, Tensor]:
        """The loss, and a scalar that has its gradient."""
        if not self._per_step:
            means = [total / self._labelled_steps.clamp(min=1) for total in self._x_sums]
            self._accumulate_update(means, self._y_sum / self._y_count)
        terms = processes.all_mean(self._terms)
        update = torch.stack([products.finish() for products in self._products]).sum()
        return self._loss_sum / terms, update / terms

    @torch.no_grad()
    def _accumulate_update(self, inputs: list[Tensor], y: Tensor) -> None:
        scores = torch.stack([f(x) for f, x in zip(self._linears, inputs, strict=True)]).sum(0)
        losses = self._loss.step_losses(scores, y)
        self._loss_sum, self._terms = self._loss_sum + losses.sum(), self._terms + len(losses)
        for products, x in zip(self._products, inputs, strict=True):
            products.add(x, _errors(self._loss, scores, y))


def _is_labelled(y: Tensor) -> Tensor:
    return y.isfinite().any(1, keepdim=True)


def _errors(loss: Loss, scores: Tensor, y: Tensor) -> Tensor:
    """f(scores) - y: zero where there is no label, and within ±1, as Huber's gradient is."""
    return ((scores.softmax(1) if loss.softmax else scores) - y).nan_to_num_(0).clamp_(-1, 1)
