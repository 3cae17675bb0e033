"""What a runtime answers with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

UNSURE, UNSURE_NAME = -1, "unsure"


class Decision(NamedTuple):
    sample: int
    label: str | None
    confidence: float | None
    values: tuple[float, ...]


@dataclass(eq=False, slots=True)
class Decisions:
    """Decisions in order, as arrays. Iterating gives one `Decision` at a time.

    Each head fills in the arrays that it has.
    """

    sample: np.ndarray  # [n]: the last sample that each saw, counted from the stream's start
    names: tuple[str, ...]  # of the classes or targets
    label: np.ndarray | None = None  # [n] class index, or UNSURE
    confidence: np.ndarray | None = None  # [n]: the chance that the best class is right
    margin: np.ndarray | None = None  # [n]: the best class's lead in evidence, in nats
    values: np.ndarray | None = None  # [n, targets]

    def __len__(self) -> int:
        return len(self.sample)

    def __iter__(self) -> Iterator[Decision]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Decision:
        return Decision(
            int(self.sample[index]),
            None if self.label is None else (*self.names, UNSURE_NAME)[self.label[index]],
            None if self.confidence is None else float(self.confidence[index]),
            () if self.values is None else tuple(self.values[index].tolist()),
        )

    def mark_unsure(self, below: float) -> Decisions:
        if below and self.label is not None and self.confidence is not None:
            self.label[self.confidence < below] = UNSURE
        return self

    @staticmethod
    def join(parts: Sequence[Decisions]) -> Decisions:
        """Consecutive decisions of one runtime, as one."""
        if len(parts) == 1:
            return parts[0]
        arrays = {
            field.name: np.concatenate([getattr(part, field.name) for part in parts])
            for field in fields(Decisions)
            if isinstance(getattr(parts[0], field.name), np.ndarray)
        }
        return Decisions(names=parts[-1].names, **arrays)
