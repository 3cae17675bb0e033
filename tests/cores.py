"""The C core, built for the host with sanitizers or for an emulated Cortex-M4."""

import atexit
import contextlib
import functools
import os
import shutil
import subprocess
import tempfile
import tty
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from boards import small_bundle
from builders import matching_model, random_model

from edgesnn.export.c import write_c
from edgesnn.export.quantize import quantize
from edgesnn.model import Readout
from edgesnn.wire.packets import Kind, Message, Parser
from firmware_sim.qemu.building import ARM_GCC, build_for_arm, build_for_host
from firmware_sim.qemu.emulator import QEMU, emulated

POWER_CUT = 3  # the host port's exit status


def needs(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        pytest.skip(f"needs {' and '.join(missing)}")


def _with_direct_path(model):
    rng, (inputs, *_, outputs) = np.random.default_rng(1), model.network.widths
    weights = rng.normal(0, 0.2, (inputs, outputs)).astype(np.float32)
    direct = Readout(weights, np.zeros(outputs, np.float32), np.full(inputs, 0.1, np.float32))
    steps = {rule: (*sizes, 0.01) for rule, sizes in model.learning.step_sizes.items()}
    return replace(
        model,
        network=replace(model.network, direct=direct),
        learning=replace(model.learning, step_sizes=steps),
    )


# Between them, they have every kind of neuron, front end and decoder. The odd sizes reach both the
# Cortex-M4's paired loops and what is left over from them.
MODELS = {
    "plain": random_model,
    "gestures": lambda: random_model(
        sensor="motion",
        continuous=False,
        recurrent=True,
        current=True,
        reset="zero",
        hidden=(31, 26),
        block=3,
        smoothing=3,
        alpha_post=-1,
    ),
    "speech": lambda: random_model(
        sensor="audio", channels=1, rate_hz=8000.0, hidden=(20, 9, 16), frozen_layers=(1,), t_l=2
    ),
    "regression": lambda: _with_direct_path(random_model(sensor="emg", regression=True)),
}
# With prototypes. Learning with the readout alone harms them, so that its replays are undone.
_matching = functools.partial(matching_model, readout_only_step=-50.0)
MATCHING_MODELS = {
    "frames": lambda: _matching(channels=11, dimensions=11),
    "lopsided": lambda: _matching(
        continuous=False, lopsided=True, parts=2, channels=8, dimensions=16
    ),
    "parts": lambda: _matching(continuous=False, parts=4, channels=9, dimensions=9),
}


@functools.cache
def _objects_for(target):
    """A folder for the library, which is compiled once for all models."""
    folder = tempfile.mkdtemp(target)
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


class Core:
    """A model's int8 bundle and its C folder, which is compiled when it is first needed."""

    def __init__(self, folder, model):
        self.bundle, self.folder = small_bundle(folder, quantize(model)), folder / "c"
        self._built = {}
        write_c(self.bundle, self.folder)

    def built(self, target):
        needs(*{"host": ["gcc"], "m4": [ARM_GCC, QEMU]}[target])
        if target not in self._built:
            build = build_for_host if target == "host" else build_for_arm
            self._built[target] = build(self.folder, objects=_objects_for(target))
        return self._built[target]

    def port(self, target):
        return (_on_a_terminal if target == "host" else emulated)(self.built(target))

    def power_on(self, flash, *pieces, cut_at=0, failing=("", 0)):
        """Runs the host's build on messages or bytes. Its replies, or None if the power failed.

        `failing` is a function of the port and a call's number, as `host_port.c` describes.
        """
        line = b"".join(each if isinstance(each, bytes) else each.packet() for each in pieces)
        command = [self.built("host"), flash, *map(str, (cut_at, *failing))]
        done = subprocess.run(command, input=line, capture_output=True, timeout=60)
        said = done.stderr.decode()
        assert done.returncode in (0, POWER_CUT), said
        assert said == ("A send failed.\n" if failing[0] == "send" else "")
        messages = Parser().feed(done.stdout)
        if failing[0] == "send":  # which damages a packet
            messages = filter(None, messages)
        replies = [reply for reply in messages if reply.kind != Kind.BUSY]
        return None if done.returncode else replies


def numbered(*requests):
    """A greeting, and then each (kind, payload) in turn."""
    return [
        Message(kind, number, payload)
        for number, (kind, payload) in enumerate([(Kind.HELLO, b""), *requests])
    ]


@contextlib.contextmanager
def _on_a_terminal(program):
    """Fails the test if a sanitizer finds anything."""
    board_end, host_end = os.openpty()
    tty.setraw(host_end)
    flash = program.with_name("flash")
    flash.unlink(missing_ok=True)
    with subprocess.Popen([program, flash], stdin=board_end, stdout=board_end) as firmware:
        try:
            yield os.ttyname(host_end)
        finally:
            os.close(board_end)
            os.close(host_end)
    assert firmware.returncode == 0
