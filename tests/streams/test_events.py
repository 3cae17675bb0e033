"""Event cameras. The files are written here from the formats' descriptions, AEDAT by faery."""

import struct
import tracemalloc
from collections import Counter

import faery
import numpy as np
import pytest
from faery.extension import aedat
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from edgesnn.errors import EdgeSNNError
from edgesnn.streams import Expected, ReadOptions, Size, open_stream, read_recordings

WIDTH, HEIGHT = 34, 34
EVENTS = ReadOptions(sensor="events")


def some_events(count=400, seed=0, width=WIDTH, height=HEIGHT):
    """A list of (t, x, y, polarity)."""
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(5_000, 400_000, count))
    return np.c_[times, rng.integers(0, (width, height, 2), (count, 3))].tolist()


def counted(events, bin_us=10_000, shrink=(1, 1), shape=(2, HEIGHT, WIDTH)):
    places = Counter(
        ((t - events[0][0]) // bin_us, p, y // shrink[1], x // shrink[0]) for t, x, y, p in events
    )
    frames = np.zeros((max(places)[0] + 1, *shape))
    for place, count in places.items():
        frames[place] = count
    return frames.reshape(len(frames), -1)


def nmnist(path, events):
    words = (x << 32 | y << 24 | p << 23 | t for t, x, y, p in events)
    path.write_bytes(b"".join(word.to_bytes(5, "big") for word in words))


def dat(path, events, header=f"% Version 2\n% Width {WIDTH}\n% Height {HEIGHT}\n"):
    words = (struct.pack("<II", t % 2**32, p << 28 | y << 14 | x) for t, x, y, p in events)
    path.write_bytes(header.encode() + b"\x0c\x08" + b"".join(words))


def evt2(path, events, header=f"% evt 2.0\n% geometry {WIDTH}x{HEIGHT}\n% end\n"):
    words = [(8 << 28 | t >> 6, p << 28 | t % 64 << 22 | x << 11 | y) for t, x, y, p in events]
    path.write_bytes(header.encode() + np.array(words, "<u4").tobytes())


def evt3(path, events, header=f"% format EVT3;height={HEIGHT};width={WIDTH}\n"):
    words = [
        (0x8000 | t >> 12, 0x6000 | t % 4096, y, 0x2000 | p << 11 | x) for t, x, y, p in events
    ]
    path.write_bytes(header.encode() + np.array(words, "<u2").tobytes())


def aedat4(path, events):
    array = np.array(list(map(tuple, events)), faery.EVENTS_DTYPE)
    faery.events_stream_from_array(array, (WIDTH, HEIGHT)).to_file(path)


def npz(path, events, **arrays):
    t, x, y, p = np.array(events).T
    np.savez(path, ev_t_us=t, ev_x=x, ev_y=y, ev_p=p, **arrays)


WRITERS = {"a.bin": nmnist, "a.dat": dat, "2.raw": evt2, "3.raw": evt3, "a.aedat4": aedat4}
WRITERS["a.npz"] = npz


def frames_of(stream):
    frames = np.concatenate([chunk.samples for chunk in stream.chunks])
    assert len(frames) == stream.length
    return frames


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_counts(tmp_path, name):
    WRITERS[name](tmp_path / name, events := some_events())
    stream = open_stream(tmp_path / name, EVENTS)
    assert (stream.shape, stream.rate_hz, stream.sensor) == ((2, HEIGHT, WIDTH), 100, "events")
    assert_array_equal(frames_of(stream), counted(events))

    model = Expected(2 * 17 * 2, "uint16", 1000.0, shape=(2, 17, 2))
    scaled = frames_of(open_stream(tmp_path / name, EVENTS, model))
    assert_array_equal(scaled, counted(events, 1000, (17, 2), model.shape))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    steps=st.lists(st.sampled_from([0, 1, 999, 1000, 28_000, 90_000]), min_size=1, max_size=30),
    bin_us=st.sampled_from([1000, 4000, 50_000]),
)
def test_events_on_the_edges_of_frames_and_chunks(tmp_path_factory, steps, bin_us):
    events = [(int(t), i, 33 - i, i % 2) for i, t in enumerate(np.cumsum(steps))]
    dat(path := tmp_path_factory.mktemp("events") / "a.dat", events)
    frames = frames_of(open_stream(path, ReadOptions(rate_hz=1e6 / bin_us)))
    assert_array_equal(frames, counted(events, bin_us))


def test_a_long_silence_and_a_clock_that_wraps_take_no_memory(tmp_path):
    start = 2**32 - 10**6
    dat(tmp_path / "a.dat", [(start, 1, 2, 0), (start + 600 * 10**6, 3, 4, 1)])
    stream = open_stream(tmp_path / "a.dat")
    tracemalloc.start()
    sums = [(len(chunk.samples), chunk.samples.sum()) for chunk in stream.chunks]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.sum(sums, 0).tolist() == [60_001, 2] and sums[-1][1] == 1
    assert peak < 2**21


def test_an_older_header_names_its_sensor_and_training_gets_small_frames(tmp_path):
    events, path = some_events(width=640, height=480), tmp_path / "a.raw"
    evt2(path, events, "% evt 2.0\n% plugin_name hal_plugin_gen31_fx3\n")
    assert_array_equal(frames_of(open_stream(path)), counted(events, 10_000, (16, 16), (2, 30, 40)))
    assert open_stream(path, ReadOptions(frame_size=Size(8, 6))).shape == (2, 6, 8)
    evt2(path, events, "% evt 2.0\n")
    with pytest.raises(EdgeSNNError, match="Give --sensor-size"):
        open_stream(path)
    assert open_stream(path, ReadOptions(sensor_size=Size(640, 640))).shape == (2, 40, 40)


def test_events_before_the_first_time_of_a_raw_file_are_left_out(tmp_path):
    events = [(t + 3 * 10**9, *rest) for t, *rest in some_events()]
    evt2(path := tmp_path / "a.raw", events)
    path.write_bytes(path.read_bytes().replace(b"% end\n", b"% end\n" + struct.pack("<I", 5)))
    assert_array_equal(frames_of(open_stream(path)), counted(events))


def test_folders_and_archives_label_their_recordings_alike(tmp_path):
    takes = [some_events(50 + seed, seed) for seed in range(3)]
    for number, (label, events) in enumerate(zip("aab", takes, strict=True)):
        (tmp_path / "set" / label).mkdir(parents=True, exist_ok=True)
        nmnist(tmp_path / "set" / label / f"{number}.bin", events)
    (tmp_path / "set" / "a" / "trials.csv").write_text("1,2\n")
    joined = [event for events in takes for event in events]
    npz(tmp_path / "a.npz", joined, ev_start=[0, 50, 101, 153], y=[0, 0, 1], class_names=["a", "b"])
    npz(tmp_path / "b.npz", joined, ev_start=[0, 50, 101], y=[0, 0, 1], class_names=["a", "b"])
    for source in ("set", "a.npz", "b.npz"):
        data = read_recordings(tmp_path / source, EVENTS)
        assert (data.class_names, data.marks_recordings) == (("a", "b"), True)
        for recording, events, label in zip(data.recordings, takes, [0, 0, 1], strict=True):
            assert_array_equal(recording.samples, counted(events))
            assert set(recording.labels) == {label}


def test_raw_samples_stay_raw_samples(tmp_path):
    frames = counted(some_events())[:5].astype("<u2")
    model = Expected(frames.shape[1], "uint16", 100.0, shape=(2, HEIGHT, WIDTH))
    for name in ("a.raw", "a.bin"):
        frames.tofile(tmp_path / name)
    assert_array_equal(frames_of(open_stream(tmp_path / "a.raw", EVENTS, model)), frames)
    with pytest.raises(EdgeSNNError, match=r"mostly zeros.*--format bin"):
        open_stream(tmp_path / "a.bin", EVENTS, model)
    told = ReadOptions(sensor="events", format="bin")
    assert_array_equal(frames_of(open_stream(tmp_path / "a.bin", told, model)), frames)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name, some_events())
    whole = path.read_bytes()
    for kept in (0, 21, len(whole) - 1601):
        path.write_bytes(whole[:kept])
        with pytest.raises(EdgeSNNError, match=name):
            open_stream(path, EVENTS)


@pytest.mark.parametrize("name", ["a.bin", "a.dat", "2.raw", "3.raw", "a.npz"])
def test_a_damaged_time_is_refused(tmp_path, name):
    events = some_events()
    events[200][0] += 2**22
    WRITERS[name](tmp_path / name, events)
    with pytest.raises(EdgeSNNError, match="times run backwards"):
        open_stream(tmp_path / name, EVENTS)


def test_a_damaged_time_in_an_uncompressed_aedat_file_is_refused(tmp_path):
    aedat4(tmp_path / "like.aedat4", events := some_events())
    description = aedat.Decoder(tmp_path / "like.aedat4").description()
    with aedat.Encoder(path := tmp_path / "a.aedat4", description, None) as encoder:
        for packet in np.split(np.array(list(map(tuple, events)), faery.EVENTS_DTYPE), 4):
            encoder.write(0, packet)
    assert_array_equal(frames_of(open_stream(path)), counted(events))
    times = (struct.pack("<q", events[150][0] + damage) for damage in (0, 2**24))
    path.write_bytes(path.read_bytes().replace(*times))
    with pytest.raises(EdgeSNNError, match="jump and then stop advancing"):
        open_stream(path)


def test_no_damaged_byte_of_an_aedat_header_crashes_the_library(tmp_path, capfd):
    aedat4(path := tmp_path / "a.aedat4", events := some_events())
    whole, refused = path.read_bytes(), 0
    for place in range(80):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x80]) + whole[place + 1 :])
        try:
            assert_array_equal(frames_of(open_stream(path)), counted(events))
        except EdgeSNNError:
            refused += 1
    assert refused > 40 and not capfd.readouterr().err


@pytest.mark.parametrize(
    ("write", "expected", "cause"),
    [
        (lambda path: npz(path, [(0, 1, 1, 0), (10**12, 1, 1, 0)]), None, "more than a day"),
        (lambda path: npz(path, [(0, -1, 1, 0)]), None, "negative"),
        (lambda path: npz(path, [(0.5, 1, 1, 0)]), None, "must each be integers"),
        (lambda path: npz(path, some_events(), ev_start=[0, 500]), None, "ev_start must"),
        (lambda path: npz(path, some_events(), y=[0, 1]), None, "one for each recording"),
        (lambda path: nmnist(path, [(9, 40, 1, 1)]), None, "outside a sensor of 34x34"),
        (lambda path: dat(path, some_events()), Expected(6, "int16"), "takes no frames of events"),
        (lambda path: dat(path, some_events()), Expected(3200, "uint16", shape=(2, 40, 40)), "few"),
        (lambda path: evt2(path, some_events(), "% evt 2.1\n"), None, "is EVT2.1"),
        (lambda path: dat(path, []), None, "holds no events"),
    ],
)
def test_refusals_name_their_cause(tmp_path, write, expected, cause):
    write(tmp_path / "a.npz")
    is_archive = (tmp_path / "a.npz").read_bytes().startswith(b"PK")
    path = (tmp_path / "a.npz").rename(tmp_path / ("a.npz" if is_archive else "a.bin"))
    with pytest.raises(EdgeSNNError, match=cause):
        open_stream(path, EVENTS, expected)
