"""Values to spikes. `edgesnn.model.Encoder` describes each kind."""

from __future__ import annotations

import numpy as np

from edgesnn.model import Encoder

_GOLDEN, _SILVER = (5**0.5 - 1) / 2, 2**0.5 - 1  # their multiples fill [0, 1) evenly


def encode(
    encoder: Encoder, values: np.ndarray, age: int = 0, levels: np.ndarray | None = None
) -> np.ndarray:
    """[rows, width] to frames, [rows * steps, width] float32, with each row's steps together.

    With several steps, each row is a picture. Otherwise the rows are a recording's, which has had
    `age` before them; the delta encoder keeps its place between calls in `levels`, [width].
    """
    if encoder.kind == "direct":
        return values if encoder.steps == 1 else values.repeat(encoder.steps, 0)
    if encoder.kind == "delta":
        return _crossings(np.floor(values / np.float32(encoder.level)), age, levels)
    shares = np.clip((values - encoder.low) / (encoder.high - encoder.low), 0, 1)[:, None]
    if encoder.kind == "binary":
        spikes = _digits(shares, encoder.steps)
    elif encoder.steps > 1:
        spikes = _evenly(shares, np.arange(encoder.steps)[:, None])
    else:
        times = age + np.arange(len(values))[:, None, None]
        spikes = (_phases(shares) + times * _SILVER) % 1 < shares  # even if a share keeps changing
    return spikes.reshape(-1, values.shape[1]).astype(np.float32)


def _digits(shares: np.ndarray, steps: int) -> np.ndarray:
    whole = np.minimum(shares * 2**steps, 2**steps - 1).astype(np.int32)
    return (whole >> np.arange(steps, dtype=np.int32)[::-1, None]) & 1


def _evenly(shares: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A spike whenever the running sum of a share passes a whole number."""
    return (shares * steps + _phases(shares)) % 1 + shares >= 1


def _phases(shares: np.ndarray) -> np.ndarray:
    """So that the inputs do not all fire at once."""
    return np.arange(1, shares.shape[-1] + 1) * _GOLDEN % 1


def _crossings(now: np.ndarray, age: int, levels: np.ndarray | None) -> np.ndarray:
    before = levels[None] if age and levels is not None else now[:1]
    spikes = np.sign(np.diff(now, axis=0, prepend=before))
    if levels is not None:
        levels[:] = now[-1]
    return spikes
