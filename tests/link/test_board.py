"""The link to a simulated board: float32 models, and faults. See also tests/test_contract.py."""

import functools
import time
from dataclasses import replace

import numpy as np
import pytest
from boards import SECTORS, learning_board, local, raw, running, small_bundle
from builders import labelled_stream, random_model, regression_stream
from lessons import assert_same_decisions
from pictures import picture_model

from edgesnn.errors import EdgeSNNError
from edgesnn.link.board import connect
from edgesnn.runtime import Decisions, Runtime
from edgesnn.wire.packets import Kind, Message
from firmware_sim.faults import Faults
from firmware_sim.flash import Flash, PowerCut, Slots

assert_close_decisions = functools.partial(assert_same_decisions, rtol=1e-4, atol=1e-5)  # float32
X, Y = labelled_stream(length=60)


def lesson(learner):
    """Every stream method, in pieces that fit one message each."""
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


def taught(bundle):
    lesson(runtime := local(bundle))
    return runtime.state()


@pytest.mark.parametrize("options", [{}, {"continuous": False, "sensor": "motion"}])
@pytest.mark.parametrize("learn", ["all", "readout"])
def test_a_float32_board_decides_and_learns_as_the_runtime_does(tmp_path, options, learn):
    bundle = small_bundle(tmp_path / "model", **options)
    settings = {"learn": learn, "marks_recordings": True, "unsure_below": 0.55}
    runtime = local(bundle, **settings)
    with learning_board(bundle) as (port, _), connect(port, bundle) as board:
        board.open(**settings)
        assert_close_decisions(lesson(board), lesson(runtime))
        assert raw(bundle, board.pull()) == raw(bundle, runtime.state())
        assert board.pull().counters["replayed"] > 0 and board.statistics().samples == len(X)
        assert not board.line_faults()["replies_damaged"]  # though a banner came first


def test_regression_targets_and_gaps_travel(tmp_path):
    bundle = small_bundle(tmp_path / "model", regression=True)
    (x, y), runtime = regression_stream(200), local(bundle)
    x[50], y[::3], y[::5, 0] = np.nan, np.nan, np.nan
    with learning_board(bundle) as (port, _), connect(port, bundle) as board:
        board.open()
        assert_close_decisions(board.process(x, y), runtime.process(x, y))
        assert board.gaps == board.statistics().gaps == 1
        np.testing.assert_array_equal(
            board.pull().tensors["example_targets"], runtime.arena["example_targets"]
        )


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
        assert_close_decisions(lesson(board), lesson(local(small)))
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


def test_a_name_or_state_that_a_board_cannot_hold_is_refused(small):
    state = taught(small)
    invalid = replace(state, tensors=state.tensors | {"offset": state.tensors["offset"] * np.nan})
    with learning_board(small) as (port, _), connect(port, small) as board:
        board.open()
        for mistake, words in [
            (lambda: board.add_class("x" * 33), "32 bytes"),
            (lambda: board.push(invalid), "not finite"),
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


def test_a_class_added_to_a_stream_that_learns_nothing_survives_a_restart(small):
    with learning_board(small) as (port, simulated), connect(port, small) as board:
        board.open(learn="none")
        board.add_class("jump")
        board.process(X[:30])
        simulated.faults = Faults(power_cut_at=simulated.packets + 1)
        board.process(X[:30])
        assert board.pull().names == board.names and board.line_faults()["restarts"] == 1


@pytest.mark.parametrize("kind", ["imported", "picture"])
def test_models_without_a_c_export_refuse_input_as_the_runtime_does(tmp_path, kind):
    if kind == "picture":
        model, method, values = picture_model(), "process_frames", np.zeros((1, 1), np.int8)
    else:
        model, method, values = random_model(), "process", np.vstack([X, 99 * X])
        model = replace(model, front_end=replace(model.front_end, clips=False))
    bundle, errors = small_bundle(tmp_path / "model", model), []
    flash = Flash([1 << 20] * 2)
    with learning_board(bundle, flash) as (port, _), connect(port, bundle) as board:
        board.open()
        for stream in (board, local(bundle)):
            with pytest.raises(EdgeSNNError) as raised:
                getattr(stream, method)(values)
            errors.append(str(raised.value))
        assert errors[0] == errors[1] and board.samples == 0
