"""An int8 model gives the same bits everywhere, saturates, and learns as a float32 one does."""

import functools
import hashlib
from dataclasses import replace

import numpy as np
import pytest
from builders import NEURONS, labelled_stream, random_model, regression_stream
from hypothesis import given
from hypothesis import strategies as st

from edgesnn import Runtime
from edgesnn.export.quantize import quantize
from edgesnn.link import raw_state
from edgesnn.model import Network
from edgesnn.runtime.engines.arithmetic import integers
from edgesnn.runtime.learning.rules import RULES

KINDS = {**NEURONS, "regression": {"regression": True}, "recordings": {"continuous": False}}


@functools.cache
def model_of(kind):
    model = quantize(random_model(**KINDS[kind]))
    return replace(model, rehearsal=replace(model.rehearsal, replays=20))


def outcome(kind, rule, engine="numpy", chunk=1000):
    """The state's bytes, and the margins or values of every decision."""
    x, y = regression_stream(90) if kind == "regression" else labelled_stream(length=30, shift=0.5)
    runtime = Runtime(model_of(kind), engine=engine, rule=rule)
    decisions = [
        runtime.process(x[at : at + chunk], y[at : at + chunk]) for at in range(0, 90, chunk)
    ]
    decisions.append(runtime.end_recording())
    runtime.consolidate()
    numbers = [each.values if kind == "regression" else each.margin for each in decisions]
    return runtime.state().to_bytes(), np.concatenate(numbers).tobytes()


def real_weights(network):
    parts = network.parts.items()
    return {name: part.weights.ravel() / 2 ** (part.weight_bits or 0) for name, part in parts}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_bits_are_the_same_on_both_engines_and_at_any_chunk_size(kind, rule):
    wanted = outcome(kind, rule)
    assert wanted[0] != Runtime(model_of(kind), engine="numpy").state().to_bytes() and wanted[1]
    for engine, chunk in (("numpy", 7), ("numba", 1), ("numba", 13), ("numba", 1000)):
        assert outcome(kind, rule, engine, chunk) == wanted, (engine, chunk)


def test_only_the_drift_is_kept_in_floats():
    views = Runtime(model_of("all"), engine="numpy").arena.plan.buffers
    roles = {buffer.role for buffer in views if np.dtype(buffer.dtype).kind == "f"}
    assert roles <= {"front end", "drift"}


def test_a_membrane_saturates_and_never_wraps(engine):
    model = random_model()
    first = model.network.layers[0]
    weights = np.tile(np.float32([40, -40]), (3, 8))
    first = replace(first, weights=weights, leak=np.ones(16, np.float32))
    network = replace(model.network, layers=(first, model.network.layers[1]))
    runtime = Runtime(quantize(replace(model, network=network)), engine=engine, learn="none")
    for _ in range(20):
        runtime.process(np.full((1, 3), 1e3, np.float32))
        assert runtime.arena["layers.0.potentials"][0].tolist() == [32767, -32767] * 8
        assert runtime.arena["layers.0.last_spikes"][0].tolist() == [16, 0] * 8


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("regression", [False, True])
def test_extreme_input_and_steps_saturate_alike_on_both_engines(rule, regression):
    """NumPy sums in 64 bits and Numba in 32, so an overflow would part them."""
    steps = dict.fromkeys(RULES, (50.0, 50.0, 50.0))
    model = quantize(random_model(regression=regression, step_sizes=steps, **NEURONS["all"]))
    rng = np.random.default_rng(0)
    x = rng.choice(np.float32([-1e3, 1e3]), (20, 3)).repeat(6, 0)
    y = rng.choice(np.float32([-1e9, 1e9]), (120, 2)) if regression else np.arange(120) // 10 % 3
    states = []
    for engine in ("numpy", "numba"):
        runtime = Runtime(model, engine=engine, rule=rule)
        runtime.process(x, y)
        states.append(runtime.state().to_bytes())
        weights = runtime.arena["readout.weights"]
        assert np.abs(weights.astype(int)).max() == 127
    assert states[0] == states[1]


@given(st.integers(-(2**20), 2**20), st.integers(10, 30), st.integers(0, 2**16))
def test_stochastic_rounding_is_unbiased_over_seeds_and_over_weights(change, shift, fixed):
    change = change << shift >> 17  # up to 8 steps of a weight
    many = np.random.default_rng(0).integers(0, 2**32, 40_000)
    for position, seed in ((fixed, many), (np.arange(40_000), int(many[fixed % 100]))):
        moved = integers.update_weight(np.int64(0), np.int64(change), position, seed, shift)
        assert moved.mean() == pytest.approx(change / 2**shift, abs=0.01)
        assert np.ptp(moved) <= 1


def test_updates_far_below_a_step_of_int8_add_up():
    """Rounding to the nearest would leave every weight where it was."""
    model = random_model(step_sizes=dict.fromkeys(RULES, (0, 0, 2e-5)))
    x, y = labelled_stream([0], 2000)
    floats, ints = (
        change_in_weights(each, x, y, "online")["readout"] for each in (model, quantize(model))
    )
    step = 2.0 ** -quantize(model).network.readout.weight_bits
    assert np.abs(floats).max() / (2000 / model.learning.block) < step / 50
    assert ints @ floats / (floats @ floats) == pytest.approx(1, abs=0.2)


def change_in_weights(model, x, y, rule):
    runtime = Runtime(model, engine="numpy", rule=rule)
    runtime.process(x, y)
    runtime.consolidate()
    before, after = real_weights(model.network), real_weights(runtime.adapted_model().network)
    return {name: after[name] - before[name] for name in before}


@pytest.mark.parametrize("rule", RULES)
def test_int8_learning_moves_each_layer_as_float32_does(rule):
    model = random_model(step_sizes=dict.fromkeys(RULES, (0.004, 0.004, 0.002)))
    x, y = labelled_stream([0, 1, 2] * 4, 30, shift=0.5)
    floats, ints = (change_in_weights(each, x, y, rule) for each in (model, quantize(model)))
    for name in floats:
        assert np.corrcoef(floats[name], ints[name])[0, 1] > 0.8, name
        slope = ints[name] @ floats[name] / (floats[name] @ floats[name])
        assert slope == pytest.approx(1, abs=0.15), name


def test_int8_reaches_the_accuracy_of_float32():
    x, y = labelled_stream([0, 1, 2] * 2, 100, shift=0.5, seed=1)

    def accuracy(model, learn):
        runtime = Runtime(model, engine="numpy", learn=learn)
        runtime.process(*labelled_stream(shift=0.5))
        runtime.consolidate()
        return np.mean(runtime.process(x).label == y)

    model = random_model()
    assert accuracy(model, "none") + 0.2 < accuracy(quantize(model), "all")
    assert accuracy(quantize(model), "all") == pytest.approx(accuracy(model, "all"), abs=0.03)


def whole_numbers(low, high, *shape):
    """The same on every machine and NumPy version, unlike a random generator's floats."""
    content = hashlib.shake_128(repr((low, high, shape)).encode()).digest(int(np.prod(shape)))
    return (low + np.frombuffer(content, np.uint8).astype(int) % (high - low + 1)).reshape(shape)


def exact_model():
    def exact(part):
        ranges = {"weights": (-40, 48), "recurrent": (-8, 8), "bias": (0, 24), "leak": (20, 50)}
        ranges |= {"threshold": (40, 76), "current_leak": (6, 24), "input_mean": (6, 18)}
        arrays = {name: getattr(part, name) for name in ranges if hasattr(part, name)}
        values = {name: whole_numbers(*ranges[name], *x.shape) / 64 for name, x in arrays.items()}
        return replace(part, **{name: np.float32(x) for name, x in values.items()})

    model = random_model(**NEURONS["all"])
    parts = {name: exact(part) for name, part in model.network.parts.items()}
    anchors = whole_numbers(-30, 30, *model.rehearsal.anchors.shape).astype(np.int8)
    rehearsal = replace(model.rehearsal, anchors=anchors)
    return quantize(replace(model, network=Network.from_parts(parts), rehearsal=rehearsal))


@pytest.mark.parametrize(
    ("rule", "digest"),
    [
        ("rehearsal", "af5ae77539c9e1c2"),
        ("online", "9de39c2b50cba047"),
        ("paper", "1f5be35d65bc6208"),
    ],
)
def test_the_learned_bits_are_the_same_on_every_machine(engine, rule, digest):
    """A deliberate change to the integer rule changes these digests, and the C core with them."""
    model, labels = exact_model(), np.arange(180) // 30 % 3
    frames = whole_numbers(-24, 24, 3, 3)[labels] + whole_numbers(-6, 6, 180, 3)
    runtime = Runtime(model, engine=engine, rule=rule)
    runtime.process_frames(frames.astype(np.int8), labels)
    runtime.consolidate()
    assert hashlib.sha256(raw_state.pack(model, runtime.state())).hexdigest()[:16] == digest
