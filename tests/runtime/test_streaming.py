"""What must hold however a stream is cut, however long it is, and whatever it holds."""

import gc
import itertools
import sys
import tracemalloc

import numpy as np
import pytest
from builders import labelled_stream, random_model, regression_stream, weights_of
from hypothesis import example, given, settings
from hypothesis import strategies as st

from edgesnn import Decisions, EdgeSNNError, Runtime

RULES = ["rehearsal", "online", "paper"]
MODELS = {
    "plain": {"t_l": 3, "smoothing": 3},
    "windows": {"sensor": "motion", "recurrent": True, "current": True},
    "recordings": {"continuous": False},
    "regression": {"regression": True},
}


def stream_for(model, labelling="dense", length=60):
    if model.outputs.task == "regress":
        x, y = regression_stream(3 * length)
    else:
        x, y = labelled_stream(length=length)
    none = np.nan if model.outputs.task == "regress" else -1
    if labelling == "sparse":
        y[np.arange(len(y)) % 13 != 6] = none
    elif labelling == "unlabelled":
        y[:] = none
    return x, None if labelling == "absent" else y


def played(model, x, y, sizes, **options):
    runtime, parts, start = Runtime(model, **options), [], 0
    for size in itertools.cycle(sizes):
        if start >= len(x):
            break
        chunk = slice(start, start := start + size)
        parts.append(runtime.process(x[chunk], None if y is None else y[chunk]))
    return Decisions.join([*parts, runtime.end_recording()]), runtime


def answers(decisions):
    if decisions.values is not None:
        return np.column_stack([decisions.sample, decisions.values])
    return np.column_stack([decisions.sample, decisions.label, decisions.confidence])


def assert_same_outcome(one, other):
    np.testing.assert_allclose(answers(one[0]), answers(other[0]), atol=1e-3)
    np.testing.assert_allclose(weights_of(one[1]), weights_of(other[1]), atol=1e-4)
    means = [runtime.adapted_model().front_end.mean for _, runtime in (one, other)]
    np.testing.assert_allclose(*means, atol=1e-4)


@pytest.mark.parametrize("labelling", ["dense", "sparse", "unlabelled", "absent"])
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", MODELS)
def test_chunk_size_does_not_change_the_outcome(engine, kind, rule, labelling):
    model = random_model(**MODELS[kind])
    x, y = stream_for(model, labelling)
    x[70, 1] = np.nan
    whole = played(model, x, y, [len(x)], engine=engine, rule=rule)
    assert len(whole[0]) > 10
    for sizes in ([1], [7, 0, 33, 2]):
        assert_same_outcome(played(model, x, y, sizes, engine=engine, rule=rule), whole)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", MODELS)
def test_both_engines_learn_the_same(kind, rule):
    model = random_model(**MODELS[kind])
    x, y = stream_for(model)
    outcomes = [played(model, x, y, [50], engine=name, rule=rule) for name in ("numpy", "numba")]
    assert_same_outcome(*outcomes)


@pytest.fixture(scope="module")
def taught():
    _, runtime = played(random_model(), *labelled_stream(), [300], engine="numpy")
    runtime.consolidate()
    return runtime.adapted_model()


@pytest.mark.parametrize("rule", ["rehearsal", "online"])
@settings(max_examples=8)
@given(sizes=st.lists(st.integers(1, 70), min_size=1, max_size=4), label_at=st.integers(0, 200))
@example(sizes=[1, 45], label_at=-1)
def test_chunk_size_does_not_change_how_drift_is_followed(taught, rule, sizes, label_at):
    x, truth = labelled_stream((0, 1, 2) * 3, 40, shift=0.3)
    y = np.where(np.arange(len(x)) == label_at, truth, -1)
    whole = played(taught, x, y, [len(x)], engine="numpy", rule=rule)
    calibrated = whole[1].state().tensors["filled"].any()  # then so small a shift is left alone
    assert calibrated or whole[1].adapted_model().front_end.mean.mean() > 0.1
    assert_same_outcome(played(taught, x, y, sizes, engine="numpy", rule=rule), whole)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", MODELS)
def test_no_decision_depends_on_a_later_sample_or_its_own_label(kind, rule):
    model = random_model(**MODELS[kind])
    (x, y), cut = stream_for(model), 101
    other_x, other_y = x.copy(), y.copy()
    other_x[cut + 1 :], other_y[cut:] = -x[cut + 1 :], y[0]
    one, other = (
        answers(played(model, *stream, [len(x)], engine="numpy", rule=rule)[0])
        for stream in ((x, y), (other_x, other_y))
    )
    early = one[:, 0] <= cut
    np.testing.assert_array_equal(one[early], other[early])
    assert early.any() and not np.allclose(one[~early], other[~early])


@pytest.mark.parametrize("rule", RULES)
def test_two_runtimes_of_one_model_are_independent(engine, rule):
    model, (x, y) = random_model(recurrent=True), labelled_stream(length=40)
    alone = played(model, x, y, [10], engine=engine, rule=rule)
    runtime, other = (Runtime(model, engine=engine, rule=rule) for _ in range(2))
    parts = []
    for start in range(0, len(x), 10):
        parts.append(runtime.process(x[start : start + 10], y[start : start + 10]))
        other.process(-x[:7], 2)
        other.reset()
    np.testing.assert_array_equal(answers(Decisions.join(parts)), answers(alone[0]))
    np.testing.assert_array_equal(weights_of(runtime), weights_of(alone[1]))


WILD = st.sampled_from([np.nan, np.inf, -np.inf, 1e300, 3e38, -3e38, 9e14, -9e14, 1e-44, 0.0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", MODELS)
@settings(max_examples=6)
@given(st.lists(st.tuples(st.integers(0, 59), st.integers(1, 30), WILD), min_size=2, max_size=6))
def test_no_input_makes_a_weight_or_a_decision_non_finite(kind, rule, damage):
    model = random_model(**MODELS[kind])
    x, y = stream_for(model, length=20)
    x = x.astype(float)
    for start, length, value in damage:
        x[start : start + length, start % 3] = value
        if model.outputs.task == "regress":
            y = y.astype(float)
            y[59 - start] = value
    for engine in ("numpy", "numba"):
        decisions, runtime = played(model, x, y, [25], engine=engine, rule=rule)
        assert np.abs(weights_of(runtime)).max() < 100
        assert np.isfinite(answers(decisions)).all()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", MODELS)
def test_gaps_are_counted_and_teach_nothing(kind, rule):
    model = random_model(**MODELS[kind])
    x, y = stream_for(model, length=20)
    x[:, 0] = np.tile([np.nan, np.inf, -np.inf], 20)
    _, runtime = played(model, x, y, [25], engine="numpy", rule=rule)
    runtime.consolidate()
    assert runtime.gaps == 60
    np.testing.assert_array_equal(weights_of(runtime), weights_of(Runtime(model, engine="numpy")))


@pytest.mark.parametrize(
    ("samples", "labels"),
    [
        (np.zeros((5, 2)), None),
        (np.zeros((5, 3, 1)), None),
        (np.zeros((5, 3), complex), None),
        ([["a", "b", "c"]], None),
        ([[1, 2, 3], [1, 2]], None),
        (None, None),
        (np.zeros((2, 3)), [0, 3]),
        (np.zeros((2, 3)), [0, -2]),
        (np.zeros((2, 3)), [0, 2**32]),
        (np.zeros((2, 3)), [0]),
        (np.zeros((2, 3)), [0, [1, 2]]),
        (np.zeros((2, 3)), [0.5, 1.0]),
        (np.zeros((2, 3)), ["rest", "walk"]),
    ],
)
def test_bad_input_is_refused_before_any_of_it_is_used(samples, labels):
    runtime = Runtime(random_model(), engine="numpy")
    with pytest.raises(EdgeSNNError):
        runtime.process(samples, labels)
    assert runtime.samples == 0


@pytest.mark.parametrize(
    "option",
    [
        {"engine": "gpu"},
        {"learn": "some"},
        {"rule": "stdp"},
        {"alpha_post": 2},
        {"t_l": -1},
        {"unsure_below": 1.5},
        {"unsure_below": np.nan},
    ],
)
def test_bad_options_are_refused(option):
    with pytest.raises(EdgeSNNError):
        Runtime(random_model(), **{"engine": "numpy"} | option)


@pytest.mark.parametrize("kind", ["plain", "regression"])
def test_any_layout_of_the_same_numbers_is_the_same_stream(engine, kind):
    model = random_model(**MODELS[kind])
    x, y = stream_for(model, length=10)
    x = np.rint(2 * x)
    wanted = played(model, x, y, [30], engine=engine)
    frozen = np.frombuffer(x.tobytes(), np.float32).reshape(x.shape)
    for form in (x.astype(">i2"), np.asfortranarray(x), x.repeat(2, 1)[:, ::2], frozen, x.tolist()):
        assert_same_outcome(played(model, form, np.asfortranarray(y), [30], engine=engine), wanted)


@pytest.mark.parametrize("rule", ["rehearsal", "online"])
def test_memory_is_the_same_after_a_thousand_and_a_million_frames(rule):
    runtime = Runtime(random_model(), engine="numba", rule=rule)
    x, y = labelled_stream((0, 1, 2, 1), 250)

    def held_after(calls, thousands):
        for _ in range(calls):
            runtime.process(np.tile(x, (thousands, 1)), np.tile(y, thousands))
            runtime.process(x[:40], -1)
        sys._clear_type_cache()  # Numba's dispatch slowly fills this cache of fixed size
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(1, 1)
    tracemalloc.start()
    try:
        early, late = held_after(1, 1), held_after(100, 10)
    finally:
        tracemalloc.stop()
    assert late - early < 4000


@pytest.mark.parametrize("labelled", [True, False])
def test_accuracy_holds_over_hours_with_no_reset(taught, labelled):
    runtime = Runtime(taught, engine="numba")
    x, y = labelled_stream((0, 1, 2, 0, 2, 1), 500, seed=5)  # one minute
    for _ in range(120):
        decisions = runtime.process(x, y if labelled else -1)
    assert np.mean(decisions.label == y) > 0.95
