"""The loaders, on small files that are written here in the published formats."""

import functools
import gzip
import hashlib
import http.server
import io
import pickle
import struct
import tarfile
import threading
import wave
import zipfile

import faery
import numpy as np
import pooch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from edgesnn import EdgeSNNError
from edgesnn.streams.events.binning import Events
from edgesnn.training.public_sets import Binning, load, load_spoken_digits, pictures

PIXELS = np.random.default_rng(0).integers(256, size=(6, 32, 32, 3), dtype=np.uint8)
DIGITS = PIXELS[:, :28, :28, 0]


def as_folder(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def as_tar(path, files, name="set.tar.gz"):
    with tarfile.open(path / name, "w:gz") as tar:
        for member, content in files.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return path / name


def as_zip(path, files):
    with zipfile.ZipFile(path / "set.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path / "set.zip"


def as_archive_and_its_files(path, files):
    as_tar(path, files)
    return as_folder(path, files)


packings = pytest.mark.parametrize("pack", [as_folder, as_tar, as_zip, as_archive_and_its_files])


def mnist_files():
    files = {}
    for split, x, y in (("train", DIGITS[:4], [5, 0, 4, 9]), ("t10k", DIGITS[4:], [7, 2])):
        files[f"{split}-images-idx3-ubyte"] = struct.pack(">4I", 2051, *x.shape) + x.tobytes()
        files[f"{split}-labels-idx1-ubyte"] = struct.pack(">2I", 2049, len(y)) + bytes(y)
    return {f"{name}.gz": gzip.compress(content) for name, content in files.items()}


def record(index, *labels):
    return bytes(labels) + b"".join(PIXELS[index, :, :, colour].tobytes() for colour in range(3))


def cifar10_files():
    files = {f"data_batch_{i + 1}.bin": record(i, i % 3) for i in range(5)}
    files |= {"test_batch.bin": record(5, 2), "batches.meta.txt": b"plane\ncar\nbird\n\n"}
    return {f"cifar-10-batches-bin/{name}": content for name, content in files.items()}


def gesture_files(users=(2, 23, 24), labels=(0, 10)):
    """A gesture lasts 3.2 s. All its events are at column `user` and row `label`."""
    files = {}
    for user in users:
        for label in labels:
            rows, file = [[user, label, ms >= 1500, ms] for ms in range(0, 3200, 10)], io.BytesIO()
            np.save(file, np.array(rows, float))
            split = "Train" if user <= 23 else "Test"
            files[f"ibmGesture{split}/user{user:02}_fluorescent_led/{label}.npy"] = file.getvalue()
    return files


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder that is served on loopback, and its address. Downloads go to a fresh cache."""
    (tmp_path / "served").mkdir()
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        yield tmp_path / "served", f"http://127.0.0.1:{httpd.server_port}/"
        httpd.shutdown()


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@packings
def test_mnist(pack, tmp_path):
    train, test = load("mnist", pack(tmp_path, mnist_files()))
    assert np.array_equal(np.concatenate([train.x, test.x]), DIGITS)
    assert (train.y.tolist(), test.y.tolist()) == ([5, 0, 4, 9], [7, 2])


@packings
def test_cifar10(pack, tmp_path):
    train, test = load("cifar10", pack(tmp_path, cifar10_files()))
    assert np.array_equal(train.x, PIXELS[:5]) and np.array_equal(test.x, PIXELS[5:])
    assert [train.class_names[y] for y in train.y] == ["plane", "car", "bird", "plane", "car"]


def test_cifar100_has_the_fine_labels(tmp_path):
    files = {"train.bin": record(0, 0, 2) + record(1, 0, 1), "test.bin": record(2, 1, 0)}
    train, test = load("cifar100", as_tar(tmp_path, files | {"fine_label_names.txt": b"a\nb\nc\n"}))
    assert np.array_equal(train.x, PIXELS[:2])
    assert (train.y.tolist(), test.y.tolist()) == ([2, 1], [0])


@packings
def test_gestures_are_split_by_user_and_cut_into_clips(pack, tmp_path):
    train, test = load("dvs-gesture", pack(tmp_path, gesture_files()), Binning(3, (64, 32), 1.5))
    assert (train.y.tolist(), test.y.tolist()) == ([0, 0, 10, 10] * 2, [0, 0, 10, 10])
    expected = np.zeros((2, 3, 2, 64, 32))
    expected[0, :, 0, 10 // 2, 24 // 4] = expected[1, :, 1, 10 // 2, 24 // 4] = 50
    assert np.array_equal(test.x[2:], expected)


def test_cifar10_dvs_is_archives_in_an_archive_and_its_last_tenth_is_for_testing(tmp_path):
    archives = {}
    for name in ("truck", "bird"):
        files = {}
        for number in range(10):  # which is the column of its events
            events = np.array([(5, number, 3, True), (900, number, 4, False)], faery.EVENTS_DTYPE)
            faery.events_stream_from_array(events, (128, 128)).to_file(tmp_path / "a.aedat4")
            files[f"{name}/cifar10_{name}_{number + 1}.aedat4"] = (
                tmp_path / "a.aedat4"
            ).read_bytes()
        archives[f"{name}.zip"] = as_zip(tmp_path, files).read_bytes()
    train, test = load("cifar10-dvs", as_zip(tmp_path, archives), Binning(2))
    assert len(train) == 18 and [test.class_names[y] for y in test.y] == ["bird", "truck"]
    assert np.argwhere(test.x[1]).tolist() == [[0, 1, 3, 9], [1, 0, 4, 9]]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(1, 300), st.integers(1, 9), st.tuples(st.integers(1, 9), st.integers(1, 9)))
def test_a_whole_recording_loses_no_event(count, steps, size):
    events = Events(*np.random.default_rng(count).integers([10**12, 9, 7, 2], size=(count, 4)).T)
    counts = Binning(steps, size).clips(events, (7, 9))
    assert counts.shape == (1, steps, 2, *size)
    assert (counts.sum(), counts[:, :, 1].sum()) == (count, events.polarity.sum())


@packings
def test_spoken_digits_keep_the_first_five_takes_for_testing(pack, tmp_path):
    files = {}
    for name, value in {"7_ann_4": -300, "7_ann_5": 200, "3_bob_12": 100}.items():
        with wave.open(file := io.BytesIO(), "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes(struct.pack("<h", value) * 9)
        files[f"fsdd/recordings/{name}.wav"] = file.getvalue()
    train, test = load_spoken_digits(pack(tmp_path, files))
    seen = [
        [(data.class_names[r.labels[0]], r.subject, r.samples[8, 0]) for r in data.recordings]
        for data in (train, test)
    ]
    assert seen == [[("three", "bob", 100), ("seven", "ann", 200)], [("seven", "ann", -300)]]
    assert train.rate_hz == 8000 and train.marks_recordings


def test_each_kind_of_npz(tmp_path):
    path, labels = tmp_path / "set.npz", {"y": [1, 0], "is_test": [True, False]}
    np.savez(path, x=DIGITS[:2], **labels)
    train, test = load("mnist", path)
    assert np.array_equal(train.x, DIGITS[1:2]) and test.class_names[test.y[0]] == "1"

    jpegs = [io.BytesIO(), io.BytesIO()]
    for file, colour in zip(jpegs, ("red", "blue"), strict=True):
        Image.new("RGB", (8, 4), colour).save(file, "JPEG")
    content = np.frombuffer(b"".join(file.getvalue() for file in jpegs), np.uint8)
    np.savez(path, jpeg_bytes=content, jpeg_start=[0, jpegs[0].tell(), len(content)], **labels)
    np.testing.assert_allclose(load("cifar10", path).train.x[0], [[[0, 0, 255]] * 8] * 4, atol=3)

    events = {"ev_x": [2, 0, 1], "ev_y": [1, 0, 0], "ev_p": [0, 0, 1], "ev_t_us": [9, 0, 50]}
    np.savez(path, ev_start=[0, 1, 3], **events, **labels)
    counts = load("dvs-gesture", path, Binning(2)).train.x
    assert np.argwhere(counts).tolist() == [[0, 0, 0, 0, 0], [0, 1, 1, 0, 1]]

    recordings = {"x": [[1], [2], [3]], "y": [0, 1, 1], "starts": [0, 1], "rep": [0, 5]}
    np.savez(path, **recordings)
    assert [len(data.recordings[0].samples) for data in load_spoken_digits(path)] == [2, 1]


def test_a_download_is_checked_and_kept(server, monkeypatch):
    folder, address = server
    archive = as_tar(folder, cifar10_files())
    monkeypatch.setattr(pictures, "CIFAR_ADDRESS", address)
    monkeypatch.setattr(pictures, "CIFAR10_FILES", {archive.name: "md5:" + "0" * 32})
    with pytest.raises(EdgeSNNError, match="Could not download cifar10: MD5"):
        load("cifar10")
    monkeypatch.setattr(pictures, "CIFAR10_FILES", {archive.name: "md5:" + md5(archive)})
    load("cifar10")
    archive.unlink()
    assert np.array_equal(load("cifar10").train.x, PIXELS[:5])


def test_tonic_fetches_the_gestures_and_reads_the_same_events(server, monkeypatch):
    gestures = pytest.importorskip("tonic.datasets").DVSGesture
    folder, address = server
    for split, user in (("train", 3), ("test", 29)):
        archive = as_tar(folder, gesture_files([user], [4]), f"{split}.tar.gz")
        monkeypatch.setattr(gestures, f"{split}_url", address + archive.name)
        monkeypatch.setattr(gestures, f"{split}_md5", md5(archive))
    train, test = load("dvs-gesture", binning=Binning(1))
    events, label = gestures(str(folder.parent / "cache"), train=False)[0]
    expected = np.zeros((2, 128, 128))
    np.add.at(expected, (events["p"].astype(int), events["y"], events["x"]), 1)
    assert np.array_equal(test.x[0, 0], expected) and test.y.tolist() == [label] == [*train.y]


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was executed",)


def test_no_pickle_is_executed(tmp_path):
    python_version = as_tar(tmp_path, {"cifar-10-batches-py/data_batch_1": pickle.dumps(Trap())})
    with pytest.raises(EdgeSNNError, match=r"lacks data_batch_1\.bin"):
        load("cifar10", python_version)
    np.savez(tmp_path / "set.npz", x=np.array([Trap()]), y=[0], is_test=[False])
    with pytest.raises(EdgeSNNError, match="cannot be read as mnist"):
        load("mnist", tmp_path / "set.npz")


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from(["mnist", "cifar10", "dvs-gesture"]), st.integers(0, 5), st.floats(0, 0.99))
def test_a_file_cut_short_is_refused(tmp_path_factory, name, which, kept):
    files = {"mnist": mnist_files, "cifar10": cifar10_files, "dvs-gesture": gesture_files}[name]()
    victim = list(files)[which % len(files)]
    files[victim] = files[victim][: int(kept * len(files[victim]))]
    with pytest.raises(EdgeSNNError, match=f"cannot be read as {name}"):
        load(name, as_folder(tmp_path_factory.mktemp("set"), files), Binning(1, (1, 1)))


def test_a_wrong_name_or_path_is_refused(tmp_path):
    with pytest.raises(EdgeSNNError, match="cifar100"):
        load("cifar", tmp_path)
    with pytest.raises(EdgeSNNError, match="no such file"):
        load("mnist", tmp_path / "absent")
    for loader in (functools.partial(load, "cifar10-dvs"), load_spoken_digits):
        with pytest.raises(EdgeSNNError, match="holds no recording"):
            loader(tmp_path)
