"""The simulated firmware, driven packet by packet as docs/protocol.md describes it."""

import struct
import zlib

import numpy as np
import pytest
from boards import SECTORS, local, raw, small_bundle
from builders import labelled_stream
from hypothesis import given
from hypothesis import strategies as st

from edgesnn.budget import fit_report
from edgesnn.errors import EdgeSNNError
from edgesnn.wire.packets import Kind, Message, Parser
from edgesnn.wire.payloads import Refusal
from firmware_sim.board import Responder
from firmware_sim.flash import Flash, PowerCut
from firmware_sim.requests import RequestHandler, RequestRefused

OPEN = bytes([2, 2, 0])
SAMPLES = b"\4" + struct.pack("<Hh", 40, 1) + labelled_stream([1], 40)[0].tobytes()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return small_bundle(tmp_path_factory.mktemp("firmware") / "model")


@pytest.fixture(scope="module")
def states(small):
    """Three raw states that differ all over."""
    runtime, found = local(small), []
    for seed in range(3):
        runtime.process(*labelled_stream(length=30, seed=seed))
        found.append(raw(small, runtime.state()))
    return found


def state_of(handler):
    return raw(handler.runtime, handler.runtime.state())


def push(handler, state, *, upto=None, crc=None):
    for at in range(0, upto or len(state), 992):
        handler.handle(Kind.PUSH, struct.pack("<I", at) + state[at : at + 992])
    if upto is None:
        handler.handle(Kind.COMMIT, struct.pack("<I", crc or zlib.crc32(state)))


def refusal_of(action, *arguments, **options):
    with pytest.raises(RequestRefused) as refused:
        action(*arguments, **options)
    return refused.value.refusal


def conversation(small, *requests):
    handler, line = RequestHandler(small, Flash(SECTORS)), bytearray()
    responder = Responder(handler, line.extend)
    for request in requests:
        responder.receive(request if isinstance(request, bytes) else request.packet())
    return handler, [reply for reply in Parser().feed(bytes(line)) if reply.kind != Kind.BUSY]


def test_a_retried_request_is_never_learned_twice(small):
    start = Message(Kind.HELLO, 65534), Message(Kind.OPEN, 65535, OPEN)
    first, second = Message(Kind.SAMPLES, 0, SAMPLES), Message(Kind.SAMPLES, 1, SAMPLES)
    once, replies = conversation(small, *start, first)
    retried, repeats = conversation(small, *start, first, first, b"noise\0", first)
    twice, _ = conversation(small, *start, first, second)
    assert state_of(retried) == state_of(once) != state_of(twice)
    assert repeats[2:] == [replies[2], replies[2], Message(Kind.DAMAGED, 0), replies[2]]
    assert struct.unpack("<6I", retried.handle(Kind.STATISTICS, b""))[:2] == (40, 40)
    assert (retried.damaged, retried.repeated) == (1, 2)


def test_unknown_hosts_get_lost_and_echoes_are_ignored(small):
    _, replies = conversation(
        small,
        Message(Kind.STATISTICS, 1),
        Message(Kind.HELLO, 5, version=2),
        Message(Kind.HELLO, 5),
        Message(0x81, 5),
        Message(Kind.STATISTICS, 7),
        Message(Kind.SAMPLES, 6, SAMPLES),
    )
    assert [reply[:2] for reply in replies] == [(254, 1), (254, 5), (129, 5), (254, 7), (255, 6)]
    assert replies[-1].payload == b"\4"


def test_hello_is_laid_out_as_the_manual_says(small, states):
    reply = RequestHandler(small, Flash(SECTORS)).handle(Kind.HELLO, b"")
    assert len(reply) == 64 and reply[:32].hex() == small.checksum
    fields = (1024, 512, 3, 3, 1, 4, 4, 0, 100, 50.0, len(states[0]), 0)
    assert struct.unpack("<HHHHHHBBHfII", reply[32:60]) == fields


@pytest.mark.parametrize(
    ("kind", "payload", "refusal"),
    [
        (0x3F, b"", Refusal.UNSUPPORTED),
        (Kind.OPEN, bytes([3, 0, 0]), Refusal.MALFORMED),
        (Kind.SAMPLES, SAMPLES + b"\1", Refusal.MALFORMED),
        (Kind.SAMPLES, SAMPLES[:-1], Refusal.MALFORMED),
        (Kind.SAMPLES, SAMPLES + struct.pack("<Hh3f", 1, 3, 0, 0, 0), Refusal.NO_SUCH_CLASS),
        (Kind.SAMPLES, b"\1" + struct.pack("<Hh", 43, 0) + bytes(129), Refusal.REPLY_TOO_LONG),
        (Kind.LABEL_PAST, struct.pack("<HII", 0, 101, 0), Refusal.MALFORMED),
        (Kind.PULL, struct.pack("<IH", 0, 505), Refusal.REPLY_TOO_LONG),
        (Kind.PUSH, struct.pack("<I", 32) + bytes(32), Refusal.OUT_OF_ORDER),
        (Kind.COMMIT, bytes(4), Refusal.OUT_OF_ORDER),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_refused_request_changes_nothing(small, kind, payload, refusal):
    handler = RequestHandler(small, Flash(SECTORS))
    handler.handle(Kind.OPEN, OPEN)
    assert refusal_of(handler.handle, kind, payload) == refusal
    assert state_of(handler) == raw(small, local(small).state()) and not handler.runtime.samples


@given(st.lists(st.tuples(st.integers(0, 14), st.binary(max_size=40)), max_size=8))
def test_every_request_gets_its_reply_or_a_refusal(small, requests):
    requests = [(Kind.HELLO, b""), (Kind.OPEN, OPEN), *requests]
    sent = [Message(kind, number, payload) for number, (kind, payload) in enumerate(requests)]
    for request, reply in zip(sent, conversation(small, *sent)[1], strict=True):
        assert reply.sequence == request.sequence and reply.kind in (request.kind + 128, 255)


def test_a_known_class_name_gets_its_index_with_or_without_a_spare_slot(small):
    handler = RequestHandler(small, Flash(SECTORS))
    handler.handle(Kind.OPEN, OPEN)
    names = (name.ljust(32, b"\0") for name in (b"Walk", b"jump", b"WALK", b"Jump"))
    assert [handler.handle(Kind.ADD_CLASS, name)[0] for name in names] == [1, 3, 1, 3]
    assert refusal_of(handler.handle, Kind.ADD_CLASS, b"x" * 32) == Refusal.NO_SUCH_CLASS


def test_the_flash_record_is_laid_out_as_the_manual_says(small, states):
    flash, state = Flash(SECTORS), states[0]
    push(RequestHandler(small, flash), state)
    header = b"edgesnnF" + struct.pack("<II", 1, 1) + bytes.fromhex(small.checksum)
    header += struct.pack("<III", len(state), zlib.crc32(state), 0)
    record = header + struct.pack("<I", zlib.crc32(header)) + state
    assert flash.read(0, sum(SECTORS)) == record.ljust(sum(SECTORS), b"\xff")
    assert fit_report(small.model).record_bytes - len(record) in range(32)
    weights = np.frombuffer(state, "<f4", 3 * 16, offset=64).reshape(3, 16)
    assert struct.unpack_from("<I", state, 24) == (3,)
    np.testing.assert_allclose(weights, small.model.network.layers[0].weights, atol=0.3)


@pytest.mark.parametrize("earlier_saves", [0, 1, 2])
@pytest.mark.parametrize("by", ["save", "push"])
def test_a_power_cut_at_every_flash_operation_leaves_the_old_state_or_the_new(
    small, states, earlier_saves, by
):
    def replace_state(cut_after):
        flash = Flash([512, 512, 1024, 4096, 8192])
        handler = RequestHandler(small, flash)
        for state in states[:earlier_saves]:
            push(handler, state)
        old, flash.cut_at = state_of(handler), flash.operations + cut_after
        handler.handle(Kind.OPEN, OPEN)
        handler.handle(Kind.SAMPLES, SAMPLES)
        new = state_of(handler) if by == "save" else states[2]
        try:
            handler.handle(Kind.SAVE, b"") if by == "save" else push(handler, new)
        except PowerCut:
            rebooted = RequestHandler(small, flash)
            assert state_of(rebooted) in (old, new)
            push(rebooted, new)  # and the torn slot is no obstacle later
        assert state_of(RequestHandler(small, flash)) == new != old
        return flash.operations >= flash.cut_at

    cuts = 1
    while replace_state(cuts):
        cuts += 1
    assert cuts > 5


def test_a_push_that_is_cut_off_damaged_or_invalid_leaves_the_old_state(small, states):
    flash, (old, new, _) = Flash(SECTORS), states
    push(handler := RequestHandler(small, flash), old)
    push(handler, new, upto=1000)
    assert state_of(handler) == state_of(RequestHandler(small, flash)) == old
    for state, crc in [(new, 1), (b"\xff" * 8 + new[8:], None)]:
        assert refusal_of(push, handler, state, crc=crc) == Refusal.INVALID_STATE
        assert state_of(handler) == state_of(RequestHandler(small, flash)) == old
    push(handler, new)
    assert state_of(RequestHandler(small, flash)) == new


def test_a_record_that_is_corrupt_or_of_another_bundle_is_skipped(small, states, tmp_path):
    flash = Flash(SECTORS)
    for state in states:
        push(RequestHandler(small, flash), state)
    flash.cells[500] ^= 1  # the newest is in slot 0
    assert state_of(RequestHandler(small, flash)) == states[1]
    other = small_bundle(tmp_path / "other", seed=1)
    assert state_of(RequestHandler(other, flash)) == raw(other, local(other).state())


def test_worn_flash_is_reported_and_the_old_state_stays(small, states, monkeypatch):
    flash = Flash(SECTORS)
    for state in states[:2]:
        push(handler := RequestHandler(small, flash), state)
    monkeypatch.setattr(flash, "erase", lambda sector: None)
    handler.handle(Kind.OPEN, OPEN)
    assert refusal_of(handler.handle, Kind.SAVE, b"") == Refusal.FLASH_FAILED
    assert state_of(RequestHandler(small, flash)) == states[1]


def test_a_flash_image_outlives_the_process_and_no_other_file_is_taken_for_one(
    small, states, tmp_path
):
    push(RequestHandler(small, Flash(SECTORS, tmp_path / "flash")), states[0])
    assert state_of(RequestHandler(small, Flash(SECTORS, tmp_path / "flash"))) == states[0]
    with pytest.raises(EdgeSNNError, match="not this board's flash"):
        Flash(SECTORS, small.folder / "manifest.json")
