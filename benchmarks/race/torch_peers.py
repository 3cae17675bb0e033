"""snnTorch and SpikingJelly at batch 1, on windows of 32 frames or on single pictures.

inference: each window from rest, with no gradients.
learning: BPTT. For each window, the forward pass, the cross-entropy of every frame's scores, the
backward pass, and one step of fused Adam.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial

import torch
from torch import Tensor, nn

from race.courses import MAIN, Course
from race.stopwatch import Label, Runner, Work
from race.torch_networks import PEERS, Folded, Stepped

_WINDOW = 32
Step = Callable[[Tensor, Tensor], object]  # frames [time, 1, width], and their labels


def runners(course: Course) -> Iterator[Runner]:
    still = course.model.is_image
    length, call = (course.steps, "long") if still else (_WINDOW, "32")
    for peer in PEERS:
        # Compiling takes minutes, so it is spent on the network that these peers set targets for.
        forms = ["eager", "compiled"] if course.name == MAIN else ["eager"]
        forms += ["tutorial"] * (course.name == MAIN and peer == "snnTorch")
        for form in forms:
            for task, make in (("inference", _inferring), ("learning", _learning)):
                step = cache(partial(make, course, peer, form, length))
                yield Runner(
                    Label(course.name, peer, task, call, form=form),
                    partial(_work, step, course, length),
                    length,
                    len(course.frames) // length * length,
                )


def built(course: Course, peer: str, form: str, steps: int, batch: int, learns: bool) -> nn.Module:
    network = (Stepped if form == "tutorial" else Folded)(course.model.network, peer).train(learns)
    if form == "compiled":
        with torch.inference_mode(not learns):  # or the neurons' first state is compiled for too
            network(torch.zeros(steps, batch, course.frames.shape[1]))
        network.compile(fullgraph=True, dynamic=False)
    return network


def _inferring(course: Course, peer: str, form: str, length: int) -> Step:
    network = built(course, peer, form, length, batch=1, learns=False)
    return torch.inference_mode()(lambda frames, labels: network(frames))


def _learning(course: Course, peer: str, form: str, length: int) -> Step:
    network = built(course, peer, form, length, batch=1, learns=True)
    optimiser = torch.optim.Adam(network.parameters(), 1e-4, fused=True)

    def step(frames: Tensor, labels: Tensor) -> None:
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(frames)[0][:, 0], labels).backward()
        optimiser.step()

    return step


def _work(made: Callable[[], Step], course: Course, length: int, count: int) -> Work:
    frames = torch.from_numpy(course.frames[:count, None]).split(length)
    labels = torch.from_numpy(course.labels[:count]).long().split(length)
    step = made()

    def work() -> None:
        for x, y in zip(frames, labels, strict=True):
            step(x, y)

    return work
