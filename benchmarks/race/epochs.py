"""An epoch of pretraining on the spoken digits.

edgesnn runs its own `pretrain`. The peers get the same augmented batches, made inside the timed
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
from edgesnn.training.augmentation import augmented
from edgesnn.training.layers import Activity
from edgesnn.training.pretraining import pretrain
from race.courses import Course
from race.stopwatch import Label, Runner, Work
from race.torch_networks import PEERS
from race.torch_peers import built

_BATCH = 96  # as in `pretrain`


def runners(course: Course, dataset: Dataset, threads: int) -> Iterator[Runner]:
    steps = math.ceil(len(dataset.lengths) / _BATCH)
    frames = steps * _BATCH * dataset.crop_frames
    clock = time.perf_counter if threads > 1 else time.process_time
    epochs = {("edgesnn", ""): partial(pretrain, dataset, Recipe("audio", steps=steps))}
    for peer in PEERS:
        for form in ("eager", "compiled"):
            network = cache(partial(built, course, peer, form))
            epochs[peer, form] = partial(_peer_epoch, network, course, dataset, steps)
    for (who, form), epoch in epochs.items():
        label = Label(course.name, who, "pretraining", "long", form=form)
        yield Runner(label, partial(_on_threads, threads, epoch), frames, frames, clock)


def _on_threads(threads: int, epoch: Work, frames: int) -> Work:
    def work() -> None:
        torch.set_num_threads(threads)
        epoch()
        torch.set_num_threads(1)

    return work


def _peer_epoch(
    made: Callable[[], nn.Module], course: Course, dataset: Dataset, steps: int
) -> None:
    network, rng = made(), np.random.default_rng(0)
    b_matrices = SpikingNetwork.from_description(course.model.network)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-3, fused=True)
    for _ in range(steps):
        frames, labels = map(torch.from_numpy, augmented(*dataset.batch(_BATCH, rng), dataset, rng))
        loss = tess_loss(b_matrices, Activity(*network(frames), []), labels, dataset)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
