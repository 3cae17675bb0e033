"""Good and bad lessons for the demo's watch, through the command line."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from builders import matching_model, write_model
from commands import NUMPY, edgesnn, summary, write_recording

from edgesnn.jobs.demo import DATA

LESSON = ["--stream", "sensor.bin", "--labels", "labels.csv", *NUMPY]


def accuracy():
    test = ["--stream", "test.bin", "--labels", "test_labels.csv", *NUMPY]
    return summary("eval", *test)["accuracy"]


def samples_of(name):
    return np.fromfile(f"{name}.bin", "<i2").reshape(-1, 6)


@pytest.fixture
def taught(tmp_path, monkeypatch):
    """The accuracy after the demo's lesson."""
    monkeypatch.chdir(shutil.copytree(DATA, tmp_path / "demo"))
    assert not any(summary("adapt", *LESSON)["findings"].values())
    return accuracy()


def test_shifted_labels_are_reported_and_one_right_lesson_mends_them(taught):
    header, *rows = csv.reader(Path("labels.csv").read_text().splitlines())
    shifted = [[*row[:2], other[2]] for row, other in zip(rows, rows[1:] + rows[:1], strict=True)]
    Path("shifted.csv").write_text("\n".join(map(",".join, [header, *shifted])))
    said = edgesnn("adapt", "--stream", "sensor.bin", "--labels", "shifted.csv", *NUMPY).stdout
    assert "contradicts an earlier one" in said and accuracy() < 0.5
    assert len(summary("adapt", *LESSON)["findings"]["contradicted"]) == len(rows)
    assert accuracy() == pytest.approx(taught, abs=0.01)


def test_a_refused_lesson_is_reported_and_changes_no_decision(taught):
    Path("again.csv").write_text("start,end,label\n4,5.5,other\n")
    again = ["--stream", "sensor.bin", "--labels", "again.csv", "--new-class", "other", *NUMPY]
    samples_of("sensor")[1600:2000].tofile("sensor.bin")
    said = edgesnn("adapt", *again).stdout
    assert "nothing from the labels" in said and "would have harmed ER" in said
    assert "Not kept" in said and accuracy() == taught
    assert "75 labelled samples of other: their lesson was refused" in said


def test_a_refused_lesson_is_not_counted_beside_one_that_was_kept(taught):
    Path("both.csv").write_text("start,end,label\n4,5.5,other\n56,64,ABD\n")
    _, abd, _, _, er, *_ = np.split(samples_of("sensor"), 7)
    np.concatenate([*[er] * 7, abd]).tofile("both.bin")
    both = ["--stream", "both.bin", "--labels", "both.csv", "--new-class", "other", *NUMPY]
    result = summary("adapt", *both)
    assert result["learned_samples"]["ABD"] == 400 and result["samples_refused"]["other"] == 75
    assert not result["learned_samples"]["other"] and not result["samples_without_example"]["other"]


def test_adapt_and_inspect_say_when_prototypes_are_left_out(taught):
    assert "which decide with the network" in edgesnn("inspect").stdout
    assert "left out until" in edgesnn("adapt", *LESSON, "--rule=online").stdout
    assert "left out since" in edgesnn("inspect").stdout
    said = edgesnn("adapt", "--stream", "test.bin", *NUMPY).stdout
    assert "not followed: that takes the prototypes" in said


def test_inspect_and_export_name_the_tracked_templates(taught):
    names = ", ".join(summary("adapt", "--stream", "test.bin", *NUMPY)["tracked"])
    assert names and f"followed {names} without labels" in edgesnn("inspect").stdout
    said = edgesnn("export", "model", "--state", "model.state").stdout
    assert f"followed without labels, of {names}" in said


def test_no_layer_is_said_to_learn_at_a_rate_of_zero(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model("model", matching_model(step_sizes={"rehearsal": (0.0, 0.0, 0.0)}))
    assert "Learned    class means, from" in edgesnn("adapt", *write_recording(), *NUMPY).stdout


def test_a_dead_channel_teaches_nothing(taught):
    dead = np.tile(samples_of("test"), (2, 1))
    dead[:, 4] = 0
    dead.tofile("dead.bin")
    result = summary("adapt", "--stream", "dead.bin", *NUMPY)
    assert result["stuck_channels"] and not result["tracked"] and accuracy() == taught


def test_exercises_between_rests_do_no_harm(taught):
    rng, parts = np.random.default_rng(0), []
    for exercise in np.split(samples_of("sensor"), 7):
        parts += [exercise, rng.normal([*exercise[-1, :3], 0, 0, 0], 10, (2000, 6))]
    np.concatenate(parts).astype("<i2").tofile("day.bin")
    assert len(summary("adapt", "--stream", "day.bin", *NUMPY)["tracked"]) == 7
    assert accuracy() > taught - 0.01
