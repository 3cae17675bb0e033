"""The sample data for an imported graph, checked against the graph's input and output."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.frontend.framer import LARGEST_SAMPLE
from edgesnn.streams import ReadOptions, Recording, Recordings, Size, read_recordings
from edgesnn.training.losses import Loss

Shape = tuple[int, ...]
_MAX_BLANK_VALUES = 2**27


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


def match_samples(
    data: Recordings, shape: Shape, loss: Loss, names: tuple[str, ...] | None
) -> Recordings:
    """Gives the samples the graph's shape, and orders their labels like its outputs."""
    own = data.shape or data.recordings[0].samples.shape[1:]
    axes, wanted = _axes(own), _axes(shape)
    if math.prod(own) != math.prod(shape) or (axes != wanted and min(len(axes), len(wanted)) > 1):
        raise EdgeSNNError(f"The samples have the shape {own}, and the graph takes {shape}.")
    count, present = len(loss.outputs.names), getattr(data, loss.names_field)
    if len(present) != count or (names and sorted(names) != sorted(present)):
        listed = f" ({', '.join(names)})" if names else ""
        raise EdgeSNNError(
            f"The samples have {len(present)} {loss.plural} ({', '.join(present)}), and the "
            f"graph has {count} outputs{listed}. They need labels of each, and of no other."
        )
    data = replace(data, shape=data.shape or _signal_shape(shape))
    if not names:
        return data
    order = [present.index(name) for name in names]
    recordings = list(data.recordings)
    for index, each in enumerate(recordings):
        if each.labels is not None:
            recordings[index] = replace(each, labels=loss.reorder_labels(each.labels, order))
    return _named(replace(data, recordings=recordings), names, loss)


def blank_samples(
    shape: Shape, loss: Loss, names: tuple[str, ...] | None, length: int, reading: ReadOptions
) -> Recordings:
    """All-zero recordings of each group, which give a model its sizes if there are no samples."""
    if names and len(names) != (outputs := len(loss.outputs.names)):
        raise EdgeSNNError(f"The graph has {outputs} outputs, and --names has {len(names)}.")
    none, count = loss.no_label, len(loss.group_names(loss.outputs.names))
    if count * length * math.prod(shape) > _MAX_BLANK_VALUES:
        raise EdgeSNNError(
            f"An example of {length:,} steps for each of {count:,} classes is too large to keep. "
            "Give fewer --time-steps."
        )
    zeros = np.zeros((length, math.prod(shape)), np.float32)
    labels = [np.full((length, *none.shape), group, none.dtype) for group in range(count)]
    data = Recordings(
        [Recording(zeros, each) for each in labels],
        rate_hz=reading.rate_hz,
        dtype=reading.dtype or "float32",
        marks_recordings=True,
        shape=_signal_shape(shape),
    )
    return _named(data, names or loss.outputs.names, loss)


def _named(data: Recordings, names: tuple[str, ...], loss: Loss) -> Recordings:
    fields: dict[str, Any] = {loss.names_field: names}
    return replace(data, **fields)


def _axes(shape: Shape) -> Shape:
    return tuple(length for length in shape if length > 1)


def _signal_shape(shape: Shape) -> Shape | None:
    """As `Signal.shape`. Frameworks may leave a batch axis of 1 in front."""
    return shape[-3:] if len(_axes(shape)) > 1 and math.prod(shape[:-3]) == 1 else None
