"""Everything in training and export that depends on a model's loss."""

from edgesnn.model import Outputs
from edgesnn.runtime import heads
from edgesnn.training.losses.base import Loss, Outcome
from edgesnn.training.losses.cross_entropy import CrossEntropy
from edgesnn.training.losses.squared_error import SquaredError


def loss_for(outputs: Outputs) -> Loss:
    """The one that extends the runtime's loss for these outputs."""
    base = type(heads.loss_for(outputs))
    return next(each for each in (CrossEntropy, SquaredError) if issubclass(each, base))(outputs)
