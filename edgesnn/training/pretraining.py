"""A whole training run, from a dataset to a network."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator

import torch

from edgesnn.training.dataset import Dataset
from edgesnn.training.loop import Run
from edgesnn.training.network import SpikingNetwork
from edgesnn.training.progress import ProgressFile, Resumable
from edgesnn.training.recipe import Recipe

_NEURONS_PER_THREAD = 256


def pretrain(
    dataset: Dataset,
    recipe: Recipe,
    on_step: Callable[[float], None] = lambda loss: None,
    resumable: Resumable | None = None,
) -> SpikingNetwork:
    """`on_step` gets every step's loss, with those from before a resumption."""
    run = Run(dataset, recipe)
    file = ProgressFile(resumable, run, dataset, recipe) if resumable else None
    for loss in run.losses:
        on_step(loss)
    with _threads_for(run.network):
        while len(run.losses) < run.steps:
            loss = run.advance()
            if file:
                file.keep_up()
            on_step(loss)
        return run.finish()


@contextlib.contextmanager
def _threads_for(network: SpikingNetwork) -> Iterator[None]:
    """Narrow layers gain little from more threads, and lose much if one of them has to wait."""
    threads, widest = torch.get_num_threads(), max(layer.neurons for layer in network.layers)
    torch.set_num_threads(min(threads, math.ceil(widest / _NEURONS_PER_THREAD)))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
