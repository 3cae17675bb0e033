"""Opens a bundle and a stream that must fit it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgesnn.jobs.scale import with_checked_scale
from edgesnn.model import Model
from edgesnn.model.bundle import Bundle, default_state, read_bundle
from edgesnn.runtime import Runtime, load
from edgesnn.runtime.engines.engine import require_numba
from edgesnn.storage import locked
from edgesnn.streams import Expected, ReadOptions, Stream, open_stream


def open_for(
    model: Model, source: str | Path, reading: ReadOptions, scale: Sequence[float] | None = None
) -> Stream:
    """The source with the model's channels, rate and units."""
    signal = model.signal
    expected = Expected(
        signal.channels, signal.dtype, signal.rate_hz, signal.channel_names, signal.shape
    )
    reading = replace(reading, sensor=signal.sensor)
    stream = with_checked_scale(open_stream(source, reading, expected), model, scale)
    if signal.rate_hz is None and not model.is_image:
        stream.notes.append("The model has no sample rate, so its times are counted in samples.")
    return stream


def open_job(
    bundle: Path | Bundle,
    source: str | Path,
    reading: ReadOptions,
    scale: Sequence[float] | None = None,
    **load_options: Any,
) -> tuple[Runtime, Stream]:
    if not isinstance(bundle, Bundle):
        bundle = read_bundle(bundle)
    stream = open_for(bundle.model, source, reading, scale)
    # Without labels, a folder's files may be single gestures or long logs: their length decides.
    unknown = Path(source).is_dir() and not (stream.marks_recordings or stream.has_labels)
    load_options.setdefault("marks_recordings", None if unknown else stream.marks_recordings)
    if stream.live and load_options.get("engine") == "numba":
        require_numba()
        load_options["engine"] = "auto"  # which compiles while the stream runs on NumPy
    samples = stream.length or stream.rough_length
    return load(bundle, expected_samples=samples, **load_options), stream


@contextlib.contextmanager
def open_learning_job(
    bundle_path: Path, source: str | Path, reading: ReadOptions, **options: Any
) -> Iterator[tuple[Runtime, Stream]]:
    """Takes the state's lock first, so a second process touches neither stream nor output."""
    bundle = read_bundle(bundle_path)
    with locked(options.get("state") or default_state(bundle_path)):
        yield open_job(bundle, source, reading, **options)


def frozen_copy(runtime: Runtime, marks_recordings: bool, *, pretrained: bool = False) -> Runtime:
    """A runtime that never learns, and knows what this one knows now or what was pretrained."""
    copy = Runtime(
        runtime.model,
        engine=runtime.engine,
        learn="none",
        unsure_below=runtime.unsure_below,
        marks_recordings=marks_recordings,
        checksum=runtime.checksum,
    )
    if not pretrained:
        copy.restore(runtime.state(), Path())
    for name in runtime.names:
        copy.add_class(name)
    return copy
