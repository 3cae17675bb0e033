"""`train` and `check`, on ordinary data and on awkward data."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import NAMES, TARGETS, labelled_stream, regression_stream, synthetic_recordings

import edgesnn
from edgesnn import Decisions, EdgeSNNError, Runtime
from edgesnn.export import export
from edgesnn.model.bundle import checksum_of
from edgesnn.streams import Recording, Recordings
from edgesnn.training import Recipe, check, prepare, save_checkpoint, train

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
QUICK = Recipe(hidden=(16, 16), steps=100, device="cpu")


def plain(**options):
    return synthetic_recordings(**{"subjects": 0, "takes": 4, "length": 24} | options)


def changed(data, change):
    """`change` alters a copy of each recording's samples and labels in place."""
    recordings = [
        replace(r, samples=r.samples.copy(), labels=r.labels.copy()) for r in data.recordings
    ]
    for recording in recordings:
        change(recording.samples, recording.labels)
    return replace(data, recordings=recordings)


def unbroken(length=60, rate_hz=50.0):
    return Recordings(
        [Recording(*labelled_stream((0, 1, 2) * 4, length))], NAMES[:3], rate_hz=rate_hz
    )


def with_more(data, *recordings):
    return replace(data, recordings=[*data.recordings, *recordings])


def accuracy(model, data):
    """On the labelled samples, without those within one latency of a change of class."""
    runtime, hits = Runtime(model, learn="none", marks_recordings=True), []
    latency = (model.decoding.latency or 0) * model.signal.samples_per_unit
    for recording in data.recordings:
        first = runtime.samples
        decisions = Decisions.join([runtime.process(recording.samples), runtime.end_recording()])
        if recording.labels is not None and len(recording.samples):
            at = np.flatnonzero(recording.labels >= 0)
            changes = at[1:][np.diff(recording.labels[at]) != 0]
            at = [each for each in at if not any((changes <= each) & (each < changes + latency))]
            latest = np.searchsorted(decisions.sample, np.add(first, at)).clip(
                max=len(decisions) - 1
            )
            hits += list(decisions.label[latest] == recording.labels[at])
    return np.mean(hits)


def sparse(x, y):
    y[np.arange(len(y)) % 20 != 19] = -1


def only_the_last_label(x, y):
    y[:-1] = -1


def constant_channel(x, y):
    x[:, 1] = 3.3


def gaps(x, y):
    x[5, 0], x[6, 1], x[7, 2] = np.nan, np.inf, 3e38


def far_from_zero(x, y):
    x[:] = 1e6 + 1e3 * x


AWKWARD = {
    "motion": (plain(length=60), {"sensor": "motion", "latency": 0.4}),
    "emg": (plain(length=200), {"sensor": "emg"}),
    "vibration": (plain(length=200), {"sensor": "vibration", "latency": 1.0}),
    "audio": (plain(length=1000, channels=1, rate_hz=8000.0), {"sensor": "audio"}),
    "one unbroken stream": (unbroken(), {"steps": 200}),
    "sparse labels": (changed(unbroken(), sparse), {"steps": 200}),
    "sparse labels in windows": (changed(unbroken(), sparse), {"sensor": "motion"}),
    "labels after the last frame": (
        changed(plain(length=25), only_the_last_label),
        {"sensor": "motion", "latency": 0.48},
    ),
    "no rate": (unbroken(rate_hz=None), {"steps": 200}),
    "a constant channel": (changed(plain(), constant_channel), {}),
    "a constant channel in windows": (changed(plain(), constant_channel), {"sensor": "motion"}),
    "gaps": (changed(plain(), gaps), {}),
    "gaps in windows": (changed(plain(length=60), gaps), {"sensor": "motion"}),
    "far from zero": (changed(plain(), far_from_zero), {"sensor": "motion"}),
    "recordings of one sample": (plain(length=1), {}),
    "recordings shorter than a window": (plain(length=2), {"sensor": "motion"}),
    "recordings shorter than the latency": (plain(length=10), {"sensor": "motion", "latency": 2.0}),
    "one recording of each of two classes": (plain(classes=2, takes=1), {"spare_classes": 0}),
    "an unlabelled recording": (with_more(plain(), Recording(labelled_stream([0], 24)[0])), {}),
    "an empty recording": (with_more(plain(), Recording(*labelled_stream([0], 0))), {}),
    "every neuron option": (
        plain(),
        {"recurrent": True, "reset": "zero", "synaptic_current": True},
    ),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_trains_a_model_that_exports_and_knows_it(tmp_path, case):
    data, options = AWKWARD[case]
    model = export(train(data, replace(QUICK, **options)).model, tmp_path / "model").model
    assert accuracy(model, data) > 0.8


@pytest.mark.parametrize("noise", [0, 4])
def test_a_change_of_class_is_followed_within_the_latency(noise):
    def stream(seed):
        x, y = labelled_stream((0, 1, 2, 0, 2, 1) * 3, 300, seed=seed)
        return x + np.random.default_rng(seed).normal(0, noise, x.shape).astype(np.float32), y

    data = Recordings([Recording(*stream(1))], NAMES[:3], rate_hz=50.0)
    model, (x, y) = train(data, replace(QUICK, latency=1.0, steps=200)).model, stream(2)
    right = (Runtime(model, learn="none").process(x).label == y).reshape(-1, 300)
    assert right[:, 50:60].mean() > 0.9


def test_the_data_decides_whether_a_model_is_continuous():
    assert not prepare(plain()).timing.continuous
    assert prepare(plain(), latency=0.2).timing.span == 10
    assert prepare(unbroken()).timing.continuous


def test_from_recordings_to_a_new_user_who_is_served_better(tmp_path):
    trained = train(synthetic_recordings(length=60), replace(QUICK, latency=0.3))
    assert sorted(trained.validation.subjects) == ["s0", "s1", "s2"]
    assert trained.validation.adapted > 0.9
    save_checkpoint(trained.model, tmp_path / "model.pt")
    export(tmp_path / "model.pt", tmp_path / "model")
    runtime, shift = edgesnn.load(tmp_path / "model"), np.array([2.5, -1.5, -1.0])
    x, y = labelled_stream(shift=shift, seed=1)
    assert np.mean(runtime.process(x).label == y) < 0.7
    runtime.process(*labelled_stream(shift=shift))
    runtime.save()
    assert np.mean(edgesnn.load(tmp_path / "model").process(x).label == y) > 0.85


@pytest.mark.parametrize("missing", [False, True])
def test_a_regression_from_training_to_adapting(tmp_path, missing):
    x, y = regression_stream(1200)
    if missing:
        y[::2, 0], y[1::2, 1] = np.nan, np.nan
    data = Recordings([Recording(x, y)], target_names=TARGETS)
    export(train(data, replace(QUICK, steps=150)).model, tmp_path / "model")
    runtime, (x, y) = edgesnn.load(tmp_path / "model"), regression_stream(1200, seed=1)
    assert np.abs(runtime.process(x).values - y).mean() < 0.4 * y.std()
    readings = np.where(np.arange(len(y))[:, None] % 20 == 0, y + 2, np.nan)
    assert np.abs(runtime.process(x, readings).values - (y + 2))[-300:].mean() < 1


def test_a_regression_with_one_target_for_each_recording():
    levels = np.linspace(-1, 1, 24, dtype=np.float32)[np.random.default_rng(0).permutation(24)]
    recordings = [Recording(np.full((8, 2), v), np.full((8, 1), 5 * v)) for v in levels]
    data = Recordings(recordings, target_names=("weight",), marks_recordings=True)
    runtime = Runtime(train(data, replace(QUICK, steps=150)).model)
    for level in (-0.6, 0.6):
        assert len(runtime.process(np.full((8, 2), level))) == 0
        assert runtime.end_recording()[0].values[0] == pytest.approx(5 * level, abs=1)


def test_a_seed_fixes_the_model_and_leaves_the_caller_s_generator_alone():
    before, data = torch.get_rng_state(), plain(takes=1)
    first, again, other = (
        checksum_of(train(data, replace(QUICK, steps=5, seed=seed)).model) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), before)


def test_check_leaves_each_subject_out():
    data = synthetic_recordings(length=60)
    recordings = [  # the last subject's classes are in another order, which only adapting can fix
        replace(each, labels=(each.labels + 1) % 3) if each.subject == "s2" else each
        for each in data.recordings
    ]
    results = dict(check(replace(data, recordings=recordings), replace(QUICK, latency=0.2)))
    assert list(results) == ["s0", "s1", "s2"]
    assert results["s2"].frozen < 0.1 and results["s2"].adapted > 0.9
    assert results["s2"].discriminant > 0.9


def test_check_says_who_has_too_little_data_and_needs_two_subjects():
    data = with_more(plain(subjects=1), Recording(*labelled_stream([0], 24), "brief"))
    assert dict(check(data, QUICK)) == {"s0": None, "brief": None}
    with pytest.raises(EdgeSNNError, match="two or more"):
        next(check(plain(), QUICK))


def only_gaps(x, y):
    x[:, 2] = np.nan


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (plain(classes=1), {}, "two classes"),
        (replace(plain(), class_names=NAMES[:4]), {}, "'jump'"),
        (changed(plain(), only_gaps), {}, "only gaps"),
        (changed(unbroken(), lambda x, y: y.fill(-1)), {}, "No usable sample"),
        (Recordings([Recording(labelled_stream()[0])], target_names=TARGETS), {}, "no values"),
        (Recordings([], NAMES[:2]), {}, "no samples"),
        (plain(rate_hz=None), {"sensor": "audio"}, "--rate"),
        (plain(), {"sensor": "radar"}, "radar"),
        (plain(), {"latency": 0.001}, "--latency"),
        (plain(), {"latency": np.nan}, "--latency"),
        (plain(), {"hidden": (4, 4)}, "--hidden"),
    ],
)
def test_data_that_cannot_be_trained_on_gets_a_clear_message(data, options, message):
    with pytest.raises(EdgeSNNError, match=message):
        train(data, replace(QUICK, **options))


def test_asking_for_a_gpu_that_is_not_there_gets_a_clear_message(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(EdgeSNNError, match="no GPU"):
        train(plain(), replace(QUICK, device="cuda"))
