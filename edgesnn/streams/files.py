"""Opens one file, pipe or serial port, and matches it to the expected channels and rate."""

from __future__ import annotations

import math
import re
import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib import import_module
from io import BufferedReader
from pathlib import Path
from typing import cast

from edgesnn.streams.errors import ReadError, error_context, join_names
from edgesnn.streams.formats import FORMAT_OF_SUFFIX, FORMATS, RECORDING_MAGIC
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Chunk, Stream
from edgesnn.streams.text.headings import normalise_name

RATE_TOLERANCE = 0.02  # clocks jitter, and two boards' oscillators differ
STANDARD_INPUT = Path("-")
SERIAL = "serial:"
_PROPHESEE_HEADER = re.compile(rb"% [A-Za-z_]{3,} [ -~]+\r?\n")


def open_file(path: Path, options: ReadOptions, expected: Expected | None) -> Stream:
    name = "standard input" if path == STANDARD_INPUT else str(path)
    with error_context(name), ExitStack() as on_failure:
        stream = _apply_options(_read_source(path, options, expected, on_failure), options)
        if expected:
            # Columns that the user lists are taken in that order, whatever they are called.
            by_position = replace(expected, channel_names=None)
            stream = match_stream(stream, by_position if options.columns else expected, "the model")
        source = on_failure.pop_all()

    def chunks() -> Iterator[Chunk]:
        with error_context(name), source:
            yield from stream.chunks

    opened = replace(stream, name=name, chunks=chunks())
    weakref.finalize(opened.chunks, source.close)  # for a stream that is dropped unread
    return opened


def _read_source(
    path: Path, options: ReadOptions, expected: Expected | None, stack: ExitStack
) -> Stream:
    if str(path).startswith(SERIAL):
        from edgesnn.streams.serial import port

        reader = stack.enter_context(closing(port.PortReader(str(path).removeprefix(SERIAL))))
        return replace(port.read(reader, options, expected), live=True)
    file = cast(BufferedReader, sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb")
    live = not stack.enter_context(file).seekable()
    is_pipe = live or path == STANDARD_INPUT
    name = options.format or _detect_format(path.suffix.lower(), file, options, is_pipe)
    if is_pipe and not FORMATS[name].reads_pipes:
        raise ReadError(f"{name} cannot be read from a pipe. Give a file, or pipe raw samples.")
    module = import_module(f"edgesnn.streams.{FORMATS[name].module}")
    return replace(module.read(file, options, expected), live=live)


def _detect_format(suffix: str, file: BufferedReader, options: ReadOptions, is_pipe: bool) -> str:
    name = FORMAT_OF_SUFFIX.get(suffix, "bin" if is_pipe else None)
    if name is None:
        raise ReadError(f"its extension names no known format. Give --format {'|'.join(FORMATS)}.")
    if name == "prophesee" and not file.peek().startswith(b"%"):
        raise ReadError(f"has no Prophesee header. Name its --format: {'|'.join(FORMATS)}.")
    if name != "bin":
        return name
    # Event cameras use the same extensions as raw samples.
    if _PROPHESEE_HEADER.match(start := file.peek()):
        return "prophesee"
    is_samples = options.channels or options.dtype or start.startswith(RECORDING_MAGIC)
    return "nmnist" if suffix == ".bin" and options.sensor == "events" and not is_samples else "bin"


def _apply_options(stream: Stream, options: ReadOptions) -> Stream:
    """Checks the file's own description against the user's options, which override its rate."""
    if stream.length == 0:
        raise ReadError("holds no samples. Check that the recording was saved.")
    if options.channels not in (None, stream.channels):
        raise ReadError(f"has {stream.channels} channels, but --channels says {options.channels}.")
    if options.rate_hz and stream.rate_hz and not same_rate(options.rate_hz, stream.rate_hz):
        stream.notes.append(
            f"The file says {stream.rate_hz:g} Hz. It is read as {options.rate_hz:g} Hz, "
            "as --rate says, and is not resampled."
        )
    return replace(stream, rate_hz=options.rate_hz or stream.rate_hz)


def same_rate(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=RATE_TOLERANCE)


def match_stream(stream: Stream, expected: Expected | Stream, owner: str) -> Stream:
    """The stream with `expected`'s channels, in its order. `owner` names `expected` in errors."""
    if stream.rate_hz and expected.rate_hz and not same_rate(stream.rate_hz, expected.rate_hz):
        raise ReadError(
            f"has a sample rate of {stream.rate_hz:g} Hz, but {owner} has {expected.rate_hz:g} Hz. "
            "Record or resample at that rate, or correct a wrong one with --rate."
        )
    stream = replace(stream, rate_hz=stream.rate_hz or expected.rate_hz)
    if stream.shape and expected.shape:
        _check_shape(stream.shape, expected.shape, owner)
    if stream.channel_names and expected.channel_names:
        return _match_by_name(stream, stream.channel_names, expected.channel_names, owner)
    if stream.channels != expected.channels:
        names = f" ({join_names(stream.channel_names)})" if stream.channel_names else ""
        raise ReadError(
            f"has {stream.channels} channels{names}, but {owner} has {expected.channels}. "
            "Record the same channels, or choose a table's with --columns."
        )
    return stream


def _check_shape(shape: tuple[int, ...], wanted: tuple[int, ...], owner: str) -> None:
    """Axes of length 1 do not change the order of values, and a flat sample fits any shape."""
    axes, wanted_axes = ([length for length in each if length > 1] for each in (shape, wanted))
    same_size = math.prod(shape) == math.prod(wanted)
    if axes == wanted_axes or (same_size and len(axes) < 2):
        return
    resize = "Crop or resize them, or scale cameras' files alike with --frame-size"
    fix = "Reorder the axes with np.transpose" if same_size else resize
    raise ReadError(f"has samples of shape {shape}, but {owner} has {wanted}. {fix}.")


def _match_by_name(
    stream: Stream, names: tuple[str, ...], wanted: tuple[str, ...], owner: str
) -> Stream:
    keys, wanted_keys = list(map(normalise_name, names)), list(map(normalise_name, wanted))
    if keys == wanted_keys:
        return stream
    position = {key: index for index, key in enumerate(keys)}
    if absent := [name for name in wanted if normalise_name(name) not in position]:
        raise ReadError(
            f"has the channels {join_names(names)}, but {owner} also needs {join_names(absent)}. "
            "Rename the columns, or list them in that order with --columns."
        )
    if len(position) < len(keys) or len(set(wanted_keys)) < len(wanted_keys):
        raise ReadError(f"its channels ({join_names(names)}) have duplicate names. Rename them.")
    order = [position[key] for key in wanted_keys]
    if unused := [names[index] for index in sorted(set(range(len(names))) - set(order))]:
        stream.notes.append(f"Left out, since {owner} lacks them: {join_names(unused)}.")
    chunks = (replace(c, samples=c.samples.take(order, axis=1)) for c in stream.chunks)
    return replace(stream, chunks=chunks, channels=len(order), channel_names=wanted)
