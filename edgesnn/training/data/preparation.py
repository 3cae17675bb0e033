"""Fits a front end to recordings, and makes a `Dataset` of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.frontend import (
    SENSORS,
    feature_config_for,
    is_labelled,
    to_frames,
)
from edgesnn.frontend.framer import LARGEST_SAMPLE
from edgesnn.model import FrontEnd, Outputs, Signal
from edgesnn.streams import Recordings
from edgesnn.training.data.dataset import Dataset, labelled_features
from edgesnn.training.data.front_end import (
    SPATIAL_SENSORS,
    choose_encoder,
    fit_front_end,
    fit_spatial_front_end,
    group_means,
    spread_within,
)
from edgesnn.training.data.timing import Timing, choose_timing


def prepare(
    data: Recordings,
    sensor: str = "generic",
    latency: float | None = None,
    spare: int = 2,
    *,
    encoder: str = "direct",
    time_steps: int | None = None,
    timing: Timing | None = None,
    front_end: FrontEnd | None = None,
) -> Dataset:
    """Fits a front end to the recordings, and runs them through it.

    `timing`, taken from another dataset, replaces the choice that `latency` guides. A
    `front_end` is used as it is, encoder included.
    """
    check_choice("sensor", sensor, SENSORS)
    coder, still = choose_encoder(sensor, encoder, time_steps), sensor == "image"
    data = replace(data, recordings=[each for each in data.recordings if len(each.samples)])
    if not data.recordings:
        raise EdgeSNNError("The training data holds no samples.")
    outputs, signal = _outputs(data, spare), _signal(data, sensor)
    timing = timing or choose_timing(data, signal, latency)
    analysis = feature_config_for(signal, timing.span, continuous=timing.continuous)
    analysis = front_end.analysis if front_end else analysis
    each_frame = timing.continuous or still  # has a label of its own
    framed = [
        labelled_features(each, signal, analysis, outputs, each_frame) for each in data.recordings
    ]
    lengths = np.array([len(labels) for _, labels in framed])
    features, labels = (np.concatenate(column) for column in zip(*framed, strict=True))
    subjects = np.unique([each.subject or "" for each in data.recordings], return_inverse=True)[1]

    usable = is_labelled(labels)
    classes = np.zeros(len(labels), int) if outputs.regression else labels
    may_end = usable if each_frame else usable & np.isin(range(len(labels)), lengths.cumsum() - 1)
    names = outputs.names[:1] if outputs.regression else outputs.names
    ends = tuple(np.flatnonzero(may_end & (classes == index)) for index in range(len(names)))
    if missing := [name for name, at in zip(names, ends, strict=True) if not len(at)]:
        raise EdgeSNNError(f"No usable sample has the label {', '.join(map(repr, missing))}.")

    if sensor in SPATIAL_SENSORS:  # which are augmented by moving them, and not with noise
        front_end = front_end or fit_spatial_front_end(signal, coder, features)
        frames, within_spread = (
            to_frames(front_end, features),
            np.zeros(front_end.width, np.float32),
        )
        deviations = within_spread[None]
    else:
        pairs = (np.repeat(subjects, lengths) * len(names) + classes)[usable]
        if front_end:
            within_spread = spread_within(to_frames(front_end, features[usable]), pairs)
        else:
            front_end, within_spread = fit_front_end(analysis, features[usable], pairs)
            front_end = replace(front_end, encoder=coder)
        frames, present = to_frames(front_end, features), np.unique(pairs)
        deviations = group_means(frames[usable], pairs)[present]
        deviations -= group_means(deviations, present % len(names))[present % len(names)]
    starts = np.arange(len(frames)) if still else np.repeat(lengths.cumsum() - lengths, lengths)
    return Dataset(
        signal, front_end, outputs, timing, frames, labels, starts, ends, within_spread, deviations
    )


def _outputs(data: Recordings, spare: int) -> Outputs:
    if data.target_names:
        given = [each.labels for each in data.recordings if each.labels is not None]
        targets = np.concatenate([np.empty((0, len(data.target_names)), np.float32), *given])
        mean, spread = _moments(targets, [f"target {name!r}" for name in data.target_names])
        return Outputs(data.target_names, 0, mean, np.where(spread > 0, spread, np.float32(1)))
    if len(data.class_names) < 2:
        raise EdgeSNNError(
            "Training needs labels of at least two classes, or regression targets, but the data "
            f"has {len(data.class_names)}. docs/data.md lists the ways to give them."
        )
    return Outputs(data.class_names, spare)


def _signal(data: Recordings, sensor: str) -> Signal:
    samples = np.concatenate([each.samples for each in data.recordings], dtype=np.float32)
    names = data.channel_names or range(1, samples.shape[1] + 1)
    mean, spread = _moments(samples, [f"channel {name!r}" for name in names])
    return Signal(sensor, data.dtype, mean, spread, data.rate_hz, data.channel_names, data.shape)


def _moments(values: np.ndarray, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    known = np.abs(values) <= LARGEST_SAMPLE  # all else is a gap
    if not known.any(0).all():
        raise EdgeSNNError(f"The {names[known.any(0).argmin()]} has no values, only gaps.")
    mean, spread = (f(values, 0, np.float64, where=known) for f in (np.mean, np.std))
    return np.asarray(mean, np.float32), np.asarray(spread, np.float32)
