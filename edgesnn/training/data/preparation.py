"""Chooses a model's timing and front end for some recordings, and makes a `Dataset` of them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.frontend import SENSORS, feature_config_for, is_labelled, to_frames
from edgesnn.frontend.framer import LARGEST_SAMPLE
from edgesnn.model import FrontEnd, Outputs, Signal
from edgesnn.streams import Recording, Recordings
from edgesnn.training.data.dataset import Dataset, Timing, labelled_features, starts_of
from edgesnn.training.data.front_end import (
    SPATIAL_SENSORS,
    choose_encoder,
    fit_front_end,
    fit_spatial_front_end,
    residuals,
)
from edgesnn.training.data.wearing import can_be_worn, with_copies
from edgesnn.training.losses import Loss, loss_for

_USUAL_LATENCY_S = {"emg": 0.3, "motion": 2.0, "events": 0.3}  # and 1 for the others
_LATENCY_WITHOUT_RATE, _SHORTEST_LATENCY = 64, 4  # samples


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
    seed: int = 0,
) -> Dataset:
    """Fits a front end to the recordings, and runs them through it.

    A worn sensor's recordings get copies that are worn in other ways, which `seed` chooses.
    `timing` overrides `latency`. A `front_end` is used as it is, encoder included, with no copies.
    """
    check_choice("sensor", sensor, SENSORS)
    spike_encoder, is_image = choose_encoder(sensor, encoder, time_steps), sensor == "image"
    data = replace(data, recordings=[each for each in data.recordings if len(each.samples)])
    if not data.recordings:
        raise EdgeSNNError("The training data holds no samples.")
    outputs, signal = _outputs(data, spare), _signal(data, sensor)
    loss = loss_for(outputs)
    timing = timing or _choose_timing(data, signal, latency, loss)
    config = feature_config_for(signal, timing.span, continuous=timing.continuous)
    config = front_end.analysis if front_end else config
    each_frame = timing.continuous or is_image  # whether each frame has its own label
    framed = [labelled_features(each, signal, config, loss, each_frame) for each in data.recordings]
    lengths = np.array([len(labels) for _, labels in framed])
    features, labels = (np.concatenate(column) for column in zip(*framed, strict=True))
    subjects = np.unique([each.subject or "" for each in data.recordings], return_inverse=True)[1]
    subjects = subjects.repeat(lengths)
    starts = np.arange(len(labels)) if is_image else starts_of(lengths)

    usable = is_labelled(labels)
    groups, count = loss.groups_of(labels), len(loss.group_names(outputs.names))
    sizes = np.bincount(groups[usable], minlength=count)
    if missing := [name for name, size in zip(outputs.names, sizes, strict=False) if not size]:
        raise EdgeSNNError(f"No usable sample has the label {', '.join(map(repr, missing))}.")

    pairs, is_given = (subjects * count + groups)[usable], front_end is not None
    if sensor in SPATIAL_SENSORS:  # these are augmented by shifts, and not with noise
        front_end = front_end or fit_spatial_front_end(signal, spike_encoder, features)
        within_spread = np.zeros(front_end.width, np.float32)
    elif front_end:
        within_spread = residuals(to_frames(front_end, features[usable]), pairs).std(0)
    else:
        front_end, within_spread = fit_front_end(config, features[usable], pairs)
        front_end = replace(front_end, encoder=spike_encoder)
    columns = (to_frames(front_end, features), labels, starts, subjects)
    dataset = Dataset(signal, front_end, outputs, timing, *columns, len(labels), within_spread)
    if is_given or not can_be_worn(dataset):
        return dataset
    return with_copies(dataset, data.recordings, seed)


def _choose_timing(data: Recordings, signal: Signal, latency: float | None, loss: Loss) -> Timing:
    if signal.sensor == "image":
        if latency is not None:
            raise EdgeSNNError("Each picture gets one decision, so --latency does not apply.")
        return Timing(False, 1)
    if latency is not None:
        if not (math.isfinite(latency) and round(latency * signal.samples_per_unit) >= 1):
            raise EdgeSNNError(
                f"--latency must last at least one sample, not {latency:g} {signal.time_unit}."
            )
        return Timing(True, round(latency * signal.samples_per_unit))
    recordings = data.recordings
    if data.marks_recordings and len(recordings) > 1 and all(map(_has_one_label, recordings)):
        return Timing(False, int(np.median([len(each.samples) for each in recordings])))
    usual: float = _LATENCY_WITHOUT_RATE
    if signal.rate_hz:
        usual = _USUAL_LATENCY_S.get(signal.sensor, 1.0) * signal.rate_hz
    return Timing(True, max(_SHORTEST_LATENCY, round(loss.default_latency(usual, data, signal))))


def _has_one_label(recording: Recording) -> bool:
    if (labels := recording.labels) is None:
        return True
    known = labels[is_labelled(labels)]
    return np.array_equal(known, known[:1].repeat(len(known), 0), equal_nan=True)


def _outputs(data: Recordings, spare: int) -> Outputs:
    if data.target_names:
        given = [each.labels for each in data.recordings if each.labels is not None]
        targets = np.concatenate([np.empty((0, len(data.target_names)), np.float32), *given])
        mean, spread = _mean_and_spread(targets, [f"target {name!r}" for name in data.target_names])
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
    mean, spread = _mean_and_spread(samples, [f"channel {name!r}" for name in names])
    return Signal(sensor, data.dtype, mean, spread, data.rate_hz, data.channel_names, data.shape)


def _mean_and_spread(values: np.ndarray, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    known = np.abs(values) <= LARGEST_SAMPLE  # all else is a gap
    if not known.any(0).all():
        raise EdgeSNNError(f"The {names[known.any(0).argmin()]} has no values, only gaps.")
    mean, spread = (f(values, 0, np.float64, where=known) for f in (np.mean, np.std))
    return np.asarray(mean, np.float32), np.asarray(spread, np.float32)
