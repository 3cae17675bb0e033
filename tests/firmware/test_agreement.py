"""The C core must end where the Python runtime does: bit for bit from the frames onward."""

import numpy as np
import pytest
from boards import local, raw
from builders import labelled_stream, regression_stream, samples_of
from cores import MODELS

from edgesnn.budget import fit_report
from edgesnn.link.board import connect
from edgesnn.runtime import Decisions
from firmware_sim.qemu.building import footprint
from firmware_sim.qemu.emulator import measured


def assert_same_decisions(found, wanted, *, confident=False):
    """A confidence counts the classes shown by the end of a call, and on a board by its frame."""
    assert len(wanted) and found.names == wanted.names
    for column in ("sample", "label", "margin", "values", *["confidence"] * confident):
        if getattr(wanted, column) is not None:
            np.testing.assert_allclose(getattr(found, column), getattr(wanted, column), 1e-5, 1e-6)


def lesson_in_frames(learner):
    """Runs of labels, with pauses. The wild frames saturate whatever can saturate."""
    model, rng, decisions = learner.model, np.random.default_rng(0), []
    if not model.outputs.regression:
        learner.add_class("new")
    for number, length in enumerate([30, 3, 17, 1, 45, 9, 26, 14]):
        spread = 300 if number == 4 else 20
        frames = rng.normal(0, spread, (length, model.front_end.width))
        labels = np.full(length, number % len(learner.names))
        labels[5:8] = -1
        if model.outputs.regression:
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
    if model.outputs.regression:
        x, y = regression_stream(channels=channels)
        y[np.arange(len(y)) % 7 > 0] = np.nan
    else:
        x, y = labelled_stream(channels=channels)
        y[200:][np.arange(100) % 9 > 0] = -1
    x[50, 0], x[187] = np.nan, np.inf
    spoilt = x[:31].copy()
    spoilt[[23, 28]] = np.nan  # so the label that follows the last frame must teach nothing
    decisions = [learner.process(spoilt[:30]), learner.process(spoilt[30:], y[:1])]
    decisions.append(learner.end_recording())
    for start, stop in [(0, 100), (100, 103), (103, 191), (191, 246)]:
        decisions += [learner.process(x[start:stop], y[start:stop]), learner.end_recording()]
    decisions += [learner.process(x[246:255], y[246:255]), learner.process(x[255:])]
    if not model.outputs.regression:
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


@pytest.mark.parametrize("name", MODELS)
def test_the_core_learns_as_the_runtime_does_in_the_memory_that_was_planned(core_of, name, target):
    core = core_of(name)
    bundle = core.bundle
    with core.port(target) as port, connect(port, bundle) as board:
        for learn, marks in [("all", True), ("readout", False), ("none", None)]:
            runtime = local(bundle, learn=learn, marks_recordings=marks)
            board.open(learn=learn, marks_recordings=marks)
            assert_same_decisions(
                lesson_in_frames(board), lesson_in_frames(runtime), confident=learn == "none"
            )
            assert raw(bundle, board.pull()) == raw(bundle, runtime.state())
            first_layer = runtime.adapted_model().network.layers[0].weights
            assert (first_layer != bundle.model.network.layers[0].weights).any() == (learn == "all")

        # The front end's floats may differ in their last bit. Here none is on the edge of a step.
        board.open()
        runtime = local(bundle)
        assert_same_decisions(lesson_in_samples(board), lesson_in_samples(runtime))
        assert board.statistics().gaps == runtime.gaps == 4
        for buffer, found in board.pull().tensors.items():
            np.testing.assert_allclose(found, runtime.arena[buffer], 0, 1e-3, err_msg=buffer)

        board.save()
        board.push(runtime.state())
        assert raw(bundle, board.pull()) == raw(bundle, runtime.state())
        if target == "m4":
            image, plan = footprint(core.built(target)), fit_report(bundle.model)
            needed = image.ram + measured(board).stack_bytes
            assert needed <= plan.ram_bytes <= 1.1 * needed
            assert image.program <= plan.program_bytes


def test_the_lesson_in_samples_moves_the_offset(plain):
    lesson_in_samples(runtime := local(plain.bundle))
    assert runtime.arena["offset"].any()
