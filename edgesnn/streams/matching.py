"""Makes a stream fit the channels and rate that are expected of it, or says why it cannot."""

from __future__ import annotations

import math
from dataclasses import replace

from edgesnn.streams.options import Expected
from edgesnn.streams.problems import Unreadable, listed
from edgesnn.streams.stream import Stream
from edgesnn.streams.text import name_key

RATE_TOLERANCE = 0.02  # clocks jitter, and two boards' oscillators differ


def same_rate(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=RATE_TOLERANCE)


def matched(stream: Stream, expected: Expected, owner: str) -> Stream:
    """The stream with `expected`'s channels, in its order. Messages call the latter `owner`."""
    if stream.rate_hz and expected.rate_hz and not same_rate(stream.rate_hz, expected.rate_hz):
        raise Unreadable(
            f"has a sample rate of {stream.rate_hz:g} Hz, but {owner} has {expected.rate_hz:g} Hz. "
            "Record or resample at that rate, or correct a wrong one with --rate."
        )
    stream = replace(stream, rate_hz=stream.rate_hz or expected.rate_hz)
    if stream.shape and expected.shape:
        _check_shape(stream.shape, expected.shape, owner)
    if stream.channel_names and expected.channel_names:
        return _by_name(stream, stream.channel_names, expected.channel_names, owner)
    if stream.channels != expected.channels:
        names = f" ({listed(stream.channel_names)})" if stream.channel_names else ""
        raise Unreadable(
            f"has {stream.channels} channels{names}, but {owner} has {expected.channels}. "
            "Record the same channels, or choose a table's with --columns."
        )
    return stream


def _check_shape(shape: tuple[int, ...], wanted: tuple[int, ...], owner: str) -> None:
    """Axes of length 1 do not change the order of values, and a flat sample claims no order."""
    axes, wanted_axes = ([length for length in each if length > 1] for each in (shape, wanted))
    same_size = math.prod(shape) == math.prod(wanted)
    if axes == wanted_axes or (same_size and len(axes) < 2):
        return
    resize = "Crop or resize them, or scale cameras' files alike with --frame-size"
    fix = "Reorder the axes with np.transpose" if same_size else resize
    raise Unreadable(f"has samples of shape {shape}, but {owner} has {wanted}. {fix}.")


def _by_name(stream: Stream, names: tuple[str, ...], wanted: tuple[str, ...], owner: str) -> Stream:
    keys, wanted_keys = list(map(name_key, names)), list(map(name_key, wanted))
    if keys == wanted_keys:
        return stream
    position = {key: index for index, key in enumerate(keys)}
    if absent := [name for name in wanted if name_key(name) not in position]:
        raise Unreadable(
            f"has the channels {listed(names)}, but {owner} also needs {listed(absent)}. "
            "Rename the columns, or list them in that order with --columns."
        )
    if len(position) < len(keys) or len(set(wanted_keys)) < len(wanted_keys):
        raise Unreadable(f"its channels ({listed(names)}) cannot be told apart. Rename them.")
    order = [position[key] for key in wanted_keys]
    if unused := [names[index] for index in sorted(set(range(len(names))) - set(order))]:
        stream.notes.append(f"Left out, since {owner} lacks them: {listed(unused)}.")
    chunks = (replace(c, samples=c.samples.take(order, axis=1)) for c in stream.chunks)
    return replace(stream, chunks=chunks, channels=len(order), channel_names=wanted)
