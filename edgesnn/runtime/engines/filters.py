"""Linear filters over a block of frames, for the NumPy engine.

Each gives the state that it starts from, and then the state after each frame. Floats take one
matrix product for the whole block. Integers round at every step, so they take a step at a time.
"""

from __future__ import annotations

import functools

import numpy as np

from edgesnn.runtime.engines.arithmetic import integers
from edgesnn.runtime.engines.jit import Value

_LONGEST_MATRIX = 64  # frames
_NEGLIGIBLE = 1e-10  # smaller weights would make denormal products


def decaying_sums(x: np.ndarray, decay: Value, state: np.ndarray) -> np.ndarray:
    rows = np.concatenate([state[None], x])
    if x.dtype.kind == "f":
        return _decays(len(x), float(decay)).dot(rows)
    for t in range(len(x)):
        rows[t + 1] = integers.saturate_trace(integers.integrate(rows[t], decay, x[t]))
    return rows


def running_means(x: np.ndarray, mean: np.ndarray, age: int, horizon: int) -> np.ndarray:
    rows = np.concatenate([mean[None], x])
    if x.dtype.kind == "f":
        for start in range(0, len(x), _LONGEST_MATRIX):
            part = rows[start : start + 1 + _LONGEST_MATRIX]
            part[...] = _means(len(part) - 1, min(age + start, horizon), horizon).dot(part)
        return rows
    for t in range(len(x)):
        frames = min(age + t + 1, horizon)
        rows[t + 1] = rows[t] + integers.scale_by_ratio(x[t] - rows[t], 1, frames)
    return rows


@functools.cache
def _decays(frames: int, decay: float) -> np.ndarray:
    return _unrolled(np.full(frames, decay), np.ones(frames))


@functools.lru_cache(256)
def _means(frames: int, age: int, horizon: int) -> np.ndarray:
    shares = 1 / np.minimum(age + 1 + np.arange(frames), horizon)
    return _unrolled(1 - shares, shares)


def _unrolled(kept: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """The matrix of state[t] = kept[t] * state[t-1] + taken[t] * x[t]."""
    matrix = np.diag(np.append(1, taken))
    for t, share in enumerate(kept):
        matrix[t + 1] += share * matrix[t]
    return np.where(matrix > _NEGLIGIBLE, matrix, 0).astype(np.float32)
