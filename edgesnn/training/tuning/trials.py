"""Trials: a model adapts to a subject whom it has not seen, in the runtime, and is tested."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from edgesnn.frontend import is_labelled
from edgesnn.model import Model
from edgesnn.runtime import Decisions, Runtime
from edgesnn.streams import Recording, Recordings
from edgesnn.training.data.dataset import Dataset, Timing
from edgesnn.training.losses import Loss, Outcome, loss_for
from edgesnn.training.losses.base import segments

_MAX_PROBES, _MAX_TRIALS = 3, 12
_HELD_PARTS = 4  # without subjects, one part in this many is held back
_NO_OUTCOME = Outcome(np.empty(0), np.empty(0))

Split = tuple[Recordings, list[list[Recording]]]  # data to train on; each left-out subject's


@dataclass(frozen=True)
class Trial:
    subject: str | None
    calibration: list[Recording]
    test: list[Recording]


def subjects_of(data: Recordings) -> list[str]:
    return list(dict.fromkeys(each.subject for each in data.recordings if each.subject))


def split_pictures(data: Recordings) -> Recordings:
    """Makes each labelled sample a recording of its own."""
    pictures = []
    for each in data.recordings:
        if each.labels is not None:
            labelled = np.flatnonzero(is_labelled(each.labels)).tolist()
            pictures += [_cut(each, at, at + 1) for at in labelled]
    return replace(data, recordings=pictures, marks_recordings=True)


def leave_out(data: Recordings, subjects: list[str]) -> Split:
    kept = [each for each in data.recordings if each.subject not in subjects]
    left_out = [[each for each in data.recordings if each.subject == name] for name in subjects]
    return replace(data, recordings=kept), left_out


def probe_splits(data: Recordings, dataset: Dataset) -> list[Split]:
    """With fewer than three subjects, the end of each class takes the place of a new subject."""
    if len(subjects := subjects_of(data)) >= 3:
        size = min(max(1, len(subjects) // 4), _MAX_TRIALS // _MAX_PROBES)
        spaced = subjects[:: max(1, len(subjects) // (size * _MAX_PROBES))]
        return [leave_out(data, spaced[start::_MAX_PROBES][:size]) for start in range(_MAX_PROBES)]
    kept, held = [], []
    for pieces in _by_group(data.recordings, dataset.loss):
        before, after = _split(pieces, _length(pieces) * (1 - 1 / _HELD_PARTS), dataset.timing)
        kept += before
        held += after
    return [(replace(data, recordings=kept), [held])]


def make_trial(recordings: list[Recording], dataset: Dataset) -> Trial | None:
    """A short calibration from the start of each class, and a test from its second half."""
    calibration, test, loss, timing = [], [], dataset.loss, dataset.timing
    calibration_length, test_length = loss.trial_lengths(timing, dataset.signal.rate_hz)
    for pieces in _by_group(recordings, loss):
        first, second = _split(pieces, _length(pieces) / 2, timing)
        calibration += loss.calibration(_split(first, calibration_length, timing)[0])
        test += _split(second, test_length, timing)[0]
    if all(any(is_labelled(_labels(each)).any() for each in part) for part in (calibration, test)):
        return Trial(recordings[0].subject, calibration, test)
    return None  # too little data


def run_trial(model: Model, trial: Trial, learn: str = "all", rule: str = "rehearsal") -> Outcome:
    # Tuning runs so many trials that a compilation repays itself.
    runtime = Runtime(model, learn=learn, rule=rule, marks_recordings=True, expected_samples=2**40)
    for recording in trial.calibration if learn != "none" else ():
        runtime.process(recording.samples, recording.labels)
        runtime.end_recording()
    runtime.consolidate()
    outcomes = [_outcome(runtime, recording) for recording in trial.test]
    return Outcome(*map(np.concatenate, zip(*outcomes, _NO_OUTCOME, strict=True)))


def _outcome(runtime: Runtime, recording: Recording) -> Outcome:
    first, (scored, labels) = runtime.samples, scored_samples(runtime.model, recording)
    decisions = Decisions.join([runtime.process(recording.samples), runtime.end_recording()])
    if not len(scored) or not len(decisions):
        return _NO_OUTCOME
    latest = np.maximum(np.searchsorted(decisions.sample, first + scored, "right") - 1, 0)
    return loss_for(runtime.model.outputs).outcome(decisions, latest, labels)


def scored_samples(model: Model, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """The samples at which the latest decision is scored, and their labels.

    There is one for each frame from one latency into the recording, or else only the last.
    """
    labels = _labels(recording)
    at = np.flatnonzero(is_labelled(labels))
    latency = (model.decoding.latency or np.inf) * model.signal.samples_per_unit
    scored = at[at >= latency - 1][:: model.front_end.hop]
    if len(at) and not len(scored):
        return np.array([len(labels) - 1]), labels[at[-1:]]
    return scored, labels[scored]


def _by_group(recordings: list[Recording], loss: Loss) -> list[list[Recording]]:
    """The recordings' segments, in a list for each group."""
    pieces = defaultdict(list)
    for recording in (each for each in recordings if each.labels is not None):
        groups = loss.groups_of(_labels(recording))
        bounds = segments(groups)
        for start, stop in bounds:
            piece = _cut(recording, start, stop) if len(bounds) > 1 else recording
            pieces[groups[stop - 1]].append(piece)
    return [pieces[group] for group in sorted(pieces)]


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


def _cut(recording: Recording, start: int, stop: int) -> Recording:
    samples, labels = recording.samples[start:stop], _labels(recording)[start:stop]
    return Recording(samples, labels, recording.subject)


def _length(pieces: list[Recording]) -> int:
    return sum(len(piece.samples) for piece in pieces)


def _labels(recording: Recording) -> np.ndarray:
    assert recording.labels is not None
    return recording.labels
