import numpy as np
import pytest
from builders import CHANNELS, labelled_stream, random_model

from edgesnn import Runtime


def test_a_correction_takes_back_the_wrong_examples_and_no_others():
    runtime = Runtime(random_model(), engine="numpy")
    runtime.process(*labelled_stream([0], 100))
    runtime.end_recording()
    right = runtime.state().tensors["examples"][0].copy()
    length = int(runtime.look_back * runtime.model.signal.rate_hz)
    runtime.process(labelled_stream([2], length)[0], 1)
    assert runtime.state().tensors["filled"][1] > 0

    runtime.label_past(2, runtime.look_back)

    tensors = runtime.state().tensors
    assert tensors["filled"][1] == 0 < tensors["filled"][2]
    np.testing.assert_array_equal(tensors["examples"][0], right)


def test_a_labelled_recording_of_nothing_but_gaps_gives_no_example():
    runtime = Runtime(random_model(sensor="motion", continuous=False), engine="numpy")
    for length in range(20, 26):  # so that some labels come after the last frame
        runtime.process(np.full((length, CHANNELS), np.nan), 1)
        runtime.end_recording()
    assert not runtime.state().tensors["filled"].any()


@pytest.mark.parametrize("continuous", [True, False])
def test_a_correction_spares_earlier_examples_with_the_same_values(engine, continuous):
    runtime = Runtime(random_model(continuous=continuous), engine=engine)
    length = min(int(runtime.look_back * runtime.model.signal.rate_hz), 20)
    silence = np.zeros((length, CHANNELS))
    runtime.process(silence, 0)
    runtime.end_recording()
    earlier = runtime.state().tensors["filled"][0]
    runtime.process(silence, 1)
    runtime.end_recording()
    assert earlier and runtime.state().tensors["filled"][1]

    runtime.label_past(2, length / runtime.model.signal.rate_hz)

    filled = runtime.state().tensors["filled"]
    assert filled[0] == earlier and filled[1] == 0 < filled[2]
