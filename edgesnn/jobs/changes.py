"""What a run has changed in the learned state, beyond the weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.jobs.decider import Decider, read_buffer
from edgesnn.runtime.learning.lessons import named_findings
from edgesnn.runtime.learning.templates import CURRENT, TRACKED, are_used


class Changes:
    """Make it before the run."""

    def __init__(self, runtime: Decider) -> None:
        self._runtime = runtime
        self._buffers = ["offset"]
        if runtime.model.matching:
            self._buffers += ["templates", "lesson.findings"]
        self._before = self._read()

    def _read(self) -> dict[str, np.ndarray]:
        return {name: read_buffer(self._runtime, name).copy() for name in self._buffers}

    def summary(self) -> dict[str, Any]:
        names, before, after = self._runtime.names, self._before, self._read()
        drift = float(np.sqrt(np.mean(np.square(after["offset"] - before["offset"]))))
        findings, tracked, refused = named_findings((), names), [], []
        uses_prototypes = None
        if self._runtime.model.matching:
            moved = (after["templates"] != before["templates"]).any((2, 3))  # [classes, versions]
            is_new = moved & after["templates"].any((2, 3))  # and not merely forgotten
            tracked = [names[index] for index in np.flatnonzero(is_new[:, TRACKED])]
            findings = named_findings(after["lesson.findings"] - before["lesson.findings"], names)
            if findings["refused"]:
                refused = [name for at, name in enumerate(names) if not is_new[at, CURRENT]]
            uses_prototypes = are_used(*(read_buffer(self._runtime, x) for x in ("filled", "seen")))
        return {
            "drift": drift,
            "tracked": tracked,
            "findings": findings,
            "refused": refused,  # the classes of which a run with a refusal has kept nothing
            "uses_prototypes": uses_prototypes,
        }
