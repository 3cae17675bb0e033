"""The constants with which an example is compared with each class. docs/design.md explains it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgesnn.model.checks import require, require_array

PROJECTION_BITS = 10
# The mean squared distance between a part of an example and that of its person's class mean.
USUAL_DISTANCE = 512
MAX_INPUTS, MAX_PARTS, MAX_DIMENSIONS = 1024, 8, 32  # so that every sum fits in int32


@dataclass(frozen=True, eq=False)
class Matching:
    """An example's int8 values are cut into equal parts in time, and each part is projected:

        embedding = clip(round(part @ projection / 2 ** PROJECTION_BITS), ±127)

    Embeddings vary equally in all directions within one person's class. A prototype is the mean
    embedding of several similar training examples.
    """

    projection: np.ndarray  # [rows * width / parts, dimensions] int16
    prototypes: np.ndarray  # [classes, prototypes, parts, dimensions] int8
    # [classes]: the logarithm of each one's share of the training data, if they were lopsided.
    log_shares: np.ndarray | None = None

    def __post_init__(self) -> None:
        require_array("the embedding's projection", self.projection, None, None, dtype=np.int16)
        inputs, dimensions = self.projection.shape
        require_array("prototypes", self.prototypes, None, None, None, dimensions, dtype=np.int8)
        require_array("log_shares", self.log_shares, len(self.prototypes))
        small = inputs <= MAX_INPUTS and self.parts <= MAX_PARTS and dimensions <= MAX_DIMENSIONS
        require(small and self.prototypes.size, "prototypes are small, and not empty")
        require(np.abs(self.projection, dtype=int).sum(0).max() < 2**23, "embeddings fit in int32")
        shares = np.zeros(1) if self.log_shares is None else self.log_shares
        require(-64 < shares.min() <= shares.max() <= 0, "shares lie between 0 and 1")

    @property
    def parts(self) -> int:
        return self.prototypes.shape[2]

    def embed(self, examples: np.ndarray) -> np.ndarray:
        """[examples, rows, width] in the range of int8, to [examples, parts, dimensions] int8."""
        parts = examples.reshape(-1, len(self.projection))
        sums = np.matmul(parts, self.projection, dtype=np.float64)  # exact
        values = np.floor(sums * 2.0**-PROJECTION_BITS + 0.5).clip(-127, 127)
        return values.astype(np.int8).reshape(len(examples), *self.prototypes.shape[2:])
