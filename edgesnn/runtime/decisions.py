"""What a runtime answers with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

UNSURE, UNSURE_NAME = -1, "unsure"


class Decision(NamedTuple):
    sample: int
    label: str | None  # None in a regression
    confidence: float | None
    values: tuple[float, ...]  # a regression's targets


@dataclass(eq=False, slots=True)
class Decisions:
    """Decisions in order, as arrays. Iterating gives one `Decision` at a time."""

    sample: np.ndarray  # [n]: the last sample that each saw, counted from the stream's start
    names: tuple[str, ...]  # of the classes or targets
    label: np.ndarray | None = None  # [n] class index, or UNSURE
    confidence: np.ndarray | None = None  # [n]: the chance that the best class is right
    margin: np.ndarray | None = None  # [n]: the best class's lead in evidence, in nats
    values: np.ndarray | None = None  # [n, targets], in a regression

    def __len__(self) -> int:
        return len(self.sample)

    def __iter__(self) -> Iterator[Decision]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Decision:
        sample = int(self.sample[index])
        if self.values is not None:
            return Decision(sample, None, None, tuple(self.values[index].tolist()))
        assert self.label is not None and self.confidence is not None
        name = (*self.names, UNSURE_NAME)[self.label[index]]
        return Decision(sample, name, float(self.confidence[index]), ())

    @staticmethod
    def join(parts: Sequence[Decisions]) -> Decisions:
        """Consecutive decisions of one runtime, as one."""
        if len(parts) == 1:
            return parts[0]
        columns = {
            column: np.concatenate([getattr(part, column) for part in parts])
            for column in ("sample", "label", "confidence", "margin", "values")
            if getattr(parts[0], column) is not None
        }
        return Decisions(names=parts[-1].names, **columns)
