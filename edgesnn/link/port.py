"""A serial port that is opened exclusively, and that may be unplugged and come back."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import time

import serial

from edgesnn.errors import EdgeSNNError

BAUD = 115_200
PATIENCE_S = 30.0  # for a port that has gone, or a board that says nothing
TICK_S = 0.05  # the longest that a read blocks
_WRITE_TIMEOUT_S = 5.0
_BITS_PER_BYTE = 10
_HINTS = {
    errno.ENOENT: "no such port. `python -m serial.tools.list_ports` lists them.",
    errno.EACCES: "no permission. On Linux, join the group that owns it, often `dialout`.",
    **dict.fromkeys(
        (errno.EAGAIN, errno.EBUSY), "in use by another program. Close that, or its serial monitor."
    ),
}
_log = logging.getLogger(__name__)


class Port:
    """`address` is a device with an optional baud rate: /dev/ttyACM0, or COM3@9600.

    While the port is gone, reads return nothing and writes are lost, as on a cut wire.
    """

    def __init__(self, address: str) -> None:
        name, _, baud = address.rpartition("@")
        self.name, self.baud = (name, int(baud)) if name and baud.isdecimal() else (address, BAUD)
        self.unplugged = 0  # times
        self._gone_since: float | None = None
        if not self.name or not self.baud:
            raise EdgeSNNError(f"{address!r} is not a port, such as /dev/ttyACM0 or COM3@9600.")
        try:
            self._serial = serial.Serial(
                self.name, self.baud, timeout=TICK_S, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError, OverflowError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number else error
            hint = _HINTS.get(number, f"cannot be opened as a serial port ({cause}).")
            raise EdgeSNNError(f"{self.name}: {hint}") from None

    @property
    def gone_for(self) -> float:
        """Seconds since it was unplugged, or 0 while it is there."""
        return 0.0 if self._gone_since is None else time.monotonic() - self._gone_since

    def seconds_for(self, size: int) -> float:
        return size * _BITS_PER_BYTE / self.baud

    def read(self) -> bytes:
        """What has arrived. If nothing has, this blocks for up to a tick."""
        if self._gone_since is not None:
            self._look_for_it()
            return b""
        try:
            return self._serial.read(max(1, self._serial.in_waiting))
        except OSError:
            self._lose()
            return b""

    def write(self, data: bytes) -> None:
        if self._gone_since is not None:
            return
        try:
            self._serial.write(data)
        except serial.SerialTimeoutException:
            pass  # the board takes nothing now, and the request will be sent again
        except OSError:
            self._lose()

    def close(self) -> None:
        self._serial.close()

    def _lose(self) -> None:
        _log.warning("%s has gone. Waiting up to %g s for it to return.", self.name, PATIENCE_S)
        self._serial.close()  # or the board would come back under another name
        self._gone_since = time.monotonic()
        self.unplugged += 1

    def _look_for_it(self) -> None:
        time.sleep(TICK_S)
        with contextlib.suppress(OSError):
            self._serial.open()
            self._gone_since = None
