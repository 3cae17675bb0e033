"""Checks that another backend computes what the runtime does.

Float sums differ in their last bit between libraries, so a neuron within rounding of its threshold
may fire in only one of them, and that spike then spreads. Each step is therefore compared from the
same state, a difference is excused only downstream of such a neuron, and whole runs are compared
as a share of equal decisions. Integers have no such excuse: an int8 model must give the same bits.
"""

from __future__ import annotations

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.export.backends import Backend, RuntimeBackend, State, zero_state
from edgesnn.export.probes import probe_runs
from edgesnn.model import Layer, Model, Network

_TOLERANCE, _ROUNDING = 1e-3, 1e-4
_MOST_EXCUSED = 0.75  # of the steps; the others agree in every neuron and score
_LEAST_AGREEMENT = 0.9

Result = tuple[np.ndarray, State]


def compare(model: Model, name: str, backend: Backend) -> float:
    """Raises an error at a disagreement. Returns the share of equal decisions in whole runs."""
    reference, runs = RuntimeBackend(model), probe_runs(model)
    if model.precision == "int8":
        _compare_bits(model.network, name, reference, backend, runs)
        return 1.0
    _compare_steps(model.network, name, reference, backend, runs)
    return _compare_runs(model, name, reference, backend, runs)


def _compare_bits(
    network: Network, name: str, reference: Backend, backend: Backend, runs: np.ndarray
) -> None:
    state = _stirred(network)
    for block in runs:  # one after another, so that state goes in, too
        (wanted, wanted_state), (got, got_state) = reference(block, state), backend(block, state)
        pairs = {f"layer {k[0]}'s {k[1]}": (got_state[k], wanted_state[k]) for k in state}
        for what, pair in (pairs | {"the scores": (got, wanted)}).items():
            if not np.array_equal(*pair):
                raise EdgeSNNError(f"{name} and the runtime disagree on the bits of {what}.")
        state = wanted_state


def _compare_steps(
    network: Network, name: str, reference: Backend, backend: Backend, runs: np.ndarray
) -> None:
    state, excuses = _stirred(network), _MOST_EXCUSED * len(runs) * runs.shape[1]
    for run in runs:
        for frame in run[:, None]:
            wanted = reference(frame, state)
            difference, excused = _first_difference(network, wanted, backend(frame, state))
            excuses -= excused
            if difference and not (excused and excuses >= 0):
                raise EdgeSNNError(f"{name} and the runtime disagree on {difference}.")
            state = wanted[1]
        state = zero_state(network)


def _first_difference(network: Network, wanted: Result, got: Result) -> tuple[str | None, bool]:
    """Of one step, and whether a spike of an earlier layer may rightly have caused it."""
    doubtful = False
    for index, layer in enumerate(network.layers):
        firm = ~_flipped(layer, wanted[1][index, "membrane"], got[1][index, "membrane"])
        for key in (key for key in wanted[1] if key[0] == index):
            if gap := _gap(got[1][key][firm], wanted[1][key][firm]):
                return f"layer {index}'s {key[1]}, by {gap:.3g}", doubtful
        doubtful |= not firm.all()
    if gap := _gap(got[0], wanted[0]):
        return f"the scores, by {gap:.3g}", doubtful
    return None, False


def _flipped(layer: Layer, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[neurons]: where one membrane stayed at its threshold, and the other was reset from there."""
    threshold = np.tile(layer.threshold, layer.geometry.sites)
    rounding = _ROUNDING * np.maximum(1, np.abs(threshold))
    left = 0 if layer.drop is None else threshold - np.tile(layer.drop, layer.geometry.sites)
    gaps = [np.abs(stayed - threshold) + np.abs(reset - left) for stayed, reset in ((a, b), (b, a))]
    return np.minimum(*gaps) <= rounding


def _gap(got: np.ndarray, wanted: np.ndarray) -> float:
    """The largest difference, or 0 if all are within the tolerance."""
    close = np.abs(got - wanted) <= _TOLERANCE * (1 + np.abs(wanted))
    return 0.0 if close.all() else float(np.abs(got - wanted).max())


def _compare_runs(
    model: Model, name: str, reference: Backend, backend: Backend, runs: np.ndarray
) -> float:
    rest = zero_state(model.network)
    wanted, got = (np.stack([each(run, rest)[0] for run in runs]) for each in (reference, backend))
    # Among a large network's few runs, one flipped spike can change a large share of decisions.
    one_run_agrees = not all(map(_gap, got, wanted))
    if model.is_image:
        weights = np.reshape(model.decoding.step_weights or 1, (-1, 1))
        wanted, got = (wanted * weights).mean(1), (got * weights).mean(1)
    if model.outputs.regression:
        agreement = float(np.isclose(got, wanted, atol=0.1).all(-1).mean())
    else:
        agreement = float(np.mean(got.argmax(-1) == wanted.argmax(-1)))
    if agreement < _LEAST_AGREEMENT and not one_run_agrees:
        raise EdgeSNNError(f"{name} and the runtime agree on only {agreement:.0%} of decisions.")
    return agreement


def _stirred(network: Network) -> State:
    """A state from which every layer fires, so that the weights after a quiet one count, too."""
    state, rng = zero_state(network), np.random.default_rng(0)
    for index, layer in enumerate(network.layers):
        sizes = np.tile(np.abs(layer.threshold), layer.geometry.sites)
        state[index, "membrane"][:] = rng.uniform(0, 3 * sizes)
    return state
