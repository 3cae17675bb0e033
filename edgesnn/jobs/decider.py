"""What a stream is played through: a runtime in this process, or a board that stands in for one."""

from edgesnn.link.board import Board
from edgesnn.runtime import Runtime

Decider = Runtime | Board
