"""The framing, against docs/protocol.md and against any damage."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from edgesnn.wire import runs
from edgesnn.wire.packets import Kind, Message, Parser

PROTOCOL = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text(encoding="utf-8")
BYTES = st.integers(0, 255)
MESSAGES = st.builds(Message, BYTES, st.integers(0, 65535), st.binary(max_size=600), BYTES)
FIRST, SECOND, THIRD = (Message(3, n, bytes(range(256)) + b"\0\0\1") for n in range(3))


def whole(*pieces):
    parser = Parser()
    return [message for piece in pieces for message in parser.feed(piece) if message]


def test_the_manual_shows_a_real_packet_and_every_kind():
    assert Message(Kind.HELLO, 1).packet().hex(" ") == re.search(r"packet   (.+)", PROTOCOL)[1]
    listed = re.findall(r"`0x(\w\w)` \| `(\w+)`", PROTOCOL)
    assert {name: int(code, 16) for code, name in listed} | {"REFUSED": 255} == Kind.__members__


def test_a_split_at_any_byte_changes_nothing():
    line = FIRST.packet() + SECOND.packet()
    for at in range(len(line)):
        assert Parser().feed(line[:at]).count(None) == 0
        assert whole(line[:at], line[at:]) == [FIRST, SECOND]


def test_a_start_at_any_byte_loses_only_that_packet():
    for at in range(2, len(FIRST.packet())):
        assert whole(FIRST.packet()[at:] + SECOND.packet()) == [SECOND]


@pytest.mark.parametrize(
    "spoil",
    [lambda b: b"", lambda b: bytes([b ^ 0x10]), lambda b: bytes([b, b]), lambda b: b"\0"],
    ids=["lost", "flipped", "doubled", "zeroed"],
)
def test_damage_at_any_byte_costs_only_that_packet(spoil):
    packet = SECOND.packet()
    for at in range(1, len(packet) - 1):
        damaged = packet[:at] + spoil(packet[at]) + packet[at + 1 :]
        found = Parser().feed(FIRST.packet() + damaged + THIRD.packet())
        assert (found[0], set(found[1:-1]), found[-1]) == (FIRST, {None}, THIRD)


@given(st.lists(st.tuples(st.binary(max_size=40), MESSAGES), max_size=5), st.integers(1, 99))
def test_messages_are_found_among_any_noise_in_any_pieces(parts, step):
    line = b"".join(noise + message.packet() for noise, message in parts)
    pieces = [line[at : at + step] for at in range(0, len(line), step)]
    assert whole(*pieces) == [message for _, message in parts]


def test_a_line_without_zeros_takes_bounded_memory_and_a_long_message_is_damaged():
    parser = Parser(largest=64)
    tracemalloc.start()
    for _ in range(1000):
        parser.feed(b"x" * 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    fits, too_long = Message(1, 1, bytes(56)), Message(1, 1, bytes(57))
    assert peak < 100_000
    assert parser.feed(fits.packet() + too_long.packet()) == [None, fits, None]


def test_runs_are_laid_out_as_the_manual_says():
    values = runs.to_smallest_type(np.float32([[1, 300], [2, -1], [3, 0]]))
    assert list(runs.pack(values, np.array([4, 4, -1]), 99)) == [
        (3, bytes.fromhex("0200 0400 0100 2c01 0200 ffff  0100 ffff 0300 0000"))
    ]
    assert list(runs.pack(values[:1], None, 99)) == [(1, bytes.fromhex("0100 feff 0100 2c01"))]


@given(
    arrays(np.float32, (20, 2), elements=st.integers(-200, 200) | st.floats(width=32)),
    arrays(np.int32, 20, elements=st.integers(-1, 2))
    | arrays(np.float32, (20, 2), elements=st.sampled_from([np.nan, 0.0, 1.5])),
    st.integers(20, 200),
    st.integers(1, 30),
)
def test_runs_carry_samples_and_labels_exactly_within_their_limits(samples, labels, room, most):
    values, targets, found = runs.to_smallest_type(samples), 2 * (labels.ndim - 1), []
    for count, payload in runs.pack(values, labels, room, most):
        piece = runs.unpack(payload, values.itemsize, 2, targets)
        assert len(payload) <= room and count == sum(len(run.values) for run in piece) <= most
        found += piece
    np.testing.assert_array_equal(np.concatenate([run.values for run in found]), samples)
    np.testing.assert_array_equal(np.concatenate([run.labels(targets) for run in found]), labels)
