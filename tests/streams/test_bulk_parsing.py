"""Lines that are read in bulk give what they give one by one."""

from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from edgesnn.errors import EdgeSNNError
from edgesnn.streams import open_stream, read_recordings
from edgesnn.streams.text.table import RowParser

HEADER = ["time_s", "a", "b", "label", "subject"]
ODD_CELLS = ["", " 7 ", "1_0", "1,5", "1.5", "1e400", "nan", "NA", "x y", '"2"', "#", "3.0", "−1"]


def outcome(path):
    try:
        data = read_recordings(path)
    except EdgeSNNError as error:
        return str(error)
    recordings = [(x.samples.tobytes(), str(x.labels), x.subject) for x in data.recordings]
    return recordings, data.class_names, data.rate_hz, data.notes


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from(",;\t "),
    st.booleans(),
    st.lists(st.tuples(*[st.integers(0, 5)] * 2, st.sampled_from(ODD_CELLS)), max_size=2),
    st.sampled_from(["", "\n", "\n\n", "\nHEADER\n"]),
)
def test_bulk_and_line_by_line_agree(tmp_path_factory, delimiter, trailing, changes, end):
    rows = [[str(row), str(-row), "4", "ab"[row > 2], "ann", ""] for row in range(6)]
    for row, column, cell in changes:
        rows[row][column] = cell
    lines = [delimiter.join(row if trailing or row[-1] else row[:-1]) for row in rows]
    text = "\n".join(["HEADER", *lines]) + end
    path = tmp_path_factory.getbasetemp() / "plain.csv"
    path.write_text(text.replace("HEADER", delimiter.join(HEADER)), encoding="utf-8")
    in_bulk = outcome(path)
    with mock.patch.object(RowParser, "_parse_in_bulk", side_effect=ValueError):
        assert in_bulk == outcome(path)


def test_a_long_table_has_a_rough_length(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.random.default_rng(0).normal(size=(30_000, 2)), "%.3f", ",")
    assert abs(open_stream(tmp_path / "a.csv").rough_length - 30_000) < 300
