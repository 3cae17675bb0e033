"""The processor's peak arithmetic and memory rates, and the least work that a frame needs."""

from __future__ import annotations

import time
import timeit
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numba
import numpy as np

from edgesnn import Runtime
from edgesnn.budget.energy import Firing, fan_out
from edgesnn.jobs.firing import counted_firing
from speed.workloads import Workload

_SIDE = 1536  # of the matrices that BLAS multiplies
_STREAMED_BYTES = 1 << 28


class FrameCost(NamedTuple):
    """Of one frame of float32 inference."""

    operations: float  # a multiply-add for each synapse whose input is not zero
    bytes: float  # each weight that is used, read once; each membrane, read and written
    working_set: int  # bytes of all weights and membranes


def firing(workload: Workload, engine: str) -> Firing:
    runtime = Runtime(workload.model, engine=engine, learn="none")
    runtime.count_spikes()
    pieces = len(workload.frames) // workload.steps if workload.model.is_image else 1
    for frames in np.split(workload.frames, pieces):
        runtime.scores(frames)
        runtime.end_recording()
    return counted_firing(runtime)


def frame_cost(workload: Workload, measured: Firing) -> FrameCost:
    network, inputs = workload.model.network, [measured.frames, *measured.outputs]
    operations = [
        rates @ fan_out(layer) + (layer.recurrent is not None) * layer.neurons * own.sum()
        for layer, rates, own in zip(network.layers, inputs, measured.neurons, strict=False)
    ]
    operations.append(inputs[-1].sum() * network.widths[-1])
    weights = [len(part.input_mean) * len(part.bias) for part in network.parts.values()]
    neurons = sum(layer.neurons for layer in network.layers)
    used = sum(map(min, operations, weights))  # a convolution uses each weight many times
    return FrameCost(sum(operations), 4 * (used + 2 * neurons), 4 * (sum(weights) + neurons))


@cache
def peak_multiply_adds() -> float:
    """A second, in a large matrix product."""
    matrix = np.ones((_SIDE, _SIDE), np.float32)
    other, product = matrix.copy(), matrix.copy()
    return _SIDE**3 / _best_seconds(lambda: np.matmul(matrix, other, out=product))


def peak_bandwidth(working_set: int) -> float:
    """Bytes a second when that much memory is read repeatedly, from whichever cache holds it."""
    words, passes = np.ones(working_set // 4, np.int32), max(1, _STREAMED_BYTES // working_set)
    return words.nbytes * passes / _best_seconds(lambda: _read(words, passes))


@numba.njit("int32(int32[::1], int64)", locals={"checksum": numba.int32})
def _read(words: np.ndarray, passes: int) -> int:
    checksum = 0
    for index in range(passes):
        words[0] = index  # so that the compiler cannot skip a pass
        for at in range(len(words)):
            checksum ^= words[at]
    return checksum


def _best_seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=5))
