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
TIMEOUT_S = 30.0  # for an unplugged port to return, or a silent board to reply
POLL_S = 0.05  # the longest that a read blocks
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

    While it is unplugged, reads return nothing and writes are discarded.
    """

    def __init__(self, address: str) -> None:
        name, _, baud = address.rpartition("@")
        self.name, self.baud = (name, int(baud)) if name and baud.isdecimal() else (address, BAUD)
        self.unplugged = 0  # how many times
        self._unplugged_at: float | None = None
        if not self.name or not self.baud:
            raise EdgeSNNError(f"{address!r} is not a port, such as /dev/ttyACM0 or COM3@9600.")
        try:
            self._serial = serial.Serial(
                self.name, self.baud, timeout=POLL_S, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError, OverflowError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number else error
            hint = _HINTS.get(number, f"cannot be opened as a serial port ({cause}).")
            raise EdgeSNNError(f"{self.name}: {hint}") from None

    @property
    def unplugged_for(self) -> float:
        """Seconds since it was unplugged, or 0 while it is connected."""
        return 0.0 if self._unplugged_at is None else time.monotonic() - self._unplugged_at

    def seconds_for(self, size: int) -> float:
        return size * _BITS_PER_BYTE / self.baud

    def read(self) -> bytes:
        """The bytes that have arrived. If there are none, it blocks for up to `POLL_S`."""
        if self._unplugged_at is not None:
            self._reopen()
            return b""
        try:
            return self._serial.read(max(1, self._serial.in_waiting))
        except OSError:
            self._mark_unplugged()
            return b""

    def write(self, data: bytes) -> None:
        if self._unplugged_at is not None:
            return
        try:
            self._serial.write(data)
        except serial.SerialTimeoutException:
            pass  # the board is busy, and the request will be sent again
        except OSError:
            self._mark_unplugged()

    def close(self) -> None:
        self._serial.close()

    def _mark_unplugged(self) -> None:
        _log.warning("%s was unplugged. Waiting up to %g s for it to return.", self.name, TIMEOUT_S)
        self._serial.close()  # or the board would come back under another name
        self._unplugged_at = time.monotonic()
        self.unplugged += 1

    def _reopen(self) -> None:
        time.sleep(POLL_S)
        with contextlib.suppress(OSError):
            self._serial.open()
            self._unplugged_at = None
