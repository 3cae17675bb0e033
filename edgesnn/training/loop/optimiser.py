"""A recipe's optimiser, and the schedules that follow the loss."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, OneCycleLR

from edgesnn.training.layers.network import SpikingNetwork
from edgesnn.training.recipes.recipe import Recipe

_NEURON_RATE_SHARE = 0.2  # of the rate, for leaks and thresholds
_MOMENTUM = 0.9
_RATE_DROP, _RATE_STAGES, _LAST_STAGE_BY = 0.1, 3, 0.8  # SGD's schedule
_MAX_GRADIENT_NORM = 5.0
_WINDOWS, _SHORTEST_WINDOW = 100, 10  # windows in a run; steps in a window
_PATIENCE, _MIN_GAIN = 10, 0.01  # windows without a gain; as a share of the best loss


class Optimiser:
    def __init__(self, network: SpikingNetwork, recipe: Recipe, steps: int) -> None:
        groups = _groups(network, recipe)
        self._parameters = [each for group in groups for each in group["params"]]
        self.plateaus = StageSchedule(_RATE_STAGES, steps, _LAST_STAGE_BY)
        self._optimiser: torch.optim.Optimizer
        self._schedule: LRScheduler
        if recipe.optimiser == "sgd":
            self._optimiser = torch.optim.SGD(groups, momentum=_MOMENTUM)
            self._schedule = LambdaLR(self._optimiser, lambda _: _RATE_DROP**self.plateaus.stage)
        else:
            self._optimiser = torch.optim.AdamW(groups, fused=True)
            peaks = [group["lr"] for group in groups]
            self._schedule = OneCycleLR(self._optimiser, peaks, max(steps, 10))

    def step(self, loss: Tensor) -> None:
        self._optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM, foreach=True)
        self._optimiser.step()
        self._schedule.step()

    def state_dict(self) -> dict[str, Any]:
        return {"moments": self._optimiser.state_dict(), "schedule": self._schedule.state_dict()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._optimiser.load_state_dict(saved["moments"])
        self._schedule.load_state_dict(saved["schedule"])


def _groups(network: SpikingNetwork, recipe: Recipe) -> list[dict[str, Any]]:
    """Weight decay applies only to synapses."""
    groups = defaultdict(list)
    for name, parameter in network.named_parameters():
        share = _NEURON_RATE_SHARE if name.endswith(("leak", "threshold")) else 1
        decays = name.endswith(("weight", "bias")) and "norm" not in name
        if parameter.requires_grad:
            groups[share * recipe.learning_rate, decays * recipe.weight_decay].append(parameter)
    return [{"params": each, "lr": key[0], "weight_decay": key[1]} for key, each in groups.items()]


class StageSchedule:
    """A stage ends when its loss has stopped falling, or else when its share of the run is over.

    Those shares are equal, and the last stage begins by `last_by` of the run.
    """

    def __init__(self, count: int, steps: int, last_by: float) -> None:
        self.stage, self._last = 0, count - 1
        self._longest = last_by * steps / max(self._last, 1)
        self._window = max(_SHORTEST_WINDOW, steps // _WINDOWS)
        self._steps, self._losses = 0, list[float]()
        self._best, self._stale = math.inf, 0  # stale: windows since the best

    def observe(self, loss: float) -> None:
        self._steps += 1
        self._losses.append(loss)
        if len(self._losses) == self._window:
            mean, self._losses = statistics.fmean(self._losses), []
            if mean < (1 - _MIN_GAIN) * self._best:
                self._best, self._stale = mean, 0
            else:
                self._stale += 1
        stage = max(int(self._steps / self._longest), self.stage + (self._stale >= _PATIENCE))
        if min(stage, self._last) > self.stage:
            self.stage = min(stage, self._last)
            self._losses, self._best, self._stale = [], math.inf, 0
