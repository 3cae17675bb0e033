"""Decisions as CSV."""

from __future__ import annotations

import csv
import re
from typing import TextIO

import numpy as np

from edgesnn.jobs.decider import Decider
from edgesnn.runtime import Decisions
from edgesnn.runtime.decisions import UNSURE_NAME

_FORMULA = re.compile(r"\s*([=@]|[+-].*[(|!])", re.DOTALL)


class PredictionWriter:
    """`sample,time_s,label,confidence`; or, in a regression, a column for each target."""

    def __init__(self, file: TextIO, runtime: Decider) -> None:
        self._file, self._rows = file, csv.writer(file, lineterminator="\n")
        self._rate = runtime.model.signal.samples_per_unit
        regression = runtime.model.outputs.regression
        answers = map(_as_text, runtime.names) if regression else ("label", "confidence")
        self._rows.writerow(["sample", "time_s", *answers])
        file.flush()

    def __call__(self, decisions: Decisions) -> None:
        if not len(decisions):
            return
        if decisions.values is not None:
            answers = [map("{:.6g}".format, column) for column in decisions.values.T.tolist()]
        else:
            assert decisions.label is not None and decisions.confidence is not None
            names = [*map(_as_text, decisions.names), UNSURE_NAME]
            answers = [
                map(names.__getitem__, decisions.label.tolist()),
                map("{:.3f}".format, decisions.confidence.tolist()),
            ]
        times = np.round(decisions.sample / self._rate, 6).tolist()
        self._rows.writerows(zip(decisions.sample.tolist(), times, *answers, strict=True))
        self._file.flush()  # whoever reads a live stream's decisions is waiting for them


def _as_text(name: str) -> str:
    """So that a spreadsheet does not run it."""
    return f"'{name}" if _FORMULA.match(name) else name
