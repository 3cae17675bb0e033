"""Spiking sensor models that keep learning on the device. docs/python.md is the manual."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from edgesnn.errors import EdgeSNNError

if TYPE_CHECKING:
    from edgesnn.runtime import UNSURE, Decision, Decisions, Runtime, load

__all__ = ["UNSURE", "Decision", "Decisions", "EdgeSNNError", "Runtime", "load"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    """Imports NumPy only when it is needed, so that `edgesnn --help` answers at once."""
    if name not in __all__:
        raise AttributeError(f"module 'edgesnn' has no attribute {name!r}")
    from edgesnn import runtime

    return getattr(runtime, name)
