"""Everything in training and export that depends on a model's loss."""

from edgesnn.model import Outputs
from edgesnn.runtime import heads
from edgesnn.training.losses.cross_entropy import CrossEntropy
from edgesnn.training.losses.protocol import Loss, Outcome
from edgesnn.training.losses.squared_error import SquaredError

__all__ = ["CrossEntropy", "Loss", "Outcome", "SquaredError", "loss_for"]
_BY_NAME: dict[str, Loss] = {"CrossEntropy": CrossEntropy(), "SquaredError": SquaredError()}


def loss_for(outputs: Outputs) -> Loss:
    return _BY_NAME[type(heads.loss_for(outputs)).__name__]
