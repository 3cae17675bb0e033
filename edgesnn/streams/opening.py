"""Opens the sources that a user names as one stream."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from edgesnn.errors import EdgeSNNError
from edgesnn.streams.errors import error_context, join_names
from edgesnn.streams.files import open_file
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Stream

DEFAULTS = ReadOptions()


def open_stream(
    source: str | Path, options: ReadOptions = DEFAULTS, expected: Expected | None = None
) -> Stream:
    """Opens a file, a folder, "-" for standard input, or "serial:PORT", in constant memory.

    With `expected`, the stream has that model's channels in its order, and its rate. Bad input
    raises `EdgeSNNError`: here where possible, and otherwise while the chunks are read.
    """
    return open_sources([Path(source)], options, expected)


def open_sources(paths: Sequence[Path], options: ReadOptions, expected: Expected | None) -> Stream:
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
