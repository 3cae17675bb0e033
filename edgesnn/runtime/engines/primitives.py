"""The array operations that kernels are written in, with their NumPy bodies.

Each has a loop of the same name for Numba in `compiled/loops.py`, and both leave the number format
to `arithmetic`. Results go into `out`, and time runs down the rows.
"""

from __future__ import annotations

import functools

import numpy as np

from edgesnn.runtime.engines import filters
from edgesnn.runtime.engines.arithmetic import BY_KIND
from edgesnn.runtime.engines.jit import Value, elementwise
from edgesnn.runtime.network.records import Convolution, Layer, Matrix, Pooling, Shortcut, Synapses


@elementwise
def copy(source: Value) -> Value:
    return source


def linear(x: np.ndarray, synapses: Synapses, adding: bool, out: np.ndarray) -> None:
    """x @ weights + bias, in place of `out` or added to it."""
    a, weights = BY_KIND[out.dtype.kind], synapses.weights.values[: x.shape[1]]
    result = a.add_bias(a.matmul(x, weights), synapses.bias, synapses.weight_shift)
    out[...] = a.add(out, result) if adding else result


def matmul(x: np.ndarray, matrix: Matrix, factor: Value, out: np.ndarray) -> None:
    """factor * x @ matrix"""
    a = BY_KIND[out.dtype.kind]
    out[...] = a.saturate(a.scale(a.matmul(x, matrix.values), factor))


def integrate_and_fire(layer: Layer, state: int, frames: int) -> None:
    """Turns the synaptic input in `layer.potentials` into potentials and spikes."""
    potentials, spikes = layer.potentials, layer.spikes
    a, v = BY_KIND[potentials.dtype.kind], layer.membrane[state]
    recurrent, synaptic = layer.recurrent, layer.synaptic
    spikes[0] = o = layer.last_spikes[state]
    for t in range(frames):
        i = potentials[t]
        if recurrent is not None:
            i = a.add(i, a.add_bias(a.matmul(o, recurrent.values), 0, layer.synapses.weight_shift))
        if synaptic is not None:
            i = synaptic.current[state] = a.integrate(synaptic.current[state], synaptic.leak, i)
        potentials[t] = u = a.integrate(v, layer.leak, i)
        o = spikes[t + 1]
        o[...] = a.spike(u, layer.threshold)
        v = a.reset(u, o, layer.drop, layer.resets_to_zero)
    layer.membrane[state], layer.last_spikes[state] = v, o


def try_scatter(x: np.ndarray, synapses: Synapses, convolution: Convolution) -> bool:
    """Convolves by adding each input to the sites that see it, if that is faster."""
    return False  # with whole arrays it never is


def unfold(
    x: np.ndarray, padding: np.ndarray, convolution: Convolution, first: int, out: np.ndarray
) -> None:
    """What each site sees, from site number `first` on, counting through the frames.

    A frame's row of `padding` has the values of a padding site, and may have one more to append.
    """
    windows, channels = convolution.windows, convolution.input_channels
    frames, sites = np.divmod(np.arange(first, first + len(out)), len(windows))
    used = slice(frames[0], frames[-1] + 1)
    by_site = np.hstack([padding[used, :channels], x[used, : convolution.input_sites * channels]])
    starts = (frames - frames[0]) * (1 + convolution.input_sites) + 1  # so -1 is the padding
    patches = by_site.reshape(-1, channels).take(windows.take(sites, 0) + starts[:, None], 0)
    out[:, : windows.shape[1] * channels] = patches.reshape(len(out), -1)
    if padding.shape[1] > channels:
        out[:, -1] = padding[frames, channels]


def pool(pooling: Pooling, out: np.ndarray) -> None:
    spikes = pooling.spikes[: len(out)].reshape(len(out), -1, len(pooling.sums))
    totals = spikes.take(pooling.windows.T, 1).sum(1).reshape(len(out), -1)
    out[...] = BY_KIND[out.dtype.kind].pool(totals, pooling.windows.shape[1], pooling.by_max)


def add_shortcut(shortcut: Shortcut, out: np.ndarray) -> None:
    a, count, channels = BY_KIND[out.dtype.kind], len(out), shortcut.input_channels
    inputs = shortcut.inputs[:count].reshape(count, -1, channels).take(shortcut.sites, 1)
    by_site = out.reshape(count, len(shortcut.sites), -1)[..., :channels]
    by_site[...] = a.add(by_site, a.centre(inputs, 0))


def count_nonzero(row: np.ndarray) -> int:
    return int(np.count_nonzero(row))


def count_spikes(x: np.ndarray, counts: np.ndarray) -> None:
    """Adds the values that are not zero to a count for each column."""
    counts += np.count_nonzero(x, 0)


def trace(x: np.ndarray, decay: Value, state: np.ndarray, delayed: bool, out: np.ndarray) -> None:
    """out[t] = decay * out[t-1] + x[t], or x[t-1] if `delayed`. `state` links the calls."""
    totals = filters.decaying_sums(x, decay, state)
    out[...] = totals[:-1] if delayed else totals[1:]
    state[...] = BY_KIND[x.dtype.kind].flush_to_zero(totals[-1])


def running_mean(x: np.ndarray, mean: np.ndarray, age: int, horizon: int, out: np.ndarray) -> None:
    """The mean of `age` earlier rows and these, which is exponential after `horizon` rows."""
    if horizon == 1:
        out[...] = x
    else:
        out[...] = filters.running_means(x, mean, min(age, horizon), horizon)[1:]
        mean[...] = out[-1]


def softmax(scores: np.ndarray, classes: int) -> None:
    """In place, over the first `classes` columns. The rest become zero."""
    a = BY_KIND[scores.dtype.kind]
    used = a.widen(scores[:, :classes])
    powers = a.negative_exp(np.maximum.reduce(used, 1, keepdims=True) - used)
    scores[:, :classes] = a.divide(powers, np.add.reduce(powers, 1, keepdims=True))
    scores[:, classes:] = 0


def subtract_dots(rows: np.ndarray, vector: np.ndarray) -> None:
    """rows[:, -1] -= rows[:, :-1] @ vector"""
    a = BY_KIND[rows.dtype.kind]
    rows[:, -1] = a.subtract_dot(rows[:, -1], a.matmul(rows[:, :-1], vector))


def add_outer_products(
    pre: np.ndarray, post: np.ndarray, shifts: tuple[int, int], seed: int, synapses: Synapses
) -> None:
    """Adds preᵀ post to the weights, and its last row to the bias. `seed` rounds int8 weights."""
    a, weights, bias = BY_KIND[pre.dtype.kind], synapses.weights.values, synapses.bias
    change = a.matmul(pre.T, post)  # [fan_in + 1, channels]
    positions = _positions(*weights.shape) if shifts[0] else 0  # floats are not rounded
    weights[...] = a.update_weight(weights, change[:-1], positions, seed, shifts[0])
    bias[...] = a.update_bias(bias, change[-1], shifts[1])


@functools.cache
def _positions(rows: int, columns: int) -> np.ndarray:
    return np.arange(rows * columns, dtype=np.int64).reshape(rows, columns)


def accumulate_evidence(
    scores: np.ndarray, evidence: np.ndarray, decay: Value, bound: Value
) -> None:
    """In place: the evidence after each frame, as `edgesnn.model.Decoding` defines it."""
    a, total, floor = BY_KIND[scores.dtype.kind], evidence, -bound
    for row in scores[:, : len(evidence)]:
        row += a.scale(np.maximum(total - total[total.argmax()], floor), decay)
        total = row
    evidence[...] = total


def top_two(
    scores: np.ndarray, classes: int, unit: float, best: np.ndarray, margins: np.ndarray
) -> None:
    """Each row's best of its first `classes`, and its lead over the second, times `unit`."""
    best[...] = scores[:, :classes].argmax(1)
    ordered = np.sort(scores[:, :classes], 1)
    margins[...] = (ordered[:, -1] - ordered[:, -min(2, classes)]) * unit
