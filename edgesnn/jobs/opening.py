"""Opens a bundle and a stream that must fit it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from edgesnn.model.bundle import read_bundle
from edgesnn.runtime import Runtime, load
from edgesnn.streams import Expected, ReadOptions, Stream, open_stream


def open_job(
    bundle_path: Path, source: str | Path, reading: ReadOptions, **load_options: Any
) -> tuple[Runtime, Stream]:
    bundle = read_bundle(bundle_path)
    signal = bundle.model.signal
    expected = Expected(signal.channels, signal.dtype, signal.rate_hz, signal.channel_names)
    stream = open_stream(source, reading, expected)
    runtime = load(
        bundle,
        marks_recordings=stream.marks_recordings,
        expected_samples=stream.length,
        **load_options,
    )
    if signal.rate_hz is None:
        stream.notes.append("The model has no sample rate, so its times are counted in samples.")
    return runtime, stream
