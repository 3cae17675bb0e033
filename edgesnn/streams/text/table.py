"""CSV, TSV and similar tables, with one sample on each line."""

from __future__ import annotations

import os
from io import BufferedReader
from itertools import chain

from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Stream
from edgesnn.streams.text.clock import Clock
from edgesnn.streams.text.columns import choose_columns
from edgesnn.streams.text.layout import Layout, detect_layout
from edgesnn.streams.text.lines import read_line_batches
from edgesnn.streams.text.rows import RowParser

MIN_ROWS_FOR_RATE = 16  # rows that are awaited from a pipe with a time column


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    live = not file.seekable()
    batches = read_line_batches(file, errors="replace" if live else "strict")
    layout = detect_layout(batches, live)
    columns = choose_columns(layout, options, expected)
    notes = [columns.summary()]
    clock = None
    if columns.time is not None and options.rate_hz is None:
        while len(layout.body) < MIN_ROWS_FOR_RATE and (batch := next(batches, None)) is not None:
            layout.extend(batch)
        heading = columns.names[columns.time]
        clock = Clock(heading, layout.column(columns.time), expected.rate_hz if expected else None)
        if clock.rate_hz is None:
            clock = None
            notes.append(
                f"The column {heading!r} gives no rate. "
                "Give --rate, or put its unit in its heading, as in time_ms."
            )
    parser = RowParser(layout, columns, clock, options.missing, notes, live)
    return Stream(
        "",
        parser.chunks(chain([layout.body], batches)),
        len(columns.channels),
        "float32",
        rate_hz=clock.rate_hz if clock else None,
        channel_names=columns.names_of(columns.channels) if layout.header else None,
        class_names=parser.classes.names,
        target_names=columns.names_of(columns.targets),
        marks_recordings=parser.marks_recordings,
        notes=notes,
        has_labels=columns.label is not None or bool(columns.targets),
        rough_length=None if live else _rough_length(file, layout),
    )


def _rough_length(file: BufferedReader, layout: Layout) -> int:
    """An estimate from the mean length of the first lines."""
    head_chars = sum(len(line.text) + 1 for line in layout.body)
    return len(layout.rows) * os.fstat(file.fileno()).st_size // head_chars
