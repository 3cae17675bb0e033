"""From `export --format c` to an emulated board that adapts to a real smartwatch wearer."""

import subprocess
from dataclasses import replace

import pytest
from builders import random_model, write_model
from commands import refusal, summary
from cores import Core, needs
from pictures import picture_model

from edgesnn.budget import BOARDS, fit_report
from edgesnn.errors import EdgeSNNError
from edgesnn.export import export
from edgesnn.jobs.demo import DATA
from edgesnn.link.board import connect
from edgesnn.model import Encoder
from edgesnn.model.bundle import read_bundle
from firmware_sim.qemu.building import ARM_GCC, CORTEX_M0_PLUS, build_for_arm, footprint
from firmware_sim.qemu.emulator import QEMU, emulated, measured


def test_the_emulated_m4_adapts_to_the_wearer_in_64_kib(tmp_path, monkeypatch):
    needs(ARM_GCC, QEMU)
    monkeypatch.chdir(tmp_path)
    exported = summary("export", DATA / "model", "--format", "c", "--board", "stm32f401")
    bundle, image = read_bundle("model"), build_for_arm(tmp_path / exported["c_folder"])
    assert not bundle.model.learning.frozen_layers
    lesson = ["--stream", DATA / "sensor.bin", "--labels", DATA / "labels.csv"]
    test = ["--stream", DATA / "test.bin", "--labels", DATA / "test_labels.csv"]
    on_host = ["--engine", "numpy"]
    frozen = summary("eval", *test, *on_host)["accuracy"]
    with emulated(image) as port:
        summary("adapt", *lesson, "--device", port)
        on_board = summary("eval", *test, "--device", port)["accuracy"]
        with connect(port, bundle) as board:
            needed = footprint(image).ram + measured(board).stack_bytes
    summary("adapt", *lesson, *on_host)
    assert on_board == pytest.approx(summary("eval", *test, *on_host)["accuracy"], abs=0.01)
    assert on_board > frozen + 0.03
    plan = fit_report(bundle.model, BOARDS["stm32f401"])
    assert needed <= plan.ram_bytes <= min(1.1 * needed, 64 * 1024)
    assert footprint(image).program <= plan.program_bytes


def test_the_core_builds_for_a_cortex_m0_plus_and_uses_no_heap(tmp_path):
    needs(ARM_GCC)
    core = Core(tmp_path / "model", random_model(sensor="motion", recurrent=True))
    image = build_for_arm(core.folder, CORTEX_M0_PLUS)
    symbols = subprocess.check_output(["arm-none-eabi-nm", image], text=True)
    assert "esn_apply_updates" in symbols and "malloc" not in symbols and "sbrk" not in symbols
    assert footprint(image).program <= fit_report(core.bundle.model).program_bytes


def test_another_export_keeps_a_port_and_writes_no_name_as_c(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = random_model()
    write_model("source", replace(model, outputs=replace(model.outputs, names=("*/", "#x", "ü"))))
    summary("export", "source", "--format", "c")
    (port := tmp_path / "model/c/my_port.c").write_text("mine")
    summary("export", "source", "--format", "c")
    assert port.read_text() == "mine"
    assert all("#x" not in file.read_text("ascii") for file in port.parent.rglob("*.[ch]"))


def test_float32_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model("source")
    assert "int8" in refusal("export", "source", "--format", "c", "--precision", "float32")
    assert not (tmp_path / "model").exists()


def test_what_the_core_lacks_is_refused_by_name(tmp_path):
    dense = random_model()
    coded = replace(dense, front_end=replace(dense.front_end, encoder=Encoder("delta")))
    for model, name in ((picture_model(), "Layer 0 is a convolution"), (coded, "no delta encoder")):
        with pytest.raises(EdgeSNNError, match=name):
            export(model, tmp_path / "model", precision="int8", c_folder=tmp_path / "c")
    assert not any(tmp_path.iterdir())
