"""Good and bad lessons for the demo's watch, through the command line."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import NUMPY, edgesnn, summary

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
    Path("again.csv").write_text("start,end,label\n2,3.5,other\n")
    again = ["--stream", "sensor.bin", "--labels", "again.csv", "--new-class", "other", *NUMPY]
    samples_of("sensor")[:400].tofile("sensor.bin")
    said = edgesnn("adapt", *again).stdout
    assert "nothing from the labels" in said and "would have harmed PEN" in said
    assert "Not kept" in said and accuracy() == taught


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
