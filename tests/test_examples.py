"""Each script in examples/ runs as its docstring says, and shows what it claims to."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import edgesnn
from edgesnn.jobs.demo import demo

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    demo(folder / "edgesnn-demo")
    return folder


@pytest.fixture
def output_of(folder, monkeypatch, capsys):
    def run(name):
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(folder)
    return run


def test_late_label_and_new_class(output_of):
    text = output_of("late_label_and_new_class.py")
    before, after = map(float, re.findall(r"([\d.]+)%", text))
    assert after > before + 5 and "lying still: table" in text


def test_own_training_loop(output_of):
    heard = re.findall(r"(\w+): heard as (\w+)", output_of("own_training_loop.py"))
    assert heard == [(name, name) for name in ("idle", "loaded", "worn")]


def test_run_in_onnxruntime(output_of):
    answers = re.findall(r"s: (.+)", output_of("run_in_onnxruntime.py"))
    runtime = edgesnn.load("edgesnn-demo/model", frozen=True)
    signal = runtime.model.signal
    samples = np.fromfile("edgesnn-demo/sensor.bin", signal.dtype).reshape(-1, signal.channels)
    blocks = [runtime.process(block).label for block in np.array_split(samples, 7)]
    wanted = [runtime.names[np.bincount(labels).argmax()] for labels in blocks]
    assert np.mean(np.array(answers) == wanted) > 0.7  # the runtime's evidence lags a little
