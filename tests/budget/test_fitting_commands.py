"""`export` and `inspect` with a budget or a board."""

import subprocess
import sys
from pathlib import Path

import pytest
from builders import random_model, write_model
from commands import edgesnn, refusal, summary, write_recording

from edgesnn.model.bundle import read_bundle

WATCH = Path(__file__).parents[2] / "models" / "watch"
ON_F401 = ("--precision", "int8", "--board", "stm32f401")


def test_the_shipped_model_learns_in_every_layer_on_an_stm32f401(tmp_path):
    result = summary("export", WATCH, "--out", tmp_path / "model", *ON_F401)
    assert result["plan"]["frozen_layers"] == []
    assert sum(role["learning"] for role in result["memory"].values()) <= 64 * 1024
    assert result["memory"]["weights"]["learning"] > 20_000


def test_inspect_foretells_the_plan_that_export_writes(tmp_path):
    options = ("--precision", "int8", "--budget", "32KiB")
    foretold = summary("inspect", WATCH, *options)
    exported = summary("export", WATCH, "--out", tmp_path / "model", *options)
    for key in ("plan", "memory", "flash"):
        assert foretold[key] == exported[key]
    assert exported["plan"]["given_up"][-1] == "layer 1 no longer learns"
    written = summary("inspect", tmp_path / "model")
    assert written["frozen_layers"] == [1] and written["ram_bytes"] <= 32 * 1024
    assert read_bundle(tmp_path / "model").model.rehearsal.slots == written["examples_per_class"]


def test_adapt_says_which_layers_the_plan_freezes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model("model", random_model(frozen_layers=(1,)))
    said = edgesnn("adapt", *write_recording(length=30), "--engine", "numpy").stdout
    assert "every layer but 1" in said


def test_the_words_say_what_was_given_up_and_what_is_not_counted():
    said = edgesnn("inspect", WATCH, "--precision=int8", "--budget=56KiB", "--save-every=60").stdout
    for words in ("rehearsal keeps", "serial buffers", "stack", "13.9 days", "Python interpreter"):
        assert words in said


@pytest.mark.parametrize("size", ["1048576", "1024KiB", "1024 kB", "1MiB", "1.0m"])
def test_sizes_are_read_as_data_sheets_write_them(shared_bundle, size):
    assert summary("inspect", shared_bundle, "--budget", size)["board"]["ram"] == 2**20


@pytest.mark.parametrize("size", ["", "-1", "lots", "64GiB", "nan", "9" * 400])
def test_other_sizes_are_refused(shared_bundle, size):
    assert "64KiB" in edgesnn("inspect", shared_bundle, "--budget", size, code=2).stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--budget", "2KiB"], "over. What would fit"),
        (["--budget", "0"], "over. What would fit"),
        (["--board", "z80"], "stm32f401"),
        (["--board", "stm32f401", "--budget", "64KiB"], "not both"),
    ],
)
def test_a_refusal_writes_nothing(shared_bundle, tmp_path, options, words):
    assert words in refusal("export", shared_bundle, "--out", tmp_path / "new" / "model", *options)
    assert words in refusal("inspect", shared_bundle, *options)
    assert not any(tmp_path.iterdir())


def test_inspect_plans_for_int8_without_onnx(shared_bundle):
    script = "import sys; sys.modules['onnx'] = None; from edgesnn.cli import main; main()"
    command = [sys.executable, "-c", script, "inspect", shared_bundle, *ON_F401]
    assert "RAM at int8" in subprocess.check_output(command, text=True)
