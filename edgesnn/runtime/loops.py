"""The primitives as plain loops, for Numba. `primitives.py` says what each one does.

Inner loops run along contiguous rows, so that they compile to vector instructions.
"""

from __future__ import annotations

import numpy as np

from edgesnn.model import FRAME_STEP
from edgesnn.runtime.marking import kernel
from edgesnn.runtime.neuron import after_reset, fires, integrate, surrogate
from edgesnn.runtime.primitives import ERROR_LIMIT, TINY
from edgesnn.runtime.views import Neurons, Scalar, Synapses

_ZERO, _ONE, _STEP = np.float32(0), np.float32(1), np.float32(FRAME_STEP)
_INT8_LIMIT = np.float32(127)


@kernel
def _add_rows(
    factors: np.ndarray, scale: Scalar, matrix: np.ndarray, events: np.ndarray, out: np.ndarray
) -> None:
    """out += scale * factors @ matrix, touching only the rows whose factor is not zero."""
    count = 0
    for i in range(len(factors)):  # without a branch, which spikes would mispredict
        events[count] = i
        count += factors[i] != 0
    fours = count - count % 4  # four rows share one load and store of `out`
    for k in range(0, fours, 4):
        a, b, c, d = events[k], events[k + 1], events[k + 2], events[k + 3]
        fa, fb = scale * factors[a], scale * factors[b]
        fc, fd = scale * factors[c], scale * factors[d]
        for j in range(len(out)):
            out[j] += fa * matrix[a, j] + fb * matrix[b, j] + fc * matrix[c, j] + fd * matrix[d, j]
    for k in range(fours, count):
        a = events[k]
        fa = scale * factors[a]
        for j in range(len(out)):
            out[j] += fa * matrix[a, j]


@kernel
def _dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = _ZERO
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@kernel
def _flushed(value: np.float32) -> np.float32:
    return value if abs(value) > TINY else _ZERO


def fill(out: np.ndarray, value: float) -> None:
    for j in range(len(out)):
        out[j] = value


def copy(source: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] = source[j]


def subtract(rows: np.ndarray, vector: np.ndarray, out: np.ndarray, column: int) -> None:
    for t in range(len(rows)):
        part = out[t, column:]
        for j in range(len(vector)):
            part[j] = rows[t, j] - vector[j]


def project(x: np.ndarray, synapses: Synapses, out: np.ndarray) -> None:
    for t in range(len(x)):
        for j in range(out.shape[1]):
            out[t, j] = synapses.bias[j]
        _add_rows(x[t], _ONE, synapses.weights, synapses.events, out[t])


def scan(layer: Neurons, lane: int, frames: int) -> None:
    membrane, current = layer.membrane[lane], layer.current[lane]
    recurrent, threshold = layer.synapses.weights[layer.inputs :], layer.threshold
    for j in range(len(membrane)):
        layer.spikes[0, j] = layer.last_spikes[lane, j]
    for t in range(frames):
        potentials, spikes = layer.potentials[t], layer.spikes[t + 1]
        if len(recurrent):
            _add_rows(layer.spikes[t], _ONE, recurrent, layer.synapses.events, potentials)
        for j in range(len(current)):
            current[j] = _flushed(integrate(current[j], layer.current_leak[j], potentials[j]))
            potentials[j] = current[j]
        for j in range(len(membrane)):
            potential = integrate(membrane[j], layer.leak[j], potentials[j])
            spike = np.float32(fires(potential, threshold[j]))
            membrane[j] = _flushed(
                after_reset(potential, spike, threshold[j], layer.resets_to_zero)
            )
            potentials[j], spikes[j] = potential, spike
    for j in range(len(membrane)):
        layer.last_spikes[lane, j] = layer.spikes[frames, j]


def sensitivity(potentials: np.ndarray, threshold: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(out)):
        for j in range(len(threshold)):
            out[t, j] = surrogate(potentials[t, j], threshold[j])


def trace(x: np.ndarray, decay: float, state: np.ndarray, delayed: bool, out: np.ndarray) -> None:
    for t in range(len(x)):
        for j in range(len(state)):
            before = state[j]
            total = _flushed(integrate(before, decay, x[t, j]))
            state[j], out[t, j] = total, before if delayed else total


def local_scores(spikes: np.ndarray, b_matrix: np.ndarray, gain: float, out: np.ndarray) -> None:
    for t in range(len(spikes)):
        for c in range(len(b_matrix)):
            out[t, c] = gain * _dot(spikes[t], b_matrix[c])


def smooth(scores: np.ndarray, mean: np.ndarray, age: int, horizon: int, out: np.ndarray) -> None:
    for t in range(len(scores)):
        share = np.float32(1 / min(age + t + 1, horizon))
        for c in range(len(mean)):
            mean[c] += (scores[t, c] - mean[c]) * share
            out[t, c] = mean[c]


def to_errors(scores: np.ndarray, targets: np.ndarray, outputs: int, softmax: bool) -> None:
    for t in range(len(scores)):
        row, total = scores[t], _ONE
        if softmax:
            best, total = row[0], _ZERO
            for c in range(outputs):
                best = max(best, row[c])
            for c in range(outputs):
                row[c] = _flushed(np.exp(row[c] - best))
                total += row[c]
        for c in range(len(row)):
            known = c < outputs and not np.isnan(targets[t, c])
            error = row[c] / total - targets[t, c] if known else _ZERO
            row[c] = min(max(error, -ERROR_LIMIT), ERROR_LIMIT)


def modulate(
    errors: np.ndarray,
    b_matrix: np.ndarray,
    causal: np.ndarray,
    alpha_pre: float,
    acausal: np.ndarray,
    alpha_post: float,
    events: np.ndarray,
    signal: np.ndarray,
) -> None:
    for t in range(len(errors)):
        for j in range(len(signal)):
            signal[j] = 0
        _add_rows(errors[t], _ONE, b_matrix, events, signal)
        for j in range(len(signal)):
            causal[t, j] *= signal[j] * alpha_pre
            acausal[t, j] *= signal[j] * alpha_post


def descend(synapses: Synapses, step: float) -> None:
    pre, post, fan_in = synapses.pre, synapses.post, len(synapses.weights)
    for row in range(len(pre)):
        pre[row, fan_in] -= _dot(synapses.centre, pre[row])
    for i in range(fan_in + 1):
        out = synapses.weights[i] if i < fan_in else synapses.bias
        _add_rows(pre[:, i], np.float32(-step), post, synapses.events, out)
    for row in range(len(post)):
        for j in range(post.shape[1]):
            post[row, j] = 0


def remember(frames: np.ndarray, history: np.ndarray, clock: int) -> None:
    for t in range(len(frames)):
        row = history[(clock + t) % len(history)]
        for j in range(len(row)):
            row[j] = np.int32(min(max(np.rint(frames[t, j] / _STEP), -_INT8_LIMIT), _INT8_LIMIT))


def shake(noise: np.ndarray, jitter: np.ndarray, strength: float, out: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] = noise[j] * (jitter[j] * np.float32(strength))


def unpack(example: np.ndarray, first: int, steps: int, shift: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(out)):
        row = example[(first + t) * len(example) // steps]
        for j in range(len(shift)):
            out[t, j] = np.float32(row[j]) * _STEP + shift[j]


def weigh(
    scores: np.ndarray, evidence: np.ndarray, decay: float, bound: float, out: np.ndarray
) -> None:
    for t in range(len(scores)):
        best = evidence[0]
        for c in range(len(evidence)):
            best = max(best, evidence[c])
        for c in range(len(evidence)):
            lag = max(evidence[c] - best, -bound)
            out[t, c] = evidence[c] = integrate(lag, decay, scores[t, c])


def rank(evidence: np.ndarray, winners: np.ndarray, margins: np.ndarray) -> None:
    for t in range(len(evidence)):
        winner, best, second = 0, evidence[t, 0], np.float32(-np.inf)
        for c in range(1, evidence.shape[1]):
            value = evidence[t, c]
            winner = c if value > best else winner
            best, second = max(best, value), max(second, min(best, value))
        winners[t], margins[t] = winner, best - second
