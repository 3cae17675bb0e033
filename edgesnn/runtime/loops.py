"""The primitives as plain loops, for Numba. `primitives.py` says what each one does.

Inner loops run along contiguous rows, so that they compile to vector instructions.
"""

from __future__ import annotations

import numpy as np

from edgesnn.runtime import arithmetic as a
from edgesnn.runtime.marking import by_format, kernel
from edgesnn.runtime.views import Neurons, Rule, Synapses, Value


@kernel
def _add_rows(factors: np.ndarray, matrix: np.ndarray, events: np.ndarray, out: np.ndarray) -> None:
    """out += factors @ matrix, touching only the rows whose factor is not zero."""
    count = 0
    for i in range(len(factors)):  # without a branch, which spikes would mispredict
        events[count] = i
        count += factors[i] != 0
    fours = count - count % 4  # four rows share one load and store of `out`
    for k in range(0, fours, 4):
        p, q, r, s = events[k], events[k + 1], events[k + 2], events[k + 3]
        fp, fq, fr, fs = factors[p], factors[q], factors[r], factors[s]
        for j in range(len(out)):
            out[j] += fp * matrix[p, j] + fq * matrix[q, j] + fr * matrix[r, j] + fs * matrix[s, j]
    for k in range(fours, count):
        p, fp = events[k], factors[events[k]]
        for j in range(len(out)):
            out[j] += fp * matrix[p, j]


@kernel
def _multiply(factors: np.ndarray, matrix: np.ndarray, events: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] = 0
    _add_rows(factors, matrix, events, out)


@kernel
def _dot(x: np.ndarray, y: np.ndarray) -> Value:
    total = a.wide(x[0]) - x[0]
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


def fill(out: np.ndarray, value: Value) -> None:
    for j in range(len(out)):
        out[j] = value


def copy(source: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] = source[j]


def admit(frames: np.ndarray, offset: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(frames)):
        for j in range(len(offset)):
            out[t, j] = a.as_input(out[t, j], frames[t, j] - offset[j])


def project(x: np.ndarray, synapses: Synapses, adding: bool, out: np.ndarray) -> None:
    sums = synapses.sums
    for t in range(len(x)):
        _multiply(x[t], synapses.weights, synapses.events, sums)
        for j in range(len(sums)):
            drive = a.drive(sums[j], synapses.bias[j], synapses.weight_shift)
            out[t, j] = a.added(out[t, j], drive) if adding else drive


def scan(layer: Neurons, lane: int, frames: int) -> None:
    membrane, current, synapses = layer.membrane[lane], layer.current[lane], layer.synapses
    recurrent, threshold, sums = synapses.weights[layer.inputs :], layer.threshold, synapses.sums
    for j in range(len(membrane)):
        layer.spikes[0, j] = layer.last_spikes[lane, j]
    for t in range(frames):
        drives, spikes = layer.potentials[t], layer.spikes[t + 1]
        if len(recurrent):
            _multiply(layer.spikes[t], recurrent, synapses.events, sums)
            for j in range(len(sums)):
                drives[j] = a.added(drives[j], a.drive(sums[j], False, synapses.weight_shift))
        for j in range(len(current)):
            current[j] = a.flushed(a.integrate(current[j], layer.current_leak[j], drives[j]))
            drives[j] = current[j]
        for j in range(len(membrane)):
            potential = a.integrate(membrane[j], layer.leak[j], drives[j])
            spike = a.spike(potential, threshold[j])
            after = a.after_reset(potential, spike, threshold[j], layer.resets_to_zero)
            membrane[j], drives[j], spikes[j] = a.flushed(after), potential, spike
    for j in range(len(membrane)):
        layer.last_spikes[lane, j] = layer.spikes[frames, j]


def centre(x: np.ndarray, centres: np.ndarray, out: np.ndarray, column: int) -> None:
    for t in range(len(x)):
        part = out[t, column:]
        for j in range(len(centres)):
            part[j] = a.centred(x[t, j], centres[j])


def sensitivity(potentials: np.ndarray, threshold: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(out)):
        for j in range(len(threshold)):
            out[t, j] = a.surrogate(potentials[t, j], threshold[j])


def trace(x: np.ndarray, decay: Value, state: np.ndarray, delayed: bool, out: np.ndarray) -> None:
    for t in range(len(x)):
        for j in range(len(state)):
            before = state[j]
            total = a.flushed(a.bounded(a.integrate(before, decay, x[t, j])))
            state[j], out[t, j] = total, before if delayed else total


def local_scores(spikes: np.ndarray, b_matrix: np.ndarray, gain: Value, out: np.ndarray) -> None:
    for t in range(len(spikes)):
        for c in range(len(b_matrix)):
            out[t, c] = a.added(a.scaled(_dot(spikes[t], b_matrix[c]), gain), False)


def smooth(scores: np.ndarray, mean: np.ndarray, age: int, horizon: int, out: np.ndarray) -> None:
    for t in range(len(scores)):
        weight = a.fraction(mean[0], 1, min(age + t + 1, horizon))
        for c in range(len(mean)):
            mean[c] += a.scaled(scores[t, c] - mean[c], weight)
            out[t, c] = mean[c] if horizon > 1 else scores[t, c]


def to_errors(scores: np.ndarray, targets: np.ndarray, rule: Rule) -> None:
    outputs = rule.outputs
    for t in range(len(scores)):
        row = scores[t]
        if rule.softmax:
            best = a.wide(row[0])
            for c in range(outputs):
                best = max(best, row[c])
            total = best - best
            for c in range(outputs):
                row[c] = a.falloff(best - row[c])
                total += row[c]
            for c in range(outputs):
                row[c] = a.share(row[c], total)
        for c in range(len(row)):
            known = c < outputs and not a.is_missing(targets[t, c])
            row[c] = a.error(row[c], targets[t, c], rule.error_limit) if known else 0


def modulate(
    errors: np.ndarray, layer: Neurons, rule: Rule, causal: np.ndarray, acausal: np.ndarray
) -> None:
    signal = layer.synapses.sums
    for t in range(len(errors)):
        _multiply(errors[t], layer.b_matrix, layer.synapses.events, signal)
        for j in range(len(signal)):
            causal[t, j] = a.modulated(causal[t, j], signal[j], rule.alpha_pre)
            acausal[t, j] = a.modulated(acausal[t, j], signal[j], rule.alpha_post)


def _move_in_place(row: np.ndarray, i: int, synapses: Synapses, seed: int) -> None:
    _add_rows(synapses.pre[:, i], synapses.post, synapses.events, row)


def _move_by_rounding(row: np.ndarray, i: int, synapses: Synapses, seed: int) -> None:
    change = synapses.sums
    _multiply(synapses.pre[:, i], synapses.post, synapses.events, change)
    for j in range(len(row)):
        row[j] = a.moved(row[j], change[j], i * len(row) + j, seed, synapses.step_shift)


_move = by_format(_move_in_place, _move_by_rounding)


def descend(synapses: Synapses, rate: Value, seed: int) -> None:
    pre, post, bias, fan_in = synapses.pre, synapses.post, synapses.bias, len(synapses.weights)
    for r in range(len(pre)):
        pre[r, fan_in] = a.less_overlap(pre[r, fan_in], _dot(synapses.centre, pre[r]))
        for j in range(len(bias)):
            post[r, j] = a.paced(post[r, j], rate, len(pre))
    for i in range(fan_in):
        _move(synapses.weights[i], i, synapses, seed)
    _multiply(pre[:, fan_in], post, synapses.events, synapses.sums)
    for j in range(len(bias)):
        bias[j] = a.moved_bias(bias[j], synapses.sums[j], synapses.bias_shift)
    for r in range(len(pre)):
        pre[r, fan_in] = 0
        for j in range(len(bias)):
            post[r, j] = 0


def remember(frames: np.ndarray, history: np.ndarray, clock: int) -> None:
    for t in range(len(frames)):
        row = history[(clock + t) % len(history)]
        for j in range(len(row)):
            row[j] = np.int32(a.stored(frames[t, j]))


def shake(noise: np.ndarray, jitter: np.ndarray, strength: int, out: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] = a.shaken(jitter[j], noise[j], strength)


def unpack(example: np.ndarray, first: int, steps: int, shift: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(out)):
        row = example[(first + t) * len(example) // steps]
        for j in range(len(shift)):
            out[t, j] = a.recalled(shift[j], row[j])


def weigh(
    scores: np.ndarray, evidence: np.ndarray, decay: Value, bound: Value, out: np.ndarray
) -> None:
    for t in range(len(scores)):
        best = evidence[0]
        for c in range(len(evidence)):
            best = max(best, evidence[c])
        for c in range(len(evidence)):
            evidence[c] = a.scaled(max(evidence[c] - best, -bound), decay) + scores[t, c]
            out[t, c] = evidence[c]


def rank(evidence: np.ndarray, winners: np.ndarray, margins: np.ndarray) -> None:
    for t in range(len(evidence)):
        winner, best, second = 0, evidence[t, 0], min(evidence[t, 0], evidence[t, 1])
        for c in range(1, evidence.shape[1]):
            value = evidence[t, c]
            winner = c if value > best else winner
            best, second = max(best, value), max(second, min(best, value))
        winners[t], margins[t] = winner, best - second
