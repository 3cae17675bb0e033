"""Decisions as CSV."""

from __future__ import annotations

import functools
import re
from typing import TextIO

import numpy as np

from edgesnn.jobs import csv_columns
from edgesnn.jobs.decider import Decider
from edgesnn.runtime import Decisions
from edgesnn.runtime.decisions import UNSURE_NAME

_FORMULA = re.compile(r"\s*([=@]|[+-].*[(|!])", re.DOTALL)


class PredictionWriter:
    """`sample,time_s,label,confidence`; or, in a regression, a column for each target."""

    def __init__(self, file: TextIO, runtime: Decider) -> None:
        self._file, self._rate = file, runtime.model.signal.samples_per_unit
        regression = runtime.model.outputs.regression
        answers = map(_cell, runtime.names) if regression else ("label", "confidence")
        self._write(",".join(["sample", "time_s", *answers]) + "\n")

    def __call__(self, decisions: Decisions) -> None:
        if not len(decisions):
            return
        columns = csv_columns.whole(decisions.sample)
        columns += csv_columns.six_decimals(decisions.sample / self._rate)
        if decisions.values is not None:
            columns += csv_columns.six_digits(decisions.values)
        else:
            assert decisions.label is not None and decisions.confidence is not None
            columns.append(_labels(decisions.names).take(decisions.label, 0))
            columns += csv_columns.shares(decisions.confidence)
        self._write(csv_columns.joined(columns))

    def _write(self, lines: str) -> None:
        self._file.write(lines)
        self._file.flush()  # whoever reads a live stream's decisions is waiting for them


@functools.lru_cache(maxsize=1)
def _labels(names: tuple[str, ...]) -> np.ndarray:
    return csv_columns.names([f"{_cell(name)}," for name in (*names, UNSURE_NAME)])


def _cell(name: str) -> str:
    """So that a spreadsheet neither runs it nor splits it."""
    text = f"'{name}" if _FORMULA.match(name) else name
    return '"{}"'.format(text.replace('"', '""')) if set(text) & set(',"\r\n') else text
