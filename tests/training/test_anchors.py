"""Anchors that are no one's recording, and the prototypes that are made of them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from edgesnn import Runtime
from edgesnn.model import FRAME_STEP
from edgesnn.model.matching import USUAL_DISTANCE
from edgesnn.streams import Recording, Recordings
from edgesnn.training import Recipe
from edgesnn.training.tuning.clusters import cluster
from edgesnn.training.workflow import fit, prepare_for_recipe

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def noise(length=40, takes=(12, 12), channels=4):
    """Each class and each person has a level of its own."""
    rng = np.random.default_rng(0)
    recordings = [
        Recording(x.astype(np.float32), np.full(length, label), subject)
        for subject in "ab"
        for label, count in enumerate(takes)
        for x in rng.normal(rng.normal(0, 0.3, channels), 1, (count, length, channels))
    ]
    return Recordings(recordings, ("p", "q"), rate_hz=50.0, marks_recordings=True)


def as_regression(data):
    recordings = [replace(each, labels=each.samples[:, :1]) for each in data.recordings]
    return replace(data, recordings=recordings, class_names=(), target_names=("t",))


def fitted(data, **options):
    recipe = Recipe(**{"layers": "16", "steps": 1, "device": "cpu"} | options)
    dataset = prepare_for_recipe(data, recipe)
    return fit(dataset, recipe), dataset


def examples_of(model, dataset, lasts):
    return np.rint(dataset.cut(lasts, model.rehearsal.span, model.rehearsal.rows) / FRAME_STEP)


MATCHED = {  # and their rows, parts and dimensions
    "frames": (noise(), {"sensor": "motion", "latency": 0.4}, (1, 1, 32)),
    "gestures": (noise(), {"sensor": "motion"}, (8, 8, 16)),
    "short gestures": (noise(8), {"sensor": "motion"}, (5, 5, 16)),
    "waveforms": (noise(), {}, (40, 1, 32)),
}
UNMATCHED = {
    "long waveforms": (noise(300), {}),
    "a raw stream": (noise(), {"latency": 0.4}),
    "a regression": (as_regression(noise()), {"latency": 0.4}),
    "a convolution": (noise(), {"layers": "4c3"}),
    "an encoder": (noise(), {"encoder": "delta"}),
}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 200), st.integers(1, 20), st.integers(1, 12), st.integers(1, 50))
def test_clusters_share_out_the_points_and_none_is_too_small(count, most, smallest, values):
    rng = np.random.default_rng(count)
    clusters = cluster(rng.integers(values, size=(count, 2)) ** 2.0, most, smallest, rng)
    assert sorted(np.concatenate(clusters)) == list(range(count))
    assert len(clusters) <= most and min(map(len, clusters)) >= min(smallest, count)


def test_clusters_of_unequal_sizes_are_found():
    rng, truth = np.random.default_rng(0), np.repeat(range(3), [10, 30, 100])
    clusters = cluster(rng.normal(20 * np.eye(3)[truth]), 3, 8, rng)
    assert sorted(truth[at].tolist() for at in clusters) == [[0] * 10, [1] * 30, [2] * 100]


@pytest.mark.parametrize("case", MATCHED | UNMATCHED)
def test_no_anchor_is_a_training_example(case):
    data, options, *_ = (MATCHED | UNMATCHED)[case]
    model, dataset = fitted(data, **options)
    assert (model.matching is not None) == (case in MATCHED)
    for anchors, lasts in zip(model.rehearsal.anchors, dataset.ends, strict=True):
        rows = [
            each.reshape(len(each), -1) for each in (anchors, examples_of(model, dataset, lasts))
        ]
        assert np.corrcoef(*rows)[: len(anchors), len(anchors) :].max() < 0.9


def test_a_class_of_one_recording_leaves_no_anchors_even_with_its_copies():
    data = noise(takes=(1, 12), channels=3)
    model, _ = fitted(replace(data, recordings=data.recordings[1:]), sensor="motion")
    assert not model.rehearsal.anchors.size and model.matching is None


def test_anchors_of_signals_that_are_out_of_phase_keep_their_swing():
    model, _ = fitted(noise(300))
    assert_allclose(model.rehearsal.anchors.std(2) * FRAME_STEP, 1, atol=0.15)


@pytest.mark.parametrize("case", MATCHED)
def test_embeddings_lie_the_usual_distance_from_their_person_s_class_mean(case):
    data, options, shape = MATCHED[case]
    model, dataset = fitted(data, **options)
    matching, rehearsal, distances = model.matching, model.rehearsal, []
    assert (rehearsal.rows, *matching.prototypes.shape[2:]) == shape
    assert rehearsal.replays * rehearsal.steps <= 3000 and rehearsal.slots <= 64
    for label, lasts in enumerate(dataset.ends):
        assert_array_equal(matching.prototypes[label], matching.embed(rehearsal.anchors[label]))
        for subject in (0, 1):
            own = examples_of(model, dataset, lasts[dataset.subjects[lasts] == subject])
            distances.append(matching.embed(own).var(0).sum(1).mean())
    assert np.mean(distances) == pytest.approx(USUAL_DISTANCE, rel=0.03)


def test_examples_are_cut_as_the_runtime_cuts_them():
    data = noise()
    data.recordings[0] = noise(55).recordings[0]
    model, dataset = fitted(data, sensor="motion")
    runtime = Runtime(model, engine="numpy", marks_recordings=True)
    runtime.process(data.recordings[0].samples, data.recordings[0].labels)
    runtime.end_recording()
    expected = examples_of(model, dataset, dataset.ends[0][:1])[0]
    assert_allclose(runtime.arena["examples"][0, 0], expected, atol=1)


def test_only_lopsided_recordings_give_shares():
    assert_allclose(np.exp(fitted(noise(takes=(4, 16)))[0].matching.log_shares), [0.2, 0.8], 1e-6)
    assert fitted(noise(takes=(4, 12)))[0].matching.log_shares is None
    stream, _ = fitted(noise(takes=(4, 16)), sensor="motion", latency=0.4)
    assert stream.matching.log_shares is None
