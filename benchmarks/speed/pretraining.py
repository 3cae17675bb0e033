"""An epoch of pretraining on the spoken digits.

edgesnn runs its own `pretrain`. The peers get its augmented batches, drawn inside the timed
loop, the same loss with its local terms, the same clipping, and fused AdamW. Unlike edgesnn, they
learn no leaks or thresholds.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import torch
from torch import nn

from edgesnn.training import Dataset, Recipe, SpikingNetwork, tess_loss
from edgesnn.training.layers.network import Activity
from edgesnn.training.loop.batches import Batches
from edgesnn.training.loop.run import pretrain
from speed.timing import Case, Runner, Work
from speed.torch_networks import PEERS
from speed.torch_peers import build_network
from speed.workloads import Workload

_RECIPE = Recipe("audio", epochs=1)


def runners(workload: Workload, dataset: Dataset, threads: int) -> Iterator[Runner]:
    shape = dataset.crop_frames, _RECIPE.batch_for(dataset)
    frames = _RECIPE.steps_for(dataset) * math.prod(shape)
    trained = SpikingNetwork.from_description(workload.model.network)  # for the loss's B matrices
    clock = time.perf_counter if threads > 1 else time.process_time
    epochs = {("edgesnn", ""): partial(pretrain, dataset, _RECIPE)}
    for peer in PEERS:
        for variant in ("eager", "compiled"):
            network = cache(partial(build_network, workload, peer, variant, *shape, learns=True))
            epochs[peer, variant] = partial(_peer_epoch, network, trained, dataset)
    for (system, variant), epoch in epochs.items():
        case = Case(workload.name, system, "pretraining", "long", variant=variant)
        yield Runner(case, partial(_on_threads, threads, epoch), frames, frames, clock)


def _on_threads(threads: int, epoch: Work, frames: int) -> Work:
    def work() -> None:
        torch.set_num_threads(threads)
        epoch()
        torch.set_num_threads(1)

    return work


def _peer_epoch(
    get_network: Callable[[], nn.Module], trained: SpikingNetwork, dataset: Dataset
) -> None:
    network, batches, rng = get_network(), Batches(dataset, _RECIPE), np.random.default_rng(0)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-3, fused=True)
    for step in range(_RECIPE.steps_for(dataset)):
        frames, labels = batches.draw(step, rng)
        loss = tess_loss(trained, Activity(*network(frames), []), labels, dataset)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
