"""The processes that `torchrun` starts. Without it, this process is the only one."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, distributed

from edgesnn.errors import EdgeSNNError


@contextlib.contextmanager
def process_group() -> Iterator[None]:
    """Joins the other processes until the context ends."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def local_rank() -> int:
    """Among the processes on this machine. The first one writes the files."""
    return int(os.environ.get("LOCAL_RANK", 0)) if distributed.is_initialized() else 0


def device(kind: str | None) -> torch.device:
    """By default a GPU, if there is one: one for each of a machine's processes."""
    kind = kind or ("cuda" if torch.cuda.is_available() else "cpu")
    chosen = torch.device("cuda", local_rank()) if kind == "cuda" else torch.device(kind)
    if chosen.type == "cuda" and not torch.cuda.is_available():
        raise EdgeSNNError("PyTorch finds no GPU here. Leave out --device to train on the CPU.")
    return chosen


def batch_slice(batch: int) -> slice:
    """This process's part of a batch."""
    if batch % count():
        raise EdgeSNNError(
            f"{count()} processes cannot share a batch of {batch} evenly. Change it with --batch."
        )
    size = batch // count()
    return slice(rank() * size, (rank() + 1) * size)


def all_gather(part: Tensor) -> Tensor:
    """The parts of all processes, concatenated in order of rank."""
    if count() == 1:
        return part
    parts = [torch.empty_like(part) for _ in range(count())]
    distributed.all_gather(parts, part.contiguous())
    return torch.cat(parts)


def all_mean(values: Tensor) -> Tensor:
    """The mean over all processes, which gradients flow through."""
    return values if count() == 1 else _AllMean.apply(values)


class _AllMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        shares = values / count()
        distributed.all_reduce(shares)
        return shares

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return all_mean(gradient)
