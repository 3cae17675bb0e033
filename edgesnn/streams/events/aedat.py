"""iniVation's AEDAT 4, through faery. Frames, motion samples and triggers are skipped."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from io import BufferedReader

from faery.extension import aedat

from edgesnn.streams.errors import ReadError, damaged_file, library_errors
from edgesnn.streams.events.binning import Events, bin_events, stated_size
from edgesnn.streams.limits import MAX_WHOLE_BYTES
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Stream

MAGIC = b"#!AER-DAT4.0\r\n"
_MAX_JUMP_US = 100_000


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    cameras = _cameras(file)
    camera = min(cameras)
    sensor = stated_size(cameras[camera], options)
    stream = bin_events(lambda: [_batches(file.name, camera)], sensor, options, expected)
    if len(cameras) > 1:
        stream.notes.append(f"Of {len(cameras)} tracks of events, only the first is read.")
    return stream


def read_events(file: BufferedReader) -> Iterator[Events]:
    """The first camera's events, not binned into frames. The file must have a path."""
    return _batches(file.name, min(_cameras(file)))


def _cameras(file: BufferedReader) -> dict[int, tuple[int, int]]:
    """The width and height of each track of events."""
    _check_container(file)
    with library_errors("AEDAT 4", RuntimeError), aedat.Decoder(file.name) as decoder:
        cameras = {t.id: t.dimensions for t in decoder.tracks() if t.data_type == "events"}
    if not cameras:
        raise ReadError("holds no track of events. Record the camera's `events` output.")
    return cameras


def _batches(path: str, camera: int) -> Iterator[Events]:
    latest = jump = 0  # the last event's time, and the clock's step to it
    with library_errors("AEDAT 4", RuntimeError), aedat.Decoder(path) as decoder:
        for track, packet in decoder:
            if track.id != camera or not len(packet):
                continue
            t = packet["t"]
            if t[-1] != latest:
                jump = int(t[-1]) - int(t[t < t[-1]].max(initial=latest or t[0]))
                latest = int(t[-1])
            elif jump > _MAX_JUMP_US and len(t) > 1:
                # faery makes times monotonic, so after a damaged one they stay constant.
                raise damaged_file("its events' times jump and then stop advancing")
            yield Events(t, packet["x"], packet["y"], packet["on"])


def _check_container(file: BufferedReader) -> None:
    """faery trusts the header's offsets and the packets' lengths, and a wrong one can crash it."""
    if (magic := file.read(len(MAGIC))) != MAGIC:
        if magic.startswith((b"#!AER-DAT1", b"#!AER-DAT2", b"#!AER-DAT3")):
            raise ReadError(f"is AEDAT {magic[9:10].decode()}. Convert it to AEDAT 4.")
        raise damaged_file("it does not start as AEDAT 4 does")
    size = os.fstat(file.fileno()).st_size
    with library_errors("AEDAT 4", struct.error, ValueError):
        (length,) = struct.unpack("<I", file.read(4))
        if length > min(size - file.tell(), MAX_WHOLE_BYTES):
            raise ValueError("its header is cut short")
        index = _index_position(file.read(length))
        end = size if index == -1 else index  # a recording that was never closed has no index
        while file.tell() < min(end, size):
            _, length = struct.unpack("<II", file.read(8))
            file.seek(length, os.SEEK_CUR)
    if not file.tell() == end <= size:
        raise damaged_file("it is cut short, or a packet's length is wrong")


def _index_position(header: bytes) -> int:
    """Checks a FlatBuffers table of a compression method, that position and a description."""

    def number(code: str, at: int) -> int:
        if at < 0:
            raise ValueError("its header points outside itself")
        return struct.unpack_from(f"<{code}", header, at)[0]

    table = number("I", 0)
    layout = table - number("i", table)
    compression, index, description = (number("H", layout + at) for at in (4, 6, 8))
    number("i", table + compression)
    text = table + description + number("I", table + description)
    struct.unpack_from(f"{number('I', text)}s", header, text + 4)[0].decode()
    return number("q", table + index) if index else -1
