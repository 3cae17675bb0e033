"""The forward pass and the TESS rule, for a block of frames.

    h[t] = λ_post h[t-1] + Ψ(u[t-1])
    q[t] = λ_pre q[t-1] + x[t]
    m[t] = Bᵀ (f(gain B o[t]) - y[t])
    ΔW[t] = α_pre (m ⊙ Ψ(u[t])) ⊗ q[t] + α_post (m ⊙ h[t]) ⊗ x[t]

Each layer needs only its own input, potentials and spikes, and the target. The readout learns by
the delta rule. Scores may be averaged over time before f, and x may be centred.
"""

from __future__ import annotations

import numpy as np

from edgesnn.runtime import arithmetic
from edgesnn.runtime import primitives as p
from edgesnn.runtime.chance import random_bits
from edgesnn.runtime.marking import kernel
from edgesnn.runtime.views import Net, Neurons, Rule, Synapses


@kernel
def forward(net: Net, lane: int, count: int, scores: np.ndarray) -> None:
    """Runs the first `count` rows of `net.frames` through every layer."""
    x = net.frames[:count]
    for layer in net.layers:
        p.project(x, layer.synapses, False, layer.potentials[:count])
        p.scan(layer, lane, count)
        x = layer.spikes[1 : count + 1]
    p.project(x, net.readout, False, scores)
    if len(net.direct.weights):
        p.project(net.frames[:count], net.direct, True, scores)


@kernel
def gather(net: Net, scores: np.ndarray, targets: np.ndarray, row: int, age: int) -> None:
    """Adds the frames just run to the waiting update, from its `row` on.

    `age` is the number of frames since the state was reset. A missing target teaches nothing.
    """
    rule, count = net.rule, len(targets)
    x, last_spikes = net.frames[:count], net.layers[-1].spikes[1 : count + 1]
    # The readouts come first, as `scores` may be the scratch that the layers use.
    _gather_readout(rule, net.readout, last_spikes, scores, targets, row, age)
    if len(net.direct.weights):
        _gather_readout(rule, net.direct, x, scores, targets, row, age)
    for layer in net.layers:
        if layer.synapses.step:
            _gather_layer(rule, layer, x, targets, row, age)
        x = layer.spikes[1 : count + 1]


@kernel
def _gather_readout(
    rule: Rule,
    synapses: Synapses,
    x: np.ndarray,
    scores: np.ndarray,
    targets: np.ndarray,
    row: int,
    age: int,
) -> None:
    inputs = synapses.pre[row : row + len(x)]
    p.centre(x, synapses.centre, inputs, 0)
    p.fill(inputs[:, -1], rule.one)
    _errors(rule, synapses, scores, targets, age, synapses.post[row : row + len(x)])


@kernel
def _gather_layer(
    rule: Rule, layer: Neurons, x: np.ndarray, targets: np.ndarray, row: int, age: int
) -> None:
    synapses, count = layer.synapses, len(x)
    second = rule.block + row  # the α_post term has the second half of the rows
    q, inputs = synapses.pre[row : row + count], synapses.pre[second : second + count]
    psi, h = synapses.post[row : row + count], synapses.post[second : second + count]

    p.centre(x, synapses.centre[: layer.inputs], inputs, 0)
    if len(synapses.centre) > layer.inputs:  # recurrent weights see o[t-1]
        p.centre(layer.spikes[:count], synapses.centre[layer.inputs :], inputs, layer.inputs)
    p.fill(inputs[:, -1], rule.one)
    p.trace(inputs, rule.lambda_pre, layer.pre_trace, False, q)
    p.sensitivity(layer.potentials[:count], layer.threshold, psi)
    p.trace(psi, rule.lambda_post, layer.post_trace, True, h)

    errors = rule.errors[:count]
    p.local_scores(layer.spikes[1 : count + 1], layer.b_matrix, rule.gain, errors)
    _errors(rule, synapses, errors, targets, age, errors)
    p.modulate(errors, layer, rule, psi, h)


@kernel
def _errors(
    rule: Rule,
    synapses: Synapses,
    scores: np.ndarray,
    targets: np.ndarray,
    age: int,
    out: np.ndarray,
) -> None:
    p.smooth(scores, synapses.mean_scores, age, rule.smoothing, out)
    p.to_errors(out, targets, rule)


@kernel
def update(net: Net, part: int, whole: int) -> None:
    """W -= part / whole * η * ΣΔW, in place."""
    for layer in net.layers:
        _update(layer.synapses, net.tally, part, whole)
    _update(net.readout, net.tally, part, whole)
    if len(net.direct.weights):
        _update(net.direct, net.tally, part, whole)


@kernel
def _update(synapses: Synapses, tally: np.ndarray, part: int, whole: int) -> None:
    if synapses.step:
        rate = arithmetic.scaled(synapses.step, arithmetic.fraction(synapses.step, part, whole))
        p.descend(synapses, rate, random_bits(tally))


@kernel
def rest(net: Net, lane: int) -> None:
    """Returns a lane's neurons, and the traces, to zero."""
    for layer in net.layers:
        for values in (
            layer.membrane[lane],
            layer.current[lane],
            layer.pre_trace,
            layer.post_trace,
        ):
            p.fill(values, 0)
        p.fill(layer.last_spikes[lane], 0)
        p.fill(layer.synapses.mean_scores, 0)
    p.fill(net.readout.mean_scores, 0)
    p.fill(net.direct.mean_scores, 0)
