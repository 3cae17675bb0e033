"""Adapt from Python, with labels that come late and a class that pretraining never saw.

Run `edgesnn demo` first: this uses the bundle and the recordings that it leaves.
"""

import csv
from pathlib import Path

import numpy as np

import edgesnn

DEMO = Path("edgesnn-demo")
runtime = edgesnn.load(DEMO / "model", state="example.state")
runtime.reset()  # forget what an earlier run of this script saved
signal = runtime.model.signal


def exercises(stream: str, labels: str) -> list[tuple[str, np.ndarray]]:
    samples = np.fromfile(DEMO / stream, signal.dtype).reshape(-1, signal.channels)
    with (DEMO / labels).open() as file:
        rows = list(csv.DictReader(file))
    bounds = [[round(float(row[key]) * signal.rate_hz) for key in ("start", "end")] for row in rows]
    return [(row["label"], samples[slice(*at)]) for row, at in zip(rows, bounds, strict=True)]


def accuracy() -> float:
    hits = []
    for name, samples in exercises("test.bin", "test_labels.csv"):
        hits += [decision.label == name for decision in runtime.process(samples)]
        runtime.end_recording()
    return float(np.mean(hits))


print(f"before: {accuracy():.1%}")

# The wearer does an exercise, and says only afterwards what it was.
for name, samples in exercises("sensor.bin", "labels.csv"):
    runtime.process(samples)
    runtime.label_past(name, min(len(samples) / signal.rate_hz, runtime.look_back))
    runtime.end_recording()

# A watch lying on a table, simulated here, is none of the exercises.
noise = np.random.default_rng(0).normal(size=(2, 400, signal.channels))
shown, unseen = signal.mean + 0.01 * signal.spread * noise
runtime.process(shown, runtime.add_class("table"))
runtime.end_recording()
runtime.save()

print(f"after: {accuracy():.1%}")
print(f"lying still: {runtime.process(unseen)[-1].label}")
