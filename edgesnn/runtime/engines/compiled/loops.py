"""The primitives as plain loops. `primitives.py` says what each one does.

Inner loops run along contiguous rows, so that they compile to vector instructions.
"""

from __future__ import annotations

import numpy as np

from edgesnn.runtime.engines import arithmetic as a
from edgesnn.runtime.engines.compiled.convolutions import copy_channels, scatter, sum_sites
from edgesnn.runtime.engines.compiled.products import add_outer, add_rows, multiply
from edgesnn.runtime.engines.compiled.tables import try_multiply
from edgesnn.runtime.engines.jit import Value, by_format, inlined
from edgesnn.runtime.network.records import Convolution, Layer, Matrix, Pooling, Shortcut, Synapses


@inlined
def _add_bias(sums: np.ndarray, synapses: Synapses, adding: bool, out: np.ndarray) -> None:
    for t in range(len(out)):
        for j in range(len(synapses.bias)):
            result = a.add_bias(sums[t, j], synapses.bias[j], synapses.weight_shift)
            out[t, j] = a.add(out[t, j], result) if adding else result


def linear(x: np.ndarray, synapses: Synapses, adding: bool, out: np.ndarray) -> None:
    weights, sums = synapses.weights, synapses.weights.sums
    for first in range(0, len(x), len(sums)):
        rows = x[first : first + len(sums)]
        if weights.tables is None or not try_multiply(rows, weights, weights.tables):
            multiply(rows, weights)
        _add_bias(sums, synapses, adding, out[first : first + len(sums)])


def matmul(x: np.ndarray, matrix: Matrix, factor: Value, out: np.ndarray) -> None:
    for t in range(len(x)):
        multiply(x[t : t + 1], matrix)
        for j in range(out.shape[1]):
            out[t, j] = a.saturate(a.scale(matrix.sums[0, j], factor))


def integrate_and_fire(layer: Layer, state: int, frames: int) -> None:
    v, recurrent, synaptic = layer.membrane[state], layer.recurrent, layer.synaptic
    for j in range(len(v) if recurrent is not None else 0):
        layer.spikes[0, j] = layer.last_spikes[state, j]
    for t in range(frames):
        i, o = layer.potentials[t], layer.spikes[t + 1]
        if recurrent is not None:
            multiply(layer.spikes[t : t + 1], recurrent)
            for j in range(len(v)):
                own = a.add_bias(recurrent.sums[0, j], False, layer.synapses.weight_shift)
                i[j] = a.add(i[j], own)
        if synaptic is not None:
            current = synaptic.current[state]
            for j in range(len(v)):
                i[j] = current[j] = a.flush_to_zero(a.integrate(current[j], synaptic.leak[j], i[j]))
        for j in range(len(v)):
            u = a.integrate(v[j], layer.leak[j], i[j])
            spike = a.spike(u, layer.threshold[j])
            after = a.reset(u, spike, layer.drop[j], layer.resets_to_zero)
            v[j], i[j], o[j] = a.flush_to_zero(after), u, spike
    for j in range(len(v)):
        layer.last_spikes[state, j] = layer.spikes[frames, j]


def try_scatter(x: np.ndarray, synapses: Synapses, convolution: Convolution) -> bool:
    if convolution.scatter is None:
        return False
    sites = len(convolution.windows)
    sums = synapses.weights.sums[: sites + 1]
    for t in range(len(x)):
        scatter(x[t], convolution.scatter, convolution.input_channels, synapses.weights, sums)
        _add_bias(sums, synapses, False, convolution.potentials[t * sites : (t + 1) * sites])
    return True


def unfold(
    x: np.ndarray, padding: np.ndarray, convolution: Convolution, first: int, out: np.ndarray
) -> None:
    windows, channels = convolution.windows, convolution.input_channels
    t, site = divmod(first, len(windows))
    for n in range(len(out)):
        for tap, source in enumerate(windows[site]):
            if source >= 0:
                copy_channels(x[t], source * channels, out[n], tap * channels, channels)
            else:
                copy_channels(padding[t], 0, out[n], tap * channels, channels)
        if padding.shape[1] > channels:
            out[n, -1] = padding[t, channels]
        t, site = (t, site + 1) if site + 1 < len(windows) else (t + 1, 0)


def pool(pooling: Pooling, out: np.ndarray) -> None:
    windows, sums = pooling.windows, pooling.sums
    for t in range(len(out)):
        for site in range(len(windows)):
            sum_sites(pooling.spikes[t], windows[site], sums)
            pooled = out[t, site * len(sums) :]
            for c in range(len(sums)):
                pooled[c] = a.pool(sums[c], windows.shape[1], pooling.by_max)


def add_shortcut(shortcut: Shortcut, out: np.ndarray) -> None:
    sites, channels = shortcut.sites, out.shape[1] // len(shortcut.sites)
    for t in range(len(out)):
        for site in range(len(sites)):
            u = out[t, site * channels :]
            x = shortcut.inputs[t, sites[site] * shortcut.input_channels :]
            for c in range(shortcut.input_channels):
                u[c] = a.add(u[c], a.centre(x[c], False))


def count_nonzero(row: np.ndarray) -> int:
    count = 0
    for value in row:
        count += value != 0
    return count


def count_spikes(x: np.ndarray, counts: np.ndarray) -> None:
    for t in range(len(x)):
        for j in range(len(counts)):
            counts[j] += x[t, j] != 0


def trace(x: np.ndarray, decay: Value, state: np.ndarray, delayed: bool, out: np.ndarray) -> None:
    for t in range(len(x)):
        for j in range(len(state)):
            before = state[j]
            total = a.flush_to_zero(a.saturate_trace(a.integrate(before, decay, x[t, j])))
            state[j], out[t, j] = total, before if delayed else total


def running_mean(x: np.ndarray, mean: np.ndarray, age: int, horizon: int, out: np.ndarray) -> None:
    for t in range(len(x)):
        for c in range(len(mean)):
            mean[c] += a.scale_by_ratio(x[t, c] - mean[c], 1, min(age + t + 1, horizon))
            out[t, c] = mean[c] if horizon > 1 else x[t, c]


def softmax(scores: np.ndarray, classes: int) -> None:
    for row in scores:
        best = a.widen(row[0])
        for c in range(classes):
            best = max(best, row[c])
        total = best - best
        for c in range(classes):
            row[c] = a.negative_exp(best - row[c])
            total += row[c]
        for c in range(len(row)):
            row[c] = a.divide(row[c], total) if c < classes else 0


def subtract_dots(rows: np.ndarray, vector: np.ndarray) -> None:
    for row in rows:
        dot = a.widen(row[0]) - row[0]
        for j in range(len(vector)):
            dot += vector[j] * row[j]
        row[-1] = a.subtract_dot(row[-1], dot)


def _add_to_floats(pre: np.ndarray, post: np.ndarray, shift: int, seed: int, to: Matrix) -> None:
    fours = len(to.values) - len(to.values) % 4
    add_outer(pre, post, to.values[:fours])
    for i in range(fours, len(to.values)):
        add_rows(pre[:, i], post, to.events[: len(post)], False, to.values[i])


def _add_to_integers(pre: np.ndarray, post: np.ndarray, shift: int, seed: int, to: Matrix) -> None:
    change = to.sums[0]
    for i, row in enumerate(to.values):
        add_rows(pre[:, i], post, to.events[: len(post)], True, change)
        for j in range(len(row)):
            row[j] = a.update_weight(row[j], change[j], i * len(row) + j, seed, shift)


_add_to_weights = by_format(_add_to_floats, _add_to_integers)


def add_outer_products(
    pre: np.ndarray, post: np.ndarray, shifts: tuple[int, int], seed: int, synapses: Synapses
) -> None:
    weights, bias, change = synapses.weights, synapses.bias, synapses.weights.sums[0]
    for row in range(len(post)):
        weights.events[row] = row
    _add_to_weights(pre, post, shifts[0], seed, weights)
    add_rows(pre[:, -1], post, weights.events[: len(post)], True, change)
    for j in range(len(bias)):
        bias[j] = a.update_bias(bias[j], change[j], shifts[1])


def accumulate_evidence(
    scores: np.ndarray, evidence: np.ndarray, decay: Value, bound: Value
) -> None:
    for t in range(len(scores)):
        best = evidence[0]
        for c in range(len(evidence)):
            best = max(best, evidence[c])
        for c in range(len(evidence)):
            evidence[c] = a.scale(max(evidence[c] - best, -bound), decay) + scores[t, c]
            scores[t, c] = evidence[c]


def top_two(
    scores: np.ndarray, classes: int, unit: float, best: np.ndarray, margins: np.ndarray
) -> None:
    for t in range(len(scores)):
        winner, first, second = 0, scores[t, 0], min(scores[t, 0], scores[t, classes - 1])
        for c in range(1, classes):
            score = scores[t, c]
            winner = c if score > first else winner
            first, second = max(first, score), max(second, min(first, score))
        best[t], margins[t] = winner, (first - second) * unit
