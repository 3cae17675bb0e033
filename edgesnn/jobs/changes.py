"""What a run has changed in the learned state, beyond the weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.jobs.decider import Decider, read_buffer
from edgesnn.runtime.learning.lessons import named_findings
from edgesnn.runtime.learning.templates import CURRENT, TRACKED


class Changes:
    """Make it before the run."""

    def __init__(self, runtime: Decider) -> None:
        self._runtime = runtime
        self._names = ["offset", *["templates", "lesson.findings"] * bool(runtime.model.matching)]
        self._before = self._read()

    def _read(self) -> list[np.ndarray]:
        return [read_buffer(self._runtime, name).copy() for name in self._names]

    def summary(self) -> dict[str, Any]:
        names, after = self._runtime.names, self._read()
        drift = float(np.sqrt(np.mean(np.square(after[0] - self._before[0]))))
        findings, tracked, is_refused = named_findings((), names), [], False
        if self._runtime.model.matching:
            moved = (after[1] != self._before[1]).any((2, 3))  # [classes, versions]
            is_tracked = moved[:, TRACKED] & after[1][:, TRACKED].any((1, 2))
            tracked = [names[index] for index in np.flatnonzero(is_tracked)]
            findings = named_findings(after[2] - self._before[2], names)
            is_refused = bool(findings["refused"]) and not moved[:, CURRENT].any()
        return {"drift": drift, "tracked": tracked, "findings": findings, "refused": is_refused}
