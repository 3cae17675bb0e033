"""Inference and TESS on a stream, in one arena. It needs only NumPy."""

from edgesnn.runtime.decisions import UNSURE, Decision, Decisions
from edgesnn.runtime.loading import load
from edgesnn.runtime.runtime import Runtime

__all__ = ["UNSURE", "Decision", "Decisions", "Runtime", "load"]
