"""Whatever is done to a file, it is read into well-formed chunks or refused with a message."""

import io
import json
import wave

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgesnn.errors import EdgeSNNError
from edgesnn.streams import ReadOptions, open_stream

X = np.arange(24, dtype="<i2").reshape(12, 2)


def written(save) -> bytes:
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def save_wav(file):
    with wave.open(file, "wb") as sound:
        sound.setparams((2, 2, 8000, 0, "NONE", ""))
        sound.writeframes(X.tobytes())


ARRAYS = {"x": X.copy("F"), "y": X[:, 0] % 3, "starts": [0, 5], "rate_hz": 10, "subject": [1, 2]}
PAYLOAD = {"interval_ms": 16, "sensors": [{"name": "x"}, {"name": "y"}], "values": X.tolist()}
INTACT = {
    "a.bin": X.astype("<f4").tobytes(),
    "a.npy": written(lambda file: np.save(file, X)),
    "stored.npz": written(lambda file: np.savez(file, **ARRAYS)),
    "deflated.npz": written(lambda file: np.savez_compressed(file, **ARRAYS)),
    "a.wav": written(save_wav),
    "a.json": json.dumps({"payload": PAYLOAD}).encode(),
    "a.csv": b"time_s,x,y,label,user\n0,1,2,a,u\n0.1,3,4,b,u\n\n0.2,5,6,,v\n0.3,7,8,a,v\n",
    "clock.csv": b"Time;x\n23:59:59;1,5\n00:00:00;2\n00:00:01;3\n",
    "bare.csv": b"1 2\n3 4\n",
    "labels.csv": b"start,end,label,at\n0,0.1,a\n0.1,0.2,b,0.3\n",
}
TOKENS = [bytes([byte]) for byte in b',;\t\n\r"#-: 0\0\xff'] + [b"nan", b"1e999", b"9" * 30, b""]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 2000),
        st.sampled_from([None, 0, 1, 3, 10_000]),  # bytes removed; None overwrites in place
        st.sampled_from(TOKENS) | st.binary(max_size=4),
    ),
    max_size=4,
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", INTACT)
@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(edits=EDITS)
def test_damage_never_ends_in_a_traceback(tmp_path_factory, name, edits):
    folder = tmp_path_factory.getbasetemp() / "damaged"
    folder.mkdir(exist_ok=True)
    data = bytearray(INTACT[name])
    for place, removed, inserted in edits:
        start = place % (len(data) + 1)
        data[start : start + (len(inserted) if removed is None else removed)] = inserted
    source = "a.csv" if name == "labels.csv" else name
    for other in (source, "labels.csv"):
        (folder / other).write_bytes(data if other == name else INTACT[other])

    layout = {"channels": 2, "dtype": "float32"} if name == "a.bin" else {}
    try:
        stream = open_stream(folder / source, ReadOptions(labels=folder / "labels.csv", **layout))
        chunks = list(stream.chunks)
    except EdgeSNNError as error:
        assert edits
        assert str(folder) in str(error)
        return
    assert stream.rate_hz is None or 0 < stream.rate_hz < np.inf
    for chunk in chunks:
        assert chunk.samples.dtype == np.float32
        assert chunk.samples.shape == (len(chunk.labels), stream.channels)
        assert not np.isinf(chunk.samples).any()
        assert -1 <= chunk.labels.min() <= chunk.labels.max() < len(stream.class_names)
        assert all(late.begins >= late.ends >= 0 for late in chunk.late_labels)
