"""The progress file, from which an interrupted run resumes."""

from __future__ import annotations

import hashlib
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from edgesnn.errors import EdgeSNNError
from edgesnn.training import processes
from edgesnn.training.checkpoint import read_archive, write_archive
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.recipes.recipe import Recipe

if TYPE_CHECKING:
    from edgesnn.training.loop.run import Run

KIND, VERSION = "progress file", 1


@dataclass(frozen=True)
class Resumable:
    """Where a run is saved as it goes. If the file exists, the run starts from it."""

    path: Path
    every_s: float = 30.0


class ProgressFile:
    def __init__(self, resumable: Resumable, run: Run, dataset: Dataset, recipe: Recipe) -> None:
        self._path, self._every_s, self._run = resumable.path, resumable.every_s, run
        # Stored files hold this hash, so the recipe's `repr` is part of the format.
        digest = hashlib.sha256(repr(replace(recipe, device=None)).encode())
        for array in (dataset.frames, dataset.labels, dataset.starts):
            digest.update(array[: dataset.recorded].data)  # the copies follow from the seed
        self._fingerprint, self._saved_at = digest.hexdigest(), time.monotonic()
        self._exists = self._restore()

    def save_if_due(self) -> None:
        """Call after each step. All processes save together, as soon as one of them is due."""
        due = time.monotonic() - self._saved_at >= self._every_s
        due |= self._exists and len(self._run.losses) == self._run.steps
        if processes.all_mean(torch.tensor(float(due))):
            content = {"fingerprint": self._fingerprint, "run": self._run.state_dict()}
            if processes.local_rank() == 0:
                write_archive(self._path, KIND, VERSION, content)
            self._exists, self._saved_at = True, time.monotonic()

    def _restore(self) -> bool:
        if self._path.exists():
            with read_archive(self._path, KIND, VERSION) as saved:
                if same_run := saved["fingerprint"] == self._fingerprint:
                    self._run.load_state_dict(saved["run"])
            if not same_run:
                raise EdgeSNNError(
                    f"{self._path} is from a run with other data or options. Repeat that run's "
                    "command, or delete the file to start again."
                )
        steps = processes.all_gather(torch.tensor([len(self._run.losses)]))
        if steps.min() != steps.max():
            raise EdgeSNNError(f"The machines' copies of {self._path} differ. Copy one to all.")
        return bool(steps[0])
