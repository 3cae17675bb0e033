"""The product as a device gets it: installed with no extras, and run as a command."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

from edgesnn.jobs.demo import DATA

ROOT = Path(__file__).parents[1]
# A child's peak counts the memory of the process that forked it, so a small one stands between.
PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def output_of(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_runs_the_demo(tmp_path, monkeypatch, source):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    pip, programs = (sys.executable, "-m", "pip"), tmp_path / "venv" / "bin"
    if source == "wheel":
        output_of(*pip, "wheel", "--no-deps", ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("edgesnn-*.whl")
    else:
        requirement = f"git+{ROOT.as_uri()}"
    venv.create(programs.parent, symlinks=True)
    pip = (*pip, "--python", programs / "python")
    output_of(*pip, "install", "--no-compile", requirement, cwd=tmp_path)
    installed = json.loads(output_of(*pip, "list", "--format=json", cwd=tmp_path))
    assert not {each["name"] for each in installed} & {"torch", "onnx", "onnxruntime", "numba"}
    (library,) = programs.parent.glob("lib/*/site-packages/edgesnn/firmware")
    assert {file.parent.name for file in library.glob("*/*.[ch]")} == {"core", "link", "storage"}

    demo = json.loads(output_of(programs / "edgesnn", "demo", "--json", cwd=tmp_path))
    assert demo["after"]["accuracy"] > demo["before"]["accuracy"]
    adapt = ("adapt", "--stream", "sensor.bin", "--labels", "labels.csv")
    output_of(programs / "edgesnn", *adapt, cwd=tmp_path / demo["folder"])
    assert (tmp_path / demo["folder"] / "model.state").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss has other units elsewhere")
@pytest.mark.parametrize(("command", "suffix"), [("adapt", "bin"), ("run", "npy")])
def test_peak_memory_is_small_and_the_same_for_ten_times_the_stream(tmp_path, command, suffix):
    model = json.loads((DATA / "model" / "manifest.json").read_text())["model"]
    channels = len(np.load(DATA / "model" / "signal.mean.npy"))
    samples = np.fromfile(DATA / "test.bin", model["signal"]["dtype"]).reshape(-1, channels)
    (tmp_path / "labels.csv").write_bytes((DATA / "test_labels.csv").read_bytes())
    peaks = []
    for copies in (8, 80):
        stream, long = tmp_path / f"{copies}.{suffix}", np.tile(samples, (copies, 1))
        long.tofile(stream) if suffix == "bin" else np.save(stream, long)
        arguments = ["--model", DATA / "model", "--stream", stream, "--out", "out.csv"]
        if command == "adapt":
            arguments += ["--labels", "labels.csv", "--state", f"{copies}.state"]
        edgesnn = (sys.executable, "-m", "edgesnn", command, "--engine", "numpy", *arguments)
        peaks.append(1024 * int(output_of(sys.executable, "-c", PEAK_KIB, *edgesnn, cwd=tmp_path)))
    assert long.nbytes > 6e6  # so that holding the stream would show
    assert abs(peaks[1] - peaks[0]) < 2e6 and max(peaks) < 50e6, peaks


def test_the_device_path_imports_no_workstation_library(tmp_path):
    script = (
        "import sys; from edgesnn.cli import main\n"
        "main(['demo'], standalone_mode=False)\n"
        "assert not {'torch', 'onnx', 'onnxruntime', 'numba'} & set(sys.modules)"
    )
    assert "%" in output_of(sys.executable, "-c", script, cwd=tmp_path)
