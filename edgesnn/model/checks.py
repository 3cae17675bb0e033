"""Checks that keep an inconsistent model away from compiled loops, which trust its shapes."""

from __future__ import annotations

import numpy as np

from edgesnn.errors import EdgeSNNError

MAX_MANIFEST_BYTES, MAX_TENSOR_BYTES, MAX_ARENA_BYTES = 4 * 2**20, 256 * 2**20, 2**31 - 1
MAX_FAN_IN, MAX_SITES, MAX_REPLAY_STEPS = 65_535, 2**21, 10**7
# What a damaged file raises while it is parsed. The last is for deep nesting.
PARSING_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RuntimeError)

# For a field that earlier format versions lack. It is not stored while it has its default, so that
# an older model keeps the checksum that its learned state is tied to.
SINCE_2, SINCE_3 = {"since": 2}, {"since": 3}


def require(holds: object, expectation: str) -> None:
    if not holds:
        raise EdgeSNNError(f"The model is not valid: {expectation}.")


def require_version(path: object, what: str, version: object, newest: int) -> None:
    """Every format version up to the newest stays readable."""
    if version not in range(1, newest + 1):
        raise EdgeSNNError(
            f"{path}: the {what} has format version {version}, and this edgesnn reads up to "
            f"version {newest}. Upgrade edgesnn."
        )


def require_array(
    name: str, array: np.ndarray | None, *shape: int | None, dtype: type = np.float32
) -> None:
    """An absent array passes. `None` in `shape` stands for any size."""
    if array is None:
        return
    fits = array.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    )
    require(fits, f"{name} has shape {array.shape}, not {shape}")
    require(array.dtype == dtype, f"{name} is {array.dtype}, not {np.dtype(dtype)}")
    require(np.isfinite(array).all(), f"{name} holds NaN or infinity")
