"""What a user gets from labels: on time, late, for a new class, or not at all."""

from dataclasses import replace

import numpy as np
import pytest
from builders import labelled_stream, random_model, regression_stream, samples_of, weights_of

from edgesnn import UNSURE, Decisions, EdgeSNNError, Runtime


def recall(runtime, label, **options):
    runtime.end_recording()
    x, _ = labelled_stream([label], 80, seed=7, **options)
    decisions = Decisions.join([runtime.process(x), runtime.end_recording()])
    return np.mean(decisions.label[len(decisions) // 3 :] == label)


def worst_recall(runtime, labels=(0, 1, 2), **options):
    return min(recall(runtime, label, **options) for label in labels)


def calibrated(model=None, order=(0, 1, 2), **options):
    runtime = Runtime(model or random_model(), engine="numba", **options)
    runtime.process(*labelled_stream(order))
    runtime.consolidate()
    return runtime


@pytest.mark.parametrize("learn", ["all", "readout"])
@pytest.mark.parametrize("sensor", ["generic", "motion"])
def test_one_class_after_another_is_learned(sensor, learn):
    model = random_model(sensor=sensor)
    assert worst_recall(Runtime(model, engine="numpy")) < 0.5
    runtime = calibrated(model, learn=learn)
    assert worst_recall(runtime) > 0.9
    for before, after in zip(
        model.network.layers, runtime.adapted_model().network.layers, strict=True
    ):
        assert np.array_equal(before.weights, after.weights) == (learn == "readout")


def test_learning_leaves_the_model_itself_alone():
    model = random_model()
    before = weights_of(Runtime(model, engine="numpy"))
    calibrated(model)
    np.testing.assert_array_equal(weights_of(Runtime(model, engine="numpy")), before)


def test_a_runtime_that_does_not_learn_ignores_labels():
    runtime = calibrated(learn="none")
    np.testing.assert_array_equal(weights_of(runtime), weights_of(Runtime(runtime.model)))


@pytest.mark.parametrize("label", [1, -1])
def test_ten_minutes_of_one_class_do_not_erase_the_others(label):
    runtime = calibrated()
    runtime.process(samples_of(np.ones(30_000)), label)
    runtime.consolidate()
    assert worst_recall(runtime) > 0.9


def test_one_label_for_each_stretch_is_enough():
    runtime, (x, y) = Runtime(random_model(sensor="motion")), labelled_stream(shift=1.0)
    runtime.process(x, np.where(np.arange(len(y)) % 100 == 60, y, -1))
    runtime.consolidate()
    assert worst_recall(runtime, shift=1.0) > 0.9


@pytest.mark.parametrize("where", [slice(None), 0, -1])
def test_a_label_anywhere_in_a_recording_stands_for_all_of_it(where):
    runtime = Runtime(random_model(continuous=False), marks_recordings=True)
    for label in range(3):
        labels = np.full(24, -1)
        labels[where] = label
        runtime.process(labelled_stream([(label + 1) % 3], 24)[0], labels)  # unlike the anchors
        runtime.end_recording()
    runtime.consolidate()
    assert [recall(runtime, label) for label in range(3)] == [0, 0, 0]
    runtime.process(labelled_stream([1], 30)[0])
    assert runtime.end_recording()[0].label == "rest"


def test_a_model_of_recordings_learns_from_an_unmarked_stream():
    runtime = calibrated(random_model(continuous=False), marks_recordings=False)
    assert worst_recall(runtime) > 0.9


def test_an_unlabelled_offset_is_followed():
    model, shift = calibrated().adapted_model(), np.float32([0.5, -0.4, 0.3])
    runtime = Runtime(model)
    runtime.process(labelled_stream((0, 1, 2) * 4, 64, shift=shift)[0], -1)
    adapted = runtime.adapted_model()
    np.testing.assert_allclose(adapted.front_end.mean, shift, atol=0.2)
    np.testing.assert_array_equal(weights_of(runtime), weights_of(Runtime(model)))


@pytest.mark.parametrize(("order", "labels"), [((1,), -1), ((0, 1, 2), None)])
def test_one_class_alone_or_a_call_without_labels_moves_no_offset(order, labels):
    runtime = Runtime(calibrated().adapted_model())
    runtime.process(labelled_stream(order * 6, shift=0.3)[0], labels)
    runtime.consolidate()
    assert not runtime.adapted_model().front_end.mean.any()


def test_a_new_class_is_learned_and_the_old_ones_are_kept():
    runtime = calibrated()
    assert runtime.add_class("jump") == runtime.add_class("jump") == 3
    assert worst_recall(runtime) > 0.9
    runtime.process(*labelled_stream([3]))
    runtime.consolidate()
    assert worst_recall(runtime, range(4)) > 0.9
    assert runtime.process(samples_of([3] * 30))[-1].label == "jump"


def test_a_class_needs_a_spare_slot_and_a_name():
    runtime = Runtime(random_model(spare=1), engine="numpy")
    for name in ("", " ", "unsure"):
        with pytest.raises(EdgeSNNError, match="cannot name"):
            runtime.add_class(name)
    runtime.add_class("jump")
    with pytest.raises(EdgeSNNError, match="no spare output"):
        runtime.add_class("swim")
    assert runtime.names == ("rest", "walk", "run", "jump")


@pytest.mark.parametrize("sensor", ["generic", "motion"])
def test_a_late_label_teaches_what_a_timely_one_does(engine, sensor):
    model, x = random_model(sensor=sensor, t_l=2), samples_of([0] * 30 + [2] * 20 + [1] * 20)
    timely, late = (Runtime(model, engine=engine) for _ in range(2))
    timely.process(x, [-1] * 30 + [1] * 20 + [-1] * 20)
    late.process(x)
    late.label_past("walk", 40 / 50, ending=20 / 50)
    assert timely.arena["filled"][1]
    np.testing.assert_array_equal(timely.arena["examples"], late.arena["examples"])


def test_late_labels_reach_across_recordings():
    runtime = Runtime(random_model())
    for label in range(3):
        runtime.process(labelled_stream([label], 30, shift=1.0)[0])
        runtime.end_recording()
    for label, name in enumerate(["rest", "WALK", 2]):
        runtime.label_past(name, 0.6 * (3 - label), ending=0.6 * (2 - label))
    runtime.consolidate()
    assert worst_recall(runtime, shift=1.0) > 0.9


def test_a_late_label_may_name_a_recording_shorter_than_a_window():
    model = random_model(sensor="motion", continuous=False)
    runtime = Runtime(model, engine="numpy")
    runtime.process(samples_of([2] * 3))
    assert len(runtime.end_recording()) == 1
    runtime.label_past("run", 3 / 50)
    assert runtime.arena["filled"].tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("options", "label", "seconds", "ending"),
    [
        ({}, "fly", 1, 0),
        ({}, 3, 1, 0),
        ({}, -1, 1, 0),
        ({}, 0, 2.1, 0),
        ({}, 0, 0, 0),
        ({}, 0, 1, 1.5),
        ({}, 0, 1, -1),
        ({}, 0, np.nan, 0),
        ({"rule": "online"}, 0, 1, 0),
        ({"learn": "none"}, 0, 1, 0),
    ],
)
def test_a_late_label_that_cannot_be_used_is_refused(options, label, seconds, ending):
    runtime = Runtime(random_model(), engine="numpy", **options)
    runtime.process(labelled_stream()[0])
    assert runtime.look_back == 2
    with pytest.raises(EdgeSNNError):
        runtime.label_past(label, seconds, ending=ending)


def test_unsure_is_off_by_default_and_replaces_exactly_the_doubtful():
    x, _ = labelled_stream()
    plain = Runtime(random_model()).process(x)
    limit = float(np.median(plain.confidence))
    careful = Runtime(random_model(), unsure_below=limit).process(x)
    doubtful = plain.confidence < limit
    assert doubtful.any() and UNSURE not in plain.label
    np.testing.assert_array_equal(careful.label, np.where(doubtful, UNSURE, plain.label))
    assert [decision.label == "unsure" for decision in careful] == doubtful.tolist()


def test_a_class_named_unsure_is_never_mixed_up_with_doubt():
    model = random_model()
    model = replace(model, outputs=replace(model.outputs, names=("yes", "no", "unsure")))
    assert Runtime(model, engine="numpy").names[-1] == "unsure"
    with pytest.raises(EdgeSNNError, match="has a class named 'unsure'"):
        Runtime(model, engine="numpy", unsure_below=0.5)


@pytest.mark.parametrize("targets", [1, 2])
@pytest.mark.parametrize("rule", ["rehearsal", "online"])
def test_a_regression_learns_a_new_bias_from_occasional_readings(rule, targets):
    model = random_model(regression=True, outputs=targets)
    x, y = regression_stream(3000, targets=targets, bias=3)
    runtime, readings = Runtime(model, rule=rule), np.full_like(y, np.nan)
    readings[::10] = y[::10]
    frozen = Runtime(model).process(x).values
    adapted = runtime.process(x, readings[:, 0] if targets == 1 else readings)
    assert np.abs(adapted.values - y)[-500:].mean() < np.abs(frozen - y)[-500:].mean() / 2
    assert adapted[0].label is None and len(adapted[0].values) == targets


def test_a_regression_has_no_classes():
    runtime = Runtime(random_model(regression=True), engine="numpy")
    for call in (lambda: runtime.add_class("x"), lambda: runtime.label_past(0, 1)):
        with pytest.raises(EdgeSNNError):
            call()


def test_a_label_between_two_frames_survives_a_call_without_labels():
    model, x = random_model(sensor="motion"), samples_of([2] * 40)
    examples = []
    for rest in (-1, None):
        runtime = Runtime(model, engine="numpy")
        runtime.process(x[:21], [-1] * 20 + [1])  # frames end on odd samples
        runtime.process(x[21:], rest)
        runtime.end_recording()
        examples.append(runtime.arena["examples"])
    assert examples[0].any()
    np.testing.assert_array_equal(*examples)
