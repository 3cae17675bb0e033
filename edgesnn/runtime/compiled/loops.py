"""The primitives as plain loops. `primitives.py` says what each one does.

Inner loops run along contiguous rows, so that they compile to vector instructions.
"""

from __future__ import annotations

import numpy as np

from edgesnn.frontend.framer import LARGEST_SAMPLE
from edgesnn.model import FRAME_LIMIT
from edgesnn.runtime import arithmetic as a
from edgesnn.runtime.compiled.products import add_outer, add_rows, multiply
from edgesnn.runtime.compiled.sites import copy_run, scatter, sum_runs
from edgesnn.runtime.compiled.tables import try_multiply
from edgesnn.runtime.marking import by_format, inlined
from edgesnn.runtime.views import Net, Neurons, Rule, Synapses, Value

_LIMIT = np.float32(FRAME_LIMIT)


@inlined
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


def number(first: int, out: np.ndarray) -> None:
    for t in range(len(out)):
        out[t] = first + t


def has_gap(samples: np.ndarray) -> bool:
    good = 0
    for t in range(len(samples)):
        for j in range(samples.shape[1]):
            good += abs(samples[t, j]) <= np.float32(LARGEST_SAMPLE)
    return good < samples.size


def standardise(samples: np.ndarray, mean: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(samples)):
        for j in range(len(mean)):
            out[t, j] = min(max((samples[t, j] - mean[j]) * scale[j], -_LIMIT), _LIMIT)


def admit(frames: np.ndarray, offset: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(frames)):
        for j in range(len(offset)):
            out[t, j] = a.as_input(out[t, j], frames[t, j] - offset[j])


def try_tape(net: Net, scores: np.ndarray) -> bool:
    return False


def project(x: np.ndarray, synapses: Synapses, adding: bool, out: np.ndarray) -> None:
    sums, bias = synapses.sums, synapses.bias
    for first in range(0, len(x), len(sums)):
        rows, drives = x[first : first + len(sums)], out[first:]
        if not try_multiply(rows, synapses.weights, synapses.tables, sums):
            multiply(rows, synapses.weights, synapses.events, sums)
        for t in range(len(rows)):
            for j in range(len(bias)):
                drive = a.drive(sums[t, j], bias[j], synapses.weight_shift)
                drives[t, j] = a.added(drives[t, j], drive) if adding else drive


def scan(layer: Neurons, lane: int, frames: int) -> None:
    membrane, current, synapses = layer.membrane[lane], layer.current[lane], layer.synapses
    threshold, sums = layer.threshold, synapses.sums
    for j in range(len(layer.recurrent)):
        layer.spikes[0, j] = layer.last_spikes[lane, j]
    for t in range(frames):
        drives, spikes = layer.potentials[t], layer.spikes[t + 1]
        if len(layer.recurrent):
            multiply(layer.spikes[t : t + 1], layer.recurrent, synapses.events, sums)
            for j in range(len(drives)):
                drives[j] = a.added(drives[j], a.drive(sums[0, j], False, synapses.weight_shift))
        for j in range(len(current)):
            current[j] = a.flushed(a.integrate(current[j], layer.current_leak[j], drives[j]))
            drives[j] = current[j]
        for j in range(len(membrane)):
            potential = a.integrate(membrane[j], layer.leak[j], drives[j])
            spike = a.spike(potential, threshold[j])
            after = a.after_reset(potential, spike, layer.drop[j], layer.resets_to_zero)
            membrane[j], drives[j], spikes[j] = a.flushed(after), potential, spike
    for j in range(len(membrane)):
        layer.last_spikes[lane, j] = layer.spikes[frames, j]


def try_scatter(x: np.ndarray, layer: Neurons) -> bool:
    grid, synapses, bias = layer.grid, layer.synapses, layer.synapses.bias
    if not len(grid.reach):
        return False
    sites = len(grid.windows)
    for t in range(len(x)):
        sums = synapses.sums[: sites + 1]
        scatter(x[t], layer, sums)
        for site in range(sites):
            drives = grid.drives[t * sites + site]
            for c in range(len(bias)):
                drives[c] = a.drive(sums[site, c], bias[c], synapses.weight_shift)
    return True


def unfold(x: np.ndarray, edges: np.ndarray, layer: Neurons, first: int, out: np.ndarray) -> None:
    windows, channels = layer.grid.windows, layer.grid.input_channels
    t, site = divmod(first, len(windows))
    for n in range(len(out)):
        for tap, source in enumerate(windows[site]):
            if source >= 0:
                copy_run(x[t], source * channels, out[n], tap * channels, channels)
            else:
                copy_run(edges[t], 0, out[n], tap * channels, channels)
        if edges.shape[1] > channels:
            out[n, -1] = edges[t, channels]
        t, site = (t, site + 1) if site + 1 < len(windows) else (t + 1, 0)


def pool(layer: Neurons, windows: np.ndarray, by_max: bool, count: int, out: np.ndarray) -> None:
    channels, totals = len(layer.synapses.bias), layer.synapses.sums[0]
    for t in range(count):
        for site in range(len(windows)):
            sum_runs(layer.spikes[t + 1], windows[site], totals)
            pooled = out[t, site * channels :]
            for c in range(channels):
                pooled[c] = a.pooled(totals[c], windows.shape[1], by_max)


def add_shortcut(x: np.ndarray, layer: Neurons) -> None:
    sites, width = layer.grid.shortcut_sites, layer.grid.shortcut_channels
    channels = len(layer.synapses.bias)
    for t in range(len(x)):
        for site in range(len(sites)):
            drives, inputs = layer.potentials[t, site * channels :], x[t, sites[site] * width :]
            for c in range(width):
                drives[c] = a.added(drives[c], a.centred(inputs[c], False))


def count_active(x: np.ndarray, counts: np.ndarray) -> None:
    for t in range(len(x)):
        for j in range(len(counts)):
            counts[j] += x[t, j] != 0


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


def local_scores(spikes: np.ndarray, layer: Neurons, gain: Value, out: np.ndarray) -> None:
    multiply(spikes, layer.b_columns, layer.synapses.events, out)
    for t in range(len(spikes)):
        for c in range(out.shape[1]):
            out[t, c] = a.added(a.scaled(out[t, c], gain), False)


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
    channels, cells, signals = len(layer.synapses.bias), layer.grid.cells, layer.signals
    for t in range(len(errors)):
        multiply(errors[t : t + 1], layer.b_matrix, layer.synapses.events, signals)
        for site in range(len(cells)):
            signal, seen = signals[0, max(cells[site], 0) * channels :], cells[site] >= 0
            psi, h = causal[t, site * channels :], acausal[t, site * channels :]
            for c in range(channels):
                psi[c] = a.modulated(psi[c], signal[c], rule.alpha_pre) if seen else 0
                h[c] = a.modulated(h[c], signal[c], rule.alpha_post) if seen else 0


def _move_in_place(
    weights: np.ndarray, pre: np.ndarray, post: np.ndarray, synapses: Synapses, seed: int
) -> None:
    fours = len(weights) - len(weights) % 4
    add_outer(pre, post, weights[:fours])
    for i in range(fours, len(weights)):
        add_rows(pre[:, i], post, synapses.events[: len(post)], False, weights[i])


def _move_by_rounding(
    weights: np.ndarray, pre: np.ndarray, post: np.ndarray, synapses: Synapses, seed: int
) -> None:
    change = synapses.sums[0]
    for i, row in enumerate(weights):
        add_rows(pre[:, i], post, synapses.events[: len(post)], True, change)
        for j in range(len(row)):
            row[j] = a.moved(row[j], change[j], i * len(row) + j, seed, synapses.step_shift)


_move = by_format(_move_in_place, _move_by_rounding)


def descend(synapses: Synapses, pre: np.ndarray, post: np.ndarray, rate: Value, seed: int) -> None:
    bias, fan_in, change = synapses.bias, len(synapses.weights), synapses.sums[0]
    for r in range(len(pre)):
        synapses.events[r] = r
        pre[r, fan_in] = a.less_overlap(pre[r, fan_in], _dot(synapses.centre, pre[r]))
        for j in range(len(bias)):
            post[r, j] = a.paced(post[r, j], rate, len(pre))
    _move(synapses.weights, pre, post, synapses, seed)
    add_rows(pre[:, fan_in], post, synapses.events[: len(post)], True, change)
    for j in range(len(bias)):
        bias[j] = a.moved_bias(bias[j], change[j], synapses.bias_shift)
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


def rank(evidence: np.ndarray, unit: float, winners: np.ndarray, margins: np.ndarray) -> None:
    for t in range(len(evidence)):
        winner, best, second = 0, evidence[t, 0], min(evidence[t, 0], evidence[t, 1])
        for c in range(1, evidence.shape[1]):
            value = evidence[t, c]
            winner = c if value > best else winner
            best, second = max(best, value), max(second, min(best, value))
        winners[t], margins[t] = winner, (best - second) * unit


def confide(margins: np.ndarray, slope: float, intercept: float, out: np.ndarray) -> None:
    for t in range(len(margins)):
        out[t] = 1 / (1 + np.exp(np.float32(-slope * margins[t] - intercept)))
