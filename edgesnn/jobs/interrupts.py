"""Lets SIGINT and SIGTERM end a stream between two chunks, never inside an update or a save."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")


class _Woken(BaseException):
    """Breaks out of a read, which on a quiet pipe could last for ever."""


class Interrupts(contextlib.AbstractContextManager["Interrupts"]):
    def __init__(self) -> None:
        self.caught: str | None = None  # the signal's name
        self._reading = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Interrupts:
        if threading.current_thread() is threading.main_thread():  # only it gets signals
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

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

    def _handle(self, number: int, frame: object) -> None:
        self.caught = signal.Signals(number).name
        if self._reading:
            self._reading = False
            raise _Woken
