"""A late label retracts examples by where they came from, in the C as in the runtime."""

from dataclasses import replace

import numpy as np
import pytest
from boards import local, raw
from builders import random_model
from cores import Core

from edgesnn.link.board import connect


@pytest.fixture(scope="module")
def one_channel(tmp_path_factory):
    """It stores more examples than it can note the sources of, and few distinct frames."""
    model = random_model(channels=1)
    model = replace(model, rehearsal=replace(model.rehearsal, slots=12, history=28, replays=4))
    return Core(tmp_path_factory.mktemp("one_channel") / "model", model)


@pytest.mark.parametrize("name", ["one_channel", "speech"])
def test_equal_samples_from_an_earlier_recording_keep_their_class(one_channel, core_of, name):
    core = one_channel if name == "one_channel" else core_of(name)
    model, runtime = core.bundle.model, local(core.bundle)
    silence = np.zeros((model.front_end.window + 19 * model.front_end.hop, 1))
    with core.port("host") as port, connect(port, core.bundle) as board:
        board.open()
        for learner in (runtime, board):
            for label in (0, 1):
                learner.process(silence, label)
                learner.end_recording()
        before = board.pull().tensors["filled"]
        for learner in (runtime, board):
            learner.label_past(2, len(silence) / model.signal.rate_hz)
        after = board.pull()
    assert before[0] > 0 < before[1] and after.tensors["filled"][:2].tolist() == [before[0], 0]
    assert raw(core.bundle, after) == raw(core.bundle, runtime.state())


def test_random_corrections_end_in_the_runtimes_bits(one_channel):
    bundle, rng, retractions = one_channel.bundle, np.random.default_rng(0), 0
    runtime = local(bundle)
    with one_channel.port("host") as port, connect(port, bundle) as board:
        board.open()
        for _ in range(120):
            frames = rng.integers(-2, 3, (rng.integers(1, 40), 1), np.int8)
            label, late_label = int(rng.integers(-1, 3)), int(rng.integers(3))
            ends, begins = np.sort(rng.choice(25, 2, replace=False)) / bundle.model.signal.rate_hz
            ends_recording = rng.random() < 0.3
            for learner in (board, runtime):
                learner.process_frames(frames, label)
                if ends_recording:
                    learner.end_recording()
                before = runtime.state().tensors["filled"].copy()
                learner.label_past(late_label, begins, ending=ends)
            retractions += (runtime.state().tensors["filled"] < before).any()
            assert raw(bundle, board.pull()) == raw(bundle, runtime.state())
    assert retractions > 20
