"""The sample data that comes with an imported graph, checked against the graph's two ends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.frontend.framer import LARGEST_SAMPLE
from edgesnn.streams import ReadOptions, Recording, Recordings, Size, read_recordings

Shape = tuple[int, ...]
_MOST_BLANK_VALUES = 2**27


def read_samples(
    samples: Recordings | Sequence[str | Path], reading: ReadOptions, shape: Shape
) -> Recordings | None:
    if isinstance(samples, Recordings):
        return samples
    if not samples:
        return None
    if reading.sensor in ("events", "image") and len(shape) >= 2:
        reading = replace(reading, frame_size=Size(shape[-1], shape[-2]))
    elif reading.dtype:  # raw binary does not say how wide it is
        reading = replace(reading, channels=math.prod(shape))
    return read_recordings(samples, reading)


def largest_value(data: Recordings) -> float:
    sizes = (np.abs(each.samples, dtype=np.float32) for each in data.recordings)
    return max(float(each.max(initial=0, where=each <= LARGEST_SAMPLE)) for each in sizes)


def matched_samples(
    data: Recordings, shape: Shape, outputs: int, names: tuple[str, ...] | None, values: bool
) -> Recordings:
    """With the graph's shape, and with classes or targets in the order of its outputs."""
    own = data.shape or data.recordings[0].samples.shape[1:]
    axes, wanted = _axes(own), _axes(shape)
    if math.prod(own) != math.prod(shape) or (axes != wanted and min(len(axes), len(wanted)) > 1):
        raise EdgeSNNError(f"The samples have the shape {own}, and the graph takes {shape}.")
    kind, present = ("targets", data.target_names) if values else ("classes", data.class_names)
    if len(present) != outputs or (names and sorted(names) != sorted(present)):
        raise EdgeSNNError(
            f"The samples have {len(present)} {kind} ({', '.join(present)}), and the graph has "
            f"{outputs} outputs{_listed(names)}. They need labels of each, and of no other."
        )
    data = replace(data, shape=data.shape or _stored(shape))
    if not names:
        return data
    order = [present.index(name) for name in names]
    renumbered = np.append(np.argsort(order), -1).astype(np.int32)

    def relabelled(recording: Recording) -> Recording:
        if (old := recording.labels) is None:
            return recording
        return replace(recording, labels=old[:, order] if values else renumbered[old])

    return _named(replace(data, recordings=list(map(relabelled, data.recordings))), names, values)


def blank_samples(
    shape: Shape,
    outputs: int,
    names: tuple[str, ...] | None,
    values: bool,
    length: int,
    reading: ReadOptions,
) -> Recordings:
    """Silent recordings of each output, which give a model its sizes where there are no samples."""
    if names and len(names) != outputs:
        raise EdgeSNNError(f"The graph has {outputs} outputs, and --names has {len(names)}.")
    count = 1 if values else outputs
    if count * length * math.prod(shape) > _MOST_BLANK_VALUES:
        raise EdgeSNNError(
            f"An example of {length:,} steps for each of {count:,} classes is too large to keep. "
            "Give fewer --time-steps."
        )
    silence = np.zeros((length, math.prod(shape)), np.float32)
    targets = np.zeros((length, outputs), np.float32)
    labels = [targets] if values else [np.full(length, index, np.int32) for index in range(count)]
    data = Recordings(
        [Recording(silence, each) for each in labels],
        rate_hz=reading.rate_hz,
        dtype=reading.dtype or "float32",
        marks_recordings=True,
        shape=_stored(shape),
    )
    return _named(data, names or tuple(map(str, range(outputs))), values)


def _named(data: Recordings, names: tuple[str, ...], values: bool) -> Recordings:
    return replace(data, target_names=names) if values else replace(data, class_names=names)


def _axes(shape: Shape) -> Shape:
    return tuple(length for length in shape if length > 1)


def _stored(shape: Shape) -> Shape | None:
    """As a `Signal` has it. Frameworks may leave a batch axis of 1 in front."""
    return shape[-3:] if len(_axes(shape)) > 1 and math.prod(shape[:-3]) == 1 else None


def _listed(names: tuple[str, ...] | None) -> str:
    return f" ({', '.join(names)})" if names else ""
