"""Labels and corrections that another program sends to a running `adapt`, through a named pipe.

    walk        the stream is `walk` from now on
    -           it has no label from now on
    walk,2      the last 2 seconds were `walk`
    walk,5,2    it was `walk` from 5 seconds ago until 2 seconds ago

For a regression, a line holds the targets of the next sample.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.jobs.playback import Playback, Watcher
from edgesnn.runtime.inputs import class_index
from edgesnn.streams.errors import ReadError
from edgesnn.streams.text.lines import Line, is_data, parse_label, parse_number

_LONGEST_LINE = 4096  # bytes; a pipe delivers this many in one piece
_MOST_BYTES_A_TICK = 65_536


@contextlib.contextmanager
def label_pipe(path: Path) -> Iterator[LiveLabels]:
    """Makes the pipe if there is none, and then removes it at the end."""
    if sys.platform == "win32":
        raise EdgeSNNError("--label-pipe needs named pipes, as on Linux and macOS.")
    with contextlib.ExitStack() as stack:
        if not path.exists():
            os.mkfifo(path)
            stack.callback(path.unlink, missing_ok=True)
        if not path.is_fifo():
            raise EdgeSNNError(f"{path} is not a named pipe. Give a table with --labels.")
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # so writers may come and go
        stack.callback(os.close, descriptor)
        yield LiveLabels(descriptor, str(path))


class LiveLabels(Watcher):
    def __init__(self, descriptor: int, name: str) -> None:
        self._descriptor, self._name = descriptor, name
        self._rest, self._lines = b"", 0

    def tick(self, playback: Playback) -> None:
        arrived = self._rest
        with contextlib.suppress(BlockingIOError):
            while len(arrived) < _MOST_BYTES_A_TICK and (more := os.read(self._descriptor, 4096)):
                arrived += more
            if len(arrived) < _MOST_BYTES_A_TICK and arrived[-1:] not in b"\n":
                arrived += b"\n"  # no writer is left to finish the line
        *lines, rest = arrived.split(b"\n")
        self._rest = rest[: _LONGEST_LINE + 1]
        for text in lines:
            self._lines += 1
            try:
                _apply(Line(self._lines, text.decode("utf-8-sig", "replace").strip()), playback)
            except (EdgeSNNError, ReadError) as problem:  # a typo must not stop a device
                playback.live_label = None  # the sender meant the earlier label to end
                playback.note(f"{self._name}: line {self._lines} is ignored: {problem}")


def _apply(line: Line, playback: Playback) -> None:
    if len(line.text) > _LONGEST_LINE:
        raise EdgeSNNError(f"It is over {_LONGEST_LINE} characters long.")
    cells, names = line.cells(","), playback.runtime.names
    if not is_data(cells):
        return
    if playback.runtime.head.loss.targets:
        playback.live_label = _targets(cells, names)
        return
    name, *times = cells
    if not times:
        label = None if name == "-" else parse_label(name)
        playback.live_label = np.array(class_index(label, names), np.int32) if label else None
        return
    begins, ends = map(parse_number, [*times, "0"][:2])
    if len(times) > 2 or begins is None or ends is None or not 0 <= ends < begins:
        raise EdgeSNNError("Write LABEL, or LABEL,SECONDS, or LABEL,FROM,UNTIL in seconds ago.")
    playback.label_past(class_index(parse_label(name) or name, names), begins, ends)


def _targets(cells: list[str], names: tuple[str, ...]) -> np.ndarray:
    """An empty cell is no reading."""
    values = [parse_number(cell or "nan") for cell in cells + [""] * (len(names) - len(cells))]
    if len(values) > len(names) or None in values:
        raise EdgeSNNError(f"Write a number, or nothing, for each of {', '.join(names)}.")
    with np.errstate(over="ignore"):
        return np.array(values, np.float32)
