"""Copies of the recordings, as if the sensor had been worn in other ways."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edgesnn.streams import Recording, Recordings
from edgesnn.training import Recipe, Resumable, prepare, train, workflow
from edgesnn.training.data import preparation, wearing
from edgesnn.training.loop.run import pretrain

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TIME = np.linspace(0, 2 * np.pi, 60)[:, None]
GRAVITY, X, Y = np.eye(6)[[2, 0, 1]]
SHAKES = [GRAVITY + X * np.sin(5 * TIME), GRAVITY + Y * np.sin(2 * TIME)]
SWIPES = [GRAVITY + X * np.sin(TIME), GRAVITY - X * np.sin(TIME), SHAKES[1]]


def recorded(classes, takes=6):
    """Each class is a mean [time, channels] and a spread of noise."""
    rng = np.random.default_rng(0)
    recordings = [
        Recording(rng.normal(*each).astype(np.float32), np.full(len(TIME), label), subject)
        for subject in "abc"
        for label, each in enumerate(classes)
        for _ in range(takes)
    ]
    return Recordings(recordings, tuple("pqr"[: len(classes)]), rate_hz=50.0, marks_recordings=True)


def motion(movements, **options):
    return recorded([(each, 0.1) for each in movements], **options)


def emg(*active):
    return recorded([(np.zeros((len(TIME), 8)), 1 + 5 * np.isin(range(8), at)) for at in active])


def safe_ways(data, sensor, latency=None):
    dataset = prepare(data, sensor, latency)
    return wearing.safe_ways(dataset, data.recordings, np.random.default_rng(0))


@pytest.mark.parametrize("latency", [None, 0.4])
def test_a_mirror_that_turns_left_into_right_is_left_out(latency):
    mirrors = [np.diag(each).tolist() for each in safe_ways(motion(SWIPES), "motion", latency)]
    assert mirrors == [[1, -1, 1, -1, 1, -1], [1, 1, -1, -1, -1, 1]]  # the gyroscope's are reversed
    assert len(safe_ways(motion(SHAKES), "motion", latency)) == 3


def test_a_roll_that_turns_one_gesture_into_another_is_left_out():
    assert not safe_ways(emg([0], [1], [4, 6]), "emg", 0.4)
    rolled = [np.arange(8) @ way for way in safe_ways(emg([0], [4]), "emg", 0.4)]
    assert_array_equal(rolled, [np.roll(range(8), 1), np.roll(range(8), -1)])


def test_a_tilt_is_a_rotation_by_about_15_degrees():
    rng = np.random.default_rng(0)
    tilts = np.array([wearing._tilted([], 3, rng) for _ in range(200)])
    assert_allclose(tilts @ tilts.swapaxes(1, 2) - np.eye(3), 0, atol=1e-9)
    angles = np.degrees(np.arccos((np.trace(tilts, axis1=1, axis2=2) - 1) / 2))
    assert 12 < angles.mean() < 16


@pytest.mark.parametrize(
    ("data", "sensor", "copies"),
    [
        (motion(SHAKES), "motion", 4),
        (emg([0], [4]), "emg", 1),
        (emg([0], [1]), "emg", 0),
        (motion([each[:, :4] for each in SHAKES]), "motion", 0),
        (motion([each + 512 for each in SHAKES]), "motion", 0),
        (motion(SHAKES), "vibration", 0),
    ],
)
def test_copies_are_more_subjects_and_leave_the_front_end_alone(data, sensor, copies, monkeypatch):
    dataset = prepare(data, sensor, 0.4)
    monkeypatch.setattr(preparation, "can_be_worn", lambda dataset: False)
    alone = prepare(data, sensor, 0.4)
    assert_array_equal(dataset.labels, np.tile(alone.labels, 1 + copies))
    assert len(np.unique(dataset.subjects)) == 3 * (1 + copies)
    assert_array_equal(dataset.frames[: len(alone.frames)], alone.frames)
    assert_array_equal(dataset.within_spread, alone.within_spread)
    assert dataset.examples == alone.examples


def test_a_seed_fixes_the_copies():
    first, again, other = (prepare(motion(SHAKES), "motion", seed=n).frames for n in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_long_log_is_copied_only_in_part(monkeypatch):
    monkeypatch.setattr(wearing, "_MOST_COPIED", 1000)
    data = motion(SHAKES, takes=30)
    columns = zip(*((each.samples, each.labels) for each in data.recordings), strict=True)
    log = replace(data, recordings=[Recording(*map(np.concatenate, columns))])
    dataset = prepare(log, "motion", 0.4)
    copied = np.bincount(dataset.labels[dataset.recorded :])
    assert dataset.recorded > 5000 and 300 < copied.min() <= copied.max() < 1500


def test_a_probe_sees_no_copy_of_its_left_out_subject(monkeypatch):
    sources, seen = [], []

    def with_copies(dataset, recordings, seed):
        sources.append({each.subject for each in recordings})
        return wearing.with_copies(dataset, recordings, seed)

    def counted(dataset, *others):
        seen.append(len(np.unique(dataset.subjects)))
        return pretrain(dataset, *others)

    monkeypatch.setattr(preparation, "with_copies", with_copies)
    monkeypatch.setattr(workflow, "pretrain", counted)
    trained = train(motion(SHAKES), Recipe("motion", hidden=(16,), steps=2, device="cpu"))
    assert sources == [set("abc"), *(set("abc") - {each} for each in trained.validation.subjects)]
    assert seen == [15, 10, 10, 10]


def test_a_run_that_began_without_copies_resumes(tmp_path, monkeypatch):
    data, resumable = motion(SHAKES), Resumable(tmp_path / "progress", every_s=0)
    recipe, before, after = Recipe("motion", 0.4, hidden=(16,), steps=2, device="cpu"), [], []
    dataset = prepare(data, "motion", 0.4)
    monkeypatch.setattr(preparation, "can_be_worn", lambda dataset: False)
    pretrain(prepare(data, "motion", 0.4), recipe, before.append, resumable)
    pretrain(dataset, recipe, after.append, resumable)
    assert after == before
