"""Checks that another backend computes what the runtime does.

Float sums differ in their last bit between libraries, and one flipped spike then spreads. So each
step is compared from the same state, without the neurons that lie within rounding of their
threshold; and whole runs are compared only as a rate of equal decisions.
"""

from __future__ import annotations

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.export.backends import Backend, RuntimeBackend, zero_state
from edgesnn.model import FRAME_STEP, Model

_TOLERANCE, _NEAR_THRESHOLD = 1e-3, 1e-4
_LEAST_AGREEMENT = 0.9
_FRAMES = 256


def sample_frames(model: Model) -> np.ndarray:
    """Real frames for the comparison: the anchors, one class after another in turn."""
    anchors = model.rehearsal.anchors.swapaxes(0, 1)
    frames = anchors.reshape(-1, model.front_end.width)[:_FRAMES]
    return frames * np.float32(FRAME_STEP)


def compare(model: Model, name: str, backend: Backend, frames: np.ndarray) -> float:
    """Raises an error at a disagreement. Returns the share of equal decisions in a whole run."""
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


def _require_close(name: str, what: str, got: np.ndarray, wanted: np.ndarray) -> None:
    if not np.allclose(got, wanted, rtol=_TOLERANCE, atol=_TOLERANCE):
        gap = np.abs(got - wanted).max()
        raise EdgeSNNError(f"{name} and the runtime disagree on {what}, by {gap:.3g}.")
