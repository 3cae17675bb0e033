"""Pretraining in PyTorch. Needs the `train` extra.

Names are imported on first use, so that `data`, `losses` and `tuning` can be used without PyTorch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgesnn.training.checkpoint import load_checkpoint, save_checkpoint
    from edgesnn.training.data.dataset import Dataset
    from edgesnn.training.data.preparation import prepare
    from edgesnn.training.layers.dynamics import Spike
    from edgesnn.training.layers.lif import LIF, LIFState
    from edgesnn.training.layers.network import SpikingNetwork
    from edgesnn.training.loop.progress import Resumable
    from edgesnn.training.recipes.recipe import Recipe
    from edgesnn.training.rules.bptt import tess_loss
    from edgesnn.training.workflow import Trained, assemble, check, train

_MODULES = {
    "data.dataset": ["Dataset"],
    "data.preparation": ["prepare"],
    "recipes.recipe": ["Recipe"],
    "layers.dynamics": ["Spike"],
    "layers.lif": ["LIF", "LIFState"],
    "layers.network": ["SpikingNetwork"],
    "rules.bptt": ["tess_loss"],
    "loop.progress": ["Resumable"],
    "checkpoint": ["load_checkpoint", "save_checkpoint"],
    "workflow": ["Trained", "assemble", "check", "train"],
}
__all__ = [name for names in _MODULES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
