"""The training loop, for any rule and recipe, in one process or many."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from edgesnn.errors import EdgeSNNError
from edgesnn.training import processes
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.layers.architecture import build, max_leak
from edgesnn.training.layers.dynamics import Spike
from edgesnn.training.layers.lif import LIFState
from edgesnn.training.layers.network import SpikingNetwork
from edgesnn.training.loop.batches import Batches
from edgesnn.training.loop.optimiser import Optimiser, StageSchedule
from edgesnn.training.loop.progress import ProgressFile, Resumable
from edgesnn.training.recipes.recipe import Recipe
from edgesnn.training.rules.bptt import Objective, Rule
from edgesnn.training.rules.tess import Tess

_NEURONS_PER_THREAD = 256
_ANNEALED_BY = 0.85  # of the run, at the latest
_LOWEST_THRESHOLD = 0.1
_NORM_BATCHES = 50  # at most, over which batch norm's statistics are taken at the end


def pretrain(
    dataset: Dataset,
    recipe: Recipe,
    on_step: Callable[[float], None] = lambda loss: None,
    resumable: Resumable | None = None,
) -> SpikingNetwork:
    """`on_step` gets every step's loss, including those from before a resumption."""
    run = Run(dataset, recipe)
    file = ProgressFile(resumable, run, dataset, recipe) if resumable else None
    for loss in run.losses:
        on_step(loss)
    with _threads_for(run.network):
        while len(run.losses) < run.steps:
            loss = run.advance()
            if file:
                file.save_if_due()
            on_step(loss)
        return run.finish()


@contextlib.contextmanager
def _threads_for(network: SpikingNetwork) -> Iterator[None]:
    """Narrow layers gain little from more threads, and slow down badly on a busy machine."""
    threads, widest = torch.get_num_threads(), max(layer.neurons for layer in network.layers)
    torch.set_num_threads(min(threads, math.ceil(widest / _NEURONS_PER_THREAD)))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Run:
    def __init__(self, dataset: Dataset, recipe: Recipe) -> None:
        self._dataset, self._recipe = dataset, recipe
        self._device = processes.device(recipe.device)
        self.steps, self.losses = recipe.steps_for(dataset), list[float]()
        self._rng = np.random.default_rng(recipe.seed)
        self.network = build(dataset, recipe, self._rng).to(self._device)
        self._batches = Batches(dataset, recipe)
        self._annealing = StageSchedule(len(recipe.compressions), self.steps, _ANNEALED_BY)
        self._rule: nn.Module = _rule(self.network, dataset, recipe)
        if processes.count() > 1:
            self._rule = nn.parallel.DistributedDataParallel(self._rule)
        self._optimiser = Optimiser(self.network, recipe, self.steps)
        self._carried: list[LIFState] = []

    def advance(self) -> float:
        """Takes one step. Returns its loss, over the batches of all processes."""
        recipe = self._recipe
        soft = recipe.compressions[self._annealing.stage] if recipe.rule == "anneal" else None
        self.network.set_spike(Spike(recipe.surrogate, soft))
        loss, state = self._rule(*self._batch(len(self.losses)), self._carried)
        value = processes.all_mean(loss.detach()).item()
        if not math.isfinite(value):
            raise EdgeSNNError("Training has diverged. Try a lower --learning-rate.")
        self._optimiser.step(loss)
        self._clamp_parameters()
        self._carry_state(state)
        self._observe(value)
        return value

    def finish(self) -> SpikingNetwork:
        """The network as a device will run it: batch norm is measured anew, with hard spikes."""
        self.network.set_spike(Spike(self._recipe.surrogate))
        steps = range(min(_NORM_BATCHES, math.ceil(self.steps / 4)))
        update_bn((self._batch(step) for step in steps), self.network)
        return self.network.cpu().eval()

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to resume exactly. Its keys are part of the progress file's format."""
        return {
            "network": self.network.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "rng": self._rng.bit_generator.state,
            "losses": torch.tensor(self.losses, dtype=torch.float64),
            "carried": [[processes.all_gather(part) for part in layer] for layer in self._carried],
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.network.load_state_dict(saved["network"])
        for loss in saved["losses"].tolist():  # the schedules follow from the losses
            self._observe(loss)
        self._optimiser.load_state_dict(saved["optimiser"])
        self._rng.bit_generator.state = saved["rng"]
        self._carried = [
            LIFState(*(part[self._batches.share].to(self._device) for part in layer))
            for layer in saved["carried"]
        ]

    def _batch(self, step: int) -> list[Tensor]:
        return [part.to(self._device) for part in self._batches.draw(step, self._rng)]

    def _observe(self, loss: float) -> None:
        self.losses.append(loss)
        self._annealing.observe(loss)
        self._optimiser.plateaus.observe(loss)

    def _carry_state(self, state: list[LIFState]) -> None:
        """Half of a stream's next crops start where the last ended, as after a change of class."""
        if self._dataset.timing.continuous or not self._dataset.spatial:
            places = torch.arange(self._batches.size, device=self._device)[self._batches.share]
            keep = (places % 2)[:, None].float()
            self._carried = [LIFState(*(part.detach() * keep for part in each)) for each in state]

    @torch.no_grad()
    def _clamp_parameters(self) -> None:
        for layer in self.network.layers:
            layer.threshold.clamp_(min=min(_LOWEST_THRESHOLD, self._recipe.threshold))
            for leak in (layer.leak, layer.current_leak):
                if leak is not None and leak.requires_grad:
                    leak.clamp_(0, max_leak(self._dataset))


def _rule(network: SpikingNetwork, dataset: Dataset, recipe: Recipe) -> Rule:
    objective = Objective.of(
        network, dataset, local_weight=recipe.local_weight, firing_weight=recipe.firing_weight
    )
    if recipe.rule == "tess":
        return Tess(network, objective, recipe.alpha_post, recipe.t_l)
    if recipe.rule == "anneal":  # a norm's gain would shrink as c rises, and keep the spikes soft
        for layer in network.layers:
            layer.synapses.fix_gain()
    return Rule(network, objective)
