"""Frames and their labels, however the stream is cut and wherever it has gaps."""

import numpy as np
import pytest
from builders import labelled_stream, random_model
from hypothesis import given, settings
from hypothesis import strategies as st

from edgesnn.frontend import Framer, LabelAligner

LENGTH = 120
POSITIONS = st.sets(st.integers(1, LENGTH - 1), max_size=6).map(sorted)
GAPS = st.lists(st.tuples(st.integers(1, LENGTH - 6), st.integers(1, 6)), max_size=6).map(
    lambda runs: sorted({start + step for start, length in runs for step in range(length)})
)


def framer_for(sensor):
    model = random_model(sensor=sensor)
    return Framer(model.signal, model.front_end.analysis), model.front_end


@pytest.mark.parametrize("sensor", ["generic", "motion", "emg", "vibration", "audio"])
@settings(max_examples=25)
@given(cuts=POSITIONS, gaps=GAPS, marks=POSITIONS)
def test_chunks_gaps_and_sparse_labels_give_what_a_plain_loop_does(sensor, cuts, gaps, marks):
    (framer, front_end), aligner = framer_for(sensor), LabelAligner(np.array(-1, np.int32))
    x, _ = labelled_stream(length=LENGTH // 3)
    held, labels = x.copy(), np.full(LENGTH, -1, np.int32)
    for at in gaps:
        x[at, 1], held[at, 1] = np.nan, held[at - 1, 1]
    labels[marks] = marks

    parts = []
    for samples, given_labels in zip(np.split(x, cuts), np.split(labels, cuts), strict=True):
        first, frames = framer.samples, framer.process(samples)
        parts.append((*frames, aligner.align(given_labels, first, frames)))
    values, ends, sound, aligned = map(np.concatenate, zip(*parts, strict=True))

    reach = front_end.analysis.reach if front_end.analysis else 1
    assert ends.tolist() == list(range(front_end.window - 1, LENGTH, front_end.hop))
    assert framer.gaps == len(gaps)
    np.testing.assert_allclose(values, framer_for(sensor)[0].process(held).values, atol=1e-4)
    for previous, end, is_sound, label in zip([-1, *ends], ends, sound, aligned, strict=False):
        seen = range(max(end + 1 - reach, 0), end + 1)
        assert is_sound == (sum(at in seen for at in gaps) <= len(seen) / 5)
        assert label == max([at for at in marks if previous < at <= end and is_sound], default=-1)


def test_a_gap_at_the_very_start_holds_the_training_mean():
    x = np.float32([[np.nan, 1, np.inf]])
    assert framer_for("generic")[0].process(x).values.tolist() == [[0, 1, 0]]
    assert np.isnan(x[0, 0])  # the caller's array is left alone


@pytest.mark.parametrize("sensor", ["motion", "audio"])
def test_nothing_crosses_the_end_of_a_recording(sensor):
    (framer, _), (x, _) = framer_for(sensor), labelled_stream(length=20)
    framer.process(np.float32([*(-x[:36]), [np.nan] * 3]))
    assert framer.end_recording() is None
    after, fresh = framer.process(x), framer_for(sensor)[0].process(x)
    np.testing.assert_array_equal(after.values, fresh.values)
    assert after.valid.all() and (after.ends == fresh.ends + 37).all()


def test_a_recording_shorter_than_a_window_gets_one_padded_frame():
    (framer, front_end), (x, _) = framer_for("motion"), labelled_stream([0], 3)
    assert len(framer.process(x).ends) == 0
    frames, padded = framer.end_recording(), x[np.minimum(np.arange(front_end.window), 2)]
    assert frames.ends.tolist() == [2]
    np.testing.assert_array_equal(frames.values, framer_for("motion")[0].process(padded).values)
