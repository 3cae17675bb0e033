"""Learns from quantized frames, so that two machines' int8 states can be compared bit for bit.

learn_frames.py quantize BUNDLE DEMO_FOLDER FRAMES.npz
learn_frames.py learn BUNDLE FRAMES.npz STATE
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np

import edgesnn
from edgesnn.frontend import Framer, to_frames
from edgesnn.jobs.labels import Translator
from edgesnn.jobs.opening import open_job
from edgesnn.model import FRAME_STEP
from edgesnn.streams import ReadOptions


def quantize(bundle: Path, demo: Path, out: Path) -> None:
    """Run this on one machine only, since float features can differ in their last bit."""
    reading = ReadOptions(labels=demo / "labels.csv")
    runtime, stream = open_job(bundle, demo / "sensor.bin", reading, engine="numpy")
    model, chunks = runtime.model, list(stream.chunks)
    labels = np.concatenate(list(map(Translator(runtime, stream).labels, chunks)))
    samples = np.concatenate([chunk.samples for chunk in chunks])
    features = Framer(model.signal, model.front_end.analysis).process(samples)
    frames = np.rint(to_frames(model.front_end, features.values) / FRAME_STEP).astype(np.int8)
    np.savez(out, frames=frames, labels=labels[features.ends])


def learn(bundle: Path, frames: Path, state: Path) -> None:
    runtime, given = edgesnn.load(bundle, state, "numpy"), np.load(frames)
    before = runtime.state().tensors
    runtime.process_frames(given["frames"], given["labels"])
    runtime.save()
    after = runtime.state().tensors
    for name in (f"{part}.weights" for part in runtime.model.network.parts):
        if np.array_equal(after[name], before[name]):
            raise SystemExit(f"{name} did not change, so equal states would prove nothing.")


if __name__ == "__main__":
    {"quantize": quantize, "learn": learn}[sys.argv[1]](*map(Path, sys.argv[2:]))
