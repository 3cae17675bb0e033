"""Makes `models/watch` and the demo's recordings from the smartwatch data.

python models/make_watch.py watch.npz
"""

from __future__ import annotations

import csv
import shutil
import sys
from dataclasses import replace

import numpy as np

from edgesnn.export import export
from edgesnn.jobs.demo import DATA
from edgesnn.streams import Recording, read_recordings
from edgesnn.training import Recipe, train

LEFT, RIGHT = 0, 1
PRETRAINING, WEARER = {"1", "2", "3", "4", "5", "6"}, "7"
CALIBRATION_S = 8


def write(stream: str, labels: str, pieces: list[Recording]) -> None:
    np.concatenate([piece.samples for piece in pieces]).astype("<i2").tofile(DATA / stream)
    edges = np.cumsum([0, *(len(piece.samples) for piece in pieces)]) / data.rate_hz
    names = [data.class_names[piece.labels[0]] for piece in pieces]
    with (DATA / labels).open("w", newline="") as file:
        rows = zip(edges, edges[1:], names, strict=False)
        csv.writer(file, lineterminator="\n").writerows([("start", "end", "label"), *rows])


def cut(recording: Recording, part: slice) -> Recording:
    return replace(recording, samples=recording.samples[part], labels=recording.labels[part])


data = read_recordings(sys.argv[1])
with_wrist = list(zip(data.recordings, np.load(sys.argv[1])["session"], strict=True))
known = [each for each, wrist in with_wrist if each.subject in PRETRAINING and wrist == RIGHT]
new = [each for each, wrist in with_wrist if each.subject == WEARER and wrist == LEFT]

trained = train(replace(data, recordings=known), Recipe("motion", latency=3.0), progress=True)
shutil.rmtree(DATA / "model")  # or the package would keep it as an earlier bundle
print(trained.validation, export(trained.model, DATA / "model").agreement)
calibration = slice(round(CALIBRATION_S * data.rate_hz))
write("sensor.bin", "labels.csv", [cut(each, calibration) for each in new])
second_halves = [cut(each, slice(len(each.samples) // 2, None)) for each in reversed(new)]
write("test.bin", "test_labels.csv", second_halves)
