import contextlib
import os
import pty
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from builders import labelled_stream, random_model, regression_stream, samples_of, write_model
from commands import COMMAND, NUMPY, Live, edgesnn, refusal, summary, wait_until, write_recording

STATE = Path("model.state")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_on_a_silent_pipe_saves_what_the_streams_end_would(number, request):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # or the command would inherit a nohup
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, before))
    lesson = write_recording()
    edgesnn("adapt", *lesson, *NUMPY, "--state", "from_file")
    with Live("adapt", "--labels", "sensor.csv") as live:
        live.feed(labelled_stream()[0])
        live.send_signal(number)
        live.wait(60)
        assert f"until {number.name}" in live.finish()
    assert STATE.read_bytes() == Path("from_file").read_bytes()


def test_what_was_learned_is_saved_while_the_sensor_is_silent_and_only_once():
    write_recording()
    with Live("adapt", "--labels", "sensor.csv", "--save-every", 0.3) as live:
        live.feed(labelled_stream()[0])
        wait_until(STATE.exists)
        saved = STATE.stat()
        with pytest.raises(subprocess.TimeoutExpired):
            live.wait(0.8)
        assert STATE.stat().st_mtime_ns == saved.st_mtime_ns
    assert sum(summary("inspect")["state"]["examples"].values()) == 18


@pytest.mark.parametrize("command", ["run", "adapt"])
def test_a_closed_pipe_ends_cleanly(command):
    with Live(command) as live:
        live.feed(samples_of([0] * 10))
        live.stdout.close()
        live.stdin.write(bytes(samples_of([0] * 10)))
        assert live.wait(60) == 0
        assert b"Error" not in live.stderr.read()
    assert STATE.exists() == (command == "adapt")


def test_a_second_process_is_refused_until_the_first_has_died():
    lesson = *write_recording(), *NUMPY
    edgesnn("adapt", *lesson)
    with Live("adapt") as live:
        live.feed(samples_of([0]))
        for command in (["adapt", *lesson], ["reset"], ["reset", "--undo"], ["export", "model"]):
            assert "in use" in refusal(*command)
        edgesnn("adapt", *lesson, "--state", "another.state")
        edgesnn("eval", *lesson)
    assert summary("adapt", *lesson)["resumed"]
    assert not list(Path().glob(".model.state.*"))


def test_labels_and_corrections_come_through_a_pipe():
    with Live("adapt", "--label-pipe", "labels") as live:
        live.feed(samples_of([0] * 10))
        tell = Path("labels").write_text
        tell("rest\n")
        live.feed(samples_of([0] * 100))
        tell("WALK")
        live.feed(samples_of([1] * 100))
        tell("fly\nrun,soon\n")  # a mistake still ends the label before it
        live.feed(samples_of([2] * 100))
        tell("run,1.5\nrest\n-\n")
        live.feed(samples_of([1] * 10))
        errors = live.finish()
    assert "275 labelled samples of 3 classes" in errors
    assert errors.count("line 3 is ignored: Unknown label 'fly'") == errors.count("line 4") == 1
    assert not Path("labels").exists()
    assert summary("eval", *write_recording(seed=1), *NUMPY)["accuracy"] > 0.85


def test_a_reading_through_the_pipe_labels_one_sample():
    write_model("model", random_model(regression=True))
    os.mkfifo("labels")
    x, _ = regression_stream(30)
    with Live("adapt", "--label-pipe", "labels", "--json", "--out", "-") as live:
        live.feed(x[:10])
        Path("labels").write_text(",12.5\n")
        live.feed(x[10:])
        assert '"labelled_samples": {"co": 0, "no2": 1}' in live.finish()
    assert Path("labels").is_fifo()


def test_a_garbled_line_is_a_gap_on_a_pipe_and_an_error_in_a_file():
    lines = [",".join(map(str, row)).encode() + b"\n" for row in samples_of([0] * 40)]
    lines[20:23] = b"0.1,0.\xff\xfe,3\n", b"0.1,0.20.3\n", b"1,2,3,4,5\n"
    with Live("adapt", "--format", "csv") as live:
        live.feed(b"".join(lines[:10]), 10)
        live.feed(b"".join(lines[10:]), 30)
        errors = live.finish()
    assert errors.count("The first: line 21") == 1 and "3 samples held a gap" in errors
    Path("log.csv").write_bytes(b"".join(lines[:20] + lines[21:]))
    assert "line 21" in refusal("adapt", "--stream", "log.csv", *NUMPY)


def test_a_pipe_that_stays_garbled_is_an_error():
    with Live("run", "--format", "csv") as live:
        live.feed(b"1,2,1\n" * 5, 5)
        live.stdin.write(b"1;2;1\n" * 101)
        assert "line 106" in live.finish(code=1)


def test_a_trickle_in_other_units_is_refused_before_a_frame():
    write_model("model", random_model(sensor="motion"))
    with Live("adapt") as live:
        for sample in samples_of([0] * 40) * np.float32(1000):
            with contextlib.suppress(BrokenPipeError):
                live.stdin.write(bytes(sample))
        assert live.wait(60) == 1
        assert b"scale is far" in live.stderr.read() and live.stdout.read().count(b"\n") == 1
    assert not STATE.exists()


def test_a_terminal_shows_one_line_of_progress_and_a_pipe_none():
    lesson = *write_recording(), *NUMPY
    assert "\r" not in edgesnn("adapt", *lesson).output
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows_progress():
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(screen, 4096))
        return b"x real time" in shown

    command = [*COMMAND, "adapt", "--stream", "-", *lesson[2:]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=terminal, stderr=terminal) as live:
        live.stdin.write(Path("sensor.bin").read_bytes())
        live.stdin.flush()
        wait_until(shows_progress)
        assert b"\n" not in shown
    os.close(screen), os.close(terminal)
    assert b"6.0 s  now run (" in shown and b"accuracy " in shown
