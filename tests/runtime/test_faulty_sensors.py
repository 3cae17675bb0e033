"""Short gaps, stuck channels and rest, on the demo's watch and on synthetic streams."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from builders import labelled_stream, random_model
from commands import NUMPY, edgesnn, summary, write_recording
from hypothesis import given, settings
from hypothesis import strategies as st

import edgesnn.jobs as jobs
from edgesnn.jobs.label_counts import LabelsInGaps
from edgesnn.model.bundle import read_bundle
from edgesnn.runtime import Runtime

DEMO = Path(jobs.__file__).with_name("demo_data")
WY = 4


@pytest.fixture(scope="module")
def watch():
    """A released model, which has no prototypes and so follows an offset."""
    return read_bundle(Path(__file__).parents[1] / "released" / "v1-watch").model


def demo_samples(name):
    return np.fromfile(DEMO / f"{name}.bin", "<i2").reshape(-1, 6).astype(np.float32)


def runtime_of(model):
    return Runtime(model, engine="numpy", learn="readout")


def test_short_gaps_cost_no_example(watch):
    x, filled = demo_samples("sensor")[:400], []
    gappy = x.copy()
    gappy[::70, 2] = gappy[np.random.default_rng(0).random(x.shape) < 0.01] = np.nan
    for samples in (x, gappy):
        runtime = runtime_of(watch)
        runtime.process(samples, 0)
        filled.append(runtime.arena["filled"][0])
    assert filled[0] == filled[1] > 20


@pytest.mark.parametrize("sensor", ["generic", "motion", "audio"])
@settings(max_examples=20)
@given(seed=st.integers(0, 999), length=st.integers(1, 60), size=st.integers(1, 60))
def test_the_labels_lost_to_gaps_are_those_of_invalid_frames(sensor, seed, length, size):
    model, rng = random_model(sensor=sensor), np.random.default_rng(seed)
    counter, front_end, wanted = LabelsInGaps(model), model.front_end, np.zeros(4, int)
    for _ in range(2):
        x, y = np.where(rng.random((length, 1)) < 0.25, np.nan, 0), rng.integers(-1, 3, length)
        for at in range(0, length, size):
            counter.add(x[at : at + size], y[at : at + size], True)
        counter.end_recording()
        ends = range(front_end.window - 1, length, front_end.hop) or [length - 1]
        for at in np.flatnonzero(y >= 0):
            end = next((end for end in ends if end >= at), ends[-1])
            wanted[y[at]] += np.isnan(x[: end + 1][-front_end.reach :]).mean() > 0.2
    assert counter.lost.tolist() == wanted.tolist()


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_dead_channel_teaches_the_watch_nothing(watch, value):
    runtime, dead = runtime_of(watch), demo_samples("test")
    dead[:, WY] = value
    runtime.process(dead, -1)
    runtime.consolidate()
    assert runtime.stuck_channels == (WY,)
    assert not runtime.arena["offset"].any() and not runtime.arena["drift.total"].any()


@pytest.mark.parametrize("dead_for", [200, 700])  # the stream may end before it counts as stuck
@pytest.mark.parametrize("healthy", [290, 300, 310])
def test_what_came_before_a_stuck_channel_was_noticed_does_no_harm(healthy, dead_for):
    runtime, (x, _) = runtime_of(random_model()), labelled_stream((0, 1, 2) * 7, 50, shift=0.5)
    x[healthy:, 1] = 7
    runtime.process(x[:healthy], -1)
    before = runtime.arena["offset"].copy()
    runtime.process(x[healthy:][:dead_for], -1)
    runtime.consolidate()
    assert before.any() and (runtime.arena["offset"] == before).all()
    assert not runtime.arena["drift.total"].any()  # so none of it counts later either


def test_frames_count_again_once_the_channel_varies():
    runtime, (x, _) = runtime_of(random_model()), labelled_stream(length=200)
    runtime.process(x * [1, 0, 1] + [0, 7, 0], -1)
    runtime.process(x, -1)
    frames = int(runtime.arena["drift.progress"][0])
    assert not runtime.stuck_channels and len(x) - 32 <= frames <= len(x)
    np.testing.assert_allclose(runtime.arena["drift.total"], x[-frames:].sum(0), atol=1e-2)


@settings(max_examples=25)
@given(
    runs=st.lists(st.sampled_from([1, 3, 250, 500, 501, 700]), min_size=1, max_size=4),
    size=st.sampled_from([7, 100, 3000]),
)
def test_a_channel_is_stuck_after_ten_seconds_of_one_value(runs, size):
    runtime = Runtime(random_model(), engine="numpy", learn="none")
    x, _ = labelled_stream([0], sum(runs))
    x[:, 2] = np.repeat(np.arange(1, len(runs) + 1), runs)
    for at in range(0, len(x), size):
        runtime._pipeline.framer.process(x[at : at + size])
    is_long = [len(list(run)) > 500 for _, run in groupby(x[:, 2])]
    assert runtime.stuck_channels == (2,) * is_long[-1]
    assert runtime.ever_stuck_channels == (2,) * any(is_long)


def test_labels_teach_while_a_channel_is_stuck():
    runtime, (x, y) = runtime_of(random_model()), labelled_stream(length=50)
    runtime.process(np.zeros((600, 3)))
    runtime.process(x * [0, 1, 1], y)
    assert runtime.stuck_channels == (0,) and runtime.arena["filled"][:3].all()


def test_channels_that_are_rightly_constant_are_not_stuck():
    model, (x, _) = random_model(continuous=False), labelled_stream(length=200)
    x[:, 0] = 0  # as in training
    x[:, 1] = np.arange(len(x)) // 24  # within each recording
    x[:, 2] = np.arange(len(x)) % 300 == 7  # a rare pulse
    signal = replace(model.signal, spread=np.float32([0, 1, 1]))
    runtime = runtime_of(replace(model, signal=signal))
    for recording in np.split(x, len(x) // 24):
        runtime.process(recording, -1)
        runtime.end_recording()
    assert not runtime.ever_stuck_channels and runtime.arena["drift.progress"][0] == len(x)

    events = runtime_of(replace(model, signal=replace(model.signal, sensor="events")))
    events.process(np.zeros((600, 3)))
    assert not events.ever_stuck_channels


def test_rest_is_left_out_of_drift_and_exercise_is_not(watch):
    runtime, x = runtime_of(watch), demo_samples("test")[:2000]
    rng, noise = np.random.default_rng(0), 0.02 * watch.signal.spread
    for gravity in x[::400, :3]:
        runtime.process(rng.normal([*gravity, 0, 0, 0], noise, (500, 6)), -1)
        runtime.end_recording()
    assert not any(runtime.arena[f"drift.{name}"].any() for name in ("total", "votes"))
    frames = len(runtime.process(x, -1))
    assert runtime.arena["drift.progress"][0] == frames


def test_rest_counts_once_it_is_taught_as_a_class(watch):
    runtime, noise = runtime_of(watch), 0.02 * watch.signal.spread
    rest = np.random.default_rng(0).normal(watch.signal.mean, noise, (1000, 6))
    runtime.process(rest[:200], 0)
    runtime.process(rest, -1)
    assert runtime.arena["drift.progress"][0] > 40


@pytest.fixture
def lesson(bundle, monkeypatch):
    monkeypatch.chdir(bundle.parent)
    return [*write_recording(length=200), *NUMPY, "--learn", "readout"]


def damage(rows, value):
    x = np.fromfile("sensor.bin", np.float32).reshape(-1, 3)
    x[rows, 1] = value
    x.tofile("sensor.bin")


def test_adapt_counts_only_what_it_learned_from(lesson):
    damage(slice(150, 400), np.nan)
    result = summary("adapt", *lesson)
    assert result["learned_samples"] == {"rest": 150, "walk": 0, "run": 200}
    assert result["samples_lost_to_gaps"] == {"rest": 50, "walk": 200, "run": 0}
    said = edgesnn("adapt", *lesson).stdout
    assert "from 350 labelled samples of 2 classes" in said
    assert "250 labelled samples of rest, walk: too many samples around them were gaps" in said


def test_adapt_says_when_labels_taught_nothing(lesson):
    damage(slice(None), np.nan)
    said = edgesnn("adapt", *lesson).stdout
    assert "nothing from the labels" in said and "600 labelled samples" in said and "gaps" in said


def test_adapt_names_a_class_that_gave_no_example(lesson):
    Path("sensor.csv").write_text("start,end,label\n0,1,rest\n1,1.02,walk\n1.02,2,run\n")
    result = summary("adapt", *lesson, "--t-l", 3)
    assert result["learned_samples"]["walk"] == 0 < result["samples_without_example"]["walk"]


@pytest.mark.parametrize("command", ["adapt", "eval", "run"])
def test_commands_name_a_stuck_channel(lesson, command):
    damage(slice(20, 560), 0)
    options = lesson[: {"adapt": None, "eval": 6, "run": 2}[command]]
    assert "Channel 1 kept one value for 10 s" in edgesnn(command, *options, *NUMPY).stderr
