"""A board behind a serial line must end where a runtime in this process does."""

import time
from dataclasses import replace

import numpy as np
import pytest
from boards import SECTORS, learning_board, local, raw, running, small_bundle
from builders import labelled_stream, random_model, regression_stream

from edgesnn.errors import EdgeSNNError
from edgesnn.export.quantize import quantize
from edgesnn.link.board import connect
from edgesnn.runtime import Decisions, Runtime
from edgesnn.wire.packets import Kind, Message
from firmware_sim.faults import Faults
from firmware_sim.flash import Flash, PowerCut, Slots

X, Y = labelled_stream(length=60)


def lesson(learner):
    """Everything that can be said to a learner, in pieces that fit one message each."""
    decisions = []
    new = learner.add_class("hüpfen")
    for start, labels in [(0, 0), (30, Y[30:60]), (60, None), (90, -1), (120, new), (150, 2)]:
        decisions.append(learner.process(X[start : start + 30], labels))
        if start == 60:
            learner.label_past("walk", 0.5, ending=0.1)
        if start in (90, 150):
            decisions.append(learner.end_recording())
    learner.consolidate()
    return Decisions.join(decisions)


def assert_same_decisions(found, wanted):
    assert len(wanted) and found.names == wanted.names
    for column in ("sample", "label", "confidence", "margin", "values"):
        if getattr(wanted, column) is not None:
            np.testing.assert_allclose(getattr(found, column), getattr(wanted, column), 1e-4, 1e-5)


def taught(bundle):
    lesson(runtime := local(bundle))
    return runtime.state()


@pytest.mark.parametrize("options", [{}, {"continuous": False, "sensor": "motion"}])
@pytest.mark.parametrize("learn", ["all", "readout"])
def test_a_board_decides_and_learns_as_the_runtime_does(tmp_path, options, learn):
    bundle = small_bundle(tmp_path / "model", **options)
    settings = {"learn": learn, "marks_recordings": True, "unsure_below": 0.55}
    runtime = local(bundle, **settings)
    with learning_board(bundle) as (port, _), connect(port, bundle) as board:
        board.open(**settings)
        assert_same_decisions(lesson(board), lesson(runtime))
        assert raw(bundle, board.pull()) == raw(bundle, runtime.state())
        assert board.pull().counters["replayed"] > 0 and board.statistics().samples == len(X)
        assert not board.line_faults()["replies_damaged"]  # though a banner came first


@pytest.mark.parametrize("continuous", [True, False])
def test_int8_frames_give_the_same_bits_however_the_link_cuts_them(tmp_path, continuous):
    bundle = small_bundle(tmp_path / "model", quantize(random_model(continuous=continuous)))
    frames, runtime = np.rint(16 * X).astype(np.int8), local(bundle)
    with learning_board(bundle) as (port, _), connect(port, bundle) as board:
        board.open()
        decisions = [
            Decisions.join([each.process_frames(frames, Y), each.end_recording()])
            for each in (board, runtime)
        ]
        board.save()
        runtime.consolidate()
        board.open()
        assert_same_decisions(*decisions)
        assert raw(bundle, board.pull()) == raw(bundle, runtime.state())
        assert raw(bundle, board.pull()) != raw(bundle, local(bundle).state())


def test_regression_targets_and_gaps_travel(tmp_path):
    bundle = small_bundle(tmp_path / "model", regression=True)
    (x, y), runtime = regression_stream(200), local(bundle)
    x[50], y[::3], y[::5, 0] = np.nan, np.nan, np.nan
    with learning_board(bundle) as (port, _), connect(port, bundle) as board:
        board.open()
        assert_same_decisions(board.process(x, y), runtime.process(x, y))
        assert board.gaps == board.statistics().gaps == 1
        np.testing.assert_array_equal(
            board.pull().tensors["example_targets"], runtime.arena["example_targets"]
        )


def test_no_labels_only_infer_while_minus_one_follows_drift(small):
    with learning_board(small) as (port, _), connect(port, small) as board:
        for labels, follows in ((None, False), (-1, True)):
            board.open()
            board.process(X, labels)
            assert board.pull().tensors["drift.total"].any() == follows


@pytest.mark.parametrize(
    ("faults", "counted"),
    [
        ({"damage": 0.25}, "requests_resent"),
        ({"unplug_at": 7}, "unplugged"),
        *[({"power_cut_at": packet}, "restarts") for packet in (3, 12, 20)],
    ],
)
def test_faults_of_the_line_and_the_power_change_nothing_that_is_learned(small, faults, counted):
    with learning_board(small, **faults) as (port, _), connect(port, small) as board:
        board.open()
        assert_same_decisions(lesson(board), lesson(local(small)))
        assert raw(small, board.pull()) == raw(small, taught(small))
        assert board.line_faults()[counted] > 0


@pytest.mark.parametrize("pushes", [False, True], ids=["save", "push"])
@pytest.mark.parametrize("when", ["during", "after"])
def test_a_save_that_loses_power_is_made_exactly_once(small, monkeypatch, pushes, when):
    def seal_and_die(slots):
        monkeypatch.undo()
        slots.commit_spare()
        raise PowerCut

    if when == "after":  # so that only the reply is lost
        monkeypatch.setattr(Slots, "commit_spare", seal_and_die)
    flash = Flash(SECTORS, cut_at=4 if when == "during" else None)
    with learning_board(small, flash) as (port, _), connect(port, small) as board:
        if pushes:
            board.push(taught(small))
        else:
            board.open()
            lesson(board)
            board.save(consolidate=False)
        assert (board.line_faults()["restarts"], board.identity.generation) == (1, 1)
        board.open()
        assert raw(small, board.pull()) == raw(small, taught(small))


def test_a_long_consolidation_is_waited_for_and_done_once(small, monkeypatch, impatient):
    calls = []
    monkeypatch.setattr(Runtime, "consolidate", lambda self: calls.append(time.sleep(1.3)))
    with learning_board(small) as (port, _), connect(port, small) as board:
        board.open()
        board.consolidate()
        assert board.statistics().samples == 0 and len(calls) == 1


def test_opening_forgets_what_was_not_saved_and_can_reset(small):
    pretrained = raw(small, local(small).state())
    with learning_board(small) as (port, _), connect(port, small) as board:
        board.push(taught(small))
        board.open()
        assert board.names[-1] == "hüpfen"
        board.process(X, Y)
        board.open()
        assert raw(small, board.pull()) == raw(small, taught(small)) != pretrained
        board.open(pretrained=True)
        board.save()
        board.open()
        assert raw(small, board.pull()) == pretrained and len(board.names) == 3


def test_bad_input_is_refused_before_it_is_sent(small):
    state = taught(small)
    spoilt = replace(state, tensors=state.tensors | {"offset": state.tensors["offset"] * np.nan})
    with learning_board(small) as (port, _), connect(port, small) as board:
        board.open()
        for mistake, words in [
            (lambda: board.process(X, 3), "Unknown label 3"),
            (lambda: board.process(X[:, :2]), "shaped"),
            (lambda: board.add_class("x" * 33), "32 bytes"),
            (lambda: board.label_past(0, 99), "late label"),
            (lambda: board.push(spoilt), "not finite"),
            (lambda: board.push(replace(state, bundle="0" * 64)), "another bundle"),
        ]:
            with pytest.raises(EdgeSNNError, match=words):
                mistake()
        assert raw(small, board.pull()) == raw(small, local(small).state())


def test_another_bundle_is_refused(small, tmp_path):
    other = small_bundle(tmp_path / "other", seed=1)
    refused = pytest.raises(EdgeSNNError, match=f"runs the bundle {small.checksum[:12]}")
    with learning_board(small) as (port, _), refused, connect(port, other):
        pass


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"Hello, world\r\n", "no board answers at 115200 baud"),
        (Message(Kind.LOST, 0, version=2).packet(), "protocol version 2"),
        (Message(Kind.READINGS, 0).packet(), "is a sensor"),
    ],
)
def test_what_is_not_a_learning_board_is_named(small, tmp_path, impatient, answer, words):
    def script(terminal):
        while terminal.read():
            terminal.write(answer)

    refused = pytest.raises(EdgeSNNError, match=words)
    with running(script, tmp_path / "port") as port, refused, connect(port, small):
        pass


def test_a_restart_after_a_save_repeats_only_what_came_after_it(small):
    wanted = local(small)
    wanted.restore(taught(small), small.folder)
    wanted.process(X[:30], 1)
    wanted.process(X[30:60], 2)
    with learning_board(small) as (port, simulated), connect(port, small) as board:
        board.open()
        lesson(board)
        board.save(consolidate=False)
        board.process(X[:30], 1)
        simulated.faults = Faults(power_cut_at=simulated.packets + 1)
        board.process(X[30:60], 2)
        assert raw(small, board.pull()) == raw(small, wanted.state())
        assert board.line_faults()["restarts"] == 1


def test_a_board_that_keeps_restarting_is_given_up(small, monkeypatch):
    def crash(runtime):
        raise PowerCut

    monkeypatch.setattr(Runtime, "consolidate", crash)
    monkeypatch.setattr("firmware_sim.board.OFF_S", 0.01)
    with learning_board(small) as (port, _), connect(port, small) as board:
        board.open()
        with pytest.raises(EdgeSNNError, match="keeps restarting"):
            board.consolidate()
