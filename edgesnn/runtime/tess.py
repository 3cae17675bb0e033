"""The forward pass and the TESS rule, for a block of frames.

    h[t] = λ_post h[t-1] + Ψ(u[t-1])
    q[t] = λ_pre q[t-1] + x[t]
    m[t] = Bᵀ (f(gain B o[t]) - y[t])
    ΔW[t] = α_pre (m ⊙ Ψ(u[t])) ⊗ q[t] + α_post (m ⊙ h[t]) ⊗ x[t]

Each layer needs only its own input, potentials and spikes, and the target. The readout learns by
the delta rule. Scores may be averaged over time before f, and x may be centred. In a convolution,
B sees pooled spikes, and ΔW is summed over the sites.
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
    x = before = net.frames[:count]
    for layer in net.layers:
        grid = layer.grid
        if len(grid.windows):
            _convolve(x, layer)
        else:
            p.project(x, layer.synapses, False, layer.potentials[:count])
        if len(grid.shortcut_sites):
            p.add_shortcut(before, layer)
        p.scan(layer, lane, count)
        if len(grid.pool_windows):
            p.pool(layer, grid.pool_windows, grid.pools_by_max, count, layer.outputs)
        before, x = x, layer.outputs[:count]
    p.project(x, net.readout, False, scores)
    if len(net.direct.weights):
        p.project(net.frames[:count], net.direct, True, scores)


@kernel
def _convolve(x: np.ndarray, layer: Neurons) -> None:
    """A convolution is a dense layer on what each site sees."""
    if p.try_scatter(x, layer):
        return
    grid = layer.grid
    sites = len(x) * len(grid.windows)
    for first in range(0, sites, len(grid.patches)):
        patches = grid.patches[: sites - first]
        p.unfold(x, grid.blank, layer, first, patches)
        p.project(patches, layer.synapses, False, grid.drives[first : first + len(patches)])


@kernel
def gather(net: Net, scores: np.ndarray, targets: np.ndarray, row: int, age: int) -> None:
    """Adds the frames just run to the waiting update, from its `row` on.

    `age` is the number of frames since the state was reset. A missing target teaches nothing.
    """
    rule, count = net.rule, len(targets)
    x = net.frames[:count]
    # The readouts come first, as `scores` may be the scratch that the layers use.
    _gather_readout(rule, net.readout, net.layers[-1].outputs[:count], scores, targets, row, age)
    if len(net.direct.weights):
        _gather_readout(rule, net.direct, x, scores, targets, row, age)
    for layer in net.layers:
        if layer.synapses.step:
            _gather_layer(rule, layer, x, targets, row, age)
        x = layer.outputs[:count]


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

    p.centre(x, layer.input_centre, inputs, 0)
    if len(layer.edge_centre):  # recurrent weights see o[t-1], and a kernel sees its padding
        edge = layer.spikes if len(layer.recurrent) else layer.grid.blank
        p.centre(edge[:count], layer.edge_centre, inputs, layer.inputs)
    p.fill(inputs[:, -1], rule.one)
    p.trace(inputs, rule.lambda_pre, layer.pre_trace, False, q)
    p.sensitivity(layer.potentials[:count], layer.threshold, psi)
    p.trace(psi, rule.lambda_post, layer.post_trace, True, h)

    errors = rule.errors[:count]
    if len(layer.grid.b_windows):
        p.pool(layer, layer.grid.b_windows, False, count, layer.b_inputs)
    p.local_scores(layer.b_inputs[:count], layer, rule.gain, errors)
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
        if len(layer.grid.windows):
            _update_kernel(layer, net.counters, part, whole)
        else:
            _update(
                layer.synapses, layer.synapses.pre, layer.synapses.post, net.counters, part, whole
            )
    for readout in (net.readout, net.direct):
        if len(readout.weights):
            _update(readout, readout.pre, readout.post, net.counters, part, whole)


@kernel
def _update_kernel(layer: Neurons, counters: np.ndarray, part: int, whole: int) -> None:
    synapses, grid = layer.synapses, layer.grid
    for first in range(0, len(grid.post) if synapses.step else 0, len(grid.pre_patches)):
        post = grid.post[first : first + len(grid.pre_patches)]
        pre = grid.pre_patches[: len(post)]
        p.unfold(synapses.pre, synapses.pre[:, layer.inputs :], layer, first, pre)
        _update(synapses, pre, post, counters, part, whole)


@kernel
def _update(
    synapses: Synapses,
    pre: np.ndarray,
    post: np.ndarray,
    counters: np.ndarray,
    part: int,
    whole: int,
) -> None:
    if synapses.step:
        rate = arithmetic.scaled(synapses.step, arithmetic.fraction(synapses.step, part, whole))
        p.descend(synapses, pre, post, rate, random_bits(counters))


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
