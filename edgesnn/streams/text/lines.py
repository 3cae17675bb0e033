"""Splits text into lines, cells and values, for sample tables and label tables."""

from __future__ import annotations

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edgesnn.streams.errors import ReadError
from edgesnn.streams.limits import MAX_LINE_CHARS

READ_BYTES = 32_768
DELIMITERS = "\t;,| "  # a tie goes to the earlier: "0,1;0,2" holds two numbers either way
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
SPACED_THOUSANDS = re.compile(r"[-−]?\d{1,3}(\s\d{3})+([.,]\d+)?")
NO_LABEL = frozenset({"", "-1", "nan", "na", "n/a", "#n/a"})


class Line(NamedTuple):
    number: int
    text: str
    complete: bool = True  # only a file's last line can lack its line break

    def cells(self, delimiter: str) -> list[str]:
        """The line's cells, unpadded. A line is parsed alone, so a stray quote affects no other."""
        text = self.text.strip() if delimiter == " " else self.text
        if delimiter != " " and '"' not in text:
            cells = text.split(delimiter)
        else:
            try:
                cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise self.error(f"is not a row of a table ({error}).") from None
        cells = list(map(str.strip, cells))
        while cells and not cells[-1].strip(",;"):  # spreadsheets pad rows with separators
            cells.pop()
        return cells

    def error(self, message: str) -> ReadError:
        return ReadError(f"line {self.number} {message}")


def read_line_batches(file: io.BufferedReader, errors: str = "strict") -> Iterator[list[Line]]:
    """A file's lines, in batches of those that have arrived, so that a pipe adds no delay."""
    utf8 = codecs.getincrementaldecoder("utf-8-sig")(errors)
    decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
    count, rest, more = 0, "", True
    while more:
        data = file.read1(READ_BYTES)
        more = bool(data)
        try:
            texts = (rest + decoder.decode(data, final=not more)).split("\n")
        except UnicodeDecodeError:
            raise ReadError("is not UTF-8 text. Save it as CSV UTF-8.") from None
        if len(texts[0]) > MAX_LINE_CHARS:
            raise ReadError(
                f"line {count + 1} is over {MAX_LINE_CHARS} characters long. Put one row on a line."
            )
        rest = texts.pop()
        yield [Line(number, text) for number, text in enumerate(texts, count + 1)]
        count += len(texts)
    if rest:
        yield [Line(count + 1, rest, complete=False)]


def find_delimiter(lines: Sequence[Line]) -> str:
    """The delimiter that yields the most numeric cells in the last of these lines."""
    sample = [line for line in lines if line.text.strip()][-20:]

    def score(delimiter: str) -> tuple[int, bool]:
        rows = [line.cells(delimiter) for line in sample]
        if delimiter == " " and any(re.search(r"[\t;|]|,.*,", line.text) for line in sample[-2:]):
            return 0, False  # those spaces are padding, or lie inside a label
        return sum(map(count_numbers, rows)), any(len(row) > 1 for row in rows)

    return max(DELIMITERS, key=score)


def is_data(cells: list[str]) -> bool:
    """False for a blank line or a comment. A spreadsheet's #N/A or #DIV/0! is neither."""
    return bool(cells) and (cells[0][:1] != "#" or bool(SPREADSHEET_ERROR.fullmatch(cells[0])))


def parse_number(cell: str) -> float | None:
    """The number in a cell, with either decimal mark.

    >>> parse_number("2,5"), parse_number("-1e3"), parse_number("walk")
    (2.5, -1000.0, None)
    """
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return parse_number("".join(cell.split())) if SPACED_THOUSANDS.fullmatch(cell) else None


def count_numbers(cells: Sequence[str]) -> int:
    return sum(parse_number(cell) is not None for cell in cells)


def parse_label(cell: str) -> str | None:
    """The class that a cell names. Tools write the class 3 as "3.0" in a column that has gaps."""
    label = re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", cell))
    return None if label.casefold() in NO_LABEL else label
