"""The faults that other users of pyserial have met."""

import contextlib
import time

import pytest
import serial
from boards import running, saying

from edgesnn.errors import EdgeSNNError
from edgesnn.wire.port import POLL_S, Port


def test_a_port_is_opened_exclusively(tmp_path):
    with running(lambda terminal: None, tmp_path / "port") as path:
        with contextlib.closing(Port(path)), pytest.raises(EdgeSNNError, match="in use"):
            Port(path)
        with contextlib.closing(Port(f"{path}@9600")) as port:
            assert (port.name, port.baud) == (path, 9600)


@pytest.mark.parametrize(
    ("name", "why"), [("absent", "no such port"), ("file", "cannot be opened")]
)
def test_what_is_not_a_port_is_named(tmp_path, name, why):
    (tmp_path / "file").touch()
    with pytest.raises(EdgeSNNError, match=f"{name}: {why}"):
        Port(str(tmp_path / name))


@pytest.mark.parametrize("script", [lambda terminal: None, saying()], ids=["idle", "unplugged"])
def test_waiting_blocks_rather_than_spins(tmp_path, script):
    with running(script, tmp_path / "port") as path, contextlib.closing(Port(path)) as port:
        reads, started = 0, time.monotonic()
        while time.monotonic() - started < 0.7:
            assert port.read() == b""
            reads += 1
    assert reads <= 0.7 / POLL_S + 3


def test_a_port_that_is_unplugged_is_found_again(tmp_path):
    script, heard = saying(b"before ", None, b"after"), b""
    with running(script, tmp_path / "port") as path, contextlib.closing(Port(path)) as port:
        while len(heard) < 12 and port.unplugged_for < 5:
            heard += port.read()
        assert (heard, port.unplugged) == (b"before after", 1)
        with pytest.raises(serial.SerialException, match="lock"):
            serial.Serial(path, exclusive=True)
