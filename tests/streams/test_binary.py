"""Raw binary and NumPy files."""

import io
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from edgesnn.errors import EdgeSNNError
from edgesnn.streams import Expected, ReadOptions, open_stream, read_recordings

X = np.random.default_rng(0).integers(-999, 999, (50_000, 3)).astype("<i2")
MODEL = Expected(3, "int16", 50.0)


def samples_of(stream):
    return np.concatenate([chunk.samples for chunk in stream.chunks])


def test_raw_takes_its_layout_from_the_model_and_reports_an_incomplete_sample(write):
    stream = open_stream(write("sensor.bin", X.tobytes() + b"\1\2\3"), expected=MODEL)
    assert (stream.rate_hz, stream.length, stream.class_names) == (50, len(X), [])
    assert_array_equal(samples_of(stream), X)
    assert "incomplete (3 of 6 bytes)" in stream.notes[0]


def test_every_kind_of_gap_becomes_nan(write):
    path = write("a.bin", np.array([1, -200, np.inf, 1e300, np.nan, 2], "<f8").tobytes())
    stream = open_stream(path, ReadOptions(dtype="float64", missing=-200), MODEL)
    assert_array_equal(samples_of(stream).ravel(), [1, *[np.nan] * 4, 2])


def test_a_pipe_yields_what_has_arrived(pipe):
    chunks = open_stream("-", expected=MODEL).chunks
    pipe.write(X.tobytes()[:8])
    assert_array_equal(next(chunks).samples, X[:1])
    pipe.write(X.tobytes()[8:18])
    assert_array_equal(next(chunks).samples, X[1:3])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_npz_recordings_labels_and_subjects(tmp_path, save, order):
    y, starts = np.arange(len(X)) % 3 - 1, [0, 7, 21_845, 30_000]
    extras = {"class_names": ["a", "b"], "rate_hz": 50, "ignored": np.array([{}])}
    save(tmp_path / "a.npz", x=X.copy(order), y=y, starts=starts, subject=[4, 4, 5, 6], **extras)
    read = read_recordings([tmp_path / "a.npz"])
    assert (read.class_names, read.rate_hz, read.dtype) == (("a", "b"), 50, "int16")
    assert read.marks_recordings
    assert [each.subject for each in read.recordings] == ["4", "4", "5", "6"]
    for each, rows in zip(read.recordings, np.split(np.arange(len(X)), starts[1:]), strict=True):
        assert_array_equal(each.samples, X[rows])
        assert_array_equal(each.labels, y[rows])


@pytest.mark.parametrize("shape", [(24,), (6, 4), (2, 3, 4)])
@pytest.mark.parametrize("order", "CF")
def test_each_sample_is_flattened(tmp_path, shape, order):
    x = np.arange(24, dtype=">f8").reshape(shape)
    np.save(tmp_path / "a.npy", x.copy(order))
    assert_array_equal(samples_of(open_stream(tmp_path / "a.npy")), x.reshape(len(x), -1))


def test_integer_labels_are_classes_and_float_labels_are_targets(tmp_path):
    np.savez(tmp_path / "classes.npz", x=X[:2], y=[2, -1])
    assert open_stream(tmp_path / "classes.npz").class_names == ["0", "1", "2"]
    np.savez(tmp_path / "targets.npz", x=X[:2], y=[0.5, np.nan], target_names=["CO"])
    read = read_recordings(tmp_path / "targets.npz")
    assert (read.target_names, read.class_names) == (("CO",), ())
    assert_array_equal(read.recordings[0].labels, [[0.5], [np.nan]])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": X[:4, :2]}, "2 channels, but the model has 3"),
        ({"x": X[:0]}, "no samples"),
        ({"x": np.array([{}])}, "object values"),
        ({"x": X[:40_000].T.repeat(2, axis=1)}, "Time must be the first axis"),
        ({"rate_hz": 100}, "100 Hz, but the model has 50 Hz"),
        ({"rate_hz": 0}, "positive"),
        ({"y": [0, 1]}, "one row a sample"),
        ({"y": [0, 0, 0, 2], "class_names": ["a", "b"]}, "y holds 2"),
        ({"y": [0, 0, 0, 10**12]}, "more than 4096 classes"),
        ({"starts": [0, 4]}, "starts must"),
        ({"starts": [0, 2], "subject": [1]}, "subject has 1"),
    ],
)
def test_a_bad_archive_is_refused_at_opening(tmp_path, arrays, cause):
    np.savez(tmp_path / "bad.npz", **{"x": X[:4], **arrays})
    with pytest.raises(EdgeSNNError, match=f"bad.npz: .*{cause}"):
        open_stream(tmp_path / "bad.npz", expected=MODEL)


def test_a_header_that_lies_about_its_size_is_refused(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f4", "fortran_order": False, "shape": (10**12, 3)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue() + bytes(12))
    with pytest.raises(EdgeSNNError, match="claims the shape"):
        open_stream(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("absent.bin", {}, "no such file"),
        ("a.bin", {}, "--channels and --dtype"),
        ("a.xlsx", {}, "--format"),
        ("a.bin", {"dtype": "short"}, "`--dtype` must be one of"),
        ("a.bin", {"rate_hz": float("nan")}, "--rate must be"),
    ],
)
def test_a_source_that_cannot_be_opened_names_the_fix(write, name, options, cause):
    folder = write("a.bin", bytes(8)).parent
    write("a.xlsx", bytes(8))
    with pytest.raises(EdgeSNNError, match=cause):
        open_stream(folder / name, ReadOptions(**options))


@pytest.mark.parametrize("order", "CF")
def test_a_long_compressed_archive_is_never_held_whole(tmp_path, order):
    x = np.zeros((2_000_000, 4), np.float32, order)  # 32 MB
    np.savez_compressed(tmp_path / "a.npz", x=x, y=np.zeros(len(x), np.int32))
    tracemalloc.start()
    seen = sum(len(chunk.samples) for chunk in open_stream(tmp_path / "a.npz").chunks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seen == len(x)
    assert peak < 4e6


def test_format_libraries_are_imported_on_demand():
    check = "import sys, edgesnn.streams; sys.exit('soundfile' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
