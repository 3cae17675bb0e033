"""The core's protocol and saving, under the sanitizers and against the simulated board."""

import itertools
import random
import shutil
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from boards import SECTORS, local, raw
from builders import labelled_stream
from commands import summary, write_recording
from cores import MATCHING_MODELS, numbered
from lessons import assert_same_decisions

from edgesnn.budget import plan
from edgesnn.link import raw_state
from edgesnn.link.board import connect
from edgesnn.runtime.state.learned_state import tensor_limits
from edgesnn.wire.packets import Kind, Message, Parser
from edgesnn.wire.payloads import Refusal
from edgesnn.wire.port import Port
from firmware_sim.board import Responder
from firmware_sim.faults import Faults, Noise
from firmware_sim.flash import Flash
from firmware_sim.requests import RequestHandler

OPEN = Kind.OPEN, bytes([2, 2, 0])
SAMPLES = Kind.SAMPLES, b"\4" + struct.pack("<Hh", 40, 1) + labelled_stream([1], 40)[0].tobytes()
SAVE = Kind.SAVE, b""


def pushing(state, crc=None):
    pieces = (struct.pack("<I", at) + state[at : at + 992] for at in range(0, len(state), 992))
    commit = Kind.COMMIT, struct.pack("<I", crc or zlib.crc32(state))
    return [*((Kind.PUSH, piece) for piece in pieces), commit]


def pulling(core):
    size = raw_state.size(core.bundle.model)
    return [(Kind.PULL, struct.pack("<IH", at, min(500, size - at))) for at in range(0, size, 500)]


def state_after(core, flash, *requests):
    replies = core.power_on(flash, *numbered(*requests, *pulling(core)))
    return b"".join(reply.payload for reply in replies[1 + len(requests) :])


def taught(core, seed):
    runtime = local(core.bundle)
    runtime.process(*labelled_stream(length=30, seed=seed))
    return raw(core.bundle, runtime.state())


def assert_answers_as_the_simulated_board(core, flash, pieces):
    line = bytearray()
    responder = Responder(RequestHandler(core.bundle, Flash(SECTORS)), line.extend)
    for piece in pieces:
        responder.receive(piece if isinstance(piece, bytes) else piece.packet())
    wanted = [reply for reply in Parser().feed(bytes(line)) if reply.kind != Kind.BUSY]
    for found, reply in zip(core.power_on(flash, *pieces), wanted, strict=True):
        assert found[:2] == reply[:2] and len(found.payload) == len(reply.payload)
        if reply.kind - 0x80 not in (Kind.SAMPLES, Kind.FRAMES):  # whose floats may differ a little
            size = 60 if reply.kind - 0x80 == Kind.HELLO else None  # the arena is laid out in C
            assert found.payload[:size] == reply.payload[:size]
    return wanted


def test_retries_strangers_echoes_and_noise(plain, tmp_path):
    first = Message(Kind.SAMPLES, 0, SAMPLES[1])
    pieces = [
        b"a boot banner\r\n",
        Message(Kind.STATISTICS, 1),
        Message(Kind.HELLO, 5, version=2),
        Message(Kind.HELLO, 65533),
        Message(0x81, 65533),
        Message(Kind.SAVE, 65534),
        Message(Kind.OPEN, 65535, OPEN[1]),
        *[first, first, first.packet()[:90], first.packet()[90:].replace(b"\1", b"\2"), first],
        Message(Kind.PUSH, 1, bytes(range(1, 256)) * 5),  # longer than the buffer
        Message(Kind.STATISTICS, 7),
        Message(Kind.STATISTICS, 1),
        *(Message(kind, 2 + at, payload) for at, (kind, payload) in enumerate(pulling(plain))),
    ]
    replies = assert_answers_as_the_simulated_board(plain, tmp_path / "flash", pieces)
    assert {Kind.DAMAGED, Kind.LOST, Kind.REFUSED} <= {reply.kind for reply in replies}


def test_bad_requests_get_the_same_refusals(plain, tmp_path):
    state, samples = taught(plain, 0), SAMPLES[1]
    filled = raw_state.offset(plain.bundle.model, "filled")
    requests = [
        OPEN,
        (0x3F, b""),
        (Kind.OPEN, bytes([3, 0, 0])),
        *((Kind.SAMPLES, bad) for bad in (b"", b"\3", samples + b"\1", samples[:-1])),
        (Kind.SAMPLES, samples + struct.pack("<Hh3f", 1, 3, 0, 0, 0)),
        (Kind.SAMPLES, b"\1" + struct.pack("<Hh", 43, 0) + bytes(129)),
        (Kind.FRAMES, struct.pack("<Hh3x", 1, -3)),
        (Kind.LABEL_PAST, struct.pack("<HII", 0, 101, 0)),
        (Kind.LABEL_PAST, struct.pack("<HII", 3, 10, 0)),
        (Kind.ADD_CLASS, bytes(32)),
        (Kind.PULL, struct.pack("<IH", 0, 505)),
        (Kind.PULL, struct.pack("<IH", 2**32 - 1, 2)),
        (Kind.PUSH, struct.pack("<I", 32) + bytes(32)),
        (Kind.PUSH, bytes(4 + 31)),
        (Kind.COMMIT, bytes(4)),
        *pushing(state, crc=1),
        *pushing(b"\xff" * 8 + state[8:]),
        *pushing(state[:filled] + b"\x07" + state[filled + 1 :]),
        *pulling(plain),
    ]
    replies = assert_answers_as_the_simulated_board(plain, tmp_path / "flash", numbered(*requests))
    assert sum(reply.kind == Kind.REFUSED for reply in replies) == 20


def test_a_lessons_counts_are_refused_beyond_their_limits(core_of, tmp_path):
    core = core_of("frames")
    model, state, requests = core.bundle.model, local(core.bundle).state(), []
    limits = tensor_limits(model)
    for name, highest in limits.items():
        for value in (-1, highest, highest + 1):
            tensor = state.tensors[name].copy()
            tensor.flat[-1] = value
            changed = replace(state, tensors=state.tensors | {name: tensor})
            requests += pushing(raw(core.bundle, changed))
    replies = assert_answers_as_the_simulated_board(core, tmp_path / "flash", numbered(*requests))
    assert sum(reply.kind == Kind.REFUSED for reply in replies) == 2 * len(limits) > 2


@pytest.mark.parametrize("name", MATCHING_MODELS)
def test_any_templates_and_marks_that_fit_give_the_runtimes_bits(core_of, name):
    core, rng = core_of(name), np.random.default_rng(0)
    model, limits = core.bundle.model, tensor_limits(core.bundle.model)
    names = [each.name for each in plan(model).buffers if each.role == "templates"]
    with core.port("host") as port, connect(port, core.bundle) as board:
        for _ in range(6):
            runtime = local(core.bundle, marks_recordings=False)
            state = runtime.state()
            for each in (*names, "examples", "filled"):
                tensor = state.tensors[each]
                values = [0, 1, limits[each]] if each in limits else [-128, 0, 0, 0, 9, 127]
                if each == "lesson.findings":  # which must still fit once they have grown
                    values = [0, limits[each] - 9]
                elif each == "drift.sums":
                    values = [-(2**31), -999, 0, 5000, 2**31 - 1]
                elif each == "drift.weights":  # so that episodes go on, end, and are halved
                    values = [0, 300, 20_000, 30_000, 600_000, limits.get(each, 0)]
                tensor[...] = rng.choice(values, tensor.shape)
            runtime.restore(state, "memory")
            board.push(state)
            board.open(marks_recordings=False)
            x = np.rint(16 * labelled_stream(length=30, channels=model.signal.channels)[0]) / 16
            assert_same_decisions(board.process(x, -1), runtime.process(x, -1))
            assert raw(core.bundle, board.pull()) == raw(core.bundle, runtime.state())
            frames = rng.integers(-128, 128, (40, model.front_end.width), np.int8)
            found, wanted = (each.process_frames(frames, 1) for each in (board, runtime))
            assert_same_decisions(found, wanted)
            for learner in (board, runtime):
                learner.label_past(2, 0.2)
                learner.consolidate()
            assert raw(core.bundle, board.pull()) == raw(core.bundle, runtime.state())


def test_random_requests_are_answered_and_trouble_no_sanitizer(plain, tmp_path):
    chance, requests = random.Random(0), [OPEN]
    for _ in range(2000):
        kind, size = chance.randrange(15), chance.choice([0, 3, 4, 6, 10, 32, chance.randrange(99)])
        payload = bytes(chance.choice([0, 0, 1, 2, chance.randrange(256)]) for _ in range(size))
        if kind == Kind.SAMPLES and size:  # any bits at all, as floats
            run = struct.pack("<Hh", 3, chance.randrange(-2, 4))
            payload = b"\4" + run + chance.randbytes(36)
        requests.append((kind, payload))
    sent = numbered(*requests)
    for request, reply in zip(sent, plain.power_on(tmp_path / "flash", *sent), strict=True):
        assert reply.sequence == request.sequence and reply.kind in (request.kind + 0x80, 0xFF)


def test_the_flash_record_is_the_simulated_boards(plain, tmp_path):
    flash, requests = Flash(SECTORS), pushing(taught(plain, 0))
    handler = RequestHandler(plain.bundle, flash)
    for request in requests:
        handler.handle(*request)
    plain.power_on(tmp_path / "flash", *numbered(*requests))
    slots = (tmp_path / "flash").read_bytes()
    assert slots[: len(slots) // 2] == flash.read(0, len(slots) // 2)


@pytest.mark.parametrize(("by", "earlier_saves"), [("save", 0), ("save", 2), ("push", 1)])
def test_a_power_cut_at_every_flash_operation_leaves_the_old_state_or_the_new(
    plain, tmp_path, by, earlier_saves
):
    before, flash = tmp_path / "before", tmp_path / "flash"
    saves = [request for seed in range(earlier_saves) for request in pushing(taught(plain, seed))]
    old = state_after(plain, before, *saves)
    change = [OPEN, SAMPLES, SAVE] if by == "save" else pushing(taught(plain, 2))
    new = state_after(plain, shutil.copy(before, flash), *change)
    cuts = 0
    while plain.power_on(shutil.copy(before, flash), *numbered(*change), cut_at=cuts + 1) is None:
        cuts += 1
        found = state_after(plain, flash)
        assert found in (old, new)
        if cuts % 10 == 1 and found == old:  # and the torn slot is no obstacle later
            assert state_after(plain, flash, *change, OPEN) == new
    assert state_after(plain, flash) == new != old
    assert cuts == 1 + (len(new) + 31) // 32 + 2  # the erase, the state and the header


def refusals_in(replies):
    return [reply.payload[0] for reply in replies if reply.kind == Kind.REFUSED]


@pytest.mark.parametrize("by", ["save", "push"])
@pytest.mark.parametrize(("function", "stride"), [("erase", 1), ("program", 1), ("read", 9)])
def test_a_flash_failure_is_reported_and_leaves_the_old_state(
    plain, tmp_path, by, function, stride
):
    before, flash = tmp_path / "before", tmp_path / "flash"
    old = state_after(plain, before, *pushing(taught(plain, 0)), *pushing(taught(plain, 1)))
    change = [OPEN, SAMPLES, SAVE] if by == "save" else pushing(taught(plain, 2))
    new = state_after(plain, shutil.copy(before, flash), *change)

    def is_refused(call):
        failing = function, call
        replies = plain.power_on(shutil.copy(before, flash), *numbered(*change), failing=failing)
        refusals = refusals_in(replies)
        assert refusals[:1] in ([], [Refusal.FLASH_FAILED])
        assert state_after(plain, flash) == (old if refusals else new)
        return bool(refusals)

    calls = list(itertools.takewhile(lambda call: is_refused(-call), itertools.count(1, stride)))
    alone = [is_refused(call) for call in calls]  # a read that fails at power-on is tried again
    assert alone[-1] and (all(alone) or function == "read") and old != new


def test_a_save_can_be_repeated_after_it_has_failed(plain, tmp_path):
    new = state_after(plain, tmp_path / "other", OPEN, SAMPLES, SAVE)
    requests = numbered(OPEN, SAMPLES, SAVE, SAVE)
    replies = plain.power_on(tmp_path / "flash", *requests, failing=("program", 3))
    assert refusals_in(replies) == [Refusal.FLASH_FAILED] and replies[-1].payload == b"\1\0\0\0"
    assert state_after(plain, tmp_path / "flash") == new


def test_a_slot_that_stays_unreadable_is_passed_over(plain, tmp_path):
    flash, older = tmp_path / "flash", taught(plain, 0)
    plain.power_on(flash, *numbered(*pushing(older), *pushing(taught(plain, 1))))
    replies = plain.power_on(flash, *numbered(OPEN, *pulling(plain)), failing=("read 1", -1))
    assert not refusals_in(replies) and b"".join(each.payload for each in replies[2:]) == older


def test_a_failed_send_is_reported_and_the_repeated_request_gets_its_reply(plain, tmp_path):
    hello, opening, samples, *pulls = numbered(OPEN, SAMPLES, *pulling(plain))
    wanted = plain.power_on(tmp_path / "flash", hello, opening, samples, *pulls)
    sent = hello, opening, samples, samples, *pulls
    found = plain.power_on(tmp_path / "flash", *sent, failing=("send", 150))
    assert found == wanted  # so the first reply was lost, and the samples were learned once


def test_a_known_name_in_any_case_gets_its_index_even_with_no_spare_class(plain, tmp_path):
    long = b"x" * 32
    names = [b"Walk", b"wal", b"WAL", b"walks", b"RUN", b"rest"]
    for added, wanted in [
        (names, [1, 3, 3, None, 2, 0]),
        ([long, long.upper(), b"x"], [3, 3, None]),
    ]:
        requests = numbered(OPEN, *((Kind.ADD_CLASS, name.ljust(32, b"\0")) for name in added))
        replies = assert_answers_as_the_simulated_board(plain, tmp_path / "flash", requests)[2:]
        assert [None if x.kind == Kind.REFUSED else x.payload[0] for x in replies] == wanted


def test_a_record_that_has_decayed_is_passed_over(plain, tmp_path):
    flash, older = tmp_path / "flash", taught(plain, 0)
    plain.power_on(flash, *numbered(*pushing(older), *pushing(taught(plain, 1))))
    cells = bytearray(flash.read_bytes())
    cells[len(cells) // 2 + 500] ^= 1
    flash.write_bytes(cells)
    assert state_after(plain, flash) == older


def damage(monkeypatch, share):
    """Spoils that share of the packets, in each direction."""
    noise, read, write, rest = Noise(Faults(damage=share)), Port.read, Port.write, bytearray()

    def noisy_read(port):
        *pieces, rest[:] = (bytes(rest) + read(port)).split(b"\0")
        return b"".join(noise(b"\0" + piece + b"\0") for piece in pieces if piece)

    monkeypatch.setattr(Port, "read", noisy_read)
    monkeypatch.setattr(Port, "write", lambda port, packet: write(port, noise(packet)))


@pytest.mark.parametrize(("target", "share", "length"), [("host", 0.01, 3000), ("m4", 0.2, 150)])
def test_a_damaged_line_changes_nothing_that_is_learned(
    plain, tmp_path, monkeypatch, target, share, length
):
    def adapted():
        with plain.port(target) as port:
            options = ["--model", plain.bundle.folder, "--device", port, "--labels", "sensor.csv"]
            line = summary("adapt", "--stream", "sensor.bin", *options)["line"]
            with connect(port, plain.bundle) as board:
                return line["requests_resent"], raw(plain.bundle, board.pull())

    monkeypatch.chdir(tmp_path)
    write_recording(length=length)
    _, clean = adapted()
    damage(monkeypatch, share)
    resent, noisy = adapted()
    assert resent and noisy == clean != raw(plain.bundle, local(plain.bundle).state())
