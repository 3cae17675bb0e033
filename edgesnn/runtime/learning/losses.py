"""What a network learns from: the form of its labels, and the loss on them. Each head has one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Outputs


class Loss(ABC):
    softmax: bool  # TESS's f, or else it is the identity
    no_label: np.ndarray
    groups: int  # of examples in the replay buffer
    targets: int  # real values in a label
    noun: str  # for an output, in messages
    option: str  # of the command line, which gives labels

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs

    @abstractmethod
    def as_labels(self, y: np.ndarray, count: int, names: Sequence[str]) -> np.ndarray:
        """A caller's labels for `count` samples, checked and in the form that is learned from."""

    def group_names(self, names: Sequence[str]) -> Sequence[str]:
        return ("all",) if self.targets else names

    def require_classes(self, purpose: str) -> None:
        if self.targets:
            raise EdgeSNNError(
                f"{purpose} needs classes, but this model is a regression. `edgesnn adapt` "
                "teaches it."
            )


class CrossEntropy(Loss):
    """A label is a class index, or -1 for none. Each class has its own group of examples."""

    softmax, targets, noun, option = True, 0, "class", "--labels"

    def __init__(self, outputs: Outputs) -> None:
        super().__init__(outputs)
        self.no_label, self.groups = np.array(-1, np.int32), outputs.capacity

    def as_labels(self, y: np.ndarray, count: int, names: Sequence[str]) -> np.ndarray:
        """[count] int32. One class may stand for all samples."""
        if y.shape not in ((), (count,)) or (y.size and y.dtype.kind not in "iu"):
            raise EdgeSNNError(
                f"Labels are a class index for each of the {count} samples, "
                f"not {y.dtype} {list(y.shape)}."
            )
        if y.size and not -1 <= y.min() <= y.max() < len(names):
            unknown = y.max() if y.max() >= len(names) else y.min()
            raise EdgeSNNError(
                f"Unknown label {unknown}: classes are 0 to {len(names) - 1}, or -1."
            )
        return np.full(count, y, np.int32)


class SquaredError(Loss):
    """A label is a row of targets, with NaN for none. All examples are in one group."""

    softmax, groups, noun, option = False, 1, "target", "--target-columns"

    def __init__(self, outputs: Outputs) -> None:
        super().__init__(outputs)
        self.targets = len(outputs.names)
        self.no_label = np.full(self.targets, np.nan, np.float32)

    def as_labels(self, y: np.ndarray, count: int, names: Sequence[str]) -> np.ndarray:
        """[count, targets] float32, standardised."""
        shape = (count, self.targets)
        if y.ndim == 1 and 1 in shape and y.size == count * self.targets:
            y = y.reshape(shape)
        if y.shape != shape or y.dtype.kind not in "iuf":
            raise EdgeSNNError(f"Targets are numbers shaped {list(shape)}, not {list(y.shape)}.")
        with np.errstate(over="ignore"):
            standard = np.ascontiguousarray(
                (y - self.outputs.mean) / self.outputs.spread, np.float32
            )
        return np.where(np.isfinite(standard), standard, np.float32("nan"))
