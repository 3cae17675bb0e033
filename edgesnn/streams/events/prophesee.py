"""Prophesee's RAW (EVT 2 and 3) and DAT, through faery."""

from __future__ import annotations

import re
from collections.abc import Iterator
from io import BufferedReader
from typing import Any, NamedTuple

import numpy as np
from faery.extension import dat, evt

from edgesnn.streams.errors import ReadError, damaged_file, library_errors
from edgesnn.streams.events.binning import MAX_DISORDER_US, Events, bin_events, stated_size
from edgesnn.streams.limits import CHUNK_VALUES
from edgesnn.streams.options import Expected, ReadOptions, Size
from edgesnn.streams.stream import Stream

_HEADER = re.compile(rb"(?:%[\t -~]*\r?\n)*")
_IS_RAW = re.compile(r"^% (evt|format) ", re.MULTILINE)
_IS_DAT = re.compile(r"^% (Data file|Version) ", re.MULTILINE)
_UNSTATED = (65_535, 65_535)
# Older headers name the sensor, and not its size. The oldest DAT files name neither.
_SENSORS = {"gen4|imx636": Size(1280, 720), "genx320": Size(320, 320), "gen3": Size(640, 480)}
_FIRST_SENSOR = Size(304, 240)


class _Clock(NamedTuple):
    """Where a format keeps the coarse part of its time."""

    word: str  # the number type of a word
    bits: int  # the low bits of a word that hold the time
    mark: int | None  # the high bits of such a word; None if every word has a time
    tick_us: int
    tolerance: int  # ticks by which it may step back


_DAT_CLOCK = _Clock("<u8", 32, None, 1, MAX_DISORDER_US)
_RAW_CLOCKS = {"evt2": _Clock("<u4", 28, 8, 64, 0), "evt3": _Clock("<u2", 12, 8, 4096, 2)}


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    found = _HEADER.match(file.read(CHUNK_VALUES))
    header = found[0].decode() if found else ""
    is_raw = bool(_IS_RAW.search(header))
    if not is_raw and not _IS_DAT.search(header):
        raise ReadError(
            "has no Prophesee header that names its encoding. For raw samples, give --format bin."
        )

    def open_decoder() -> Any:
        return (evt if is_raw else dat).Decoder(file.name, _UNSTATED, None if is_raw else "dat2")

    with library_errors("RAW or DAT", RuntimeError), open_decoder() as decoder:
        version, dimensions = decoder.version, decoder.dimensions
    if is_raw and version not in _RAW_CLOCKS:
        raise ReadError(f"is {version.upper()}, and EVT2 and EVT3 can be read. Convert it to DAT.")
    if dimensions is None:
        raise ReadError("holds triggers, and no pixel's events. Give the file that ends in _cd.")
    file.seek(len(header) + (0 if is_raw else 2))  # DAT has two bytes of event type and size
    clock = _RAW_CLOCKS[version] if is_raw else _DAT_CLOCK
    # Events that come before RAW's first coarse time have none, and faery puts them at tick 0.
    earliest_us = clock.tick_us if _first_tick(file, clock) else 0
    if dimensions == _UNSTATED:
        sensor = options.sensor_size or _named_sensor(header, is_raw)
    else:
        sensor = stated_size(dimensions, options)

    def batches() -> Iterator[Events]:
        with library_errors("RAW or DAT", RuntimeError), open_decoder() as decoder:
            for packet in decoder:
                if not is_raw:
                    yield Events(packet["t"], packet["x"], packet["y"], packet["payload"])
                elif (events := packet.get("events")) is not None:
                    events = events[np.searchsorted(events["t"], np.uint64(earliest_us)) :]
                    yield Events(events["t"], events["x"], events["y"], events["on"])

    return bin_events(lambda: [batches()], sensor, options, expected)


def _named_sensor(header: str, is_raw: bool) -> Size:
    for names, size in _SENSORS.items():
        if re.search(names, header, re.IGNORECASE):
            return size
    if is_raw:
        raise ReadError("does not say how large its sensor is. Give --sensor-size WIDTHxHEIGHT.")
    return _FIRST_SENSOR


def _first_tick(file: BufferedReader, clock: _Clock) -> int:
    """Checks every word, since faery ignores an incomplete one and hides a time that decreases."""
    word_bytes, period = np.dtype(clock.word).itemsize, 2**clock.bits
    first = latest = np.empty(0, np.int64)
    while data := file.read(CHUNK_VALUES * word_bytes):
        if len(data) % word_bytes:
            raise damaged_file("it is cut short in the middle of an event")
        words = np.frombuffer(data, clock.word)
        if clock.mark is not None:
            words = words[words >> clock.bits == clock.mark]
        ticks = np.append(latest, words.astype(np.int64))
        steps_back = -np.diff(ticks) & (period - 1)
        if ((steps_back > clock.tolerance) & (steps_back <= period // 2)).any():
            raise damaged_file("its events' times run backwards")
        first, latest = first if len(first) else ticks[:1], ticks[-1:]
    return int(first[0]) & (period - 1) if len(first) else 0
