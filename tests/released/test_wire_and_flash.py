"""The wire format, flash records and recordings as 0.2.0 wrote them. Never regenerate `v1-board/`.

All are for the bundle `v1/int8`. `requests.bin` is what the host sent during `session`, and each
`.replies` file is what a board answered. Each `.flash` file is that board's flash afterwards.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from boards import learning_board, running, saying
from cores import Core, numbered

from edgesnn.link.board import connect
from edgesnn.model.bundle import read_bundle
from edgesnn.runtime import Decisions
from edgesnn.streams import open_stream
from edgesnn.wire.packets import REPLY, Kind, Message, Parser
from firmware_sim.board import Responder
from firmware_sim.flash import Flash
from firmware_sim.requests import RequestHandler

STORED = Path(__file__).with_name("v1-board")
SECTORS = [4096] * 4  # as `edgesnn simulate` lays out this bundle's flash
BOARDS = ["simulator", "core"]
NAMES = ("rest", "walk", "run", "hüpfen")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released") / "int8"
    return read_bundle(shutil.copytree(Path(__file__).with_name("v1") / "int8", folder))


@pytest.fixture(scope="module")
def core(released, tmp_path_factory):
    """The C library for the released bundle, whose checksum ties it to the stored records."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cores.small_bundle", lambda folder, model: released)
        patch.setattr("cores.quantize", lambda model: model)
        return Core(tmp_path_factory.mktemp("core"), released.model)


@pytest.fixture(scope="module")
def expected():
    return dict(np.load(STORED / "expected.npz"))


def session(board, inputs):
    """Sends every kind of request. Returns the decisions, the statistics and the pulled state."""
    frames, labels, samples = inputs["frames"], inputs["labels"], inputs["samples"]
    board.open(marks_recordings=True)
    board.add_class(NAMES[-1])
    parts = [board.process_frames(frames, labels), board.end_recording()]
    board.save()
    board.open(learn="readout")
    for values, label in [(samples, None), (np.rint(samples), -1), (np.rint(99 * samples), 2)]:
        parts.append(board.process(values, label))
    board.label_past(NAMES[-1], 0.5, ending=0.1)
    statistics, state = board.statistics(), board.pull()
    board.push(state)
    return Decisions.join(parts), statistics, state


def messages_in(data):
    return [message for message in Parser().feed(data) if message.kind != Kind.BUSY]


def assert_stored_decisions(decisions, expected, prefix):
    assert decisions.names == NAMES
    for column in ("sample", "label", "margin", "confidence"):
        wanted = expected[f"{prefix}.{column}"]
        np.testing.assert_allclose(getattr(decisions, column), wanted, 1e-5, 1e-6)


def assert_stored_state(state, expected):
    assert state.names == NAMES
    assert list(state.counters.values()) == expected["counters"].tolist()
    stored = [key for key in expected if key.startswith("state.")]  # in the record's order
    for key, tensor in zip(stored, state.tensors.values(), strict=True):
        np.testing.assert_array_equal(tensor, expected[key], key)


def assert_stored_replies(replies, board):
    stored = messages_in((STORED / f"{board}.replies").read_bytes())
    record = np.dtype("<u2,<u2,<f4,<f4")
    for found, wanted in zip(replies, stored, strict=True):
        assert (*found[:2], len(found.payload)) == (*wanted[:2], len(wanted.payload))
        if wanted.kind - REPLY in (Kind.SAMPLES, Kind.FRAMES):  # floats may differ in the last bit
            rows = (np.frombuffer(each.payload, record).tolist() for each in (found, wanted))
            np.testing.assert_allclose(*rows, 1e-5, 1e-6)
        else:
            end = 60 if wanted.kind - REPLY == Kind.HELLO else None  # then the arena's size
            assert found.payload[:end] == wanted.payload[:end]


def test_the_stored_exchange_has_every_kind_of_request():
    kinds = {message.kind for message in messages_in((STORED / "requests.bin").read_bytes())}
    assert kinds == set(range(1, 14))


@pytest.mark.parametrize("board", BOARDS)
def test_the_host_sends_the_stored_requests_and_reads_the_stored_replies(
    released, expected, tmp_path, board
):
    replies, received = messages_in((STORED / f"{board}.replies").read_bytes()), []

    def replay(terminal):
        parser = Parser()
        while True:
            for request in parser.feed(terminal.read()):
                if request not in received[-1:]:  # a retry
                    received.append(request)
                reply = replies[len(received) - 1]._replace(sequence=request.sequence)
                terminal.write(reply.packet())

    with running(replay, tmp_path / "port") as port, connect(port, released) as remote:
        decisions, statistics, state = session(remote, expected)
    sent = (Message(each.kind, number, each.payload) for number, each in enumerate(received))
    assert b"".join(each.packet() for each in sent) == (STORED / "requests.bin").read_bytes()
    assert_stored_decisions(decisions, expected, "session")
    assert_stored_state(state, expected)
    assert list(statistics[:6]) == expected["statistics"].tolist()


def test_the_simulator_gives_the_stored_replies(released):
    line = bytearray()
    responder = Responder(RequestHandler(released, Flash(SECTORS)), line.extend)
    responder.receive((STORED / "requests.bin").read_bytes())
    assert_stored_replies(messages_in(bytes(line)), "simulator")


def test_the_c_library_gives_the_stored_replies(core, tmp_path):
    replies = core.power_on(tmp_path / "flash", (STORED / "requests.bin").read_bytes())
    assert_stored_replies(replies, "core")


def test_the_simulator_resumes_from_its_stored_flash(released, expected, tmp_path):
    flash = Flash(SECTORS, Path(shutil.copy(STORED / "simulator.flash", tmp_path)))
    with learning_board(released, flash) as (port, _), connect(port, released) as board:
        assert board.identity.generation == 2
        assert_stored_state(board.pull(), expected)
        board.open()
        assert_stored_decisions(board.process_frames(expected["frames"]), expected, "resumed")


def test_the_c_library_resumes_from_its_stored_flash(core, expected, tmp_path):
    """It gives the state that was pushed, and then the simulator's stored decisions."""
    stored = messages_in((STORED / "requests.bin").read_bytes())
    pushed = b"".join(each.payload[4:] for each in stored if each.kind == Kind.PUSH)
    last = max(at for at, each in enumerate(stored) if each.kind == Kind.STATISTICS)
    pulls = [(each.kind, each.payload) for each in stored[last:] if each.kind == Kind.PULL]
    frames = [(Kind.FRAMES, b"\1\0\xfe\xff" + frame.tobytes()) for frame in expected["frames"]]
    flash = shutil.copy(STORED / "core.flash", tmp_path)
    hello, *replies = core.power_on(flash, *numbered(*pulls, (Kind.OPEN, b"\2\2\0"), *frames))
    assert int.from_bytes(hello.payload[56:60], "little") == 2
    assert b"".join(reply.payload for reply in replies[: len(pulls)]) == pushed
    records = np.frombuffer(b"".join(r.payload for r in replies[len(pulls) :]), "<u2,<u2,<f4,<f4")
    np.testing.assert_array_equal(records["f1"], expected["resumed.label"])
    np.testing.assert_allclose(records["f2"], expected["resumed.margin"], 1e-5, 1e-6)


def assert_stored_stream(stream, expected, name):
    chunks = list(stream.chunks)
    positions = np.cumsum([len(chunk.samples) for chunk in chunks]).tolist()
    placed = list(zip(positions, chunks, strict=True))
    found = {
        "samples": np.concatenate([chunk.samples for chunk in chunks]),
        "labels": np.concatenate([chunk.labels for chunk in chunks]),
        "ends": [at for at, chunk in placed if chunk.ends_recording],
        "late": [(at - x.begins, at - x.ends, x.label) for at, c in placed for x in c.late_labels],
        "names": [*stream.channel_names, *stream.class_names, *stream.target_names],
    }
    for key, value in found.items():
        np.testing.assert_array_equal(value, expected[f"{name}.{key}"], key)
    assert stream.rate_hz == 50 and not stream.notes


@pytest.mark.parametrize("name", ["sensor", "targets"])
def test_a_stored_recording_is_read_whole(expected, name):
    assert_stored_stream(open_stream(STORED / f"{name}.bin"), expected, name)


def test_a_stored_sensors_packets_are_read_from_a_port(expected, tmp_path):
    with running(saying((STORED / "sensor.packets").read_bytes()), tmp_path / "port") as port:
        assert_stored_stream(open_stream(f"serial:{port}"), expected, "sensor")
