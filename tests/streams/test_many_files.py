"""Folders and several sources, with the formats that usually come that way."""

import io
import json
import wave

import numpy as np
import pytest

from edgesnn.errors import EdgeSNNError
from edgesnn.streams import ReadOptions, open_stream, read_recordings

TABLE = "x,y\n1,2\n3,4\n"


def wav(frames: bytes, sample_bytes=2, rate_hz=8000) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, sample_bytes, rate_hz, 0, "NONE", ""))
        sound.writeframes(frames)
    return file.getvalue()


def labels_and_subjects(read):
    return [(read.class_names[each.labels[0]], each.subject) for each in read.recordings]


@pytest.mark.parametrize(
    ("frames", "sample_bytes"), [(b"\xc0\x00", 1), (b"\0\x40\0\x80", 2), (b"\0\0\x40\0\0\x80", 3)]
)
def test_wav_of_any_depth_is_read_in_16_bit_units(write, frames, sample_bytes):
    read = read_recordings(write("yes.wav", wav(frames, sample_bytes)))
    assert read.recordings[0].samples.tolist() == [[16384], [-32768]]
    assert (read.rate_hz, read.dtype, read.class_names) == (8000, "int16", ())


def test_an_edge_impulse_export(write, tmp_path):
    sensors = [{"name": "accX", "units": "m/s2"}, {"name": "accY", "units": "m/s2"}]
    payload = {"interval_ms": 16, "sensors": sensors, "values": [[1, 2], [3, 4.5]]}
    for name in ("testing/idle.3r7.json", "training/up-down.3r8.ingestion.json"):
        write(name, json.dumps({"payload": payload}))
    write("info.labels", "{}")
    write("training/._idle.json", b"\0")
    read = read_recordings(tmp_path)
    assert labels_and_subjects(read) == [("idle", None), ("up-down", None)]
    assert (read.rate_hz, read.channel_names) == (62.5, ("accX", "accY"))
    assert read.marks_recordings
    assert read.recordings[1].samples.tolist() == [[1, 2], [3, 4.5]]


@pytest.mark.parametrize(
    ("names", "labels_from", "answer"),
    [
        (["sit/1.csv", "walk/1.csv"], None, [("sit", None), ("walk", None)]),
        (["ann/sit/1.csv", "bo/walk/1.csv"], None, [("sit", "ann"), ("walk", "bo")]),
        (["ann/sit.csv", "bo/walk.2.csv"], "file", [("sit", "ann"), ("walk", "bo")]),
    ],
)
def test_paths_give_labels_and_subjects(write, tmp_path, names, labels_from, answer):
    for name in names:
        write(name, TABLE)
    read = read_recordings(tmp_path, ReadOptions(labels_from=labels_from))
    assert labels_and_subjects(read) == answer


def test_a_file_name_is_a_label_only_among_several_files(write):
    punch, flex = write("punch.csv", TABLE), write("flex.csv", "Y,X\n2,1\n")
    assert read_recordings([punch]).recordings[0].labels is None
    read = read_recordings([punch, flex])
    assert labels_and_subjects(read) == [("punch", None), ("flex", None)]
    assert read.recordings[1].samples.tolist() == [[1, 2]]


def test_an_audacity_table_beside_a_recording_labels_it(write, tmp_path):
    write("take.wav", wav(bytes(8), rate_hz=10))
    write("take.txt", "0.1\t0.3\tyes\n")
    read = read_recordings(tmp_path)
    assert (read.class_names, read.recordings[0].labels.tolist()) == (("yes",), [-1, 0, 0, -1])


def test_class_names_are_merged(write, tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones(3), y=[1, 0, -1], class_names=["sit", "walk"])
    sources = [
        write("b.csv", "x,label\n1,walk\n1,Sit\n"),
        tmp_path / "a.npz",
        write("c.csv", "1\n"),
    ]
    read = read_recordings(sources)
    assert read.class_names == ("walk", "Sit", "sit")
    assert read.recordings[1].labels.tolist() == [0, 2, -1]
    assert read.recordings[2].labels is None
    assert not read.marks_recordings
    assert "'Sit' and 'sit' are two classes" in read.notes[-1]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("c.wav", wav(bytes(4), rate_hz=16000), "16000 Hz"), ("c.csv", TABLE, "channels")],
)
def test_files_that_disagree_are_refused_at_opening(write, tmp_path, name, content, cause):
    write("a.wav", wav(bytes(4)))
    write("b.wav", wav(bytes(4)))
    write(name, content)
    with pytest.raises(EdgeSNNError, match=f"{name}: .*{cause}"):
        open_stream(tmp_path)


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(EdgeSNNError, match="holds no recordings"):
        open_stream(tmp_path)
