"""Pretraining in PyTorch. Needs the `train` extra.

Names are imported when they are first used, as some of this folder's modules need no PyTorch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgesnn.training.assembly import assemble
    from edgesnn.training.checkpoint import load_checkpoint, save_checkpoint
    from edgesnn.training.dataset import Dataset
    from edgesnn.training.layers import LIF, LIFState
    from edgesnn.training.network import SpikingNetwork
    from edgesnn.training.objective import tess_loss
    from edgesnn.training.preparation import prepare
    from edgesnn.training.progress import Resumable
    from edgesnn.training.recipe import Recipe
    from edgesnn.training.spikes import Spike
    from edgesnn.training.workflow import Trained, check, train

__all__ = [
    "LIF",
    "Dataset",
    "LIFState",
    "Recipe",
    "Resumable",
    "Spike",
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
# Those that need no PyTorch come first.
_MODULES = (
    "dataset",
    "preparation",
    "recipe",
    "spikes",
    "layers",
    "network",
    "objective",
    "assembly",
    "checkpoint",
    "progress",
    "workflow",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (importlib.import_module(f"{__name__}.{each}") for each in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
