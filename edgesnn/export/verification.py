"""Checks that another backend computes what the runtime does, and that int8 silences no layer.

Float sums differ in their last bit between libraries, so a neuron within rounding of its threshold
may fire in only one of them, and that spike then spreads. Each step is therefore compared from the
same state, a difference is tolerated only downstream of such a neuron, and whole runs are compared
as a share of equal decisions. An int8 model must give the same bits.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.export.backends import Backend, State, runtime_backend, zero_state
from edgesnn.frontend import Framer, encode, to_frames
from edgesnn.model import FRAME_STEP, Layer, Model, Network
from edgesnn.runtime import Runtime
from edgesnn.training.losses import loss_for

_TOLERANCE, _ROUNDING = 1e-3, 1e-4
_MAX_TOLERATED = 0.75  # of the steps; the others agree in every neuron and score
_MIN_AGREEMENT = 0.9
_MIN_FIRING = 0.25  # of the float32 layer's rate
_FRAMES, _LONGEST_RUN = 256, 32
_MIN_RUNS, _SHORTEST_RUN = 4, 4
_MAX_PRODUCTS = 4e9  # multiplications in all the runs, so a large network gets shorter ones

Result = tuple[np.ndarray, State]


def compare(model: Model, name: str, backend: Backend) -> float:
    """Raises an error at a disagreement. Returns the share of equal decisions in whole runs."""
    reference, runs = runtime_backend(model), verification_runs(model)
    exact = model.precision == "int8"
    check = _compare_bits if exact else _compare_steps
    if difference := check(model.network, reference, backend, runs):
        raise EdgeSNNError(f"{name} and the runtime disagree on {difference}.")
    return 1.0 if exact else _compare_runs(model, name, reference, backend, runs)


def _compare_bits(network: Network, reference: Backend, backend: Backend, runs: np.ndarray) -> str:
    state = _active_state(network)
    for block in runs:  # one after another, so that the state inputs are checked too
        got, got_state = backend(block, state)
        expected, state = reference(block, state)
        pairs = {f"layer {k[0]}'s {k[1]}": (got_state[k], state[k]) for k in state}
        for what, pair in (pairs | {"the scores": (got, expected)}).items():
            if not np.array_equal(*pair):
                return f"the bits of {what}"
    return ""


def _compare_steps(network: Network, reference: Backend, backend: Backend, runs: np.ndarray) -> str:
    """Describes the first difference that is not tolerated, if there is one."""
    state, allowance = _active_state(network), _MAX_TOLERATED * len(runs) * runs.shape[1]
    for run in runs:
        for frame in run[:, None]:
            expected = reference(frame, state)
            difference, tolerated = _first_difference(network, expected, backend(frame, state))
            allowance -= tolerated
            if difference and not (tolerated and allowance >= 0):
                return difference
            state = expected[1]
        state = zero_state(network)
    return ""


def _first_difference(network: Network, expected: Result, got: Result) -> tuple[str | None, bool]:
    """The first difference in one step, and whether a flipped spike upstream may explain it."""
    flip_upstream = False
    for index, layer in enumerate(network.layers):
        unflipped = ~_flipped(layer, expected[1][index, "membrane"], got[1][index, "membrane"])
        for key in (key for key in expected[1] if key[0] == index):
            if difference := _difference(got[1][key][unflipped], expected[1][key][unflipped]):
                return f"layer {index}'s {key[1]}, by {difference:.3g}", flip_upstream
        flip_upstream |= not unflipped.all()
    if difference := _difference(got[0], expected[0]):
        return f"the scores, by {difference:.3g}", flip_upstream
    return None, False


def _flipped(layer: Layer, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[neurons]: where one membrane stayed at its threshold, and the other was reset from there."""
    threshold = np.tile(layer.threshold, layer.geometry.sites)
    rounding = _ROUNDING * np.maximum(1, np.abs(threshold))
    left = 0 if layer.drop is None else threshold - np.tile(layer.drop, layer.geometry.sites)
    gaps = [np.abs(stayed - threshold) + np.abs(reset - left) for stayed, reset in ((a, b), (b, a))]
    return np.minimum(*gaps) <= rounding


def _difference(got: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, or 0 if all are within the tolerance."""
    close = np.abs(got - expected) <= _TOLERANCE * (1 + np.abs(expected))
    return 0.0 if close.all() else float(np.abs(got - expected).max())


def _compare_runs(
    model: Model, name: str, reference: Backend, backend: Backend, runs: np.ndarray
) -> float:
    zeros, backends = zero_state(model.network), (reference, backend)
    expected, got = (np.stack([each(run, zeros)[0] for run in runs]) for each in backends)
    # Among a large network's few runs, one flipped spike can change a large share of decisions.
    one_run_agrees = not all(map(_difference, got, expected))
    if model.is_image:
        weights = np.reshape(model.decoding.step_weights or 1, (-1, 1))
        expected, got = (expected * weights).mean(1), (got * weights).mean(1)
    agreement = float(loss_for(model.outputs).same_decision(got, expected).mean())
    if agreement < _MIN_AGREEMENT and not one_run_agrees:
        raise EdgeSNNError(f"{name} and the runtime agree on only {agreement:.0%} of decisions.")
    return agreement


def _active_state(network: Network) -> State:
    """A state from which every layer fires, so that every layer's weights are checked."""
    state, rng = zero_state(network), np.random.default_rng(0)
    for index, layer in enumerate(network.layers):
        sizes = np.tile(np.abs(layer.threshold), layer.geometry.sites)
        state[index, "membrane"][:] = rng.uniform(0, 3 * sizes)
    return state


def compare_firing(floats: Model, quantized: Model) -> list[dict[str, float]]:
    """Each layer's firing rate at both precisions. Raises an error if int8 silences one."""
    runs = verification_runs(floats)
    before, after = _firing_rates(floats, runs), _firing_rates(quantized, runs)
    for index in np.flatnonzero(after < _MIN_FIRING * before):
        raise EdgeSNNError(
            f"Layer {index} falls silent at int8: it fires on {after[index]:.1%} of steps, against "
            f"{before[index]:.1%} at float32. Its weights or thresholds span too wide a range."
        )
    return [{"float32": float(a), "int8": float(b)} for a, b in zip(before, after, strict=True)]


def _firing_rates(model: Model, runs: np.ndarray) -> np.ndarray:
    runtime = Runtime(model, engine="numpy", learn="none")
    runtime.count_spikes()
    for run in runs:
        runtime.scores(run)
        runtime.end_recording()
    return np.array([counts.mean() for counts in runtime.spike_counts[1:]]) / runtime.counted_frames


def verification_runs(model: Model) -> np.ndarray:
    """[runs, steps, width]: the frames that an export is checked on. A picture is one run."""
    frames = min(_FRAMES, int(_MAX_PRODUCTS / model.network.connections))
    if model.is_image:
        steps = model.front_end.encoder.steps
    else:
        steps = int(np.clip(frames // _MIN_RUNS, _SHORTEST_RUN, _LONGEST_RUN))
    count = max(_MIN_RUNS, frames // steps)
    return (_anchor_runs if model.rehearsal.anchors.size else _noise_runs)(model, count, steps)


def _anchor_runs(model: Model, count: int, steps: int) -> np.ndarray:
    """Frames from pretraining, with the classes interleaved."""
    anchors, width = model.rehearsal.anchors.swapaxes(0, 1), model.front_end.width
    if model.is_image:
        rows = np.arange(steps) * model.rehearsal.rows // steps
        runs = anchors.reshape(-1, model.rehearsal.rows, width)[:count, rows]
    else:
        runs = np.resize(anchors, (count, steps, width))
    return runs * np.float32(FRAME_STEP)


def _noise_runs(model: Model, count: int, steps: int) -> np.ndarray:
    """Frames of random samples with the signal's mean and spread."""
    signal, front_end = model.signal, model.front_end
    rows = count if model.is_image else count * steps
    length = (front_end.analysis.reach if front_end.analysis else 0) + rows * front_end.hop
    spread = signal.spread if signal.spread.any() else 1 / front_end.scale.max()  # if unknown
    samples = np.random.default_rng(0).normal(signal.mean, spread, (length, signal.channels))
    features = Framer(signal, front_end.analysis).process(samples.astype(np.float32)).values
    values = to_frames(replace(front_end, clips=True), features[-rows:])
    return encode(front_end.encoder, values).reshape(count, steps, -1)
