"""An added class gives its output back, and the others stay as they were."""

from dataclasses import replace

import numpy as np
import pytest
from builders import NAMES, labelled_stream, random_model, write_model

import edgesnn
from edgesnn import EdgeSNNError, Runtime
from edgesnn.runtime.state.remove_output import output_axes

MODEL = random_model(spare=2, hidden=(32, 32))
MODEL = replace(MODEL, rehearsal=replace(MODEL.rehearsal, replays=200))


def taught(model=MODEL, order=range(5), **options):
    runtime = Runtime(model, engine="numpy", **options)
    for name in NAMES[3:]:
        runtime.add_class(name)
    runtime.process(*labelled_stream(order, 60))
    runtime.end_recording()
    runtime.consolidate()
    return runtime


def scores(runtime, label):
    runtime.end_recording()
    return runtime.scores(labelled_stream([label], 60, seed=1)[0])


def recall(runtime, label):
    return np.mean(scores(runtime, label).argmax(1) == runtime.names.index(NAMES[label]))


@pytest.mark.parametrize("rule", ["rehearsal", "online"])
def test_the_other_classes_keep_their_scores_examples_and_counts(rule):
    runtime = taught(rule=rule, learn="readout" if rule == "rehearsal" else "all")
    before, held = scores(runtime, 4), runtime.state().tensors
    runtime.remove_class("JUMP")
    assert runtime.names == ("rest", "walk", "run", "swim")
    np.testing.assert_allclose(scores(runtime, 4), before[:, [0, 1, 2, 4]], atol=1e-6)
    for name in ("examples", "filled", "seen"):
        np.testing.assert_array_equal(runtime.arena[name][:4], held[name][[0, 1, 2, 4]])
        assert not runtime.arena[name][4].any()
    assert runtime.add_class("fall") == 4


def test_the_layers_learn_the_row_of_b_that_a_moved_class_now_has():
    def local_decision(runtime):
        """The row of the last layer's B that its spikes for `swim` fit best."""
        runtime.count_spikes()
        scores(runtime, 4)
        return (MODEL.network.layers[-1].b_matrix @ runtime.spike_counts[-1]).argmax()

    runtime = taught()
    assert local_decision(runtime) == 4
    runtime.remove_class("jump")
    assert local_decision(runtime) == 3
    assert min(recall(runtime, label) for label in (0, 1, 2, 4)) > 0.85


def test_removing_the_last_class_changes_no_other_weight():
    runtime = taught()
    before = scores(runtime, 3)
    runtime.remove_class("swim")
    np.testing.assert_array_equal(scores(runtime, 3), before[:, :4])


def test_a_class_that_was_never_shown_is_not_saved_but_can_still_be_shown(tmp_path):
    bundle = write_model(tmp_path / "model", MODEL)
    runtime = edgesnn.load(bundle, engine="numpy")
    untouched = runtime.save().read_bytes()
    assert [runtime.add_class(name) for name in NAMES[3:]] == [3, 4]
    assert runtime.save().read_bytes() == untouched
    runtime.process(*labelled_stream((0, 1, 2, 4), 60))
    runtime.save()
    assert runtime.names == NAMES and runtime.unshown_classes == ("jump",)
    resumed = edgesnn.load(bundle, engine="numpy")
    assert resumed.names == (*NAMES[:3], "swim") and recall(resumed, 4) > 0.85


def test_only_an_axis_of_classes_is_moved_though_another_is_as_long():
    axes = dict(output_axes(random_model(spare=3, channels=6, hidden=(7,))))  # and 6 slots
    assert (axes["readout.weights"], axes["examples"], axes["drift.votes"]) == (1, 0, 0)
    assert not {"offset", "layers.0.weights"} & set(axes)


def test_only_an_added_class_can_be_removed():
    for model, name, cause in [
        (MODEL, "walk", "part of the bundle"),
        (MODEL, "jump", "Unknown label"),
        (random_model(regression=True), "co", "regression"),
    ]:
        with pytest.raises(EdgeSNNError, match=cause):
            Runtime(model, engine="numpy").remove_class(name)
