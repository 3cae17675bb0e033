"""Undo and redo over long sequences of changes, on states of a few numbers."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesnn import EdgeSNNError, storage
from edgesnn.jobs.history import MOST_CHANGES, MOST_COPIES, History
from edgesnn.runtime.state.learned_state import State, read_state

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture(autouse=True, scope="module")
def no_syncs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(storage.Disk, "sync", lambda disk, path: None)
        yield


class Device:
    """Its state is three numbers: of its lesson, of its offset, and of its drift counters."""

    def __init__(self, path):
        self.path, self.history = path, History(path)
        path.write_bytes(self.state(0, 0, 0).to_bytes())

    @staticmethod
    def state(lesson, offset, counted):
        values = dict.fromkeys(("examples", "example_targets", "filled", "seen"), lesson)
        values |= {"offset": offset, "drift.total": counted}
        return State("bundle", ("a", "b"), {}, {k: np.int32([x]) for k, x in values.items()})

    @property
    def now(self):
        tensors = read_state(self.path).tensors
        return tuple(tensors[name].item() for name in ("examples", "offset", "drift.total"))

    def save(self, *numbers):
        with self.history.replacing(new := self.state(*numbers)):
            self.path.write_bytes(new.to_bytes())

    def walk(self, which):
        """The states on the way to the end of the history."""
        states = []
        with contextlib.suppress(EdgeSNNError):
            while True:
                self.history.move(which)
                states.append(self.now)
        return states


@pytest.fixture
def device(tmp_path):
    return Device(tmp_path / "model.state")


def test_the_history_is_bounded_and_only_lessons_use_it_up(device, tmp_path):
    for lesson in range(1, MOST_CHANGES + 4):
        device.save(lesson, 0, 0)
        for run in range(1, MOST_COPIES + 2 if lesson == 5 else 3):
            device.save(lesson, run, run)
    assert len(list((tmp_path / "model.state.history").iterdir())) == 2 * MOST_CHANGES
    latest, states = device.now, device.walk("undo")
    assert states[::2] == [(lesson, 0, 0) for lesson in range(MOST_CHANGES + 3, 3, -1)]
    assert states[-1] == (3, 2, 2)
    assert device.walk("redo") == [*states[-2::-1], latest]


def test_undoing_again_and_again_does_not_fill_the_disk(device, tmp_path):
    for run in range(1, 2 * MOST_COPIES):
        device.save(0, run, run)
        device.history.move("undo")
    assert len(list((tmp_path / "model.state.history").iterdir())) == MOST_COPIES


@given(st.lists(st.sampled_from(["lesson", "drift", "count", "undo", "redo"]), max_size=14))
def test_no_sequence_loses_a_lessons_result_or_predecessor(tmp_path_factory, steps):
    device, wanted = Device(tmp_path_factory.mktemp("history") / "model.state"), set()
    for number, step in enumerate(steps, 1):
        lesson, offset, _ = before = device.now
        if step == "lesson" and len(wanted) < MOST_CHANGES:
            device.save(number, offset, 0)
            wanted |= {before[:2], device.now[:2]}
        elif step in ("drift", "count"):
            device.save(lesson, number if step == "drift" else offset, number)
        elif step != "lesson":
            with contextlib.suppress(EdgeSNNError):
                device.history.move(step)
    found = [device.now, *device.walk("undo"), *device.walk("redo")]
    assert wanted <= {state[:2] for state in found}


def test_a_run_without_labels_keeps_the_state_that_an_undo_returned_to(device):
    for numbers in [(1, 0, 0), (1, 5, 5), (2, 5, 0)]:
        device.save(*numbers)
    device.history.move("undo")
    device.save(1, 9, 9)
    assert device.walk("undo") == [(1, 5, 5), (1, 0, 0), (0, 0, 0)]


def test_a_lesson_that_was_saved_from_python_outlives_runs_without_labels(device):
    device.save(0, 1, 1)
    device.path.write_bytes(device.state(7, 1, 0).to_bytes())
    device.save(7, 2, 2)
    assert device.walk("undo")[0] == (7, 1, 0)


def test_a_damaged_copy_is_named_and_passed_over(device, tmp_path):
    for lesson in (1, 2):
        device.save(lesson, 0, 0)
    (copy := tmp_path / "model.state.history/undo-2.state").write_bytes(b"")
    assert device.history.move("undo").damaged == [copy]
    assert device.now == (0, 0, 0)
    with pytest.raises(EdgeSNNError, match=r"no earlier state.*undo-2\.state is damaged"):
        device.history.move("undo")


def test_the_one_copy_of_a_released_version_is_the_oldest(device, tmp_path):
    released = RELEASED / "v2/float32.state"
    shutil.copy(released, tmp_path / "model.state.undo")
    device.save(1, 0, 0)
    for _ in range(2):
        device.history.move("undo")
    assert device.path.read_bytes() == released.read_bytes()
    assert device.walk("redo") == [(0, 0, 0), (1, 0, 0)]


def test_a_link_stays_a_link_and_shares_its_targets_history(device, tmp_path):
    (link := tmp_path / "link.state").symlink_to(device.path)
    device.save(1, 0, 0)
    History(link).remove_state()
    for _ in range(2):
        History(link).move("undo")
    assert link.is_symlink() and device.now == (0, 0, 0)
