"""What an imported network does on its sample data, measured in the runtime."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edgesnn.frontend import is_labelled
from edgesnn.model import Model
from edgesnn.runtime import Runtime


class Responses(NamedTuple):
    """The lists have the frames first, and then each layer's spikes."""

    scores: np.ndarray  # [time, crops, outputs]
    means: list[np.ndarray]  # [crops, width] over the labelled steps
    instants: list[np.ndarray]  # [crops, width] at the last of them


def responses(model: Model, frames: np.ndarray, labels: np.ndarray) -> Responses:
    """To a batch of crops: `frames` is [time, crops, width]."""
    runtime = Runtime(model, engine="numpy", learn="none")
    runtime.count_spikes()
    scores = np.zeros((*frames.shape[:2], len(runtime.names)), np.float32)

    def mean_activity(crop: int, start: int, stop: int) -> list[np.ndarray]:
        """Runs these steps."""
        before, x = [each.copy() for each in runtime.spike_counts[1:]], frames[start:stop, crop]
        if len(x):
            scores[start:stop, crop] = runtime.scores(x)
        fired = (now - then for now, then in zip(runtime.spike_counts[1:], before, strict=True))
        return [np.divide(total, max(len(x), 1), dtype=np.float32) for total in (x.sum(0), *fired)]

    means, instants = [], []
    for crop in range(frames.shape[1]):
        first, last = np.flatnonzero(is_labelled(labels[:, crop]))[[0, -1]]
        mean_activity(crop, 0, first)
        most, final = mean_activity(crop, first, last), mean_activity(crop, last, last + 1)
        share = np.float32(1 / (last + 1 - first))
        means.append([a + share * (b - a) for a, b in zip(most, final, strict=True)])
        instants.append(final)
        runtime.end_recording()
    return Responses(scores, _by_layer(means), _by_layer(instants))


def _by_layer(by_crop: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [np.stack(each) for each in zip(*by_crop, strict=True)]
