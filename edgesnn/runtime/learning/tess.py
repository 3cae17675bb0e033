"""TESS (Apolinario, Roy and Frenkel, arXiv:2502.01837): each layer learns alone, forward in time.

A layer has the input x, the potentials u and the spikes o. y is the target, f is softmax or the
identity, and B is a fixed matrix of ±1.

    Ψ(u)  = 0.3 max(0, 1 - |u - v_th|)
    h[t]  = λ_post h[t-1] + Ψ(u[t-1])
    q[t]  = λ_pre q[t-1] + x[t]
    m[t]  = Bᵀ (f(B o[t]) - y[t])
    ΔW[t] = α_pre (m ⊙ Ψ(u[t])) ⊗ q[t] + α_post (m ⊙ h[t]) ⊗ x[t]

After a block of frames, W -= η ΣΔW. Until then the sum is kept as the factors of its outer
products, ΣΔW = preᵀ post, which need far less memory than a second W.

Three additions can be switched off: x is centred on its mean, B o has a gain, and scores are
averaged over time before f. In a convolution, B sees pooled spikes, and ΔW is summed over the
sites. A readout has no spikes, so it learns by the delta rule.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple

from numpy import maximum, ndarray

from edgesnn.runtime.engines import arithmetic as a
from edgesnn.runtime.engines import primitives as p
from edgesnn.runtime.engines.jit import Constant, Value, elementwise, kernel
from edgesnn.runtime.learning.rng import random_bits
from edgesnn.runtime.network.records import Convolution, Matrix, Pooling, Synapses


class Update(NamedTuple):
    """The ΣΔW of one layer or readout, and the weights that it will change."""

    synapses: Synapses
    learning_rate: Constant  # η
    weight_shift: int  # at int8, from the binary point of ΣΔW to those of the weights and the bias
    bias_shift: int
    input_mean: Annotated[ndarray, "value[fan_in]"]
    pre: Annotated[ndarray, "value[rows, inputs + 1]"]  # the last input is the bias's constant 1
    post: Annotated[ndarray, "value[rows, neurons]"]
    mean_scores: Annotated[ndarray, "total[capacity]"]


class ExtraInputs(NamedTuple):
    """A recurrent layer also sees its own o[t-1], and a convolution sees its padding."""

    x: Annotated[ndarray, "spike[batch, extra_inputs]"]
    x_mean: Annotated[ndarray, "value[extra_inputs]"]


class SiteUpdate(NamedTuple):
    """A convolution's update is that of a dense layer, with a row for each site."""

    convolution: Convolution
    pre: Annotated[ndarray, "value[some, fan_in + 1]"]  # scratch
    post: Annotated[ndarray, "value[rows * sites, channels]"]


class TessLayer(NamedTuple):
    x: Annotated[ndarray, "spike[batch, inputs]"]
    x_mean: Annotated[ndarray, "value[inputs]"]
    extra: ExtraInputs | None
    u: Annotated[ndarray, "value[batch, neurons]"]
    v_th: Annotated[ndarray, "value[neurons]"]
    o: Annotated[ndarray, "spike[batch, b_width]"]  # as B sees it
    b_pooling: Pooling | None
    b: Matrix  # o @ b is B o
    b_transposed: Matrix  # error @ b_transposed is Bᵀ error, for each neuron
    last_h: Annotated[ndarray, "value[neurons]"]
    last_q: Annotated[ndarray, "value[inputs + extra_inputs + 1]"]
    update: Update
    by_site: SiteUpdate | None


class TessReadout(NamedTuple):
    x: Annotated[ndarray, "spike[batch, inputs]"]
    update: Update


class Tess(NamedTuple):
    layers: tuple[TessLayer, ...]  # those that learn
    readouts: tuple[TessReadout, ...]
    block: int  # frames in an update
    lambda_pre: Constant
    lambda_post: Constant
    alpha_pre: Constant
    alpha_post: Constant
    height: Constant  # of Ψ
    gain: Constant  # of B o
    smoothing: int  # frames over which scores are averaged
    softmax: bool
    error_limit: Constant
    one: Constant  # as a potential or a target
    unit_factor: Constant  # a factor of 1
    no_target: Constant
    errors: Annotated[ndarray, "total[block, capacity]"]  # scratch
    counters: Annotated[ndarray, "counters[1]"]


@elementwise
def surrogate_gradient(u: Value, v_th: Value, one: Value, height: Value) -> Value:
    """Ψ(u), which stands in for the derivative of a spike."""
    return a.scale(maximum(one - abs(a.widen(u) - v_th), one - one), height)


@kernel
def accumulate_update(tess: Tess, scores: ndarray, y: ndarray, row: int, age: int) -> None:
    """Adds ΔW of the frames that were just run to the block's sum, from its `row` on.

    `age` is the number of frames since the state was reset. A missing target teaches nothing.
    """
    count = len(y)
    causal, acausal = slice(row, row + count), slice(tess.block + row, tess.block + row + count)

    for readout in tess.readouts:  # first, as `scores` may be the scratch that the layers use
        x, error = readout.update.pre[causal], readout.update.post[causal]
        centre(readout.x[:count], readout.update.input_mean, x[:, :-1])
        p.copy(tess.one, x[:, -1])
        _error(tess, readout.update, scores, y, age, error)  # ΔW = error ⊗ x

    for layer in tess.layers:
        u, o, error = layer.u[:count], layer.o[:count], tess.errors[:count]
        psi, q = layer.update.post[causal], layer.update.pre[causal]
        h, x = layer.update.post[acausal], layer.update.pre[acausal]
        centre(layer.x[:count], layer.x_mean, x[:, : len(layer.x_mean)])
        if layer.extra is not None:
            centre(layer.extra.x[:count], layer.extra.x_mean, x[:, len(layer.x_mean) : -1])
        p.copy(tess.one, x[:, -1])
        if layer.b_pooling is not None:
            p.pool(layer.b_pooling, o)

        # Ψ(u[t])
        surrogate_gradient(u, layer.v_th, tess.one, tess.height, psi)
        # h[t] = λ_post h[t-1] + Ψ(u[t-1])
        p.trace(psi, tess.lambda_post, layer.last_h, True, h)
        # q[t] = λ_pre q[t-1] + x[t]
        p.trace(x, tess.lambda_pre, layer.last_q, False, q)
        # m[t] = Bᵀ (f(B o[t]) - y[t]), in the memory of u, which is no longer needed
        m = u
        p.matmul(o, layer.b, tess.gain, error)
        _error(tess, layer.update, error, y, age, error)
        p.matmul(error, layer.b_transposed, tess.unit_factor, m)
        # ΔW[t] = α_pre (m ⊙ Ψ) ⊗ q + α_post (m ⊙ h) ⊗ x. The rows of q and x are in place.
        modulate(tess.alpha_pre, m, psi)
        modulate(tess.alpha_post, m, h)


@kernel
def _error(tess: Tess, update: Update, scores: ndarray, y: ndarray, age: int, out: ndarray) -> None:
    """f(scores) - y"""
    p.running_mean(scores, update.mean_scores, age, tess.smoothing, out)
    if tess.softmax:
        p.softmax(out, tess.counters[0]["outputs"])
    subtract_target(y, tess.error_limit, out)


@kernel
def apply_updates(tess: Tess, numerator: int, denominator: int) -> None:
    """W -= η ΣΔW, with that fraction of each learning rate η."""
    for layer in tess.layers:
        update, by_site = layer.update, layer.by_site
        if by_site is None:
            sgd_step(update, update.pre, update.post, numerator, denominator, tess.counters)
            continue
        for first in range(0, len(by_site.post), len(by_site.pre)):
            post = by_site.post[first : first + len(by_site.pre)]
            pre, padding = by_site.pre[: len(post)], update.pre[:, len(layer.x_mean) :]
            p.unfold(update.pre, padding, by_site.convolution, first, pre)
            sgd_step(update, pre, post, numerator, denominator, tess.counters)
    for readout in tess.readouts:
        update = readout.update
        sgd_step(update, update.pre, update.post, numerator, denominator, tess.counters)


@kernel
def sgd_step(
    update: Update, pre: ndarray, post: ndarray, numerator: int, denominator: int, counters: ndarray
) -> None:
    """W -= η preᵀ post, and the sum starts again from zero."""
    # With x centred on c, this is the update of a layer W (x - c) + b. The bias takes up the
    # change in -W c, so that the forward pass keeps its sparse, uncentred input.
    p.subtract_dots(pre, update.input_mean)
    rate = a.scale_by_ratio(update.learning_rate, numerator, denominator)
    scale_by_learning_rate(rate, len(post), post)
    shifts = (update.weight_shift, update.bias_shift)
    p.add_outer_products(pre, post, shifts, random_bits(counters), update.synapses)
    p.copy(0, pre[:, -1])
    p.copy(0, post)


@kernel
def reset_traces(tess: Tess) -> None:
    for layer in tess.layers:
        p.copy(0, layer.last_h)
        p.copy(0, layer.last_q)
        p.copy(0, layer.update.mean_scores)
    for readout in tess.readouts:
        p.copy(0, readout.update.mean_scores)


@elementwise
def modulate(alpha: Value, m: Value, factor: Value) -> Value:
    return a.multiply(factor, a.widen(m) * alpha)


centre = elementwise(a.centre)
subtract_target = elementwise(a.subtract_target)
scale_by_learning_rate = elementwise(a.scale_by_learning_rate)
