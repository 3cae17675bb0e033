"""The plan's buffers as one C structure."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from edgesnn.budget import Buffer, firmware, plan
from edgesnn.export.c_text import c_type
from edgesnn.model import Model


class CArena:
    def __init__(self, model: Model) -> None:
        # The core keeps its counters, which are the plan's records, in variables of its own.
        buffers = [b for b in plan(model).buffers if b.nbytes and not np.dtype(b.dtype).names]
        self._buffers = {buffer.name: buffer for buffer in buffers}
        self._front_end_floats = firmware.front_end_scratch(model) // 4

    def __getitem__(self, name: str) -> str | None:
        """A pointer to the buffer, or None if it is empty."""
        if (buffer := self._buffers.get(name)) is None:
            return None
        return ("arena.scratch.network." if firmware.is_scratch(buffer) else "arena.") + _member(
            name
        )

    @property
    def saved(self) -> list[Buffer]:
        return [buffer for buffer in self._buffers.values() if buffer.saved]

    @property
    def definition(self) -> str:
        buffers = self._buffers.values()
        kept = _members((each for each in buffers if not firmware.is_scratch(each)), depth=1)
        scratch = _members(filter(firmware.is_scratch, buffers), depth=3)
        return (
            f"static struct {{\n{kept}"
            "    union { /* the front end runs only between the network's blocks */\n"
            f"        float front_end[{self._front_end_floats}];\n"
            f"        struct {{\n{scratch}"
            "        } network;\n"
            "    } scratch;\n"
            "} arena;\n"
        )


def _member(name: str) -> str:
    return name.replace(".", "_")


def _members(buffers: Iterable[Buffer], depth: int) -> str:
    """The widest types come first, so that none needs padding."""
    return "".join(
        f"{'    ' * depth}{c_type(each.dtype)} {_member(each.name)}[{math.prod(each.shape)}];\n"
        for each in sorted(buffers, key=lambda buffer: -np.dtype(buffer.dtype).itemsize)
    )
