import numpy as np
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
