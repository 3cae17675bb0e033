"""Runs an image in QEMU, and reads what `meter.c` measured in it."""

from __future__ import annotations

import contextlib
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from edgesnn.errors import EdgeSNNError
from edgesnn.link.board import RemoteRuntime

QEMU = "qemu-system-arm"
_OPTIONS = "-M mps2-an386 -display none -monitor none -serial pty -icount shift=0"
_INSTRUCTIONS_PER_TICK = 40  # an instruction takes 1 ns, and SysTick counts at 25 MHz


class Cost(NamedTuple):
    """In instructions a frame, or else a call."""

    frames: int
    mean: int
    worst: int


class Measured(NamedTuple):
    stack_bytes: int
    front_end: Cost
    inference: Cost
    learning: Cost
    decision: Cost  # on a recording
    calls: Cost  # all the work for frames, the ends of recordings, and consolidation


@contextlib.contextmanager
def emulated(image: Path) -> Iterator[str]:
    """The serial port of a Cortex-M4 that runs the image."""
    command = [QEMU, *_OPTIONS.split(), "-kernel", str(image)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as qemu:
        try:
            assert qemu.stdout
            if not (port := re.search(r"redirected to (\S+)", said := qemu.stdout.readline())):
                raise EdgeSNNError(f"{QEMU} did not start: {said}")
            yield port[1]
        finally:
            qemu.kill()


def measured(board: RemoteRuntime) -> Measured:
    stack_bytes, *words = board.statistics().extras
    costs = (
        Cost(
            frames, ticks * _INSTRUCTIONS_PER_TICK // (frames or 1), worst * _INSTRUCTIONS_PER_TICK
        )
        for frames, ticks, worst in zip(words[::3], words[1::3], words[2::3], strict=True)
    )
    return Measured(stack_bytes, *costs)
