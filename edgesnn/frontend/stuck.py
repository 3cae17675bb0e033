"""Notices channels that varied in training and have stopped varying."""

from __future__ import annotations

import math

import numpy as np

from edgesnn.model import Model

_LEAST_SECONDS, _LEAST_SAMPLES = 10, 256
_LEAST_DECISIONS = 4  # latencies, or longest recordings
_ROUNDING = 1e-6  # of a channel's mean: a smaller spread is none
_MOST_WAITING_BYTES = 1 << 14


def watched_channels(model: Model) -> np.ndarray:
    """[channels] bool. In pictures and events, most places are rightly constant."""
    signal = model.signal
    is_spatial = signal.sensor in ("image", "events") or signal.shape is not None
    return (signal.spread > _ROUNDING * np.abs(signal.mean)) & (not is_spatial)


def frames_until_stuck(model: Model) -> int:
    signal, decoding, hop = model.signal, model.decoding, model.front_end.hop
    decision = (decoding.latency or 0) * signal.samples_per_unit or decoding.longest_frames * hop
    least = max(_LEAST_SECONDS * (signal.rate_hz or 0), _LEAST_SAMPLES, _LEAST_DECISIONS * decision)
    return math.ceil(least / hop)


class StuckChannels:
    """Counts for how many frames each channel has kept one value, across recordings too.

    Samples wait until they are asked about, so that a call with one sample costs only a copy.
    """

    def __init__(self, model: Model) -> None:
        self._watched, self._limit = watched_channels(model), frames_until_stuck(model)
        self._is_watching, self._hop = bool(self._watched.any()), model.front_end.hop
        self._waiting = bytearray()
        self._latest = model.signal.mean.astype(np.float32)  # [channels]
        self._constant_for = np.zeros(len(self._watched), np.int64)  # [channels] frames
        self._ever = np.zeros(len(self._watched), bool)
        self._since_stuck = math.inf

    def add(self, samples: np.ndarray) -> None:
        """`samples` is [frames * hop, channels] float32: the last hop of each new frame."""
        if self._is_watching:
            if len(self._waiting) > _MOST_WAITING_BYTES:
                self._count()
            self._waiting += samples.tobytes()

    @property
    def now(self) -> tuple[int, ...]:
        self._count()
        return tuple(np.flatnonzero(self._constant_for >= self._limit).tolist())

    @property
    def ever(self) -> tuple[int, ...]:
        self._count()
        return tuple(np.flatnonzero(self._ever).tolist())

    def ages(self, ahead: int = 0) -> tuple[int, float]:
        """In frames: the longest that a channel has been constant, and since one was stuck.

        That is as of `ahead` frames before the end of the latest `add`.
        """
        self._count(ahead)
        return int(self._constant_for.max()), self._since_stuck

    def _count(self, ahead: int = 0) -> None:
        shape = (self._hop, len(self._latest))
        frame_bytes = self._hop * self._latest.nbytes
        if (count := len(self._waiting) // frame_bytes - ahead) <= 0:
            return
        hops = np.frombuffer(self._waiting[: count * frame_bytes], np.float32).reshape(-1, *shape)
        del self._waiting[: count * frame_bytes]
        before = np.concatenate([self._latest[None], hops[:-1, -1]])  # [frames, channels]
        self._latest = hops[-1, -1].copy()
        self._since_stuck += count

        # Most channels are ruled out by one sample a frame. One that is not constant at the end
        # matters only if it may have been so for long.
        same = (hops[:, -1] == before) & self._watched
        earlier, self._constant_for = self._constant_for, np.zeros_like(self._constant_for)
        may_be_stuck = earlier + np.ones(count, np.float32) @ same >= self._limit
        if not len(suspects := np.flatnonzero(same[-1] | may_be_stuck)):
            return
        changed = (hops[..., suspects] != before[:, None, suspects]).any(1)  # [frames, suspects]
        frames = np.arange(count)[:, None]
        last_change = np.maximum.accumulate(np.where(changed, frames, -1 - earlier[suspects]))
        stuck = frames - last_change >= self._limit
        self._constant_for[suspects] = count - 1 - last_change[-1]
        self._ever[suspects] |= stuck.any(0)
        if stuck.any():
            self._since_stuck = count - 1 - int(np.flatnonzero(stuck.any(1))[-1])
