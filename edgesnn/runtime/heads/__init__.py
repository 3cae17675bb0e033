"""A head is what a model is for. To add one, write a `Head` and list it here."""

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Model, Outputs
from edgesnn.runtime.heads.classify import Classify
from edgesnn.runtime.heads.decisions import UNSURE, UNSURE_NAME, Decision, Decisions
from edgesnn.runtime.heads.head import Head
from edgesnn.runtime.heads.regress import Regress
from edgesnn.runtime.learning.losses import Loss

HEADS: dict[str, type[Head]] = {"classify": Classify, "regress": Regress}


def head_for(model: Model) -> Head:
    return _head_type(model.outputs)(model)


def loss_for(outputs: Outputs) -> Loss:
    """For training, which has no model yet."""
    return _head_type(outputs).loss_type(outputs)


def _head_type(outputs: Outputs) -> type[Head]:
    if outputs.task not in HEADS:
        raise EdgeSNNError(f"This edgesnn does not know the task {outputs.task!r}. Upgrade it.")
    return HEADS[outputs.task]
