"""Decisions as CSV."""

from __future__ import annotations

import csv
import functools
import io
import re
from typing import TextIO

import numpy as np

from edgesnn.jobs.decider import Decider
from edgesnn.runtime.heads import UNSURE_NAME, Decisions

_FORMULA = re.compile(r"\s*([=@]|[+-].*[(|!])", re.DOTALL)


class PredictionWriter:
    """The sample, its time, and then the head's columns."""

    def __init__(self, file: TextIO, runtime: Decider) -> None:
        self._file, self._head = file, runtime.head
        self._rate = runtime.model.signal.samples_per_unit
        self._write(
            [",".join(["sample", "time_s", *map(_cell, self._head.columns(runtime.names))])]
        )

    def __call__(self, decisions: Decisions) -> None:
        if len(decisions):
            samples = map(str, decisions.sample.tolist())
            times = map(_decimal, np.round(decisions.sample / self._rate, 6).tolist())
            cells = self._head.cells(decisions, list(map(_cell, (*decisions.names, UNSURE_NAME))))
            self._write(list(map(",".join, zip(samples, times, *cells, strict=True))))

    def _write(self, lines: list[str]) -> None:
        self._file.write("\n".join(lines) + "\n")
        self._file.flush()  # whoever reads a live stream's decisions is waiting for them


def _decimal(time: float) -> str:
    return repr(time) if time >= 1e-4 else np.format_float_positional(time, trim="0")


@functools.cache
def _cell(name: str) -> str:
    """Quoted once for all rows, and so that a spreadsheet does not run it as a formula."""
    csv.writer(line := io.StringIO()).writerow([f"'{name}" if _FORMULA.match(name) else name])
    return line.getvalue().removesuffix("\r\n")
