"""The board's end of a pseudo-terminal, behind a symlink that keeps its name when replugged."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import threading
import tty
from collections.abc import Iterator
from pathlib import Path

from edgesnn.errors import EdgeSNNError

_POLL_S = 0.05


class Stopped(Exception):
    """The simulation was asked to end."""


class Terminal:
    """Every wait raises `Stopped` once `stop` is set, which any thread may do."""

    def __init__(self, path: Path) -> None:
        self.path, self.stop = path, threading.Event()
        self._board_end: int | None = None
        if os.path.lexists(path):
            raise EdgeSNNError(f"{path} already exists. Remove it, or name another with --port.")
        self.plug()

    def plug(self) -> None:
        self._board_end, host_end = os.openpty()
        tty.setraw(host_end)
        name = os.ttyname(host_end)
        os.close(host_end)  # so that the terminal hangs up whenever no host has it open
        os.set_blocking(self._board_end, False)
        self.path.symlink_to(name)

    def unplug(self) -> None:
        if self._board_end is not None:
            self.path.unlink(missing_ok=True)
            os.close(self._board_end)
            self._board_end = None

    def replug(self, seconds: float) -> None:
        self.unplug()
        self.sleep(seconds)
        self.plug()

    def sleep(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise Stopped

    @property
    def has_host(self) -> bool:
        return not self._events(0, 0) & select.POLLHUP

    def wait_for_host(self, present: bool = True) -> None:
        while self.has_host != present:
            self.sleep(_POLL_S)

    def read(self) -> bytes:
        """Blocks until bytes arrive."""
        while True:
            self.wait_for_host()
            if self._events(select.POLLIN, _POLL_S) & select.POLLIN:
                assert self._board_end is not None
                with contextlib.suppress(OSError):  # the host has just left
                    return os.read(self._board_end, 1 << 16)

    def write(self, data: bytes) -> None:
        """Waits for a slow host. With no host, the bytes are discarded."""
        while data and self.has_host:
            if self._events(select.POLLOUT, _POLL_S) & select.POLLOUT:
                assert self._board_end is not None
                with contextlib.suppress(OSError):
                    data = data[os.write(self._board_end, data) :]

    def _events(self, wanted: int, seconds: float) -> int:
        assert self._board_end is not None
        self.sleep(0)
        poll = select.poll()
        poll.register(self._board_end, wanted)
        return sum(events for _, events in poll.poll(1000 * seconds))


@contextlib.contextmanager
def plugged_in(path: Path) -> Iterator[Terminal]:
    """A terminal for a simulator process. A termination signal ends it and removes `path`."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    terminal = Terminal(path)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            yield terminal
    finally:
        terminal.unplug()
