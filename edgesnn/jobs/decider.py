"""What a stream is played through: a runtime in this process, or a board that stands in for one."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from edgesnn.runtime import Runtime

if TYPE_CHECKING:  # so that a job on files does not load the serial link
    from edgesnn.link.board import RemoteRuntime

Decider: TypeAlias = "Runtime | RemoteRuntime"


def read_buffer(runtime: Decider, name: str) -> np.ndarray:
    """One tensor of the learned state."""
    return runtime.arena[name] if isinstance(runtime, Runtime) else runtime.pull_buffer(name)
