"""CSV and TSV, as people and their tools write them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from edgesnn.errors import EdgeSNNError
from edgesnn.streams import Expected, ReadOptions, open_stream, read_recordings

X = np.random.default_rng(0).normal(size=(40, 2)).round(3).astype(np.float32)
HEADER = "time,ax,ay,label\n"
ROWS = [f"{i / 50},{a:.3f},{b:.3f},{'walk' if i < 25 else 'sit'}\n" for i, (a, b) in enumerate(X)]
TABLE = HEADER + "".join(ROWS)
SAVED_AS = {
    "plain": TABLE,
    "decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "tabs": TABLE.replace(",", "\t"),
    "spaces": "# " + TABLE.replace(",", "  "),
    "byte-order mark": "\ufeff" + TABLE,
    "CRLF": TABLE.replace("\n", "\r\n"),
    "double spacing": TABLE.replace("\n", "\r\r\n"),
    "title": "Session 3,,,\nrate,50\n\n" + TABLE,
    "units": HEADER + "s,g,g,\n" + "".join(ROWS),
    "padding": TABLE.replace(",", " ,  "),
    "capitals": HEADER.upper() + "".join(ROWS),
    "quotes": '"' + TABLE.replace(",", '","').replace("\n", '"\n"')[:-1],
    "trailing separators": TABLE.replace("\n", ",,\n"),
    "stray empty rows": TABLE.replace(ROWS[9], ROWS[9] + ",,,\n") + "\n",
    "repeated header": TABLE.replace(ROWS[9], ROWS[9] + HEADER),
    "row numbers": "," + HEADER + "".join(f"{i},{row}" for i, row in enumerate(ROWS)),
    "text column": "device," + HEADER + "".join(f"my phone,{row}" for row in ROWS),
    "incomplete last line": TABLE + "0.8,0.1",
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_one_table_reads_the_same_however_it_is_saved(write, text):
    read = read_recordings(write("log.csv", text))
    (recording,) = read.recordings
    assert_array_equal(recording.samples, X)
    assert_array_equal(recording.labels, [0] * 25 + [1] * 15)
    assert (read.rate_hz, read.class_names, read.marks_recordings) == (50, ("walk", "sit"), False)
    assert [name.lower() for name in read.channel_names] == ["ax", "ay"]


@pytest.mark.parametrize(
    ("heading", "time_of", "rate_hz"),
    [
        ("Time (s)", lambda i: f"{i / 100 + 0.001 * (i % 3):E}", 100),
        ("time_ms", lambda i: round(i * 1000 / 119), 119),
        ("timestamp", lambda i: 11454236 + 250 * i, 4),
        ("time", lambda i: 1_700_000_000_000_000_000 + 10**7 * i, 100),
        ("timestamp", lambda i: 1_700_000_000 + i // 25, 25),
        ("t", lambda i: i / 8 + 60 * (i > 100), 8),
        ("millis", lambda i: 20 * (i + i // 20), 50),
        ("Time", lambda i: f"{(18 + i) % 24}.00.00", 1 / 3600),
        ("datetime", lambda i: f"2024-03-01T12:00:{i / 10:04.1f}+01:00", 10),
        ("time", lambda i: 20 * i, None),
    ],
)
def test_a_time_column_gives_the_rate_and_is_no_channel(write, heading, time_of, rate_hz):
    text = f"{heading},x\n" + "".join(f"{time_of(i)},1\n" for i in range(200))
    stream = open_stream(write("a.csv", text))
    assert stream.channel_names == ("x",)
    assert stream.rate_hz == (rate_hz and pytest.approx(rate_hz, rel=0.002))


def test_an_air_quality_log_with_gaps_and_a_target(write):
    text = (
        "Date;Time;CO(GT);S1;T;;,,\r\n10/03/2004;23.00.00;2,6;1360;13,6;;\r\n"
        "11/03/2004;00.00.00;-200;;13,3;;,\r\n11/03/2004;01.00.00;2;-200,0;11;;\r\n"
    )
    options = ReadOptions(missing=-200, target_columns=("co(gt)",))
    read = read_recordings(write("air.csv", text), options)
    (recording,) = read.recordings
    assert_array_equal(recording.samples, np.float32([[1360, 13.6], [np.nan, 13.3], [np.nan, 11]]))
    assert_array_equal(recording.labels, np.float32([[2.6], [np.nan], [2]]))
    assert read.notes == ("Channels: S1, T. Targets: CO(GT). Time: Time. Left out: Date.",)


def test_regular_blank_lines_separate_gestures_across_reads(write):
    text = "aX,aY\r\n" + ("0.125,-1.5\r\n" * 119 + "\r\n") * 90
    read = read_recordings(write("punch.csv", text))
    assert read.marks_recordings
    assert [len(each.samples) for each in read.recordings] == [119] * 90


def test_columns_of_a_headerless_table_are_given_by_number(write):
    path = write("a.csv", "7,1.5,2.0\n7,2.5,\n8,3.5,0.0\n")
    read = read_recordings(path, ReadOptions(subject_column="1", label_column="3"))
    assert (read.class_names, read.channel_names) == (("2", "0"), None)
    found = [(r.subject, r.samples.tolist(), r.labels.tolist()) for r in read.recordings]
    assert found == [("7", [[1.5], [2.5]], [0, -1]), ("8", [[3.5]], [1])]


def test_channels_are_matched_to_the_model_by_name(write):
    path = write("a.csv", "Z,battery,acc_x\n1,2,3\n")
    stream = open_stream(path, expected=Expected(2, "int16", 50, ("accX", "z")))
    assert (next(stream.chunks).samples.tolist(), stream.rate_hz) == ([[3, 1]], 50)
    other = Expected(2, "int16", 50, ("u", "v"))
    with pytest.raises(EdgeSNNError, match="also needs u, v"):
        open_stream(path, expected=other)
    stream = open_stream(path, ReadOptions(columns=("battery", "z")), other)
    assert next(stream.chunks).samples.tolist() == [[2, 1]]


def test_jitter_is_the_same_rate_but_another_rate_is_refused(write):
    path = write("a.csv", TABLE)
    open_stream(path, expected=Expected(2, "float32", 50.3))
    with pytest.raises(EdgeSNNError, match="50 Hz, but the model has 100 Hz"):
        open_stream(path, expected=Expected(2, "float32", 100))


def test_a_piped_table_yields_the_rows_that_have_arrived(pipe):
    pipe.write(b"x,y\n1,2\n3,4\n5,")
    chunks = open_stream("-", ReadOptions(format="csv")).chunks
    assert next(chunks).samples.tolist() == [[1, 2], [3, 4]]
    pipe.write(b"6\n")
    assert next(chunks).samples.tolist() == [[5, 6]]


BAD = {
    "line 2 has 'ERR' in y": "x,y\n1,ERR\n3,4\n5,6\n",
    "line 3 has '#DIV/0!' in x": "x,y\n1,2\n#DIV/0!,4\n5,6\n",
    "line 3 has 1 cells": "x,y\n1,2\n3\n5,6\n",
    "line 2 has 4 cells": "x,y\n1,5,2,5\n3,5,4,5\n",
    "decimals or thousands": 'x,y\n"1,360",2\n',
    "one decimal mark": "x;y\n1.360;2,5\n",
    "no rows of numbers": "x,y\n",
    "not UTF-8": "x,y\n1,2\n".encode("utf-16"),
    "line 1 is over": "1" * 2_000_000,
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_table_is_refused_at_opening(write, cause):
    with pytest.raises(EdgeSNNError, match=f"bad.csv: .*{cause}"):
        open_stream(write("bad.csv", BAD[cause]))


@pytest.mark.parametrize(
    ("blocks", "recordings"),
    [
        ([20, 20, 7, 13, 20, 20, 20], [20] * 6),
        ([1, 19, 20, 20, 20], [20] * 4),
        ([20, 20, 7, 20, 20, 5], [20, 20, 7, 20, 20, 5]),
    ],
)
def test_a_stray_blank_line_does_not_split_a_gesture_but_a_short_one_ends(
    write, blocks, recordings
):
    path = write("punch.csv", "x,y\n" + "".join("1,2\n" * rows + "\n" for rows in blocks))
    assert [len(each.samples) for each in read_recordings([path]).recordings] == recordings


@pytest.mark.parametrize("number", ["1,000.5", "1.000,5"])
def test_a_column_with_thousands_separators_is_not_left_out_as_text(write, number):
    with pytest.raises(EdgeSNNError, match=f"has {number} in b"):
        open_stream(write("a.csv", "a;b\n" + f"1;{number}\n" * 3))
