"""Opens the sources that a user names: as one stream, or as whole recordings for training."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.streams.errors import error_context, join_names
from edgesnn.streams.files import open_file
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Chunk, Stream

DEFAULTS = ReadOptions()


def open_stream(
    source: str | Path, options: ReadOptions = DEFAULTS, expected: Expected | None = None
) -> Stream:
    """Opens a file, a folder, "-" for standard input, or "serial:PORT", in constant memory.

    With `expected`, the stream has that model's channels in its order, and its rate. Bad input
    raises `EdgeSNNError`: here where possible, and otherwise while the chunks are read.
    """
    return _open_sources([Path(source)], options, expected)


def _open_sources(paths: Sequence[Path], options: ReadOptions, expected: Expected | None) -> Stream:
    """Opens any number of sources as one stream."""
    if not paths:
        raise EdgeSNNError("No recordings were given. Name a file or a folder.")
    if len(paths) > 1 and options.labels:
        raise EdgeSNNError(
            f"{options.labels} cannot label several sources. "
            "Put a NAME.labels.csv beside each recording instead."
        )
    name = join_names(map(str, paths), limit=3) if len(paths) > 1 else str(paths[0])
    with error_context(name):
        named_by_path = options.labels_from in ("file", "folder")
        many = len(paths) > 1 or paths[0].is_dir() or named_by_path
    if many:  # imported late, so that reading a single file starts sooner
        from edgesnn.streams.folders import find_files, join_files

        stream = join_files(name, find_files(paths, options.sensor), options, expected)
    else:
        stream = open_file(paths[0], options, expected)
    if options.labels:
        from edgesnn.streams.labels.apply import with_label_table

        stream = with_label_table(stream, Path(options.labels), bool(options.hindsight))
    return stream


@dataclass(frozen=True)
class Recording:
    samples: np.ndarray  # [time, channels] float32; NaN marks a gap
    # [time] int32 indices into `class_names`, -1 for none; or [time, targets] float32, NaN for none
    labels: np.ndarray | None = None
    subject: str | None = None


@dataclass(frozen=True)
class Recordings:
    recordings: list[Recording]
    class_names: tuple[str, ...] = ()
    target_names: tuple[str, ...] = ()
    rate_hz: float | None = None
    dtype: str = "float32"  # the number type that the sources store
    channel_names: tuple[str, ...] | None = None
    marks_recordings: bool = False  # if not, each "recording" is an unbroken log
    notes: tuple[str, ...] = ()
    shape: tuple[int, ...] | None = None  # of one sample before it was flattened, unless it is flat
    sensor: str | None = None  # "events" or "image", if the format implies it


def read_recordings(
    sources: Sequence[str | Path] | str | Path, options: ReadOptions = DEFAULTS
) -> Recordings:
    """Reads files and folders whole. They must agree in channels and rate; classes are merged."""
    paths = [Path(sources)] if isinstance(sources, str | Path) else list(map(Path, sources))
    stream = _open_sources(paths, replace(options, hindsight=True), None)
    recordings = list(_split_recordings(stream.chunks))
    if not recordings:
        raise EdgeSNNError(f"{stream.name}: holds no samples. Check that the recording was saved.")
    return Recordings(
        recordings,
        tuple(stream.class_names),
        stream.target_names,
        stream.rate_hz,
        stream.dtype,
        stream.channel_names,
        stream.marks_recordings,
        (*stream.notes, *_notes_on_similar_names(stream.class_names)),
        stream.shape,
        stream.sensor,
    )


def _notes_on_similar_names(class_names: list[str]) -> Iterator[str]:
    """Such names are not merged, since "a" and "A" may be two gestures."""
    first_spelling: dict[str, str] = {}
    for name in class_names:
        other = first_spelling.setdefault(name.casefold().strip("."), name)
        if other != name:
            yield f"{other!r} and {name!r} are two classes. If they are one, spell them alike."


def _split_recordings(chunks: Iterator[Chunk]) -> Iterator[Recording]:
    pending: list[Chunk] = []
    for chunk in chunks:
        if pending and (pending[-1].ends_recording or pending[-1].subject != chunk.subject):
            yield _concatenate(pending)
            pending = []
        pending.append(chunk)
    if pending:
        yield _concatenate(pending)


def _concatenate(chunks: list[Chunk]) -> Recording:
    labels = [chunk.labels for chunk in chunks if chunk.labels is not None]
    samples = np.concatenate([chunk.samples for chunk in chunks])
    return Recording(samples, np.concatenate(labels) if labels else None, chunks[0].subject)
