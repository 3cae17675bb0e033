"""The compiled engine against NumPy, and the choice between them."""

import copy
import os
import pickle
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from builders import labelled_stream, random_model, regression_stream, weights_of
from hypothesis import given
from hypothesis import strategies as st

from edgesnn.budget import BOARDS, fit_to
from edgesnn.errors import EdgeSNNError
from edgesnn.export.quantize import quantize
from edgesnn.frontend import encode
from edgesnn.model import Encoder
from edgesnn.runtime import Decisions, Runtime
from edgesnn.runtime.engines import background, cache
from edgesnn.runtime.learning.rules import RULES


def with_front_end(model, **changes):
    return replace(model, front_end=replace(model.front_end, **changes))


def with_first_layer(model, **changes):
    first, *others = model.network.layers
    layers = (replace(first, **changes), *others)
    return replace(model, network=replace(model.network, layers=layers))


@given(st.integers(1, 150), st.lists(st.integers(5, 200), min_size=1, max_size=3))
def test_integer_products_are_exact_at_any_width(channels, hidden):
    model = quantize(random_model(channels=channels, hidden=hidden, recurrent=True))
    x, y = labelled_stream(length=3, channels=channels)
    first, second = (Runtime(model, engine=name, rule="online") for name in ("numpy", "numba"))
    np.testing.assert_array_equal(first.scores(x, y), second.scores(x, y))
    np.testing.assert_array_equal(weights_of(first), weights_of(second))


@pytest.mark.parametrize(("channels", "neurons"), [(1100, 128), (37, 29)])
def test_a_large_or_odd_product_is_numpys(channels, neurons):
    model = random_model(channels=channels, hidden=(neurons,), stream_block=32)
    x, y = labelled_stream([0], 32, channels=channels)
    x[np.abs(x) < 1] = 0
    first, second = (Runtime(model, engine=name, rule="online") for name in ("numpy", "numba"))
    np.testing.assert_allclose(first.scores(x, y), second.scores(x, y), atol=1e-4)
    np.testing.assert_allclose(weights_of(first), weights_of(second), atol=1e-4)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_an_identity_projection_changes_no_decision(engine, precision):
    model = random_model() if precision == "float32" else quantize(random_model())
    model = with_front_end(model, mean=np.float32([0.1, 0, -0.2]), scale=np.float32([1, 9, 0.5]))
    identity = with_front_end(model, projection=np.eye(3, dtype=np.float32))
    x, _ = labelled_stream()
    x[100, 1] = np.nan  # its value comes from the call before
    short, long = (
        Decisions.join([runtime.process(part) for part in np.split(x, [1, 2, 100, 101])])
        for runtime in (
            Runtime(each, engine=engine, unsure_below=0.6) for each in (model, identity)
        )
    )
    assert {-1} < set(short.label)
    for column in ("sample", "label", "margin", "confidence"):
        np.testing.assert_allclose(getattr(short, column), getattr(long, column), atol=1e-5)


@pytest.mark.parametrize("rule", ["online", "rehearsal"])
@pytest.mark.parametrize(
    "options",
    [{}, {"reset": "zero"}, {"recurrent": True, "current": True}, {"regression": True}],
    ids=str,
)
def test_single_frames_get_the_scores_of_a_whole_stream(options, rule):
    model = random_model(**options)
    x, y = regression_stream(60) if model.outputs.task == "regress" else labelled_stream(length=20)
    single, plain = (Runtime(model, engine="numpy", rule=rule) for _ in range(2))
    for _ in range(2):
        singly = [single.scores(x[t : t + 1], y[t : t + 1]) for t in range(len(x))]
        np.testing.assert_allclose(np.vstack(singly), plain.scores(x, y), atol=1e-3)
        single.end_recording(), plain.end_recording()


def test_a_dense_residual_block_gives_the_same_scores_frame_by_frame():
    model, (x, _) = random_model(hidden=(16, 16, 16)), labelled_stream(length=20)
    *first, last = model.network.layers
    network = replace(model.network, layers=(*first, replace(last, residual=True)))
    singly, whole = (Runtime(replace(model, network=network), engine="numpy") for _ in range(2))
    scores = np.vstack([singly.scores(frame[None]) for frame in x])
    np.testing.assert_allclose(scores, whole.scores(x), atol=1e-4)
    assert not np.allclose(scores, Runtime(model, engine="numpy").scores(x), atol=1e-2)


def test_the_stream_block_is_the_online_rules_block_unless_memory_is_planned():
    x, y = labelled_stream(length=16)
    long, plain = random_model(stream_block=16), random_model(block=16)
    first, second = (Runtime(each, engine="numpy", rule="online") for each in (long, plain))
    np.testing.assert_array_equal(first.scores(x, y), second.scores(x, y))
    planned = Runtime(random_model(), engine="numpy").arena.plan.nbytes
    assert Runtime(long, engine="numpy").arena.plan.nbytes == planned
    fitted = fit_to(long, BOARDS["rp2040"]).model
    assert Runtime(fitted, engine="numpy", rule="online").arena.plan.nbytes == planned


@pytest.mark.parametrize("kind", ["rate", "delta"])
def test_a_streams_encoder_starts_afresh_with_each_recording(kind):
    coder, (x, _) = Encoder(kind, low=-2, high=2), labelled_stream(length=20)
    coded = Runtime(with_front_end(random_model(), encoder=coder), engine="numpy")
    wanted = Runtime(random_model(), engine="numpy").process(encode(coder, x)).margin
    for cuts in ([], [1, 7, 30]):
        margins = [coded.process(part).margin for part in np.split(x, cuts)]
        np.testing.assert_allclose(np.concatenate(margins), wanted, atol=1e-4)
        coded.end_recording()


def test_a_reset_takes_off_the_drop(engine):
    ones = np.ones(16, np.float32)
    steady = {"weights": np.zeros((3, 16), np.float32), "bias": 0.75 * ones, "leak": ones}
    model = with_first_layer(random_model(), **steady, threshold=ones, drop=3 * ones)
    runtime = Runtime(model, engine=engine)
    runtime.count_spikes()
    runtime.scores(np.zeros((9, 3)))  # it fires at 1.5, on steps 2 and 6
    assert runtime.spike_counts[1].tolist() == [2] * 16


def test_frames_that_are_not_finite_and_inputs_that_must_not_be_clipped_are_refused(engine):
    runtime = Runtime(with_front_end(random_model(), clips=False), engine=engine, rule="online")
    before = weights_of(runtime)
    with pytest.raises(EdgeSNNError, match="finite"):
        runtime.scores(np.full((4, 3), np.nan), 0)
    with pytest.raises(EdgeSNNError, match="finite"):
        Runtime(runtime.model, engine=engine).scores(np.full((4, 3), np.inf))
    with pytest.raises(EdgeSNNError, match="within"):
        runtime.scores(np.full((4, 3), 30), 0)
    with pytest.raises(EdgeSNNError, match=r"2\.52 times"):
        runtime.process(np.full((4, 3), 20), 0)
    np.testing.assert_array_equal(weights_of(runtime), before)
    assert runtime.process(np.full((1, 3), np.nan)).sample.tolist() == [0]


@pytest.mark.parametrize(
    ("samples", "cached", "wanted"),
    [
        (1000, True, "numpy"),
        (10**5, True, "numba"),
        (10**5, False, "numpy"),
        (10**8, False, "numba"),
    ],
)
def test_auto_compiles_only_for_a_job_that_repays_it(samples, cached, wanted, monkeypatch):
    monkeypatch.setattr(cache, "was_compiled", lambda kernel, precision: cached)
    Runtime(random_model(), learn="none", engine="numba")  # fills the cache
    assert Runtime(random_model(), learn="none", expected_samples=samples).engine == wanted


def python(script, **environment):
    """Runs a program that can import `builders`."""
    paths = os.pathsep.join(sys.path)
    return subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": paths} | environment,
        capture_output=True,
        text=True,
        check=True,
    )


def test_a_first_compilation_is_announced_and_kept_in_the_users_cache(tmp_path):
    script = (
        "from edgesnn.runtime.engines import cache;"
        "from edgesnn.runtime.engines.compiled import compiler;"
        "from edgesnn.runtime.pipeline import standardise;"
        "print(cache.was_compiled(standardise, 'float32'));"
        "compiler.bind(standardise, (), 'float32', may_compile=True)"
    )
    runs = [python(script, XDG_CACHE_HOME=str(tmp_path), NUMBA_CACHE_DIR="") for _ in range(2)]
    assert [(run.stdout, "Compiling" in run.stderr) for run in runs] == [
        ("False\n", True),
        ("True\n", False),
    ]
    assert any(tmp_path.rglob("*.nbc"))


def test_auto_goes_on_with_numpy_if_numba_fails_to_import(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs an older NumPy')")
    run = python(
        f"import sys; sys.path.insert(0, {str(tmp_path)!r});"
        "from builders import *; from edgesnn import Runtime;"
        "runtime = Runtime(random_model(), expected_samples=10**9);"
        "print(runtime.engine, len(runtime.process(*labelled_stream())))"
    )
    assert run.stdout == "numpy 300\n" and "needs an older NumPy" in run.stderr


def test_a_live_stream_runs_on_numpy_until_its_kernels_are_compiled(monkeypatch):
    model, (x, y) = quantize(random_model()), labelled_stream()
    steady = Runtime(model, engine="numba")
    compiled, changed_over = threading.Event(), threading.Event()
    monkeypatch.setattr(cache, "was_compiled", lambda kernel, precision: False)
    monkeypatch.setattr(background, "_DELAY_S", 0)
    monkeypatch.setattr(background, "_run_until", lambda stop, command: compiled.wait())
    live = Runtime(model)
    try_numba = live._engine.try_numba
    live._engine.try_numba = lambda may_compile: try_numba(may_compile) and not changed_over.set()

    first = live.process(x[:150], y[:150])
    assert live.engine == "numpy"
    compiled.set()
    assert changed_over.wait(60) and live.engine == "numba"
    margins = Decisions.join([first, live.process(x[150:], y[150:])]).margin
    np.testing.assert_array_equal(margins, steady.process(x, y).margin)
    np.testing.assert_array_equal(weights_of(live), weights_of(steady))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
@pytest.mark.parametrize("rule", ["online", "rehearsal"])
def test_a_copy_goes_on_as_the_original_does_and_apart_from_it(engine, rule, clone):
    (x, y), original = labelled_stream(), Runtime(random_model(), engine=engine, rule=rule)
    original.process(x[:130], y[:130])
    twin, before = clone(original), weights_of(original)
    found = twin.process(x[130:], y[130:])
    np.testing.assert_array_equal(weights_of(original), before)
    np.testing.assert_array_equal(found.margin, original.process(x[130:], y[130:]).margin)
    np.testing.assert_array_equal(weights_of(twin), weights_of(original))
    assert twin.engine == engine and not np.array_equal(weights_of(twin), before)


def test_a_new_rule_runs_on_a_model_that_was_made_before_it(monkeypatch):
    model, (x, y) = random_model(), labelled_stream()
    monkeypatch.setitem(RULES, "newer", replace(RULES["online"]))
    monkeypatch.setitem(RULES, "untuned", replace(RULES["online"], step_sizes="untuned"))
    newer, online = (Runtime(model, engine="numpy", rule=rule) for rule in ("newer", "online"))
    np.testing.assert_array_equal(newer.scores(x, y), online.scores(x, y))
    with pytest.raises(EdgeSNNError, match="no learning rates for the untuned rule"):
        Runtime(model, rule="untuned")


def test_a_long_replay_can_be_spread_over_several_blocks():
    model = random_model()
    runtime = Runtime(
        replace(model, rehearsal=replace(model.rehearsal, blocks_per_replay=5)), engine="numpy"
    )
    runtime.process(*labelled_stream([0], 100))
    assert runtime.state().counters["replayed"] == 100 // (5 * model.learning.block)
