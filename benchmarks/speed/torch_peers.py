"""snnTorch and SpikingJelly at batch 1, on windows of 32 frames or on single pictures.

inference: each window from a zero state, with no gradients.
learning: BPTT. For each window, the forward pass, the cross-entropy of every frame's scores, the
backward pass, and one step of fused Adam.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial

import torch
from torch import Tensor, nn

from speed.timing import Case, Runner, Work
from speed.torch_networks import PEERS, LayerByLayer, StepByStep
from speed.workloads import DEFAULT_NETWORK, Workload

_WINDOW = 32
Step = Callable[[Tensor, Tensor], object]  # frames [time, 1, width], and their labels


def runners(workload: Workload) -> Iterator[Runner]:
    is_image = workload.model.is_image
    length, call = (workload.steps, "long") if is_image else (_WINDOW, "32")
    for peer in PEERS:
        # Compiling takes minutes, so only the default network is compiled.
        variants = ["eager", "compiled"] if workload.name == DEFAULT_NETWORK else ["eager"]
        variants += ["tutorial"] * (workload.name == DEFAULT_NETWORK and peer == "snnTorch")
        for variant in variants:
            for task, make in (("inference", _inferring), ("learning", _learning)):
                step = cache(partial(make, workload, peer, variant, length))
                yield Runner(
                    Case(workload.name, peer, task, call, variant=variant),
                    partial(_work, step, workload, length),
                    length,
                    len(workload.frames) // length * length,
                )


def build_network(
    workload: Workload, peer: str, variant: str, steps: int, batch: int, learns: bool
) -> nn.Module:
    network = (StepByStep if variant == "tutorial" else LayerByLayer)(
        workload.model.network, peer
    ).train(learns)
    if variant == "compiled":
        with torch.inference_mode(not learns):  # or the neurons' first state is compiled for too
            network(torch.zeros(steps, batch, workload.frames.shape[1]))
        network.compile(fullgraph=True, dynamic=False)
    return network


def _inferring(workload: Workload, peer: str, variant: str, length: int) -> Step:
    network = build_network(workload, peer, variant, length, batch=1, learns=False)
    return torch.inference_mode()(lambda frames, labels: network(frames))


def _learning(workload: Workload, peer: str, variant: str, length: int) -> Step:
    network = build_network(workload, peer, variant, length, batch=1, learns=True)
    optimiser = torch.optim.Adam(network.parameters(), 1e-4, fused=True)

    def step(frames: Tensor, labels: Tensor) -> None:
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(frames)[0][:, 0], labels).backward()
        optimiser.step()

    return step


def _work(get_step: Callable[[], Step], workload: Workload, length: int, count: int) -> Work:
    frames = torch.from_numpy(workload.frames[:count, None]).split(length)
    labels = torch.from_numpy(workload.labels[:count]).long().split(length)
    step = get_step()

    def work() -> None:
        for x, y in zip(frames, labels, strict=True):
            step(x, y)

    return work
