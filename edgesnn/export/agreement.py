"""Checks that another backend computes what the runtime does.

Float sums differ in their last bit between libraries, and one flipped spike then spreads. So each
step is compared from the same state, without the neurons that lie within rounding of their
threshold; and whole runs are compared only as a rate of equal decisions. Integers have no such
excuse: an int8 model must give the same bits.
"""

from __future__ import annotations

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.export.backends import Backend, RuntimeBackend, zero_state
from edgesnn.model import FRAME_STEP, Model

_TOLERANCE, _NEAR_THRESHOLD = 1e-3, 1e-4
_LEAST_AGREEMENT = 0.9
_LEAST_FIRING = 0.25  # of the float32 layer's rate
_FRAMES = 256


def sample_frames(model: Model) -> np.ndarray:
    """Real frames for the comparison: the anchors, one class after another in turn."""
    anchors = model.rehearsal.anchors.swapaxes(0, 1)
    frames = anchors.reshape(-1, model.front_end.width)[:_FRAMES]
    return frames * np.float32(FRAME_STEP)


def compare(model: Model, name: str, backend: Backend, frames: np.ndarray) -> float:
    """Raises an error at a disagreement. Returns the share of equal decisions in a whole run."""
    if model.precision == "int8":
        return _compare_bits(model, name, backend, frames)
    reference, state = RuntimeBackend(model), zero_state(model.network)
    for step, frame in enumerate(frames[:, None]):
        (wanted, wanted_state), (got, got_state) = reference(frame, state), backend(frame, state)
        for index, distances in enumerate(reference.distances_to_threshold()):
            clear = distances > _NEAR_THRESHOLD
            for key in (key for key in state if key[0] == index):
                what = f"layer {index}'s {key[1]} at step {step}"
                _require_close(name, what, got_state[key][clear], wanted_state[key][clear])
            if not clear.all():  # what follows may rightly differ
                break
        else:
            _require_close(name, f"the scores at step {step}", got, wanted)
        state = wanted_state

    wanted, got = (run(frames, zero_state(model.network))[0] for run in (reference, backend))
    if model.outputs.regression:
        agreement = float(np.isclose(got, wanted, atol=0.1).all(1).mean())
    else:
        agreement = float(np.mean(got.argmax(1) == wanted.argmax(1)))
    if agreement < _LEAST_AGREEMENT:
        raise EdgeSNNError(f"{name} and the runtime agree on only {agreement:.0%} of decisions.")
    return agreement


def _compare_bits(model: Model, name: str, backend: Backend, frames: np.ndarray) -> float:
    reference, state = RuntimeBackend(model), zero_state(model.network)
    for block in np.array_split(frames, min(len(frames), 8)):  # so that state goes in, too
        (wanted, wanted_state), (got, got_state) = reference(block, state), backend(block, state)
        pairs = {f"layer {k[0]}'s {k[1]}": (got_state[k], wanted_state[k]) for k in state}
        for what, pair in (pairs | {"the scores": (got, wanted)}).items():
            if not np.array_equal(*pair):
                raise EdgeSNNError(f"{name} and the runtime disagree on the bits of {what}.")
        state = wanted_state
    return 1.0


def compare_firing(floats: Model, quantised: Model) -> list[dict[str, float]]:
    """Each layer's firing rate at both precisions. Raises an error if int8 silences one."""
    before, after = _firing_rates(floats), _firing_rates(quantised)
    for index in np.flatnonzero(after < _LEAST_FIRING * before):
        raise EdgeSNNError(
            f"Layer {index} falls silent at int8: it fires on {after[index]:.1%} of steps, against "
            f"{before[index]:.1%} at float32. Its weights or thresholds span too wide a range."
        )
    return [{"float32": float(a), "int8": float(b)} for a, b in zip(before, after, strict=True)]


def _firing_rates(model: Model) -> np.ndarray:
    runtime, state, rates = RuntimeBackend(model), zero_state(model.network), []
    for frame in sample_frames(model)[:, None]:
        _, state = runtime(frame, state)
        rates.append(runtime.firing())
    return np.mean(rates, 0)


def _require_close(name: str, what: str, got: np.ndarray, wanted: np.ndarray) -> None:
    if not np.allclose(got, wanted, rtol=_TOLERANCE, atol=_TOLERANCE):
        gap = np.abs(got - wanted).max()
        raise EdgeSNNError(f"{name} and the runtime disagree on {what}, by {gap:.3g}.")
