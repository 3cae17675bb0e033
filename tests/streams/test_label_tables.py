"""Labels from a table of intervals, on time or late."""

import pytest

from edgesnn.errors import EdgeSNNError
from edgesnn.streams import LateLabel, ReadOptions, open_stream, read_recordings


@pytest.fixture
def labelled(write):
    """A source of silence and the options that lay a label table over it."""

    def labelled(table, rate_hz=10.0, samples=10):
        options = ReadOptions(rate_hz, 1, "int8", write("labels.csv", table))
        return write("sensor.bin", bytes(samples)), options

    return labelled


def letters(read):
    names = [*read.class_names, "."]
    return "".join(names[label][0] for label in read.recordings[0].labels)


@pytest.mark.parametrize(
    "table",
    [
        "start,end,label\n0.1,0.3,walk\n0.6,0.9,sit down\n",
        "0.6,0.9,sit down\n\n0.1,0.3,walk",
        "\ufeffMy labels;;\r\nStart (s);End (s);Label\r\n0,1;0,3;walk\r\n0,6;0,9; sit down \r\n",
        "0.100000\t0.300000\twalk\n\\\t100.0\t900.0\n0.600000\t0.900000\tsit down\n",
        "id,Activity,start_ms,duration_ms\n1,walk,100,200\n2,sit,600,300\n",
        "von,bis,was\n0:00.1,0:00.3,walk\n0:00.6,0:00.9,sit\n",
        "# by video\n0.1 0.3 walk\n0.6 0.9 sit\n0.7 0.8 sit\n",
    ],
)
def test_one_label_table_reads_the_same_however_it_is_saved(labelled, table):
    assert letters(read_recordings(*labelled(table))) == ".ww...sss."


def test_with_no_rate_times_count_samples(labelled):
    read = read_recordings(*labelled("2,5,a\n", rate_hz=None))
    assert letters(read) == "..aaa....."
    assert "count samples" in read.notes[0]


def test_labels_follow_a_time_column_across_a_pause(write):
    log = write("a.csv", "time_s,x\n" + "".join(f"{t},0\n" for t in [*range(5, 11), 30, 31, 32]))
    options = ReadOptions(labels=write("labels.csv", "1,3,a\n26,28,b\n"))
    assert letters(read_recordings(log, options)) == ".aa....bb"


@pytest.mark.parametrize("at", [65_535, 65_536, 65_537, 70_000])
def test_a_late_label_comes_on_the_chunk_that_ends_when_it_is_known(labelled, at):
    stream = open_stream(*labelled(f"0,5,a\n100,200,b,{at}\n", rate_hz=1, samples=70_000))
    assert stream.class_names == ["a", "b"]
    seen, delivered = 0, []
    for chunk in stream.chunks:
        seen += len(chunk.labels)
        delivered += [(seen, late) for late in chunk.late_labels]
        assert 1 not in chunk.labels
    assert (seen, stream.notes) == (70_000, [])
    assert delivered == [(at, LateLabel(at - 100, at - 200, 1))]


def test_training_takes_a_late_label_as_any_other(labelled):
    assert letters(read_recordings(*labelled("start,end,label,at\n0,0.2,a,99\n"))) == "aa........"


def test_labels_that_cannot_be_used_are_noted(labelled):
    notes = read_recordings(*labelled("0,1,a\n1,2,a\n0.5,0.5,point\n")).notes
    assert "shorter than a sample are left out (line 3)" in notes[0]
    assert "past the end of the stream's 10 samples (line 2)" in notes[1]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("0,9,a\n1,2,a\n3,4,b\n", r"line 3 \(b\) overlaps line 1"),
        ("0,1,a\n3,2,b\n", "line 2 ends before it starts"),
        ("start,end,label\nsoon,2,b\n", "line 2 has 'soon'"),
        ("0,nan,a\n", "line 1 has 'nan'"),
        ("0,1\n", "line 1 has no label"),
        ("0,2,a,1\n", "line 1 has an 'at' before its end"),
        ("0,5,1,5,walk\n", "more columns"),
        ("walk\nsit\n", "no times"),
    ],
)
def test_a_bad_label_table_is_refused_at_opening(labelled, table, cause):
    with pytest.raises(EdgeSNNError, match=f"labels.csv: .*{cause}"):
        open_stream(*labelled(table))
