"""Picture models and event models, from the command line."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from builders import NAMES, random_model, write_model
from commands import NUMPY, edgesnn, refusal, rows, summary
from pictures import picture_model, pictures_of

LABELS = np.arange(30) % 3


def test_a_picture_model_decides_once_a_sample_and_learns():
    write_model("model", picture_model())
    np.savez("a.npz", x=pictures_of(LABELS), y=LABELS, class_names=NAMES[:3])
    source = "--stream", "a.npz", *NUMPY
    before, ran = summary("eval", *source), edgesnn("run", *source)
    decided = rows(ran.stdout)
    assert [int(row["sample"]) for row in decided] == list(range(30)) and not ran.stderr
    right = [row["label"] == NAMES[label] for row, label in zip(decided, LABELS, strict=True)]
    assert (before["accuracy"], before["notes"]) == (np.mean(right), [])
    assert summary("adapt", *source)["scored_decisions"] == 30
    assert summary("eval", *source)["accuracy"] > max(0.9, before["accuracy"])
    assert "Teach pictures with" in refusal("calibrate", *source)


def test_one_picture_is_spoken_of_in_the_singular():
    write_model("model", picture_model())
    np.savez("a.npz", x=pictures_of(LABELS[:1]), y=LABELS[:1], class_names=NAMES[:3])
    said = edgesnn("adapt", "--stream", "a.npz", *NUMPY).stdout
    assert "1 sample, 1 decision\n" in said and "from 1 labelled sample of 1 class\n" in said


def test_pictures_in_another_range_are_refused_until_they_are_scaled():
    write_model("model", picture_model())
    np.save("a.npy", np.uint8(255 * pictures_of(LABELS[:3])))
    assert "0 to 255 against 0 to 1" in refusal("run", "--stream", "a.npy", *NUMPY)
    assert len(rows(edgesnn("run", "--stream", "a.npy", *NUMPY, "--scale", 1 / 255).stdout)) == 3


def test_an_event_model_takes_a_bin_file_for_events():
    model = random_model(channels=8, continuous=False)
    signal = replace(model.signal, sensor="events", shape=(2, 2, 2))
    write_model("model", replace(model, signal=signal))
    events = (x << 32 | x << 24 | 10_000 * x for x in range(1, 34))  # 0.32 s, at 50 frames a second
    Path("a.bin").write_bytes(b"".join(event.to_bytes(5, "big") for event in events))
    ran = edgesnn("run", "--stream", "a.bin", *NUMPY)
    assert [row["sample"] for row in rows(ran.stdout)] == ["16"]
    assert "20 ms and 2x2, scaled down from 34x34" in ran.stderr
