"""Spike encoders, against hand computations."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgesnn.frontend import encode
from edgesnn.model import Encoder

shares = st.lists(st.floats(0, 1, width=32), min_size=1, max_size=6)


def test_binary_digits_come_highest_first():
    spikes = encode(Encoder("binary", 8), np.float32([[0.23224, 1.0, -3.0]]))
    assert ["".join(map(str, column)) for column in spikes.T.astype(int)] == [
        "00111011",
        "11111111",
        "00000000",
    ]


def test_binary_gives_back_the_bits_of_a_byte():
    pixels = np.arange(256, dtype=np.uint8)
    spikes = encode(Encoder("binary", 8, high=256), np.float32(pixels[None]))
    np.testing.assert_array_equal(spikes, np.unpackbits(pixels[None], 0))


@given(shares, st.integers(2, 40))
def test_a_rate_is_within_one_spike_of_the_value(values, steps):
    counts = encode(Encoder("rate", steps), np.float32([values])).sum(0)
    assert np.abs(counts - steps * np.array(values)).max() <= 1


@given(shares, st.integers(1, 30))
def test_a_stream_has_the_right_rate_and_the_same_spikes_however_it_is_cut(values, cut):
    rows, coder = np.float32([values] * 31), Encoder("rate")
    parts = [encode(coder, rows[:cut]), encode(coder, rows[cut:], age=cut)]
    np.testing.assert_array_equal(np.vstack(parts), encode(coder, rows))
    assert np.abs(np.vstack(parts).sum(0) - 31 * np.array(values)).max() <= 3


def test_delta_fires_at_each_crossing_and_keeps_its_place():
    values, levels = (
        np.float32([[0.2], [0.4], [0.6], [1.7], [1.6], [-0.1]]),
        np.zeros(1, np.float32),
    )
    coder = Encoder("delta", level=0.5)
    parts = [encode(coder, values[:2], 0, levels), encode(coder, values[2:], 2, levels)]
    assert np.vstack(parts).ravel().tolist() == [0, 0, 1, 1, 0, -1]


def test_direct_holds_each_picture():
    assert encode(Encoder("direct", 2), np.float32([[1], [2]])).ravel().tolist() == [1, 1, 2, 2]
