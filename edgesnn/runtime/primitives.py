"""The array operations that the kernels are written in, with their NumPy bodies.

Each has a Numba loop of the same name in `loops.py`, and both leave the number format to
`arithmetic`. Results go into `out`, and time runs down the rows.
"""

from __future__ import annotations

import functools

import numpy as np

from edgesnn.runtime import arithmetic as a
from edgesnn.runtime.views import Neurons, Rule, Synapses, Value


def fill(out: np.ndarray, value: Value) -> None:
    """One row or column."""
    out.fill(value)


def copy(source: np.ndarray, out: np.ndarray) -> None:
    """One row."""
    out[:] = source


def admit(frames: np.ndarray, offset: np.ndarray, out: np.ndarray) -> None:
    """float32 frames, less their drift, as the network's input."""
    out[:] = a.as_input(out, frames - offset)


def project(x: np.ndarray, synapses: Synapses, adding: bool, out: np.ndarray) -> None:
    """x @ weights + bias, in place of `out` or added to it."""
    totals = a.wide(x) @ synapses.weights[: x.shape[1]]
    drives = a.drive(totals, synapses.bias, synapses.weight_shift)
    out[:] = a.added(out, drives) if adding else drives


def scan(layer: Neurons, lane: int, frames: int) -> None:
    """Turns the drive in `layer.potentials` into potentials and spikes."""
    membrane, current = layer.membrane[lane], layer.current[lane]
    recurrent, shift = layer.synapses.weights[layer.inputs :], layer.synapses.weight_shift
    leak, threshold, to_zero = layer.leak, layer.threshold, layer.resets_to_zero
    potentials, spikes = layer.potentials, layer.spikes
    spikes[0] = spike = layer.last_spikes[lane]
    for t in range(frames):
        drive = potentials[t]
        if len(recurrent):
            drive = a.added(drive, a.drive(a.wide(spike) @ recurrent, 0, shift))
        if len(current):
            drive = current[:] = a.integrate(current, layer.current_leak, drive)
        potentials[t] = potential = a.integrate(membrane, leak, drive)
        spikes[t + 1] = spike = a.spike(potential, threshold)
        membrane = a.after_reset(potential, spike, threshold, to_zero)
    layer.membrane[lane], layer.last_spikes[lane] = membrane, spike


def centre(x: np.ndarray, centres: np.ndarray, out: np.ndarray, column: int) -> None:
    """Writes `x - centres` into `out`, from `column` on."""
    out[:, column : column + len(centres)] = a.centred(x, centres)


def sensitivity(potentials: np.ndarray, threshold: np.ndarray, out: np.ndarray) -> None:
    out[:] = a.surrogate(potentials, threshold)


def trace(x: np.ndarray, decay: Value, state: np.ndarray, delayed: bool, out: np.ndarray) -> None:
    """The decaying sum of `x`, up to each frame or, if `delayed`, up to the one before."""
    total = state
    for t, row in enumerate(x):
        before, total = total, a.bounded(a.integrate(total, decay, row))
        out[t] = before if delayed else total
    state[:] = a.flushed(total)


def local_scores(spikes: np.ndarray, b_matrix: np.ndarray, gain: Value, out: np.ndarray) -> None:
    scores = a.scaled(a.wide(spikes) @ b_matrix.T, gain)
    out[:] = a.added(scores, 0)


def smooth(scores: np.ndarray, mean: np.ndarray, age: int, horizon: int, out: np.ndarray) -> None:
    """The mean of the scores so far, which turns into a moving one after `horizon` frames."""
    if horizon == 1:
        out[:] = scores
        return
    for t, row in enumerate(scores):
        mean += a.scaled(row - mean, a.fraction(mean, 1, min(age + t + 1, horizon)))
        out[t] = mean


def to_errors(scores: np.ndarray, targets: np.ndarray, rule: Rule) -> None:
    """In place: f(scores) - targets, and zero for a missing target or a spare output."""
    outputs = rule.outputs
    used, targets = a.wide(scores[:, :outputs]), targets[:, :outputs]
    if rule.softmax:
        powers = a.falloff(used.max(1, keepdims=True) - used)
        used = a.share(powers, powers.sum(1, keepdims=True))
    scores[:, :outputs] = np.where(
        a.is_missing(targets), 0, a.error(used, targets, rule.error_limit)
    )
    scores[:, outputs:] = 0


def modulate(
    errors: np.ndarray, layer: Neurons, rule: Rule, causal: np.ndarray, acausal: np.ndarray
) -> None:
    """Multiplies both postsynaptic factors by their α and the learning signal m = Bᵀ errors."""
    signals = a.wide(errors) @ layer.b_matrix
    causal[:] = a.modulated(causal, signals, rule.alpha_pre)
    acausal[:] = a.modulated(acausal, signals, rule.alpha_post)


def descend(synapses: Synapses, rate: Value, seed: int) -> None:
    """Applies the waiting update, and clears it.

    With a centre c, the update is that of a layer W (x - c) + b. The bias absorbs the change in
    -W c, so the forward pass keeps its sparse, uncentred input.
    """
    weights, bias, pre = synapses.weights, synapses.bias, a.wide(synapses.pre)
    pre[:, -1] = a.less_overlap(pre[:, -1], pre[:, :-1] @ synapses.centre)
    change = pre.T @ a.paced(synapses.post, rate, len(pre))  # [fan_in + 1, width]
    positions = _positions(*weights.shape)
    weights[:] = a.moved(weights, change[:-1], positions, seed, synapses.step_shift)
    bias[:] = a.moved_bias(bias, change[-1], synapses.bias_shift)
    synapses.pre[:, -1] = synapses.post[:] = 0


@functools.cache
def _positions(rows: int, columns: int) -> np.ndarray:
    return np.arange(rows * columns, dtype=np.int64).reshape(rows, columns)


def remember(frames: np.ndarray, history: np.ndarray, clock: int) -> None:
    history[np.arange(clock, clock + len(frames)) % len(history)] = a.stored(frames)


def shake(noise: np.ndarray, jitter: np.ndarray, strength: int, out: np.ndarray) -> None:
    out[:] = a.shaken(jitter, noise, strength)


def unpack(example: np.ndarray, first: int, steps: int, shift: np.ndarray, out: np.ndarray) -> None:
    """The frames from step `first` on, of an example that is stretched to `steps` frames."""
    out[:] = a.recalled(shift, example[np.arange(first, first + len(out)) * len(example) // steps])


def weigh(
    scores: np.ndarray, evidence: np.ndarray, decay: Value, bound: Value, out: np.ndarray
) -> None:
    """The evidence after each frame, as `edgesnn.model.Decoding` defines it."""
    total = evidence
    for t, row in enumerate(scores[:, : len(evidence)]):
        out[t] = total = a.scaled(np.maximum(total - total[total.argmax()], -bound), decay) + row
    evidence[:] = total


def rank(evidence: np.ndarray, winners: np.ndarray, margins: np.ndarray) -> None:
    """Each row's best class, and its lead over the second best."""
    winners[:] = evidence.argmax(1)
    ordered = np.sort(evidence, 1)
    np.subtract(ordered[:, -1], ordered[:, -2], out=margins)
