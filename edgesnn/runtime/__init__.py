"""Inference and TESS on a stream, in memory that is allocated once. It needs only NumPy."""

from edgesnn.runtime.heads import UNSURE, Decision, Decisions
from edgesnn.runtime.runtime import Runtime, load
