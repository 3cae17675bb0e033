"""The array operations that the kernels are written in, with their NumPy bodies.

Each has a Numba loop of the same name in `loops.py`. Results go into `out`, and time runs down
the rows.
"""

from __future__ import annotations

import numpy as np

from edgesnn.model import FRAME_STEP
from edgesnn.runtime.neuron import after_reset, fires, integrate, surrogate
from edgesnn.runtime.views import Neurons, Synapses

TINY = np.float32(1e-20)  # decaying state is flushed to zero here, as denormals are slow
ERROR_LIMIT = np.float32(2)  # in standard deviations of a target, so one wild label does little


def fill(out: np.ndarray, value: float) -> None:
    """One row or column."""
    out.fill(value)


def copy(source: np.ndarray, out: np.ndarray) -> None:
    """One row."""
    out[:] = source


def subtract(rows: np.ndarray, vector: np.ndarray, out: np.ndarray, column: int) -> None:
    """Writes `rows - vector` into `out`, from `column` on."""
    np.subtract(rows, vector, out=out[:, column : column + len(vector)])


def project(x: np.ndarray, synapses: Synapses, out: np.ndarray) -> None:
    np.dot(x, synapses.weights[: x.shape[1]], out=out)
    out += synapses.bias


def scan(layer: Neurons, lane: int, frames: int) -> None:
    """Turns the drive in `layer.potentials` into potentials and spikes."""
    membrane, current = layer.membrane[lane], layer.current[lane]
    recurrent = layer.synapses.weights[layer.inputs :]
    leak, threshold, to_zero = layer.leak, layer.threshold, layer.resets_to_zero
    potentials, spikes = layer.potentials, layer.spikes
    spikes[0] = layer.last_spikes[lane]
    for t in range(frames):
        drive = potentials[t]
        if len(recurrent):
            drive = drive + spikes[t] @ recurrent
        if len(current):
            drive = current = integrate(current, layer.current_leak, drive)
        potentials[t] = potential = integrate(membrane, leak, drive)
        spikes[t + 1] = fires(potential, threshold)
        membrane = after_reset(potential, spikes[t + 1], threshold, to_zero)
    layer.membrane[lane], layer.last_spikes[lane] = membrane, spikes[frames]
    if len(current):
        layer.current[lane] = current


def sensitivity(potentials: np.ndarray, threshold: np.ndarray, out: np.ndarray) -> None:
    out[:] = surrogate(potentials, threshold)


def trace(x: np.ndarray, decay: float, state: np.ndarray, delayed: bool, out: np.ndarray) -> None:
    """The decaying sum of `x`, up to each frame or, if `delayed`, up to the one before."""
    total = state
    for t, row in enumerate(x):
        before, total = total, integrate(total, decay, row)
        out[t] = before if delayed else total
    np.multiply(total, np.abs(total) > TINY, out=state)


def local_scores(spikes: np.ndarray, b_matrix: np.ndarray, gain: float, out: np.ndarray) -> None:
    np.dot(spikes, b_matrix.T, out=out)
    out *= gain


def smooth(scores: np.ndarray, mean: np.ndarray, age: int, horizon: int, out: np.ndarray) -> None:
    """The mean of the scores so far, which turns into a moving one after `horizon` frames."""
    if horizon == 1:
        out[:] = scores
        return
    for t, row in enumerate(scores):
        mean += (row - mean) * np.float32(1 / min(age + t + 1, horizon))
        out[t] = mean


def to_errors(scores: np.ndarray, targets: np.ndarray, outputs: int, softmax: bool) -> None:
    """In place: f(scores) - targets, and zero for a NaN target or a spare output."""
    scores[:, outputs:] = 0
    used = scores[:, :outputs]
    if softmax:
        np.exp(used - used.max(1, keepdims=True), out=used)
        used[used < TINY] = 0
        used /= used.sum(1, keepdims=True)
    used -= targets[:, :outputs]
    used[np.isnan(used)] = 0
    if not softmax:
        np.clip(used, -ERROR_LIMIT, ERROR_LIMIT, out=used)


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
    """Multiplies both postsynaptic factors by their α and the learning signal m = Bᵀ errors.

    `events` and `signal` are scratch, for a loop that takes one frame at a time.
    """
    signals = errors @ b_matrix
    causal *= signals * alpha_pre
    acausal *= signals * alpha_post


def descend(synapses: Synapses, step: float) -> None:
    """Applies the waiting update, and clears it.

    With a centre c, the update is that of a layer W (x - c) + b. The bias absorbs the change in
    -W c, so the forward pass keeps its sparse, uncentred input.
    """
    post = synapses.post * np.float32(step)
    change = synapses.pre.T @ post  # [fan_in + 1, width]
    synapses.weights[:] -= change[:-1]
    synapses.bias[:] -= change[-1] - synapses.centre @ change[:-1]
    synapses.post.fill(0)


def remember(frames: np.ndarray, history: np.ndarray, clock: int) -> None:
    rows = np.arange(clock, clock + len(frames)) % len(history)
    history[rows] = quantise(frames)


def quantise(frames: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(np.rint(frames / FRAME_STEP), -127), 127).astype(np.int8)


def shake(noise: np.ndarray, jitter: np.ndarray, strength: float, out: np.ndarray) -> None:
    np.multiply(noise, jitter * np.float32(strength), out=out)


def unpack(example: np.ndarray, first: int, steps: int, shift: np.ndarray, out: np.ndarray) -> None:
    """The frames from step `first` on, of an example that is stretched to `steps` frames."""
    rows = np.arange(first, first + len(out)) * len(example) // steps
    np.add(example[rows] * np.float32(FRAME_STEP), shift, out=out)


def weigh(
    scores: np.ndarray, evidence: np.ndarray, decay: float, bound: float, out: np.ndarray
) -> None:
    """The evidence after each frame, as `edgesnn.model.Decoding` defines it."""
    total = evidence
    for t, row in enumerate(scores):
        lag = np.maximum(total - total[total.argmax()], -bound)
        out[t] = total = integrate(lag, decay, row[: len(total)])
    evidence[:] = total


def rank(evidence: np.ndarray, winners: np.ndarray, margins: np.ndarray) -> None:
    """Each row's best class, and its lead over the second best."""
    winners[:] = evidence.argmax(1)
    ordered = np.sort(evidence, 1)
    np.subtract(ordered[:, -1], ordered[:, -2], out=margins)
