"""Whether a model decides continuously or once a recording, and over how many samples."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.frontend import is_labelled
from edgesnn.model import Signal
from edgesnn.streams import Recording, Recordings

_USUAL_LATENCY_S = {"emg": 0.3, "motion": 2.0, "events": 0.3}  # and 1 for the others
_LATENCY_WITHOUT_RATE = 64  # samples
_SHORTEST_LATENCY = 4


@dataclass(frozen=True)
class Timing:
    continuous: bool
    span: int  # samples in the latency, or else in a typical recording


def choose_timing(data: Recordings, signal: Signal, latency: float | None) -> Timing:
    if signal.sensor == "image":
        if latency is not None:
            raise EdgeSNNError("Each picture is decided on alone, so --latency does not apply.")
        return Timing(False, 1)
    if latency is not None:
        if not (math.isfinite(latency) and round(latency * signal.samples_per_unit) >= 1):
            raise EdgeSNNError(
                f"--latency must last at least one sample, unlike {latency:g} {signal.time_unit}."
            )
        return Timing(True, round(latency * signal.samples_per_unit))
    recordings = data.recordings
    if data.marks_recordings and len(recordings) > 1 and all(map(_has_one_label, recordings)):
        return Timing(False, int(np.median([len(each.samples) for each in recordings])))
    return Timing(True, _default_latency(data, signal))


def _default_latency(data: Recordings, signal: Signal) -> int:
    """The sensor's usual one, unless classes change faster than that."""
    if signal.rate_hz:
        span = _USUAL_LATENCY_S.get(signal.sensor, 1.0) * signal.rate_hz
    elif data.target_names and signal.sensor == "generic":
        span = _SHORTEST_LATENCY
    else:
        span = _LATENCY_WITHOUT_RATE
    of_classes = data.recordings if data.class_names else []
    if lengths := [stop - start for each in of_classes for start, stop in stretches(each)]:
        span = min(span, float(np.median(lengths)) / 2)
    return max(_SHORTEST_LATENCY, round(span))


def _has_one_label(recording: Recording) -> bool:
    labels = recording.labels
    if labels is None:
        return True
    known = labels[is_labelled(labels)]
    return len(known) == 0 or np.array_equal(known, known[:1].repeat(len(known), 0), True)


def stretches(recording: Recording) -> list[tuple[int, int]]:
    """The samples of each class in turn: from the last label of one to the last of the next."""
    if recording.labels is None or not len(at := np.flatnonzero(recording.labels >= 0)):
        return []
    stops = at[np.append(np.diff(recording.labels[at]) != 0, True)] + 1
    return list(zip([0, *stops[:-1].tolist()], stops.tolist(), strict=True))
