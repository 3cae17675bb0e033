"""A board as the sensor: packets and plain lines, whole and not."""

import struct
import subprocess
from pathlib import Path
from shutil import which

import numpy as np
import pytest
from boards import running, saying
from hypothesis import given
from hypothesis import strategies as st

from edgesnn.errors import EdgeSNNError
from edgesnn.streams import Chunk, LateLabel, ReadOptions, Stream, open_stream
from edgesnn.streams.serial.lines import parse_row
from edgesnn.streams.serial.sender import Sender
from edgesnn.wire.packets import Kind, Message
from firmware_sim.faults import BANNER

X = np.arange(120, dtype=np.float32).reshape(60, 2)
Y = np.repeat(np.int32([0, -1, 1]), 20)


def packets_of(late=(), **described):
    """A description, six packets of ten samples, and the two that end a stream."""
    stream = Stream("", iter(()), 2, "int16", 50.0, class_names=["a", "ü"], has_labels=True)
    vars(stream).update(described)
    chunks = [
        Chunk(X[at : at + 10], Y[at : at + 10], at in (20, 50), late_labels=late * (at == 30))
        for at in range(0, 60, 10)
    ]
    sender = Sender(stream)
    return [*(p for chunk in chunks for p in sender.packets(chunk)), *sender.last_packets()]


def joined(stream):
    chunks = list(stream.chunks)
    stream.ends = np.cumsum([len(c.samples) for c in chunks])[[c.ends_recording for c in chunks]]
    stream.late = [late for chunk in chunks for late in chunk.late_labels]
    stream.x = np.concatenate([chunk.samples for chunk in chunks])
    stream.y = np.concatenate([chunk.labels for chunk in chunks]).tolist()
    stream.note_text = " ".join(stream.notes)
    return stream


@pytest.fixture
def listen(tmp_path, monkeypatch):
    def listen(*pieces, **options):
        monkeypatch.setattr("edgesnn.wire.port.TIMEOUT_S", 0.8 if None in pieces else 0.01)
        with running(saying(*pieces), tmp_path / "port") as port:
            return joined(open_stream(f"serial:{port}", ReadOptions(**options)))

    return listen


@pytest.fixture
def recorded(tmp_path):
    def recorded(packets, **options):
        (tmp_path / "sensor.bin").write_bytes(b"edgesnnR" + b"".join(packets))
        return joined(open_stream(tmp_path / "sensor.bin", ReadOptions(**options)))

    return recorded


def test_packets_are_read_after_a_banner_and_a_start_in_mid_packet(listen):
    packets = packets_of(marks_recordings=True, channel_names=("x", "y"))
    stream = listen(BANNER, packets[3][9:], *packets)
    np.testing.assert_array_equal(stream.x, X)
    assert (stream.y, stream.ends.tolist(), stream.class_names) == (list(Y), [30, 60], ["a", "ü"])
    assert (stream.rate_hz, stream.channel_names, stream.dtype) == (50, ("x", "y"), "int16")
    assert stream.live and not stream.notes


def test_what_is_lost_while_unplugged_becomes_gaps_and_is_counted(listen):
    packets = packets_of()
    stream = listen(*packets[:2], packets[2][:20], None, BANNER, *packets[4:])
    np.testing.assert_array_equal(stream.x, np.where((X >= 20) & (X < 60), np.nan, X))
    assert "unplugged" in stream.note_text and "samples, which became gaps: 20" in stream.note_text


def test_a_sensor_that_restarts_goes_on_and_one_that_stays_away_ends_the_stream(listen):
    packets = packets_of()
    stream = listen(*packets[:3], *packets[:2])
    np.testing.assert_array_equal(stream.x, np.vstack([X[:20], X[:10]]))
    assert "restarts of the sensor: 1" in stream.note_text and "did not return" in stream.note_text


@pytest.mark.parametrize(
    ("header", "line", "names"),
    [
        ("", "{},{}\r\n", None),
        ("x,y\r\n", "{}, {},\r\n", ("x", "y")),
        ("x\ty\tlabel\n", "{}\t{}\n\n", ("x", "y")),
        ("IMU ready\n", "{} {}\n", None),
        ("", "x:{}\ty:{}\n", ("x", "y")),
    ],
)
def test_lines_are_read_in_the_usual_styles_after_a_banner(listen, header, line, names):
    text = header + "".join(line.format(*row) for row in X)
    stream = listen(BANNER + b"load:0x3fff0030,len:1184\n115200\n" + text.encode())
    np.testing.assert_array_equal(stream.x, X)
    assert stream.channel_names == names and set(stream.y) == {-1}


def test_lines_survive_a_partial_first_line_damage_and_log_messages(listen):
    stream = listen(
        b".5,1\n" + b"1,2\n" * 5 + b"3,4,walk\n3,4,walk\n3,4,wlk\n3,\xff4\n3,4,5\nLow battery\n",
        b"ovf,nan,walk\n7,8",
        None,
        b"9,9\n",
    )
    wanted = [[1, 2]] * 5 + [[3, 4]] * 3 + [[np.nan] * 2] * 4 + [[9, 9]]
    np.testing.assert_array_equal(stream.x, wanted)
    assert (stream.y, stream.class_names) == ([-1] * 5 + [0, 0, -1, -1, -1, 0, -1, -1], ["walk"])
    assert "became gaps: 3" in stream.note_text and "skipped: 1" in stream.note_text


def test_a_time_column_gives_the_rate_and_a_label_column_the_classes(listen):
    text = "time_ms,x,label\n" + "".join(f"{20 * n},{n},{n // 10 - 1}\n" for n in range(30))
    stream = listen(text.encode())
    assert (stream.rate_hz, stream.class_names) == (50, ["0", "1"])
    assert (stream.x[:, 0].tolist(), stream.y) == (list(range(30)), [-1] * 10 + [0] * 10 + [1] * 10)


def test_damaged_lines_do_not_lower_the_rate(listen):
    rows = (f"{20 * n},{n}\n" if n < 5 or n % 3 else "7,\xff\n" for n in range(30))
    assert listen(("time_ms,x\n" + "".join(rows)).encode()).rate_hz == 50


def test_a_port_that_says_nothing_readable_is_named_with_its_baud_rate(listen):
    with pytest.raises(EdgeSNNError, match=r"at 115200 baud.*No IMU.*@9600"):
        listen(b"\xe0\x1c\xfc\nNo IMU found!\n")


@given(st.text(max_size=30) | st.from_regex(r"[-+.,;:\d\te ]{1,20}", fullmatch=True))
def test_a_line_is_numbers_or_is_not_a_row(line):
    if row := parse_row(line):
        assert [float(cell.lower().replace("ovf", "nan")) for cell in row.cells]


def test_late_labels_are_kept_late_or_with_hindsight_are_put_in_place(recorded):
    packets = packets_of(late=(LateLabel(15, 5, 1),))
    assert recorded(packets).late == [LateLabel(15, 5, 1)]
    assert recorded(packets, hindsight=True).y == [*Y[:25], *[1] * 10, *Y[35:]]
    misplaced = recorded(packets[:4] + packets[5:])
    assert not misplaced.late and "could not be placed: 1" in misplaced.note_text


def test_damage_at_any_byte_of_a_recording_costs_at_most_a_packet_and_keeps_time(recorded):
    content = b"".join(packets_of())
    for at in range(len(content)):
        stream = recorded([content[:at], bytes([content[at] ^ 4]), content[at + 1 :]])
        lost = np.isnan(stream.x).all(1)
        np.testing.assert_array_equal(stream.x[~lost], X[~lost])
        assert lost.sum() in (0, 10) and stream.length == 60 and stream.notes


def test_a_recording_that_was_cut_short_gives_what_it_holds(recorded):
    packets = packets_of()
    stream = recorded([*packets[:4], packets[4][:15]])
    np.testing.assert_array_equal(stream.x, X[:30])
    assert "cut short" in stream.note_text


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (Message(Kind.DESCRIPTION, 1, version=2), "protocol version 2"),
        (Message(Kind.READINGS, 1, bytes(5) + b"\3"), "malformed"),
        (Message(Kind.DESCRIPTION, 1, struct.pack("<HBBf", 3, 2, 0, 50)), "changed its channels"),
    ],
)
def test_a_recording_that_cannot_be_understood_is_refused(recorded, message, words):
    packets = packets_of()
    with pytest.raises(EdgeSNNError, match=words):
        recorded([packets[0], message.packet(), *packets[1:]])


ARDUINO = """
#include <stdint.h>
#include <stdio.h>
enum { A0 = 14, LOW = 0, INPUT_PULLUP = 2 };
static uint32_t now;
static uint32_t micros() { return now; }
static int analogRead(int pin) { return now / 20000 * (pin - A0); }
static int digitalRead(int pin) { return !(pin == 3 && now >= 1000000); }
static void pinMode(int, int) {}
static struct {
  void begin(long) {}
  void write(uint8_t byte) { putchar(byte); }
  void write(const uint8_t *bytes, size_t count) { fwrite(bytes, 1, count, stdout); }
} Serial;
#include "sensor.ino"
int main() { for (setup(); now < 3000000; now += 1000) loop(); }
"""


@pytest.mark.skipif(not which("g++"), reason="needs g++")
def test_the_example_sketch_speaks_the_protocol(listen, tmp_path):
    sketch = Path(__file__).parents[2] / "examples" / "arduino" / "sensor"
    compiler = ["g++", "-std=c++11", "-Wall", "-Wextra", "-Werror", "-I", sketch, "-xc++", "-"]
    subprocess.run([*compiler, "-o", tmp_path / "sketch"], input=ARDUINO.encode(), check=True)
    stream = listen(subprocess.check_output(tmp_path / "sketch"))
    np.testing.assert_array_equal(stream.x, np.arange(150)[:, None] * np.arange(3))
    assert (stream.y, stream.class_names) == ([-1] * 50 + [1] * 100, ["idle", "wave", "shake"])
    assert (stream.rate_hz, stream.channel_names) == (50, ("x", "y", "z"))
