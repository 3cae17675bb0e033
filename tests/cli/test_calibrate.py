from pathlib import Path

import numpy as np
from builders import random_model, samples_of, write_model
from commands import NUMPY, edgesnn, refusal, summary, write_recording

CALIBRATE = "calibrate", "--stream", "person.bin", *NUMPY, "--pause", 2


def act(*takes):
    """A person who does something else during each countdown, and then the class asked for."""
    labels = [x for label, samples in takes for x in [(label + 1) % 3] * 100 + [label] * samples]
    samples_of(labels).tofile("person.bin")


def test_it_counts_down_learns_and_shows_the_gain():
    act(*[(label, samples) for samples in (100, 50) for label in range(3)])
    result = summary(*CALIBRATE, "--seconds", 2)
    assert result["learning"]["labelled_samples"] == {"rest": 100, "walk": 100, "run": 100}
    assert result["before"]["scored_decisions"] == result["after"]["scored_decisions"] == 150
    assert result["before"]["accuracy"] < 0.6 < 0.9 < result["after"]["accuracy"]
    assert summary("eval", *write_recording(seed=1), *NUMPY)["accuracy"] > 0.85

    said = edgesnn(*CALIBRATE, "--seconds", 2)
    assert said.stderr.splitlines()[1:6] == [
        *("1/6  get ready for rest  2", "1/6  get ready for rest  1"),
        *("1/6  GO  rest  2", "1/6  GO  rest  1", "2/6  get ready for walk  2"),
    ]
    assert "before" in said.stdout and "every decision" in said.stdout


def test_it_teaches_chosen_and_new_classes():
    act((1, 250), (3, 250), (1, 125), (3, 125))
    recall = summary(*CALIBRATE, "--classes", "walk", "--new-class", "jump")["after"]["recall"]
    assert recall["rest"] is None and min(recall["walk"], recall["jump"]) > 0.85


def test_it_finds_each_gesture_within_its_take():
    write_model("model", random_model(continuous=False))
    rng, takes = np.random.default_rng(0), []
    for label in [0, 1, 2] * 7:
        take, start = rng.normal(0, 0.05, (200, 3)), 100 + rng.integers(70)
        take[start : start + 24] = samples_of([label] * 24, seed=rng)
        takes.append(take)
    np.float32(takes).tofile("person.bin")
    after = summary(*CALIBRATE, "--seconds", 2)["after"]
    assert (after["scored_decisions"], after["accuracy"]) == (6, 1)


def test_a_calibration_that_does_harm_is_not_saved():
    edgesnn("adapt", *write_recording(), *NUMPY)
    learned = Path("model.state").read_bytes()
    act(*[(label, 500) for label in (1, 2, 0)], *[(label, 250) for label in (0, 1, 2)])
    assert "would fall from" in refusal(*CALIBRATE, "--seconds", 10)
    assert Path("model.state").read_bytes() == learned


def test_a_stream_that_ends_early_teaches_nothing():
    act((0, 250), (1, 250))
    assert "nothing was learned" in refusal(*CALIBRATE)
    assert "'fly'" in refusal(*CALIBRATE, "--classes", "fly")
    assert not Path("model.state").exists()
