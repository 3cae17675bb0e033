"""Scores from prototypes and templates, against plain statements of the same sums."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import pytest
from builders import labelled_stream, matching_model, weights_of
from hypothesis import given
from hypothesis import strategies as st

from edgesnn.errors import EdgeSNNError
from edgesnn.export.quantize import quantize
from edgesnn.runtime import Decisions, Runtime
from edgesnn.runtime.learning.templates import Templates, distances

KINDS = {
    "frames": {},
    "recordings": {"continuous": False, "lopsided": True},
    "parts": {"continuous": False, "parts": 4},
}


def accuracy(runtime, shift=0.0, order=(0, 1, 2), meant=None):
    """On the last decision of new recordings."""
    said = []
    for seed, label in enumerate(order * 4):
        x, _ = labelled_stream([label], 24, shift=shift, seed=100 + seed)
        said.append(Decisions.join([runtime.process(x), runtime.end_recording()]).label[-1])
    return np.mean(np.array(said) == (meant or order) * 4)


def teach(runtime, shift=0.0, order=(0, 1, 2), labels=None, takes=6):
    for (shown, label), take in itertools.product(
        zip(order, labels or order, strict=True), range(takes)
    ):
        runtime.process(labelled_stream([shown], 24, shift=shift, seed=take)[0], label)
        runtime.end_recording()


@given(st.integers(1, 5), st.integers(1, 32), st.integers(0, 999))
def test_a_distance_is_the_least_over_every_allowed_pairing(parts, dimensions, seed):
    a, b = np.random.default_rng(seed).integers(-127, 128, (2, 3, parts, dimensions))
    pairings = [
        path
        for path in itertools.product(range(parts), repeat=parts)
        if path[0] <= 1 and path[-1] >= parts - 2 and set(np.diff(path)) <= {0, 1, 2}
    ]
    wanted = [[min(np.square(x - y[list(path)]).sum() for path in pairings) for y in b] for x in a]
    assert distances(a, b).tolist() == wanted


def test_a_similarity_is_the_logarithm_that_the_docs_state():
    model = matching_model()
    matching, frames = model.matching, np.random.default_rng(0).integers(-40, 40, (50, 1, 3))
    embedded = np.clip(np.floor(frames[:, 0] @ matching.projection / 1024 + 0.5), -127, 127)
    nearest = np.square(embedded[:, None, None] - matching.prototypes[:, :, 0]).sum(3).min(2)
    templates = Templates(Runtime(model, engine="numpy").arena, matching)
    scores = np.random.default_rng(1).normal(size=(50, 3))
    wanted = scores / 2 - 9 * np.log(21 / 16 * nearest + 256)
    np.testing.assert_allclose(templates.match(scores, 1, frames).sums, wanted, atol=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_prototypes_decide_for_an_untrained_network(kind):
    model = matching_model(**KINDS[kind])
    assert accuracy(Runtime(model, engine="numpy", learn="none")) == 1
    assert accuracy(Runtime(replace(model, matching=None), engine="numpy", learn="none")) < 0.7


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_user_and_a_new_class_are_known_before_any_replay(kind):
    runtime = Runtime(matching_model(**KINDS[kind]), engine="numpy", marks_recordings=True)
    order = (0, 1, 2, runtime.add_class("jump"))
    before = weights_of(runtime)
    assert accuracy(runtime, 1.5, order) <= 0.75
    teach(runtime, 1.5, order, takes=2)
    np.testing.assert_array_equal(weights_of(runtime), before)
    frozen = Runtime(runtime.model, engine="numpy", learn="none")
    frozen.restore(runtime.state(), "memory")
    assert accuracy(frozen, 1.5, order) == 1
    runtime.consolidate()
    assert not np.array_equal(weights_of(runtime), before)
    assert accuracy(runtime, 1.5, order) == 1 and accuracy(runtime) >= 2 / 3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [1, 7, 130])
def test_neither_engine_nor_chunk_size_changes_a_bit(engine, kind, size):
    model = quantize(matching_model(**KINDS[kind]))
    x, y = labelled_stream((0, 1, 2, 0, 1, 2, 1), 90, shift=0.6)
    y[250:] = -1  # so that a lesson ends, and replays and tracking run beside the stream
    whole = Runtime(model, engine="numpy", marks_recordings=False)
    cut = Runtime(model, engine=engine, marks_recordings=False)
    wanted = whole.process(x, y)
    parts = [cut.process(x[at : at + size], y[at : at + size]) for at in range(0, len(x), size)]
    np.testing.assert_array_equal(Decisions.join(parts).margin, wanted.margin)
    assert cut.state().counters["replayed"] and len(wanted)
    np.testing.assert_array_equal(weights_of(cut), weights_of(whole))
    assert cut.state().to_bytes() == whole.state().to_bytes()


@pytest.mark.parametrize("kind", KINDS)
def test_a_contradiction_is_reported_and_the_newer_lesson_wins(kind):
    runtime = Runtime(matching_model(**KINDS[kind]), engine="numpy", marks_recordings=True)
    for labels, contradictions in (((0, 1, 2), 0), ((0, 1, 2), 0), ((1, 2, 0), 1), ((0, 1, 2), 2)):
        teach(runtime, 0.5, labels=labels, takes=12)
        runtime.consolidate()
        assert accuracy(runtime, 0.5, meant=labels) >= (0.8 if contradictions == 1 else 1)
        assert runtime.findings["contradicted"].get("walk", 0) == contradictions


def test_a_short_correction_is_no_contradiction():
    runtime = Runtime(matching_model(), engine="numpy")
    teach(runtime, 0.5)
    runtime.consolidate()
    runtime.process(labelled_stream([1], 20, shift=0.5)[0])
    runtime.label_past("rest", 0.04)
    runtime.consolidate()
    assert not runtime.findings["contradicted"] and accuracy(runtime, 0.5) == 1
    assert runtime.state().counters["replayed"] == 24 + 24 // 3  # for one class of three


def test_a_lesson_that_would_harm_a_class_that_it_did_not_show_is_refused():
    runtime = Runtime(matching_model(), engine="numpy")
    teach(runtime, 1.0)
    runtime.consolidate()
    weights, templates = weights_of(runtime), runtime.arena["templates"].copy()
    runtime.process(labelled_stream([2], 5, shift=1.0)[0], runtime.add_class("jump"))
    runtime.consolidate()
    assert runtime.findings["refused"] == {"run": 1}
    runtime.remove_class("jump")
    np.testing.assert_array_equal(weights_of(runtime), weights)
    np.testing.assert_array_equal(runtime.arena["templates"], templates)


def test_a_long_refused_lesson_leaves_earlier_examples():
    runtime = Runtime(matching_model(), engine="numpy")
    teach(runtime, 1.0)
    runtime.consolidate()
    teach(runtime, 1.0, (0,), takes=20)
    runtime.process(labelled_stream([2], 5, shift=1.0)[0], runtime.add_class("jump"))
    runtime.consolidate()
    assert runtime.findings["refused"] and runtime.arena["filled"].tolist() == [3, 12, 12, 0]


def test_a_class_that_cannot_be_told_from_another_is_reported():
    runtime = Runtime(matching_model(), engine="numpy")
    teach(runtime, order=(2,), labels=(1,))
    runtime.consolidate()
    assert runtime.findings["not_learned"] == {"walk": 1} and accuracy(runtime) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_replays_that_harm_a_class_are_undone(kind):
    model = matching_model(**KINDS[kind], step_sizes={"rehearsal": (0.0, 0.0, -50.0)})
    runtime = Runtime(model, engine="numpy", marks_recordings=True)
    before = weights_of(runtime)
    teach(runtime, 1.5)
    runtime.consolidate()
    assert runtime.findings["replays_undone"]
    np.testing.assert_array_equal(weights_of(runtime), before)
    assert accuracy(runtime, 1.5) == 1


@pytest.mark.parametrize("rare", [0, 1])
def test_a_lopsided_lesson_loses_no_class(rare):
    runtime = Runtime(matching_model(**KINDS["recordings"]), engine="numpy", marks_recordings=True)
    teach(runtime, 0.2, (0,), takes=90)
    teach(runtime, 0.2, (2,), takes=rare)
    runtime.consolidate()
    assert accuracy(runtime, 0.2) == 1


def test_a_late_label_takes_examples_out_of_the_other_classs_template():
    runtime = Runtime(matching_model(), engine="numpy")
    runtime.process(*labelled_stream([0], 10))
    runtime.end_recording()
    assert runtime.arena["template_sizes"][:3, 0].tolist() == [10, 0, 0]
    runtime.label_past("walk", 0.2)
    assert runtime.arena["template_sizes"][:3, 0].tolist() == [0, 10, 0]


def test_a_deep_copy_learns_a_lesson_and_a_new_class_as_the_original_does():
    original = Runtime(matching_model(), engine="numpy")
    teach(original, 1.0, (0,))
    twin = copy.deepcopy(original)
    for runtime in (original, twin):
        teach(runtime, 1.0, (1, 2, runtime.add_class("jump")))
        runtime.consolidate()
    assert twin.state().counters["replayed"] > 0
    assert twin.state().to_bytes() == original.state().to_bytes()


@pytest.mark.parametrize("earlier_takes", [0, 2])
def test_what_an_online_rule_taught_is_not_outvoted(earlier_takes):
    model = matching_model()
    earlier, learner = (Runtime(model, engine="numpy", rule=x) for x in ("rehearsal", "online"))
    teach(earlier, takes=earlier_takes)
    earlier.consolidate()
    learner.restore(earlier.state(), "memory")
    for _ in range(6):
        teach(learner, labels=(1, 2, 0), takes=2)
    frozen = Runtime(model, engine="numpy", learn="none")
    frozen.restore(learner.state(), "memory")
    assert accuracy(frozen, meant=(1, 2, 0)) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_merged_model_keeps_the_lesson_and_holds_no_example(kind):
    runtime = Runtime(matching_model(**KINDS[kind]), engine="numpy", marks_recordings=True)
    order = (0, 1, 2, runtime.add_class("jump"))
    teach(runtime, 1.5, order)
    runtime.consolidate()
    merged = runtime.adapted_model()
    assert accuracy(Runtime(merged, engine="numpy", learn="none"), 1.5, order) == 1
    examples = runtime.arena["examples"][:4, :6, None]
    assert not (merged.rehearsal.anchors[:, None] == examples).all((3, 4)).any()


def test_an_added_class_of_one_example_is_not_merged():
    runtime = Runtime(matching_model(continuous=False), engine="numpy")
    teach(runtime, order=(runtime.add_class("jump"),), takes=1)
    with pytest.raises(EdgeSNNError, match="fewer than 3 stored examples"):
        runtime.adapted_model()


def unlabelled(runtime, shift, order, takes=12):
    for take, label in itertools.product(range(takes), order):
        runtime.process(labelled_stream([label], 24, shift=shift, seed=take)[0], -1)
        runtime.end_recording()
    runtime.consolidate()


@pytest.mark.parametrize("kind", ["frames", "parts"])
def test_a_slow_drift_is_followed_without_labels(kind):
    runtime = Runtime(matching_model(**KINDS[kind]), engine="numpy", marks_recordings=True)
    before, shifts = weights_of(runtime), np.arange(0.2, 4.1, 0.2)
    assert accuracy(runtime, shifts[-1]) < 0.7
    for shift in shifts:
        unlabelled(runtime, shift, (0, 1, 2), takes=3)
    assert accuracy(runtime, shifts[-1]) == accuracy(runtime) == 1
    np.testing.assert_array_equal(weights_of(runtime), before)


@pytest.mark.parametrize(
    ("kind", "shift", "order"),
    [("frames", 0.2, (0,) * 9 + (1, 2)), ("frames", 6, (0, 1, 2)), ("recordings", 0.2, (0, 1, 2))],
    ids=["mostly one class", "no class", "lopsided training data"],
)
def test_nothing_is_tracked_where_that_is_not_safe(kind, shift, order):
    runtime = Runtime(matching_model(**KINDS[kind]), engine="numpy", marks_recordings=True)
    unlabelled(runtime, shift, order)
    assert not runtime.arena["templates"].any()


def test_nothing_is_tracked_while_a_channel_is_stuck():
    x, _ = labelled_stream((0, 1, 2) * 20, 24)
    for is_stuck in (False, True):
        runtime = Runtime(matching_model(channels=3), engine="numpy")
        runtime.process(np.where([is_stuck, False, False], np.float32(0), x), -1)
        runtime.consolidate()
        assert runtime.arena["templates"].any() != is_stuck


def test_the_replays_after_a_class_is_removed_are_checked():
    model = matching_model(spare=2)
    taught = Runtime(model, engine="numpy")
    order = (0, 1, 2, taught.add_class("jump"), taught.add_class("swim"))
    teach(taught, 1.5, order)
    taught.consolidate()
    harmful = replace(model.learning, step_sizes={"rehearsal": (0.0, 0.0, -50.0)})
    runtime = Runtime(replace(model, learning=harmful), engine="numpy")
    runtime.restore(taught.state(), "memory")
    runtime.remove_class("jump")
    assert runtime.findings["replays_undone"] and accuracy(runtime, 1.5) == 1
