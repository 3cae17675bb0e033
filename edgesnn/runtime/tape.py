"""The forward pass of one frame as a flat list of NumPy calls, for the NumPy engine.

Most of a single frame's time would go to Python: to branches, slices and calls, which are the same
for every frame. So `tess.forward` runs once on stand-ins for its arrays, which note each operation
with its operands. An operation that they do not know is an error.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from edgesnn.runtime.tess import forward
from edgesnn.runtime.views import LIVE, Net, Tape


def with_tape(net: Net) -> Net:
    """Only a chain of dense float layers gets one.

    In a convolution or at int8, the arithmetic outweighs Python. A shortcut gathers its sites into
    a copy, which a tape cannot follow.
    """
    gathers = any(len(each.grid.windows) or len(each.grid.shortcut_sites) for each in net.layers)
    if net.frames.dtype.kind != "f" or gathers:
        return net
    tape: Tape = []
    noted = _standing_in(net, tape)
    forward(noted, LIVE, 1, noted.rule.errors[:1])
    return net._replace(tape=tape)


def _standing_in(value: Any, tape: Tape) -> Any:
    if isinstance(value, tuple):
        parts = (_standing_in(part, tape) for part in value)
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    return _StandIn(value, tape) if isinstance(value, np.ndarray) else value


class _StandIn(NDArrayOperatorsMixin):
    """It leaves its array as it is."""

    def __init__(self, array: np.ndarray, tape: Tape) -> None:
        self.array, self.shape, self.dtype, self._tape = array, array.shape, array.dtype, tape

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, at: Any) -> _StandIn:
        part = self.array[at]
        if part.size and not np.may_share_memory(part, self.array):
            raise TypeError("A copy would not follow its array.")
        return _StandIn(part, self._tape)

    def __bool__(self) -> bool:
        raise TypeError("A tape has no branches.")

    def __setitem__(self, at: Any, value: _StandIn) -> None:
        self._tape.append((self[at].array.__setitem__, (..., value.array)))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> _StandIn:
        if method != "__call__" or options.keys() - {"out"}:
            raise TypeError("A tape has only plain calls.")
        return self._note(ufunc, inputs, *options.get("out", ()))

    def dot(self, matrix: _StandIn, out: _StandIn | None = None) -> _StandIn:
        return self._note(np.ndarray.dot, (self, matrix), out)

    def _note(self, function: Any, inputs: Any, out: _StandIn | None = None) -> _StandIn:
        operands = [each.array if isinstance(each, _StandIn) else each for each in inputs]
        out = _StandIn(function(*operands), self._tape) if out is None else out
        self._tape.append((function, (*operands, out.array)))
        return out
