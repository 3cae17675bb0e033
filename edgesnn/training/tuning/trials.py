"""Rehearses adaptation on people whom a network has not seen, with the device's own runtime."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edgesnn.frontend import is_labelled
from edgesnn.model import Model
from edgesnn.runtime import Decisions, Runtime
from edgesnn.streams import Recording, Recordings
from edgesnn.training.data.timing import Timing, stretches

_CALIBRATION_S, _CALIBRATION_SPANS = 8, 5  # for each class, whichever is longer
_TEST_SPANS = 60  # for each class at most, which bounds a trial's time
_READINGS = 32  # labelled samples in a regression's calibration
_HELD_SHARE = 4  # without subjects, one part in this many is held back


@dataclass(frozen=True)
class Trial:
    subject: str | None
    calibration: list[Recording]
    test: list[Recording]

    @property
    def is_usable(self) -> bool:
        parts = (self.calibration, self.test)
        return all(any(is_labelled(_labels(each)).any() for each in part) for part in parts)


class Outcome(NamedTuple):
    """For each decision on the test data."""

    quality: np.ndarray  # 1 if right and 0 if wrong; or minus the standardised absolute error
    margins: np.ndarray  # of the winner over the next class


_NO_OUTCOME = Outcome(np.empty(0), np.empty(0))


def subjects_of(data: Recordings) -> list[str]:
    return list(dict.fromkeys(each.subject for each in data.recordings if each.subject))


def split_pictures(data: Recordings) -> Recordings:
    """With each labelled sample as a recording of its own."""
    labelled = (each for each in data.recordings if each.labels is not None)
    pictures = [
        _cut(each, at, at + 1)
        for each in labelled
        for at in np.flatnonzero(is_labelled(_labels(each))).tolist()
    ]
    return replace(data, recordings=pictures, marks_recordings=True)


def leave_out(data: Recordings, subjects: list[str]) -> tuple[Recordings, list[list[Recording]]]:
    """The data to train on, and each left-out subject's recordings."""
    kept = [each for each in data.recordings if each.subject not in subjects]
    left_out = [[each for each in data.recordings if each.subject == name] for name in subjects]
    return replace(data, recordings=kept), left_out


def hold_back(data: Recordings, timing: Timing) -> tuple[Recordings, list[list[Recording]]]:
    """Like `leave_out`, for data without subjects: the end of each class stands in for one."""
    kept, held = [], []
    for pieces in _by_class(data.recordings):
        before, after = _split(pieces, _length(pieces) * (1 - 1 / _HELD_SHARE), timing)
        kept += before
        held += after
    return replace(data, recordings=kept), [held]


def make_trial(recordings: list[Recording], timing: Timing, rate_hz: float | None) -> Trial:
    """A short calibration from the start of each class, and a test from its second half."""
    calibration, test = [], []
    wanted = _CALIBRATION_SPANS * timing.span
    if timing.continuous:
        wanted = max(wanted, round(_CALIBRATION_S * (rate_hz or 0)))
    for pieces in _by_class(recordings):
        first, second = _split(pieces, _length(pieces) / 2, timing)
        if _labels(pieces[0]).ndim == 2:
            calibration += _thinned(first)
            test += second
        else:
            calibration += _split(first, wanted, timing)[0]
            test += _split(second, _TEST_SPANS * timing.span, timing)[0]
    return Trial(recordings[0].subject if recordings else None, calibration, test)


def run_trial(model: Model, trial: Trial, learn: str = "all", rule: str = "rehearsal") -> Outcome:
    runtime = Runtime(model, learn=learn, rule=rule, marks_recordings=True)
    for recording in trial.calibration if learn != "none" else ():
        runtime.process(recording.samples, recording.labels)
        runtime.end_recording()
    runtime.consolidate()
    outcomes = [_outcome(runtime, recording) for recording in trial.test]
    return Outcome(*map(np.concatenate, zip(*outcomes, _NO_OUTCOME, strict=True)))


def _outcome(runtime: Runtime, recording: Recording) -> Outcome:
    first, model, labels = runtime.samples, runtime.model, _labels(recording)
    decisions = Decisions.join([runtime.process(recording.samples), runtime.end_recording()])
    at = np.flatnonzero(is_labelled(labels))
    if not len(at) or not len(decisions):
        return _NO_OUTCOME
    # Once a frame's hop, from one latency into the recording on; or else only at its end.
    latency = (model.decoding.latency or np.inf) * model.signal.samples_per_unit
    probes = at[at >= latency - 1][:: model.front_end.hop]
    if not len(probes):
        probes, labels = np.array([len(labels) - 1]), np.broadcast_to(labels[at[-1]], labels.shape)
    latest = np.maximum(np.searchsorted(decisions.sample, first + probes, "right") - 1, 0)
    if decisions.values is not None:
        errors = np.abs(decisions.values[latest] - labels[probes]) / model.outputs.spread
        return Outcome(-np.nanmean(errors, 1), np.zeros(len(probes)))
    assert decisions.label is not None and decisions.margin is not None
    return Outcome(1.0 * (decisions.label[latest] == labels[probes]), decisions.margin[latest])


def _by_class(recordings: list[Recording]) -> list[list[Recording]]:
    """Stretches of one label, grouped by it. A regression's recordings are a single group."""
    groups = defaultdict(list)
    for recording in recordings:
        if recording.labels is not None and recording.labels.ndim == 2:
            groups[0].append(recording)
            continue
        bounds = stretches(recording)
        for start, stop in bounds:
            label = _labels(recording)[stop - 1]
            groups[label].append(_cut(recording, start, stop) if len(bounds) > 1 else recording)
    return [groups[label] for label in sorted(groups)]


def _split(
    pieces: list[Recording], at: float, timing: Timing
) -> tuple[list[Recording], list[Recording]]:
    """About `at` samples, and the rest. Only a continuous stream may be cut inside a piece."""
    before: list[Recording] = []
    after: list[Recording] = []
    for piece in pieces:
        length = len(piece.samples)
        if timing.continuous and timing.span <= at <= length - timing.span:
            before.append(_cut(piece, 0, int(at)))
            after.append(_cut(piece, int(at), length))
        else:
            (before if at >= length / 2 or not before else after).append(piece)
        at -= length
    return before, after


def _thinned(pieces: list[Recording]) -> list[Recording]:
    """With only an occasional reference reading left."""
    spacing, thinned = max(1, _length(pieces) // _READINGS), []
    for piece in pieces:
        labels = np.full_like(_labels(piece), np.nan)
        readings = np.flatnonzero(is_labelled(_labels(piece)))[::-spacing]
        labels[readings] = _labels(piece)[readings]
        thinned.append(replace(piece, labels=labels))
    return thinned


def _cut(recording: Recording, start: int, stop: int) -> Recording:
    return Recording(
        recording.samples[start:stop], _labels(recording)[start:stop], recording.subject
    )


def _length(pieces: list[Recording]) -> int:
    return sum(len(piece.samples) for piece in pieces)


def _labels(recording: Recording) -> np.ndarray:
    assert recording.labels is not None
    return recording.labels
