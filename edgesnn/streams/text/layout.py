"""Detects a table's delimiter, header, decimal mark and blank lines from its first lines."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from edgesnn.streams.errors import ReadError
from edgesnn.streams.limits import samples_per_chunk
from edgesnn.streams.text.headings import is_time_heading
from edgesnn.streams.text.lines import Line, count_numbers, find_delimiter, is_data, parse_number

HEAD_CHARS = 2**17  # parsed, these take some twenty times their size
HEAD_LINES = 4096
MIN_HEAD_LINES = 4  # however wide the table is
LIVE_LINES = 32  # the most lines with numbers that are awaited from a pipe
SAMPLED_ROWS = 200  # about this many rows, spread over the first lines, decide what a column holds
GAPS = frozenset({"", "-", "?", "na", "n/a", "#n/a", "null", "none"})
MIN_RECORDING_ROWS = 4  # rows; closer blank lines are double spacing
GROUPED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


@dataclass
class Layout:
    delimiter: str
    header: list[str] | None
    width: int
    numeric: list[int]  # the columns that hold numbers
    body: list[Line] = field(default_factory=list)  # the lines from the first sample on
    rows: list[list[str]] = field(default_factory=list)  # the body's data, padded to `width`
    blank: list[bool] = field(default_factory=list)  # for each line of the body

    def extend(self, lines: list[Line]) -> None:
        self.add(lines, [line.cells(self.delimiter) for line in lines])

    def add(self, lines: list[Line], cells: list[list[str]]) -> None:
        self.body += lines
        self.blank += [not row for row in cells]
        for row in cells:
            if is_data(row) and row != self.header:
                row += [""] * (self.width - len(row))
                self.rows.append(row)

    def column(self, position: int) -> list[str]:
        return [row[position] for row in self.rows]

    def uses_decimal_comma(self, columns: list[int]) -> bool:
        """Whether a comma in these columns is a decimal mark. The ambiguous 1,234 is an error."""
        cells = [row[column] for row in self.rows for column in columns]
        commas = [cell for cell in cells if "," in cell and parse_number(cell) is not None]
        point = next(
            (cell for cell in cells if "." in cell and parse_number(cell) is not None), None
        )
        if commas and point:
            raise ReadError(
                f"has numbers such as both {commas[0]} and {point}. "
                "Save it with one decimal mark and no thousands separator."
            )
        if commas and self.delimiter != ";" and all(map(GROUPED_THOUSANDS.fullmatch, commas)):
            raise ReadError(
                f"the comma in {commas[0]} may mark decimals or thousands. "
                "Save it with decimal points and no thousands separator."
            )
        return bool(commas) or (self.delimiter == ";" and not point)

    def blank_line_spacing(self) -> int | None:
        """The number of rows between blank lines, if it is regular, as in a capture of gestures."""
        runs = [(blank, len(list(group))) for blank, group in groupby(self.blank)]
        closed = [length for blank, length in runs[:-1] if not blank]
        if len(closed) < 2:
            return None
        usual = sorted(closed)[(len(closed) - 1) // 2]
        regular = sum(abs(length - usual) <= 0.1 * usual for length in closed)
        last_run_too_long = not runs[-1][0] and runs[-1][1] > 1.1 * usual
        is_regular = usual >= MIN_RECORDING_ROWS and 3 * regular >= 2 * len(closed)
        return usual if is_regular and not last_run_too_long else None


def detect_layout(batches: Iterator[list[Line]], live: bool) -> Layout:
    """Reads the first lines. From a `live` source, it reads only until samples arrive."""
    lines: list[Line] = []
    for batch in batches:
        lines += batch
        if _is_long_enough(lines) or (live and _has_samples(lines[-2 * LIVE_LINES :])):
            break
    delimiter = find_delimiter(lines)
    cells = [line.cells(delimiter) for line in lines]
    samples_per_chunk(max(map(len, cells), default=0) or 1)
    numeric = _numeric_columns([row for row in cells if is_data(row)])
    first = next((i for i, row in enumerate(cells) if _is_first_sample(row, numeric)), None)
    if first is None:
        raise ReadError("holds no rows of numbers. Give one sample a line, one channel a column.")
    # np.savetxt writes its header as a comment.
    preamble = [
        line._replace(text=line.text.lstrip("#")).cells(delimiter) for line in lines[:first]
    ]
    for index, row in enumerate(preamble):
        if not is_data(cells[index]) and len(row) != len(cells[first]):
            row.clear()
    header_at = _find_header(preamble, numeric)
    header = None
    if header_at is not None:
        header = preamble[header_at]
        # Lines of units may follow the header. A damaged first sample is not skipped with them.
        first = next((i for i in range(header_at + 1, first) if _is_sample(cells[i])), first)
    widths = [len(row) for row in cells[first:] if is_data(row)]
    width = len(header) if header else max(_most_common(widths), numeric[-1] + 1)
    if not header and delimiter != " ":  # one garbled row must not widen the table
        separators = (line.text.count(delimiter) for line in lines[first:] if line.text.strip())
        width = min(width, max(_most_common(widths), _most_common(separators) + 1))
    layout = Layout(
        delimiter, header, width, [position for position in numeric if position < width]
    )
    layout.add(lines[first:], cells[first:])
    return layout


def _most_common(numbers: Iterable[int]) -> int:
    return Counter(numbers).most_common(1)[0][0]


def _is_sample(cells: list[str]) -> bool:
    return is_data(cells) and count_numbers(cells) > 0


def _is_long_enough(lines: list[Line]) -> bool:
    chars = sum(len(line.text) for line in lines)
    return len(lines) >= HEAD_LINES or (chars >= HEAD_CHARS and len(lines) >= MIN_HEAD_LINES)


def _has_samples(lines: list[Line]) -> bool:
    delimiter = find_delimiter(lines)
    rows = filter(_is_sample, (line.cells(delimiter) for line in lines))
    shares = [count_numbers(row) / len(row) for row in rows]
    return len(shares) >= LIVE_LINES or sum(share >= 0.5 for share in shares) >= 2


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    """The columns with at least as many numbers as words, in the rows that have any number."""
    votes: dict[int, int] = {}
    for row in filter(count_numbers, rows[:: len(rows) // SAMPLED_ROWS + 1]):
        for position, cell in enumerate(row):
            if cell.casefold() not in GAPS:
                votes[position] = votes.get(position, 0) + (-1 if parse_number(cell) is None else 1)
    return sorted(position for position, vote in votes.items() if vote >= 0)


def _is_first_sample(row: list[str], numeric: list[int]) -> bool:
    """Whether a row is a sample, not a title, a header or a line such as "rate,100"."""
    cells = [row[position] for position in numeric if position < len(row)]
    filled = [cell for cell in cells if cell.casefold() not in GAPS]
    is_pandas_header = len(row) > 2 and row == ["", *map(str, range(len(row) - 1))]
    return (
        is_data(row)
        and not is_pandas_header
        and 2 * len(cells) > len(numeric)
        and 0 < count_numbers(filled) == len(filled)
    )


def _find_header(preamble: list[list[str]], numeric: list[int]) -> int | None:
    """The line above the samples that names the most columns."""

    def score(index: int) -> tuple[int, bool, int]:
        return len(set(preamble[index]) - {""}), any(map(is_time_heading, preamble[index])), index

    candidates = [
        index
        for index, row in enumerate(preamble)
        if row
        and 2 * sum(map(bool, row)) >= len(numeric)
        and (len(row) > 1 or len(numeric) == 1)
        and (2 * count_numbers(row) < len(row) or not row[0])
    ]
    return max(candidates, key=score, default=None)


def number_recordings(
    batches: Iterable[list[Line]], delimiter: str, spacing: int
) -> Iterator[tuple[int, list[Line]]]:
    """Splits the batches at blank lines, and gives each part the number of its recording.

    A blank line is ignored if the rows on both sides of it together make just one recording.
    """
    recording = rows = 0
    early = 0  # the rows before a blank line that came too soon, until it is decided
    lines: list[Line] = []
    for batch in batches:
        for line in batch:
            if line.cells(delimiter):
                lines.append(line)
                rows += 1
                if early and rows > 1.1 * spacing:  # it did end a short recording
                    recording, rows, early = recording + 1, rows - early, 0
                continue
            yield recording, lines
            lines, early = [], rows if rows < 0.9 * spacing else 0
            if not early:
                recording, rows = recording + 1, 0
        if not early:
            yield recording, lines
            lines = []
    yield recording, lines
