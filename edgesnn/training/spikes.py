"""How a neuron's excess over its threshold becomes a spike, and what stands for its derivative."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from edgesnn.errors import check_choice
from edgesnn.model.network import SURROGATE_HEIGHT as HEIGHT
from edgesnn.training.dynamics import triangle

# The bumps have one height and one area, so that they differ in shape alone and one learning rate
# suits all. They may overwrite their argument.
SURROGATES: dict[str, Callable[[Tensor], Tensor]] = {
    "triangle": triangle,
    "sigmoid": lambda excess: excess.mul_(2).tanh_().square_().sub_(1).mul_(-HEIGHT),
    "fast-sigmoid": lambda excess: excess.abs_().mul_(2).add_(1).pow_(-2).mul_(HEIGHT),
    "arctangent": lambda excess: excess.mul_(math.pi).square_().add_(1).pow_(-1).mul_(HEIGHT),
}


@dataclass(frozen=True)
class Spike:
    """A hard step, with a surrogate for its derivative. The triangle is TESS's Ψ.

    With a `compression` c it is the soft spike sigmoid(c * excess), with its true derivative.
    """

    surrogate: str = "triangle"
    compression: float | None = None

    def __post_init__(self) -> None:
        check_choice("surrogate", self.surrogate, tuple(SURROGATES))

    def slopes(self, potentials: Tensor, threshold: Tensor) -> Tensor:
        """The surrogate derivative of a hard spike."""
        return SURROGATES[self.surrogate](potentials - threshold)
