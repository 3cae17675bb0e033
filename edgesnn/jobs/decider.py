"""What a stream is played through: a runtime in this process, or a board that stands in for one."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:  # so that a job on files does not load the serial link
    from edgesnn.link.board import RemoteRuntime
    from edgesnn.runtime import Runtime

Decider: TypeAlias = "Runtime | RemoteRuntime"
