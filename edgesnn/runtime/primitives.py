"""The array operations that the kernels are written in, with their NumPy bodies.

Each has a Numba loop of the same name in `compiled/loops.py`, and both leave the number format to
`arithmetic`. Results go into `out`, and time runs down the rows.
"""

from __future__ import annotations

import functools

import numpy as np

from edgesnn.frontend import framer
from edgesnn.runtime import filters
from edgesnn.runtime.arithmetic import BY_KIND
from edgesnn.runtime.views import Net, Neurons, Rule, Synapses, Value


def fill(out: np.ndarray, value: Value) -> None:
    """One row or column."""
    out.fill(value)


def copy(source: np.ndarray, out: np.ndarray) -> None:
    """One row."""
    out[...] = source


def number(first: int, out: np.ndarray) -> None:
    out[...] = np.arange(first, first + len(out))


def has_gap(samples: np.ndarray) -> bool:
    return framer.may_have_gap(samples)


def standardise(samples: np.ndarray, mean: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    framer.clipped((samples - mean) * scale, out)


def admit(frames: np.ndarray, offset: np.ndarray, out: np.ndarray) -> None:
    """float32 frames, less their drift, as the network's input."""
    out[...] = BY_KIND[out.dtype.kind].as_input(out, frames - offset[None])


def try_tape(net: Net, scores: np.ndarray) -> bool:
    """Makes a single frame's forward pass from the network's tape, if it has one."""
    if len(scores) > 1 or not net.tape:
        return False
    for function, arguments in net.tape:
        function(*arguments)
    scores[...] = net.rule.errors[0]
    return True


def project(x: np.ndarray, synapses: Synapses, adding: bool, out: np.ndarray) -> None:
    """x @ weights + bias, in place of `out` or added to it."""
    a, weights = BY_KIND[out.dtype.kind], synapses.weights[: x.shape[1]]
    if adding:
        out[...] = a.added(
            out, a.drive(a.product(x, weights), synapses.bias, synapses.weight_shift)
        )
    else:
        a.drive_all(x, weights, synapses.bias, synapses.weight_shift, out)


def scan(layer: Neurons, lane: int, frames: int) -> None:
    """Turns the drive in `layer.potentials` into potentials and spikes."""
    potentials, spikes, recurrent = layer.potentials, layer.spikes, layer.recurrent
    a, membrane = BY_KIND[potentials.dtype.kind], layer.membrane[lane]
    leak, threshold, drop, to_zero = layer.leak, layer.threshold, layer.drop, layer.resets_to_zero
    if is_recurrent := len(recurrent):
        spikes[0] = spike = layer.last_spikes[lane]
    if has_current := len(layer.current_leak):
        current = layer.current[lane]
    for t in range(frames):
        drive = place = potentials[t]
        if is_recurrent:
            own = a.drive(a.product(spike, recurrent), 0, layer.synapses.weight_shift)
            drive = a.added(drive, own)
        if has_current:
            drive = current[...] = a.integrate(current, layer.current_leak, drive)
        place[...] = potential = a.integrate(membrane, leak, drive)
        spike = spikes[t + 1]
        spike[...] = a.spike(potential, threshold)
        membrane = a.after_reset(potential, spike, drop, to_zero)
    layer.membrane[lane], layer.last_spikes[lane] = membrane, spike


def try_scatter(x: np.ndarray, layer: Neurons) -> bool:
    """Convolves by adding each input to the sites that it reaches, where that is faster."""
    return False  # with whole arrays it never is


def unfold(x: np.ndarray, edges: np.ndarray, layer: Neurons, first: int, out: np.ndarray) -> None:
    """What each site sees, from site number `first` on, counting through the frames.

    A frame's row of `edges` has the values of a padding site, and may have one to append.
    """
    windows, channels = layer.grid.windows, layer.grid.input_channels
    frames, sites = np.divmod(np.arange(first, first + len(out)), len(windows))
    used = slice(frames[0], frames[-1] + 1)
    by_site = np.hstack([edges[used, :channels], x[used, : layer.inputs]]).reshape(-1, channels)
    starts = (frames - frames[0]) * (1 + layer.inputs // channels) + 1  # so -1 is the padding
    seen = by_site.take(windows.take(sites, 0) + starts[:, None], 0).reshape(len(out), -1)
    out[:, : seen.shape[1]] = seen
    if edges.shape[1] > channels:
        out[:, -1] = edges[frames, channels]


def pool(layer: Neurons, windows: np.ndarray, by_max: bool, count: int, out: np.ndarray) -> None:
    """The block's spikes, pooled over `windows` of sites."""
    spikes = layer.spikes[1 : count + 1].reshape(count, -1, len(layer.synapses.bias))
    totals = spikes.take(windows.T, 1).sum(1).reshape(count, -1)
    out[:count] = BY_KIND[out.dtype.kind].pooled(totals, windows.shape[1], by_max)


def add_shortcut(x: np.ndarray, layer: Neurons) -> None:
    """Adds a residual block's input to the drive in `layer.potentials`."""
    a, sites, width = BY_KIND[x.dtype.kind], layer.grid.shortcut_sites, layer.grid.shortcut_channels
    drives = layer.potentials[: len(x)].reshape(len(x), len(sites), -1)[..., :width]
    drives[...] = a.added(drives, a.centred(x.reshape(len(x), -1, width).take(sites, 1), 0))


def count_active(x: np.ndarray, counts: np.ndarray) -> None:
    counts += np.count_nonzero(x, 0)


def centre(x: np.ndarray, centres: np.ndarray, out: np.ndarray, column: int) -> None:
    """Writes `x - centres` into `out`, from `column` on."""
    out[:, column : column + len(centres)] = BY_KIND[x.dtype.kind].centred(x, centres)


def sensitivity(potentials: np.ndarray, threshold: np.ndarray, out: np.ndarray) -> None:
    out[...] = BY_KIND[out.dtype.kind].surrogate(potentials, threshold)


def trace(x: np.ndarray, decay: Value, state: np.ndarray, delayed: bool, out: np.ndarray) -> None:
    """The decaying sum of `x`, up to each frame or, if `delayed`, up to the one before."""
    totals = filters.decaying_sums(x, decay, state)
    out[...] = totals[:-1] if delayed else totals[1:]
    state[...] = BY_KIND[x.dtype.kind].flushed(totals[-1])


def local_scores(spikes: np.ndarray, layer: Neurons, gain: Value, out: np.ndarray) -> None:
    a = BY_KIND[out.dtype.kind]
    out[...] = a.added(a.scaled(a.product(spikes, layer.b_columns), gain), 0)


def smooth(scores: np.ndarray, mean: np.ndarray, age: int, horizon: int, out: np.ndarray) -> None:
    """The mean of the scores so far, which turns into a moving one after `horizon` frames."""
    if horizon == 1:
        out[...] = scores
    else:
        out[...] = filters.running_means(scores, mean, min(age, horizon), horizon)[1:]
        mean[...] = out[-1]


def to_errors(scores: np.ndarray, targets: np.ndarray, rule: Rule) -> None:
    """In place: f(scores) - targets, and zero for a missing target or a spare output."""
    a, outputs = BY_KIND[scores.dtype.kind], rule.outputs
    used, targets = a.wide(scores[:, :outputs]), targets[:, :outputs]
    if rule.softmax:
        powers = a.falloff(np.maximum.reduce(used, 1, keepdims=True) - used)
        used = a.share(powers, np.add.reduce(powers, 1, keepdims=True))
    errors = a.error(used, targets, rule.error_limit)
    errors[a.is_missing(targets)] = 0
    scores[:, :outputs], scores[:, outputs:] = errors, 0


def modulate(
    errors: np.ndarray, layer: Neurons, rule: Rule, causal: np.ndarray, acausal: np.ndarray
) -> None:
    """Multiplies both postsynaptic factors by their α and the learning signal m = Bᵀ errors."""
    a, cells = BY_KIND[errors.dtype.kind], layer.grid.cells
    signals = a.product(errors, layer.b_matrix)
    if len(layer.grid.b_windows):
        by_site = signals.reshape(len(errors), len(layer.grid.b_windows), -1).take(cells, 1)
        by_site[:, cells < 0] = 0
        signals = by_site.reshape(len(errors), -1)
    causal[...] = a.modulated(causal, signals, rule.alpha_pre)
    acausal[...] = a.modulated(acausal, signals, rule.alpha_post)


def descend(synapses: Synapses, pre: np.ndarray, post: np.ndarray, rate: Value, seed: int) -> None:
    """Applies the update preᵀ post, and clears it.

    With a centre c, the update is that of a layer W (x - c) + b. The bias absorbs the change in
    -W c, so the forward pass keeps its sparse, uncentred input.
    """
    a, weights, bias = BY_KIND[pre.dtype.kind], synapses.weights, synapses.bias
    pre[:, -1] = a.less_overlap(pre[:, -1], a.product(pre[:, :-1], synapses.centre))
    change = a.product(pre.T, a.paced(post, rate, len(pre)))  # [fan_in + 1, width]
    positions = _positions(*weights.shape) if synapses.step_shift else 0  # floats need no dither
    weights[...] = a.moved(weights, change[:-1], positions, seed, synapses.step_shift)
    bias[...] = a.moved_bias(bias, change[-1], synapses.bias_shift)
    pre[:, -1] = post[...] = 0


@functools.cache
def _positions(rows: int, columns: int) -> np.ndarray:
    return np.arange(rows * columns, dtype=np.int64).reshape(rows, columns)


def remember(frames: np.ndarray, history: np.ndarray, clock: int) -> None:
    stored, start = BY_KIND[frames.dtype.kind].stored(frames), clock % len(history)
    if start + len(frames) <= len(history):
        history[start : start + len(frames)] = stored
    else:
        history[np.arange(start, start + len(frames)) % len(history)] = stored


def shake(noise: np.ndarray, jitter: np.ndarray, strength: int, out: np.ndarray) -> None:
    out[...] = BY_KIND[out.dtype.kind].shaken(jitter, noise, strength)


def unpack(example: np.ndarray, first: int, steps: int, shift: np.ndarray, out: np.ndarray) -> None:
    """The frames from step `first` on, of an example that is stretched to `steps` frames."""
    rows = example[np.arange(first, first + len(out)) * len(example) // steps]
    out[...] = BY_KIND[out.dtype.kind].recalled(shift, rows)


def weigh(
    scores: np.ndarray, evidence: np.ndarray, decay: Value, bound: Value, out: np.ndarray
) -> None:
    """The evidence after each frame, as `edgesnn.model.Decoding` defines it."""
    a, total, floor = BY_KIND[out.dtype.kind], evidence, -bound
    for t, row in enumerate(scores[:, : len(evidence)]):
        out[t] = total = a.scaled(np.maximum(total - total[total.argmax()], floor), decay) + row
    evidence[...] = total


def rank(evidence: np.ndarray, unit: float, winners: np.ndarray, margins: np.ndarray) -> None:
    """Each row's best class, and its lead over the second best, in `unit`s. Sorts the rows."""
    winners[...] = evidence.argmax(1)
    evidence.sort(1)
    margins[...] = (evidence[:, -1] - evidence[:, -2]) * unit


def confide(margins: np.ndarray, slope: float, intercept: float, out: np.ndarray) -> None:
    out[...] = 1 / (1 + np.exp(-slope * margins - intercept))
