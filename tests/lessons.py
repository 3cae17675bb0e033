"""Lessons that use every part of a learner, for a `Runtime` or a board."""

import itertools

import numpy as np
from builders import labelled_stream, regression_stream, samples_of

from edgesnn import Decisions


def assert_same_decisions(found, wanted, rtol=1e-5, atol=1e-6):
    assert len(wanted) and found.names == wanted.names
    for column in ("sample", "label", "confidence", "margin", "values"):
        if (values := getattr(wanted, column)) is not None:
            assert getattr(found, column).dtype == values.dtype
            np.testing.assert_allclose(getattr(found, column), values, rtol, atol, err_msg=column)


def lesson_in_frames(learner):
    """Runs of labels, with pauses. One run has extreme frames, to test saturation."""
    model, rng, decisions = learner.model, np.random.default_rng(0), []
    if model.outputs.task != "regress":
        learner.add_class("new")
    for number, length in enumerate([30, 3, 17, 1, 45, 9, 26, 14]):
        spread = 300 if number == 4 else 20
        frames = rng.normal(0, spread, (length, model.front_end.width))
        labels = np.full(length, number % len(learner.names))
        labels[5:8] = -1
        if model.outputs.task == "regress":
            labels = rng.normal(10, spread / 10, (length, model.outputs.capacity))
            labels[::3], labels[::4, 0] = np.nan, np.nan
        frames = frames.clip(-128, 127).astype(np.int8)
        decisions.append(learner.process_frames(frames, None if number == 5 else labels))
        if number % 3:
            decisions.append(learner.end_recording())
    learner.consolidate()
    return Decisions.join(decisions)


def lesson_in_samples(learner):
    """With gaps, a recording shorter than a window, sparse and late labels, and drift."""
    model = learner.model
    channels, hop = model.signal.channels, model.front_end.hop
    if model.outputs.task == "regress":
        x, y = regression_stream(channels=channels)
        y[np.arange(len(y)) % 7 > 0] = np.nan
    else:
        x, y = labelled_stream(channels=channels)
        y[200:][np.arange(100) % 9 > 0] = -1
    x[50, 0], x[187] = np.nan, np.inf
    gappy = x[:31].copy()
    gappy[[23, 28]] = np.nan  # so the label that follows the last frame must teach nothing
    decisions = [learner.process(gappy[:30]), learner.process(gappy[30:], y[:1])]
    decisions.append(learner.end_recording())
    for start, stop in [(0, 100), (100, 103), (103, 191), (191, 246)]:
        decisions += [learner.process(x[start:stop], y[start:stop]), learner.end_recording()]
    decisions += [learner.process(x[246:255], y[246:255]), learner.process(x[255:])]
    if model.outputs.task != "regress":
        learner.process(x[:9], 0)
        for label, begins, ends in [(1, 80, 30), (0, 30, 19), (2, 14, 0)]:  # all corrections
            learner.label_past(
                label, begins / model.signal.rate_hz, ending=ends / model.signal.rate_hz
            )
        learner.consolidate()
        for label in (0, 1, 2, 0, 1, 2):
            drifted = samples_of([label] * 20 * hop, channels=channels, shift=0.8)
            decisions += [learner.process(drifted, -1), learner.end_recording()]
    learner.consolidate()
    return Decisions.join(decisions)


def checked_lessons(device):
    """For a model with prototypes. Yields the stream and its decisions after each stage.

    `device.open` starts a stream from the saved state.
    """
    model, seeds = device.bundle.model, itertools.count()
    channels, unit = model.signal.channels, model.signal.rate_hz

    def show(classes, labels=None, length=24, shift=0.9, ends=True):
        """A recording of each class, by a new user."""
        parts = []
        for shown, label in zip(classes, labels or [None] * len(classes), strict=True):
            x = samples_of([shown] * length, channels=channels, shift=shift, seed=next(seeds))
            parts.append(stream.process_frames(np.rint(16 * x).astype(np.int8), label))
            parts += [stream.end_recording()] if ends else []
        return Decisions.join(parts)

    def teach(classes, labels, **options):
        decisions = show(classes, labels, **options)
        stream.consolidate()
        return decisions

    def unlabelled(classes, consolidate=False):
        """As samples, since frames bypass the tracking of templates."""
        parts = []
        for shown in classes:
            x = samples_of([shown] * 20, channels=channels, shift=0.8, seed=next(seeds))
            parts += [stream.process(np.rint(16 * x) / 16, -1), stream.end_recording()]
        if consolidate:
            stream.consolidate()
        return Decisions.join(parts)

    stream = device.open(learn="none")
    yield stream, show([0, 1, 2], length=60)  # prototypes alone, also in a sliding window

    stream = device.open(marks_recordings=True)
    yield stream, show([0, 1, 2] * 3, [0, 1, 2] * 3)
    stream.save(consolidate=False)
    stream = device.open(marks_recordings=False)  # a restart in the middle of the lesson
    show([2, 2], [2, 2], length=6, shift=3)
    decisions = show([0], [1])
    stream.label_past(0, 24 / unit)
    yield stream, decisions
    # The pause ends the lesson. Its replays, and then their check, run beside the stream.
    yield stream, show([0, 1, 2, 1], length=55, ends=False)
    stream.save(consolidate=False)
    stream = device.open()
    yield stream, show([2, 0], length=60)

    yield stream, unlabelled([0, 1, 2, 0, 1])
    yield stream, unlabelled([2, 0, 1, 2], consolidate=True)

    added = stream.add_class("jump")
    yield stream, teach([2, 1], [added, None], length=5, shift=3)  # which would harm class 2
    yield stream, teach([3, 3, 3, 0], [added, added, added, 0], shift=-2)
    stream.save()
    stream = device.open(learn="readout", marks_recordings=True)
    yield stream, teach([2, 0, 1], [2, 0, 1])

    stream = device.open(marks_recordings=True)
    yield stream, teach([0, 1] * 4, [1, 0] * 4)  # a contradiction
    yield stream, teach([4, 0, 2], [1, 1, 1], length=3, shift=0)  # which no template holds
    extremes = np.random.default_rng(0).choice(np.int8([-128, 127]), (30, channels))
    yield stream, Decisions.join([stream.process_frames(extremes, 0), stream.end_recording()])
    stream.save()
    stream = device.open(learn="none", marks_recordings=False)
    yield stream, show([0, 3], length=30)
