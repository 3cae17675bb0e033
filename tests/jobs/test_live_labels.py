import numpy as np
from builders import labelled_stream, random_model, weights_of
from hypothesis import given
from hypothesis import strategies as st

from edgesnn.jobs.interrupts import Interrupts
from edgesnn.jobs.live_labels import label_pipe
from edgesnn.jobs.playback import Playback
from edgesnn.runtime import Runtime
from edgesnn.streams import Chunk, Stream

WORDS = [
    b"walk",
    b"-",
    b"0.2",
    b"1e30",
    b"1e400",
    b"nan",
    b"-1",
    b"1e-300",
    b'"',
    b"\0",
    b"\xff",
    b"",
]
LINES = st.lists(st.sampled_from(WORDS) | st.binary(max_size=6), max_size=4).map(b",".join)


@given(st.booleans(), st.lists(LINES | st.just(b"x" * 9000), min_size=1, max_size=6))
def test_no_line_stops_the_stream_or_spoils_a_weight(tmp_path_factory, regression, lines):
    path = tmp_path_factory.mktemp("pipe") / "labels"
    runtime = Runtime(random_model(regression=regression), engine="numpy")

    def chunks():
        for line in lines:
            path.write_bytes(line)
            yield Chunk(labelled_stream([1], 12)[0])

    with label_pipe(path) as labels, Interrupts() as interrupts:
        stream = Stream("sensor", chunks(), 3, "float32")
        Playback(runtime, stream, watchers=[labels]).play(interrupts)
    assert runtime.samples == 12 * len(lines) and np.isfinite(weights_of(runtime)).all()
