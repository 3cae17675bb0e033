"""TESS from scratch: each layer learns from its own loss, forward in time. See docs/rules.md.

    h[t] = λ_post h[t-1] + Ψ(u[t-1])
    q[t] = λ_pre q[t-1] + x[t]
    m[t] = Bᵀ (f(gain B o[t]) - y[t])
    ΔW[t] = α_pre (m ⊙ Ψ(u[t])) ⊗ q[t] + α_post (m ⊙ h[t]) ⊗ x[t]

Nothing is kept of a past step but the neurons' state and these traces. The constants are the
authors', as on the device, and α_pre is 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Learning
from edgesnn.training import processes
from edgesnn.training.layers.lif import LIF, LIFState
from edgesnn.training.layers.network import SpikingNetwork
from edgesnn.training.rules.bptt import Objective, Rule
from edgesnn.training.rules.outer_products import OuterProducts


class Tess(Rule):
    """The first `t_l` labelled steps of an example teach no layer.

    Leaks, thresholds and the temporal decoder stay as they start.
    """

    def __init__(
        self, network: SpikingNetwork, objective: Objective, alpha_post: float = 1, t_l: int = 0
    ) -> None:
        super().__init__(network, objective)
        self.alpha_post, self.t_l = alpha_post, t_l
        if any(layer.synapses.batch_norm for layer in network.layers):
            raise EdgeSNNError(
                "Batch norm needs all steps at once, and TESS keeps none. Use --norm weight."
            )
        for name, parameter in network.named_parameters():
            if name.endswith(("leak", "threshold", "decoder")):
                parameter.requires_grad_(False)

    def forward(
        self, frames: Tensor, labels: Tensor, state: Sequence[LIFState] | None = None
    ) -> tuple[Tensor, list[LIFState]]:
        network, (steps, batch, _) = self.network, frames.shape
        if steps <= self.t_l:
            raise EdgeSNNError(f"With t_l = {self.t_l}, none of the {steps} steps would teach.")
        classes, layers = labels.ndim == 2, network.layers
        steady = frames.stride(0) == 0  # one picture, shown at every step
        state = state or [LIFState(*[frames.new_zeros(batch, each.neurons)] * 3) for each in layers]
        learners = [
            _Learner(self, layer, state[index], classes, steady and not index)
            for index, layer in enumerate(layers)
        ]
        del state
        readout = _Readout(network, classes, each_step=self.objective.continuous and not classes)
        labelled_steps = frames.new_zeros(batch, 1)
        with torch.no_grad():
            for step in range(steps):
                targets = _targets_of(labels[step], network.readout.out_features)
                labelled_steps += _is_labelled(targets)
                taught = torch.where(labelled_steps > self.t_l, targets, math.nan)
                inputs = [frames[step]]
                for index, (layer, learner) in enumerate(zip(layers, learners, strict=True)):
                    added = (
                        layer.shortcut(layers[index - 1], inputs[-2]) if layer.residual else None
                    )
                    inputs.append(layer.pooled(learner.step(inputs[-1], added, taught)))
                readout.step(inputs[-1], inputs[0], targets)
        loss, change = readout.finish()
        change = change + sum(learner.finish() for learner in learners) / (steps * batch)
        return loss + (change - change.detach()), [learner.state for learner in learners]


class _Learner:
    """One layer, for the length of a batch."""

    def __init__(
        self, rule: Tess, layer: LIF, state: LIFState, classes: bool, steady: bool
    ) -> None:
        self.state, self._rule, self._layer, self._classes = state, rule, layer, classes
        synapses, decay = layer.synapses, Learning.lambda_pre
        self._products = [
            OuterProducts(synapses.weights(), synapses.bias, synapses.convolution, decay, steady)
        ]
        if layer.recurrent:
            self._products.append(OuterProducts(layer.recurrent.weight, decay=decay))
        self._b = layer.b_matrix[: rule.network.readout.out_features]
        self._b_products = OuterProducts(self._b) if self._b.requires_grad else None
        self._threshold = layer.per_neuron(layer.threshold)
        self._windows = torch.from_numpy(layer.geometry.b_cells + 1).to(self._b.device)  # 0: none
        self._steady = steady
        self._steady_drive: Tensor | None = None
        self._h: Tensor | None = None  # times α_post

    def step(self, x: Tensor, shortcut: Tensor | None, targets: Tensor) -> Tensor:
        """[batch, inputs] to spikes [batch, neurons]."""
        layer, inputs = self._layer, (x, self.state.spikes)
        drive = layer.synapses(x) if self._steady_drive is None else self._steady_drive
        self._steady_drive = drive if self._steady else None
        u, self.state = layer.step(drive if shortcut is None else drive + shortcut, self.state)
        psi, m = layer.spike.slopes(u, self._threshold), self._signal(self.state.spikes, targets)
        a, b = m * psi, None if self._h is None else m.mul_(self._h)
        for products, pre in zip(self._products, inputs, strict=False):
            products.add(pre, a, b)
        if alpha := self._rule.alpha_post:
            h = psi.mul_(alpha)
            self._h = h if self._h is None else h.add_(self._h, alpha=Learning.lambda_post)
        return self.state.spikes

    def finish(self) -> Tensor:
        """A scalar whose gradient is ΔW, scaled as that of the local loss would be."""
        total = torch.stack([products.finish() for products in self._products]).sum()
        of_b = self._b_products.finish() if self._b_products else 0
        return (total / math.prod(self._layer.geometry.b_pool) + of_b) * self._rule.objective.gain

    def _signal(self, spikes: Tensor, targets: Tensor) -> Tensor:
        """m, [batch, neurons]."""
        seen = self._layer.seen_by_b(spikes)
        errors = _errors(self._rule.objective.gain * (seen @ self._b.T), targets, self._classes)
        if self._b_products:
            self._b_products.add(seen, errors)
        by_window = (errors @ self._b).view(len(seen), -1, self._layer.channels)
        return functional.pad(by_window, (0, 0, 1, 0)).index_select(1, self._windows).flatten(1)


class _Readout:
    """Descends BPTT's loss, of each step's scores or of their mean over the labelled steps."""

    def __init__(self, network: SpikingNetwork, classes: bool, each_step: bool) -> None:
        self._linears = [each for each in (network.readout, network.direct) if each]
        self._products = [OuterProducts(each.weight, each.bias) for each in self._linears]
        self._classes, self._each_step = classes, each_step
        zero = network.readout.bias.new_zeros(())
        self._loss = self._judged = self._labelled_steps = self._targets = self._known = zero
        self._sums = [zero] * len(self._linears)

    def step(self, spikes: Tensor, frame: Tensor, targets: Tensor) -> None:
        inputs = [spikes, frame][: len(self._linears)]
        if self._each_step:
            self._judge(inputs, targets)
            return
        labelled = _is_labelled(targets)
        self._sums = [
            total.addcmul(x, labelled) for total, x in zip(self._sums, inputs, strict=True)
        ]
        self._labelled_steps = self._labelled_steps + labelled
        self._targets = self._targets + targets.nan_to_num()
        self._known = self._known + targets.isfinite()

    def finish(self) -> tuple[Tensor, Tensor]:
        """The loss, and a scalar that has its gradient."""
        if not self._each_step:
            means = [total / self._labelled_steps.clamp(min=1) for total in self._sums]
            self._judge(means, self._targets / self._known)
        judged = processes.all_mean(self._judged)
        change = torch.stack([products.finish() for products in self._products]).sum()
        return self._loss / judged, change / judged

    @torch.no_grad()
    def _judge(self, inputs: list[Tensor], targets: Tensor) -> None:
        scores = torch.stack([f(x) for f, x in zip(self._linears, inputs, strict=True)]).sum(0)
        if self._classes:
            losses = functional.cross_entropy(scores, targets, reduction="none")
        else:
            losses = functional.huber_loss(scores, targets, reduction="none")
        known = _is_labelled(targets)[:, 0] if self._classes else targets.isfinite()
        self._loss = self._loss + losses[known].sum()
        self._judged = self._judged + known.sum()
        for products, x in zip(self._products, inputs, strict=True):
            products.add(x, _errors(scores, targets, self._classes))


def _targets_of(labels: Tensor, outputs: int) -> Tensor:
    """y, [batch, outputs], with NaN where there is no label."""
    if labels.ndim == 2:
        return labels
    one_hot = labels[:, None] == torch.arange(outputs, device=labels.device)
    return torch.where(labels[:, None] >= 0, one_hot.float(), math.nan)


def _is_labelled(targets: Tensor) -> Tensor:
    return targets.isfinite().any(1, keepdim=True)


def _errors(scores: Tensor, targets: Tensor, classes: bool) -> Tensor:
    """f(scores) - y: the gradient of the cross entropy, or of the Huber loss."""
    errors = (scores.softmax(1) if classes else scores) - targets
    return errors.nan_to_num_(0).clamp_(-1, 1)
