"""One contract for the Python runtime, the simulated board and the C library.

Each test gets a `device`, whose `open` starts a stream from its saved state and returns an object
with `Runtime`'s methods. The models are int8, so learned states are compared bit for bit.
"""

import contextlib
import itertools
from dataclasses import replace

import numpy as np
import pytest
from boards import learning_board, local, raw
from builders import labelled_stream, random_model, regression_stream
from cores import MATCHING_MODELS, MODELS, Core
from lessons import assert_same_decisions, checked_lessons, lesson_in_frames, lesson_in_samples

import edgesnn
from edgesnn import UNSURE, Decisions, EdgeSNNError
from edgesnn.frontend.stuck import frames_until_stuck
from edgesnn.link.board import connect
from edgesnn.runtime.learning.lessons import FINDINGS
from edgesnn.runtime.learning.templates import TRACKED
from firmware_sim.flash import Flash

X, Y = labelled_stream(length=40)
FRAMES = np.rint(16 * X).astype(np.int8)
BOARDS = ["simulator", "host"]  # "host" is the C library, built for this machine


class LocalDevice:
    def __init__(self, bundle, state_path):
        self.bundle, self._state_path = bundle, state_path

    def open(self, **options):
        self._runtime = edgesnn.load(self.bundle, self._state_path, "numpy", **options)
        return self._runtime

    def state(self):
        return self._runtime.state()


class RemoteDevice:
    def __init__(self, bundle, board):
        self.bundle, self.board, self.state = bundle, board, board.pull

    def open(self, **options):
        self.board.open(**options)
        return self.board


@pytest.fixture(params=["runtime", *BOARDS])
def device_for(request, tmp_path):
    """Makes the device for a `Core`'s bundle."""

    def make(core):
        if request.param == "runtime":
            return LocalDevice(core.bundle, tmp_path / "model.state")
        if request.param == "simulator":
            port, _ = stack.enter_context(learning_board(core.bundle, Flash([1 << 16] * 2)))
        else:
            port = stack.enter_context(core.port(request.param))
        return RemoteDevice(core.bundle, stack.enter_context(connect(port, core.bundle)))

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture
def device(device_for, core_of):
    return device_for(core_of("plain"))


def bits(device):
    return raw(device.bundle, device.state())


def in_chunks(process, x, y, size):
    chunks = (slice(start, start + size) for start in range(0, len(x), size))
    return Decisions.join([process(x[chunk], y[chunk]) for chunk in chunks])


@pytest.mark.parametrize(
    ("device_for", "name"),
    # The simulator runs the runtime itself, so a model for each head is enough.
    [
        *itertools.product(["host", "m4"], MODELS),
        *itertools.product(["simulator"], ["gestures", "regression"]),
    ],
    indirect=["device_for"],
)
def test_a_board_decides_and_learns_as_the_runtime_does(device_for, core_of, name):
    device = device_for(core_of(name))
    bundle, board = device.bundle, device.board
    for learn, marks in [("all", True), ("readout", False), ("none", None)]:
        runtime = local(bundle, learn=learn, marks_recordings=marks)
        board.open(learn=learn, marks_recordings=marks)
        assert_same_decisions(lesson_in_frames(board), lesson_in_frames(runtime))
        assert bits(device) == raw(bundle, runtime.state())
        first_layer = runtime.adapted_model().network.layers[0].weights
        assert (first_layer != bundle.model.network.layers[0].weights).any() == (learn == "all")

    # The front end's floats may differ in their last bit. Here none is near a rounding boundary.
    board.open()
    runtime = local(bundle)
    assert_same_decisions(lesson_in_samples(board), lesson_in_samples(runtime))
    assert board.statistics().gaps == board.gaps == runtime.gaps == 4
    wanted = runtime.state().tensors
    for buffer, found in board.pull().tensors.items():
        np.testing.assert_allclose(found, wanted[buffer], 0, 1e-3, err_msg=buffer)
    assert name != "plain" or wanted["offset"].any()  # so the lesson does cover drift

    board.save()
    board.push(runtime.state())
    assert bits(device) == raw(bundle, runtime.state())


@pytest.mark.parametrize("device_for", [*BOARDS, "m4"], indirect=True)
@pytest.mark.parametrize("name", MATCHING_MODELS)
def test_a_board_matches_and_checks_lessons_as_the_runtime_does(
    device_for, core_of, tmp_path, name
):
    device = device_for(core_of(name))
    reference = LocalDevice(device.bundle, tmp_path / "model.state")
    stages = zip(checked_lessons(device), checked_lessons(reference), strict=True)
    covered, tracked = set(), False
    for (stream, found), (runtime, wanted) in stages:
        assert_same_decisions(found, wanted)
        assert bits(device) == bits(reference)
        assert stream.findings == runtime.findings
        covered |= {finding for finding, classes in runtime.findings.items() if classes}
        tracked |= runtime.arena["template_sizes"][:, TRACKED].any()
    assert covered == set(FINDINGS) and tracked == (name != "lopsided")


@pytest.mark.parametrize("name", ["plain", "gestures", "regression"])
def test_chunk_size_changes_no_decision_and_no_learned_bit(device_for, core_of, name):
    device, outcomes = device_for(core_of(name)), []
    y = regression_stream(len(Y))[1] if name == "regression" else Y
    width = device.bundle.model.front_end.width
    frames = np.random.default_rng(0).integers(-40, 40, (len(y), width), np.int8)
    for size in (len(y), 25, 1):
        stream = device.open()
        parts = [in_chunks(stream.process_frames, frames, y, size), stream.end_recording()]
        stream.consolidate()
        outcomes.append((Decisions.join(parts), bits(device)))
    for decisions, learned in outcomes[1:]:
        assert_same_decisions(decisions, outcomes[0][0])
        assert learned == outcomes[0][1]


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """A model whose confidence changes as its classes are shown."""
    model = random_model()
    decoding = replace(model.decoding, frozen_confidence=(0.3, -1.0), adapted_confidence=(1.5, 1.0))
    return Core(tmp_path_factory.mktemp("calibrated") / "model", replace(model, decoding=decoding))


@pytest.mark.parametrize("device_for", ["runtime", "simulator", "host"], indirect=True)
def test_chunk_size_changes_no_confidence(device_for, calibrated):
    device = device_for(calibrated)
    wanted = in_chunks(device.open(unsure_below=0.8).process, X, Y, 1)
    assert UNSURE in wanted.label and wanted.label.max() > UNSURE
    for size in (len(X), 25):
        assert_same_decisions(in_chunks(device.open(unsure_below=0.8).process, X, Y, size), wanted)


@pytest.mark.parametrize("device_for", BOARDS, indirect=True)
def test_a_board_gives_the_runtimes_confidences_during_a_lesson(device_for, calibrated):
    found = device_for(calibrated).open().process(X, Y)
    assert_same_decisions(found, local(calibrated.bundle).process(X, Y))


def test_unsure_below_applies_from_when_it_is_set(device):
    stream = device.open(learn="none")
    assert UNSURE not in stream.process(X).label
    stream.unsure_below = 0.6
    decisions = stream.process(X)
    np.testing.assert_array_equal(decisions.label == UNSURE, decisions.confidence < 0.6)
    assert "unsure" in {decision.label for decision in decisions}


def test_a_late_label_replaces_the_examples_of_its_interval_only(device):
    stream, silence = device.open(), np.zeros((20, 3))
    for label in (0, 1):  # the same values, so only their position tells the examples apart
        stream.process(silence, label)
        stream.end_recording()
    before = device.state().tensors["filled"]
    stream.label_past("RUN", 20 / 50)
    after = device.state().tensors["filled"]
    assert before[0] == after[0] > 0 and before[1] > 0 == after[1] and before[2] == 0 < after[2]


def test_a_class_is_added_once_and_known_names_match_in_any_case(device):
    stream = device.open()
    assert [stream.add_class(name) for name in ("Walk", "hüpfen")] == [1, 3]
    assert [stream.add_class(name) for name in ("WALK", "HÜPFEN", "hüpfen")] == [1, 3, 3]
    with pytest.raises(EdgeSNNError, match="no spare output"):
        stream.add_class("swim")
    assert stream.process(X[:40], 3).names == stream.names == ("rest", "walk", "run", "hüpfen")
    assert device.state().names == stream.names and device.state().tensors["filled"][3]


@pytest.mark.parametrize("name", ["plain", "regression"])
def test_gaps_are_counted_and_teach_nothing(device_for, core_of, name):
    device = device_for(core_of(name))
    stream, (x, y) = device.open(), regression_stream(60)
    x[:, 0] = np.tile([np.nan, np.inf, -np.inf, 2e15], 15)
    decisions = stream.process(x, y if name == "regression" else 1)
    stream.consolidate()
    assert stream.gaps == stream.samples == 60 and len(decisions)
    assert bits(device) == raw(device.bundle, local(device.bundle).state())


@pytest.mark.filterwarnings("error")
def test_targets_that_are_not_finite_in_float32_are_no_labels(device_for, core_of):
    device, (x, _) = device_for(core_of("regression")), regression_stream(60)
    device.open().process(x, np.tile([[np.inf, 1e300], [np.nan, -np.inf]], (30, 1)))
    assert not device.state().tensors["filled"].any()


def test_no_labels_only_infer_while_minus_one_follows_drift(device):
    for labels, follows in ((None, False), (-1, True)):
        device.open().process(X, labels)
        assert device.state().tensors["drift.total"].any() == follows


def test_a_model_without_a_latency_decides_once_when_a_recording_ends(device_for, core_of):
    stream = device_for(core_of("gestures")).open(learn="none", marks_recordings=True)
    margins = []
    for last in (29, 59):
        assert not len(stream.process(X[:30]))
        decisions = stream.end_recording()
        assert decisions.sample.tolist() == [last] and decisions.margin.flags.writeable
        margins.append(decisions.margin[0])
    assert margins[0] == margins[1]  # the neurons were reset in between
    assert not len(stream.end_recording())


def test_a_restart_keeps_what_was_saved_and_nothing_else(device):
    stream = device.open()
    pretrained = bits(device)
    stream.add_class("jump")
    stream.process_frames(FRAMES, Y + 1)
    stream.end_recording()
    stream.save()
    saved, wanted = bits(device), stream.process_frames(FRAMES)
    stream.process_frames(FRAMES, Y)
    assert len({pretrained, saved, bits(device)}) == 3

    stream = device.open()
    assert (bits(device), stream.names[-1], stream.samples) == (saved, "jump", 0)
    np.testing.assert_array_equal(stream.process_frames(FRAMES).margin, wanted.margin)


GAPS = np.full((2, 3), np.nan)
REFUSALS = {
    "plain": [
        lambda stream: stream.process(X[:, :2]),
        lambda stream: stream.process([["a", "b", "c"]]),
        lambda stream: stream.process(GAPS, 3),
        lambda stream: stream.process(GAPS, [0, -2]),
        lambda stream: stream.process(GAPS, [0]),
        lambda stream: stream.process(GAPS, ["rest", "walk"]),
        lambda stream: stream.process_frames(X),
        lambda stream: stream.process_frames(FRAMES, 3),
        lambda stream: stream.label_past(0, 99),
        lambda stream: stream.label_past(0, 0.1, ending=0.2),
        lambda stream: stream.label_past("swim", 0.1),
        lambda stream: stream.label_past(3, 0.1),
        lambda stream: stream.add_class(" "),
        lambda stream: stream.add_class("unsure"),
        lambda stream: setattr(stream, "unsure_below", 1.5),
        lambda stream: setattr(stream, "unsure_below", np.nan),
    ],
    "regression": [
        lambda stream: stream.process(GAPS, 1),
        lambda stream: stream.process(GAPS, np.ones((2, 3))),
        lambda stream: stream.label_past(0, 0.1),
        lambda stream: stream.add_class("new"),
    ],
}


def error_of(call, stream):
    with pytest.raises(EdgeSNNError) as raised:
        call(stream)
    return str(raised.value)


@pytest.mark.parametrize("name", REFUSALS)
def test_bad_input_gets_the_same_error_and_changes_nothing(device_for, core_of, name):
    device = device_for(core_of(name))
    stream, reference = device.open(), local(device.bundle)
    y = regression_stream(len(Y))[1] if name == "regression" else Y
    for each in (stream, reference):
        each.process(X[:60], y[:60])
    before = bits(device)
    for call in REFUSALS[name]:
        assert error_of(call, stream) == error_of(call, local(device.bundle))
    assert (bits(device), stream.samples, stream.gaps, stream.unsure_below) == (before, 60, 0, 0)
    assert_same_decisions(stream.process(X[60:], y[60:]), reference.process(X[60:], y[60:]))


def test_a_stream_that_learns_nothing_ignores_labels_and_refuses_late_ones(device):
    stream = device.open(learn="none")
    before = bits(device)
    stream.process(X, 99)
    assert "a runtime that learns" in error_of(lambda s: s.label_past(0, 0.5), stream)
    assert bits(device) == before


@pytest.mark.parametrize("device_for", BOARDS, indirect=True)
@pytest.mark.parametrize("name", ["plain", "gestures", "speech"])
def test_a_board_treats_gaps_rest_and_stuck_channels_as_the_runtime_does(device_for, core_of, name):
    device, rng = device_for(core_of(name)), np.random.default_rng(0)
    model = device.bundle.model
    stuck_samples = frames_until_stuck(model) * model.front_end.hop
    x, y = labelled_stream((0, 1, 2) * 2, 60, channels=model.signal.channels, shift=0.3)
    gappy = np.where(rng.random((len(x), 1)) < 0.15, np.nan, x)
    parts = [(gappy[:180], y[:180]), (gappy, -1), (x / 300, -1), (x[:7], -1), (x, -1)]
    if name != "speech":  # whose 10 s are too many samples
        dead = np.resize(x, (stuck_samples + 100, 3)) * [1, 0, 1]
        parts += [(dead[:100], -1), (dead, -1), (x, -1), (dead[:100], -1)]
    board, runtime = device.open(learn="readout"), local(device.bundle, learn="readout")
    for samples, labels in parts:
        for stream in (board, runtime):
            stream.process(samples, labels)
            stream.end_recording()
        assert board.stuck_channels == runtime.stuck_channels
        for buffer in ("seen", "offset", "drift.total", "drift.votes", "drift.progress"):
            found, wanted = board.pull_buffer(buffer), runtime.arena[buffer]
            np.testing.assert_allclose(found, wanted, 1e-3, 1e-2, err_msg=buffer)
    board.consolidate()
    assert board.pull_buffer("drift.total").any() == (name == "speech")
    assert board.ever_stuck_channels == (() if name == "speech" else (1,))
