"""The commands for a board, against the simulated one."""

import contextlib
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from boards import learning_board, local, running, small_bundle
from builders import NAMES, labelled_stream, regression_stream
from commands import COMMAND, NUMPY, edgesnn, refusal, rows, summary, wait_until, write_recording

from edgesnn.runtime.state.learned_state import read_state
from edgesnn.streams import ReadOptions, open_stream, read_recordings
from firmware_sim import build
from firmware_sim.faults import Faults


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return small_bundle(tmp_path / "model")


@contextlib.contextmanager
def replaying(source, labels=None, *, lines=False, **faults):
    reading = ReadOptions(labels=labels)
    sensor = build.sensor(source, reading, Path("model"), Faults(**faults), lines=lines, speed=0)
    with running(sensor.run, Path("port")):
        yield "--stream", "serial:port"


@contextlib.contextmanager
def simulator(*arguments):
    with subprocess.Popen([*COMMAND, "simulate", *arguments], stdout=subprocess.PIPE) as process:
        try:
            assert b"board.tty" in process.stdout.readline()
            yield process
        finally:
            process.terminate()
    assert process.returncode == 0 and not Path("board.tty").is_symlink()


def assert_alike(one, other):
    """Float sums differ in their last bits with the size of the pieces."""
    one, other = read_state(Path(one)), read_state(Path(other))
    assert (one.names, one.counters) == (other.names, other.counters)
    for name, tensor in one.tensors.items():
        np.testing.assert_allclose(tensor, other.tensors[name], atol=1e-4, err_msg=name)


def test_a_line_that_damages_1_percent_of_packets_gives_the_same_weights(small):
    recording = write_recording(order=(0, 1, 2) * 12, length=160)
    with learning_board(small) as (port, _):
        clean = summary("adapt", "--device", port, *recording, "--state", "clean", "--out", "a.csv")
    with learning_board(small, damage=0.01, seed=1) as (port, board):
        noisy = summary("adapt", "--device", port, *recording, "--state", "noisy", "--out", "b.csv")
    assert Path("clean").read_bytes() == Path("noisy").read_bytes()
    assert Path("clean").read_bytes() != local(small).state().to_bytes()
    assert Path("a.csv").read_text() == Path("b.csv").read_text()
    assert board.handler.damaged and board.handler.repeated  # requests and replies were both hit
    assert not clean["line"]["replies_damaged"] and noisy["line"]["requests_resent"] >= 2
    assert "sent again" in noisy["notes"][-1]


def test_from_a_bundle_to_a_learning_board_and_back(small):
    recording = write_recording(order=(0, 1, 2, 3))
    learning = ("adapt", *recording, "--new-class", "jump")
    on_host = summary(*learning, "--state", "host", *NUMPY)
    scores = summary("eval", *recording, "--state", "host", *NUMPY)
    device = ("--device", "board.tty")
    with simulator("--flash", "flash", "--power-cut-at", "9"):
        on_board = summary(*learning, *device)
    assert on_board["accuracy"] == on_host["accuracy"] and on_board["line"]["restarts"] == 1
    assert not Path("model.state").exists()

    with simulator("--flash", "flash"):
        assert summary("eval", *recording, *device)["accuracy"] == scores["accuracy"] > 0.7
        assert summary("board", "status", "board.tty")["examples"]["jump"] > 0
        edgesnn("board", "pull", "board.tty")
        assert_alike("model.state", "host")
        edgesnn("board", "reset", "board.tty")
        assert "jump" not in edgesnn("board", "status", "board.tty").stdout
        edgesnn("board", "push", "board.tty", "--state", "host")
        decided = rows(edgesnn("run", *recording[:2], *device).stdout)
        frozen = rows(edgesnn("run", *recording[:2], *device, "--frozen").stdout)
        assert decided[-1]["label"] == "jump" != frozen[-1]["label"]
        edgesnn("board", "pull", "board.tty")
    assert Path("model.state").read_bytes() == Path("host").read_bytes()


def test_pulling_twice_keeps_the_earlier_state_and_a_typing_error_takes_no_output(small):
    edgesnn("adapt", *write_recording("host", shift=0.5), *NUMPY)
    good = Path("model.state").read_bytes()
    with learning_board(small) as (port, _):
        said = edgesnn("adapt", *write_recording(), "--device", port, "--new-class", "jupm").stdout
        assert "Not kept" in said
        status = summary("board", "status", port)
        assert status["outputs"] == list(NAMES[:3]) and all(status["examples"].values())
        for _ in range(2):
            edgesnn("board", "pull", port)
    assert Path("model.state").read_bytes() != good
    edgesnn("reset", "--undo")
    assert Path("model.state").read_bytes() == good


def test_a_named_board_gives_its_sectors_and_refuses_a_bundle_that_is_too_large(small, tmp_path):
    with simulator("--board", "stm32f401", "--flash", "flash", "--power-cut-in-flash", "2"):
        assert summary("adapt", *write_recording(), "--device", "board.tty")["line"]["restarts"]
        assert summary("board", "status", "board.tty")["saves"] == 1
    assert Path("flash").stat().st_size // 1024 in (32, 80, 192)  # two of its sectors
    small_bundle(tmp_path / "large", hidden=(128, 128))
    assert "over" in refusal("simulate", "--model", "large", "--board", "stm32f401")
    assert "rp2040" in refusal("simulate", "--board", "uno")


def test_what_a_board_cannot_do_is_refused(small):
    recording = write_recording()
    Path("notes.txt").write_text("mine")
    with learning_board(small) as (port, _):
        adapt = ("adapt", *recording, "--device", port)
        assert "--rule" in refusal(*adapt, "--rule", "paper")
        assert "--report" in refusal(*adapt, "--report", "report.html")
        assert "--state" in refusal("eval", *recording, "--device", port, "--state", "notes.txt")
        assert "not an edgesnn state" in refusal(*adapt, "--state", "notes.txt")
        assert "not an edgesnn state" in refusal("board", "pull", port, "--state", "notes.txt")
        assert "not an edgesnn state" in refusal("board", "push", port, "--state", "notes.txt")
        assert summary("board", "status", port)["saves"] == 0
    assert Path("notes.txt").read_text() == "mine"
    assert "no such port" in refusal(*adapt)


@pytest.mark.parametrize("lines", [False, True], ids=["packets", "lines"])
def test_learning_from_a_sensor_equals_learning_from_its_file(small, monkeypatch, lines):
    monkeypatch.setattr("edgesnn.wire.port.TIMEOUT_S", 0.01)  # lines end only by unplugging
    recording = write_recording()
    edgesnn("adapt", *recording, "--state", "file", *NUMPY)
    with replaying("sensor.bin", "sensor.csv", lines=lines) as serial:
        assert summary("adapt", *serial, *NUMPY)["samples"] == 300
    assert_alike("model.state", "file")


def test_a_noisy_sensor_is_recorded_with_its_losses_counted(small):
    write_recording(length=500)
    x, y = labelled_stream(length=500)
    with replaying("sensor.bin", "sensor.csv", damage=0.05, unplug_at=40) as serial:
        said = summary("record", *serial, "--out", "copy.bin", "--seconds", 25)
    read = read_recordings("copy.bin")
    (copy,) = read.recordings
    lost = np.isnan(copy.samples).any(1)
    np.testing.assert_array_equal(copy.samples[~lost], x[:1250][~lost])
    np.testing.assert_array_equal(copy.labels, np.where(lost, -1, y[:1250]))
    assert (read.rate_hz, read.class_names) == (50, NAMES[:3]) and 0 < said["gaps"] == lost.sum()
    assert "damaged packets" in " ".join(said["notes"])


def test_a_recording_describes_itself_to_every_command_and_is_never_replaced(small):
    recording = write_recording("raw")
    raw = ("--channels", 3, "--dtype", "float32", "--rate", 50)
    assert "rest 100, walk 100, run 100" in edgesnn("record", *recording, *raw).stdout
    content = Path("sensor.bin").read_bytes()
    edgesnn("adapt", *recording, "--state", "raw", *NUMPY)
    edgesnn("adapt", "--stream", "sensor.bin", *NUMPY)
    assert_alike("model.state", "raw")
    piped = subprocess.check_output([*COMMAND, "run", "--stream", "-", *NUMPY], input=content)
    assert piped.decode() == edgesnn("run", *recording[:2], *NUMPY).stdout
    assert "already exists" in refusal("record", *recording, *raw)
    assert Path("sensor.bin").read_bytes() == content


def test_targets_and_recordings_are_recorded(small):
    x, y = regression_stream()
    y[::2] = np.nan
    np.savez("air.npz", x=x, y=y, starts=[0, 100])
    edgesnn("record", "--stream", "air.npz")
    first, second = read_recordings("sensor.bin").recordings
    np.testing.assert_array_equal(first.samples, x[:100])
    np.testing.assert_array_equal(second.labels, y[100:])


def test_a_regression_runs_on_lines_that_have_no_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("edgesnn.wire.port.TIMEOUT_S", 0.01)
    small_bundle(tmp_path / "model", regression=True)
    regression_stream(50)[0].tofile("air.bin")
    with replaying("air.bin", lines=True) as serial:
        assert summary("adapt", *serial, *NUMPY)["decisions"] == 50


def test_ctrl_c_ends_a_recording_whole(small):
    write_recording(length=5000)
    record = [*COMMAND, "record", "--stream", "serial:board.tty", "--out", "live.bin"]
    with simulator("--sensor", "sensor.bin"), subprocess.Popen(record) as recorder:
        try:
            wait_until(Path("live.bin").exists)
        finally:
            recorder.send_signal(signal.SIGINT)
    stream = open_stream("live.bin")
    assert recorder.returncode == 0 and list(stream.chunks) and not stream.notes
    assert 0 < stream.length < 15000 and not stream.has_labels
