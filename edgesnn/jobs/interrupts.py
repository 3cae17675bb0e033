"""Lets a signal end a stream between two chunks, never inside an update or a save."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")
_IDLE_S = 0.25


class _Woken(BaseException):
    """Breaks out of a read, which on a quiet pipe could last for ever."""


class Interrupts(contextlib.AbstractContextManager["Interrupts"]):
    """Catches SIGINT, SIGTERM and SIGHUP."""

    def __init__(self) -> None:
        self.caught: str | None = None  # the signal's name
        self._reading = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Interrupts:
        self._take(signal.SIGINT, self._handle)
        self._take(signal.SIGTERM, self._handle)
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
            self._take(signal.SIGHUP, self._handle)
        return self

    def __exit__(self, *exception: object) -> None:
        if sys.platform != "win32" and signal.SIGALRM in self._previous:
            signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def while_waiting(self, chore: Callable[[], object]) -> None:
        """Has `chore` called a few times a second while `until_caught` waits for an item."""

        def tick(number: int, frame: object) -> None:
            if self._reading:  # Python resumes the read afterwards
                self._reading = False
                chore()
                self._reading = True
                self._wake_if_caught()

        if sys.platform != "win32" and self._take(signal.SIGALRM, tick):
            signal.setitimer(signal.ITIMER_REAL, _IDLE_S, _IDLE_S)

    def until_caught(self, items: Iterable[Item]) -> Iterator[Item]:
        iterator = iter(items)
        while True:
            try:
                self._reading = True
                if self.caught:
                    return
                item = next(iterator)
                self._reading = False
            except (StopIteration, _Woken):
                return
            finally:
                self._reading = False
            yield item

    def _take(self, number: int, handler: Callable[[int, Any], None]) -> bool:
        if threading.current_thread() is not threading.main_thread():  # only it gets signals
            return False
        self._previous.setdefault(number, signal.signal(number, handler))
        return True

    def _handle(self, number: int, frame: object) -> None:
        self.caught = signal.Signals(number).name
        self._wake_if_caught()

    def _wake_if_caught(self) -> None:
        if self.caught and self._reading:
            self._reading = False
            raise _Woken
