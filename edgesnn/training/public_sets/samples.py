"""A labelled set of pictures or event clips, in memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class Samples:
    x: np.ndarray  # pictures [n, rows, columns(, colours)], or counts [n, steps, 2, rows, columns]
    y: np.ndarray  # [n] int64
    class_names: tuple[str, ...]

    def __post_init__(self) -> None:
        if not len(self.x) or self.y.shape != self.x.shape[:1]:
            raise ValueError(f"a split has {len(self.x)} samples and {self.y.size} labels")
        if not 0 <= self.y.min() <= self.y.max() < len(self.class_names):
            raise ValueError(f"a label lies outside the {len(self.class_names)} classes")

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, chosen: slice | np.ndarray) -> Samples:
        return Samples(self.x[chosen], self.y[chosen], self.class_names)


class Splits(NamedTuple):
    train: Samples
    test: Samples

    @classmethod
    def of(cls, samples: Samples, is_test: np.ndarray) -> Splits:
        return cls(samples[~is_test], samples[is_test])
