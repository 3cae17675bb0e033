"""CSV, TSV and their kin: one sample a line."""

from __future__ import annotations

import os
from io import BufferedReader
from itertools import chain

from edgesnn.streams.clock import Clock
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Stream
from edgesnn.streams.table_body import Body
from edgesnn.streams.table_columns import choose_columns
from edgesnn.streams.table_head import Head, read_head
from edgesnn.streams.text import arriving_lines

ROWS_FOR_A_RATE = 16  # how many a pipe with a time column is waited on for


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    live = not file.seekable()
    batches = arriving_lines(file, errors="replace" if live else "strict")
    head = read_head(batches, live)
    columns = choose_columns(head, options, expected)
    notes = [columns.summary()]
    clock = None
    if columns.time is not None and options.rate_hz is None:
        while len(head.body) < ROWS_FOR_A_RATE and (batch := next(batches, None)) is not None:
            head.extend(batch)
        heading = columns.names[columns.time]
        clock = Clock(heading, head.column(columns.time), expected.rate_hz if expected else None)
        if clock.rate_hz is None:
            clock = None
            notes.append(
                f"The column {heading!r} gives no rate. "
                "Give --rate, or put its unit in its heading, as in time_ms."
            )
    body = Body(head, columns, clock, options.missing, notes, live)
    return Stream(
        "",
        body.chunks(chain([head.body], batches)),
        len(columns.channels),
        "float32",
        rate_hz=clock.rate_hz if clock else None,
        channel_names=columns.names_of(columns.channels) if head.header else None,
        class_names=body.classes.names,
        target_names=columns.names_of(columns.targets),
        marks_recordings=body.marks_recordings,
        notes=notes,
        has_labels=columns.label is not None or bool(columns.targets),
        rough_length=None if live else _rough_length(file, head),
    )


def _rough_length(file: BufferedReader, head: Head) -> int:
    """As if the rest of the file were like its head."""
    head_chars = sum(len(line.text) + 1 for line in head.body)
    return len(head.rows) * os.fstat(file.fileno()).st_size // head_chars
