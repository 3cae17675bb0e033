"""Runs the command line as a user would: in this process, or in one of its own."""

import csv
import io
import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from builders import NAMES, RATE_HZ, labelled_stream
from click.testing import CliRunner

from edgesnn.cli import main

COMMAND = (sys.executable, "-m", "edgesnn")
NUMPY = ("--engine", "numpy")
_PATIENCE_S = 60


def edgesnn(*arguments, input=None, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def summary(*arguments):
    return json.loads(edgesnn(*arguments, "--json").stdout)


def refusal(*arguments, input=None):
    """The one message of a command that fails."""
    lines = edgesnn(*arguments, input=input, code=1).stderr.splitlines()
    assert [line.startswith("Error: ") for line in lines] == [False] * (len(lines) - 1) + [True]
    return lines[-1]


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def write_recording(name="sensor", order=(0, 1, 2), length=100, names=NAMES, **options):
    """NAME.bin and its labels, NAME.csv. Returns the arguments that read them."""
    samples, _ = labelled_stream(order, length, **options)
    samples.tofile(f"{name}.bin")
    edges = np.arange(len(order) + 1) * length / RATE_HZ
    with Path(f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        table = zip(edges, edges[1:], (names[label] for label in order), strict=False)
        csv.writer(file).writerows([("start", "end", "label"), *table])
    return "--stream", f"{name}.bin", "--labels", f"{name}.csv"


def wait_until(condition):
    deadline = time.monotonic() + _PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Live(subprocess.Popen):
    """A command on a pipe of samples from a model that decides at each of them."""

    def __init__(self, command, *arguments, **pipes):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | pipes
        arguments = [*COMMAND, command, "--stream", "-", *NUMPY, *map(str, arguments)]
        super().__init__(arguments, bufsize=0, **pipes)
        self.said, self._sent = b"", 0

    def feed(self, data, samples=None):
        """Returns once every sample so far has its decision, with the pipe still open."""
        self.stdin.write(bytes(data))
        self._sent += len(data) if samples is None else samples
        while self.said.count(b"\n") <= self._sent:
            assert select.select([self.stdout], [], [], _PATIENCE_S)[0], "no decision was flushed"
            arrived = os.read(self.stdout.fileno(), 1 << 16)
            assert arrived, self.stderr.read()
            self.said += arrived

    def finish(self, code=0):
        """Closes the stream, and returns standard error."""
        errors = self.communicate(timeout=_PATIENCE_S)[1].decode()
        assert self.returncode == code and "Traceback" not in errors, errors
        return errors

    def __exit__(self, *exception):
        self.kill()
        super().__exit__(*exception)
