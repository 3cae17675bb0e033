"""Pretraining in PyTorch. Needs the `train` extra."""

from edgesnn.training.assembly import assemble
from edgesnn.training.checkpoint import load_checkpoint, save_checkpoint
from edgesnn.training.dataset import Dataset, prepare
from edgesnn.training.layers import LIF, LIFState, SpikingNetwork
from edgesnn.training.pretraining import Recipe, tess_loss
from edgesnn.training.workflow import Trained, check, train

__all__ = [
    "LIF",
    "Dataset",
    "LIFState",
    "Recipe",
    "SpikingNetwork",
    "Trained",
    "assemble",
    "check",
    "load_checkpoint",
    "prepare",
    "save_checkpoint",
    "tess_loss",
    "train",
]
