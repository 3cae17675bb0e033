"""Keeps the end of a stream, and plays it again a frame at a time to see each spike."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from edgesnn.frontend import encode, to_frames
from edgesnn.model import Model
from edgesnn.runtime import Runtime

MOST_NEURONS, _FRAMES = 256, 200


class Raster:
    def __init__(self, model: Model) -> None:
        front_end = model.front_end
        self._kept = front_end.window + (_FRAMES - 1) // front_end.encoder.steps * front_end.hop
        self._tail = np.empty((0, model.signal.channels), np.float32)

    def add(self, samples: np.ndarray) -> None:
        self._tail = np.concatenate([self._tail, samples[-self._kept :]])[-self._kept :]

    def spikes(self, runtime: Runtime) -> list[np.ndarray]:
        """For each layer, [frames, neurons] bool, from a runtime that has seen nothing yet."""
        sizes = runtime.model.network.widths[1:-1]
        shown = [np.linspace(0, size - 1, min(size, MOST_NEURONS), dtype=int) for size in sizes]
        runtime.count_spikes()
        totals = [
            [counts[at] for counts, at in zip(runtime.spike_counts[1:], shown, strict=True)]
            for _ in self._each_frame(runtime)
        ]
        return [np.diff(layer, axis=0, prepend=0) != 0 for layer in zip(*totals, strict=True)]

    def _each_frame(self, runtime: Runtime) -> Iterator[object]:
        front_end = runtime.model.front_end
        ends = range(front_end.window, len(self._tail) + 1, front_end.hop)
        for samples in np.split(self._tail, ends)[:-1]:
            if runtime.model.is_image:
                frames = encode(front_end.encoder, to_frames(front_end, np.nan_to_num(samples)))
                yield from map(runtime.scores, frames[:, None])
                runtime.end_recording()
            else:
                yield runtime.process(samples)
