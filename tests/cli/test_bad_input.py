from pathlib import Path

import numpy as np
import pytest
from builders import labelled_stream, random_model, write_model
from commands import NUMPY, edgesnn, refusal, summary, write_recording

from edgesnn.runtime.state.learned_state import read_state

STATE = Path("model.state")


@pytest.fixture
def lesson():
    lesson = *write_recording(), *NUMPY
    edgesnn("adapt", *lesson)
    return lesson


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--stream gone.bin", "no such file"),
        ("--stream sensor.bin --labels gone.csv", "gone.csv"),
        ("--stream sensor.bin --model gone", "gone: not found"),
        ("--stream sensor.bin --model damaged --state model.state", "damaged"),
        ("--stream sensor.bin --model other --state model.state", "another bundle"),
        ("--stream sensor.bin --state sensor.csv", "not an edgesnn state"),
        ("--stream sensor.bin --state gone/me.state", "cannot be written"),
        ("--stream sensor.bin --channels 4", "4 channels"),
        ("--stream sensor.bin --rate 100", "100 Hz"),
        ("--stream sensor.bin --dtype int16", "--dtype"),
        ("--stream sensor.bin --scale 1000", "scale is far"),
        ("--stream sensor.bin --scale 1,2", "one a channel"),
        ("--stream sensor.bin --labels fly.csv", "'fly'"),
        ("--stream empty.bin", "no samples"),
        ("--stream sensor.bin --out sensor.bin", "one of the inputs"),
        ("--stream sensor.bin --out model.state.undo", "one of the inputs"),
        ("--stream sensor.bin --out model.state.history/undo-1.state", "one of the inputs"),
        ("--stream sensor.bin --report model/manifest.json", "one of the inputs"),
        ("--stream sensor.bin --report gone/report.html", "folder is missing"),
        ("--stream sensor.bin --label-pipe sensor.csv", "not a named pipe"),
    ],
)
def test_one_message_and_no_file_is_touched(lesson, folder, arguments, cause):
    Path("fly.csv").write_text("0,1,rest\n5,6,fly\n")
    Path("empty.bin").touch()
    if "other" in arguments:
        write_model("other", random_model(seed=1))
    if "damaged" in arguments:
        (write_model("damaged") / "network.readout.bias.npy").write_bytes(b"?")

    def files():
        return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    before = files()
    assert cause in refusal("adapt", *arguments.split(), *NUMPY)
    assert files() == before


def test_an_incomplete_sample_is_reported_and_the_rest_is_used(lesson):
    Path("sensor.bin").write_bytes(Path("sensor.bin").read_bytes()[:-5])
    result = edgesnn("adapt", *lesson)
    assert result.stderr.count("incomplete") == 1 and "299 samples" in result.stdout


def test_gaps_are_counted_and_never_reach_the_weights(lesson):
    samples, _ = labelled_stream()
    samples[[0, 50, 120], [0, 1, 2]] = np.nan, np.inf, -np.inf
    samples.tofile("sensor.bin")
    assert summary("adapt", *lesson)["gaps"] == 3
    assert all(np.isfinite(tensor).all() for tensor in read_state(STATE).tensors.values())


def test_scale_converts_units_or_vouches_for_them(lesson):
    stream = "--stream", "sensor.bin", *NUMPY
    expected = edgesnn("run", *stream).stdout
    (labelled_stream()[0] * np.float32([1024, 1024, 1])).tofile("sensor.bin")
    assert "--scale" in refusal("run", *stream)
    assert edgesnn("run", *stream, "--scale", f"{1 / 1024},{1 / 1024},1").stdout == expected
    assert edgesnn("run", *stream, "--scale", 1).stdout != expected


def test_eval_needs_labels_and_run_needs_the_state_it_is_given(lesson):
    assert "--labels" in refusal("eval", *lesson[:2], *NUMPY)
    assert "not found" in refusal("run", *lesson[:2], "--state", "typo.state")


def test_a_dash_is_no_name_for_a_report():
    assert "takes a file" in edgesnn("eval", "--stream", "a.bin", "--report", "-", code=2).stderr
