"""The writer's text, against what Python's own formatting and `csv` make of the same decisions."""

import csv
import io
from types import SimpleNamespace as Fake

import numpy as np
from builders import random_model
from hypothesis import given, settings
from hypothesis import strategies as st

from edgesnn.jobs.predictions import PredictionWriter
from edgesnn.runtime import Decisions
from edgesnn.runtime.heads import head_for

SAMPLES = st.sampled_from([0, 999, 1000, 1001, 10**6]) | st.integers(0, 10**9)
NAMES = st.text(st.sampled_from('aÿé語 ,"\n\r'), min_size=1)
CLASSIFY, REGRESS = (head_for(random_model(regression=each)) for each in (False, True))


def written(decisions, rate):
    model = Fake(signal=Fake(samples_per_unit=rate))
    head = CLASSIFY if decisions.values is None else REGRESS
    runtime = Fake(model=model, head=head, names=decisions.names)
    PredictionWriter(file := io.StringIO(), runtime)(decisions)
    return list(csv.reader(io.StringIO(file.getvalue(), newline="")))


@settings(derandomize=True)
@given(
    st.lists(st.tuples(SAMPLES, st.integers(-1, 1), st.floats(0, 1, width=32)), min_size=1),
    st.tuples(NAMES, NAMES),
    st.sampled_from([1.0, 3.0, 50.0, 44_100.0]),
)
def test_classes(rows, names, rate):
    samples, labels, confidences = zip(*rows, strict=True)
    decisions = Decisions(np.array(samples), names, np.int32(labels), np.float32(confidences))
    assert written(decisions, rate)[1:] == [
        [
            str(sample),
            np.format_float_positional(np.round(sample / rate, 6), trim="0"),
            (*names, "unsure")[label],
            f"{confidence:.3f}",
        ]
        for sample, label, confidence in rows
    ]


@settings(derandomize=True)
@given(st.lists(st.tuples(*[st.floats(width=32)] * 2), min_size=1), st.tuples(NAMES, NAMES))
def test_targets(values, names):
    header, *rows = written(Decisions(np.arange(len(values)), names, values=np.float32(values)), 1)
    assert header == ["sample", "time_s", *names]
    assert [row[2:] for row in rows] == [[f"{value:.6g}" for value in row] for row in values]
