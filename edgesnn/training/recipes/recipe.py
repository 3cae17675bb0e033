"""The options of a training run."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, get_args

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.model.network import Reset
from edgesnn.training.data.dataset import Dataset

Norm = Literal["none", "batch", "weight"]
RULES, OPTIMISERS = ("bptt", "anneal", "tess"), ("adamw", "sgd")
LOCAL_WEIGHT, FIRING_WEIGHT = 0.2, 0.3

_BATCH, _SPATIAL_BATCH = 96, 32
_MIN_STEPS, _MAX_STEPS = 150, 1200
_SPATIAL_EPOCHS, _MAX_SPATIAL_STEPS = 10, 3000
_FRAME_BUDGET = 24_000  # steps times frames in a crop, so that long crops get fewer steps


@dataclass(frozen=True)
class Recipe:
    """The options of `edgesnn train`, and more. None means a default that depends on the data."""

    sensor: str = "generic"
    latency: float | None = None  # seconds, or samples if the data has no rate
    spare_classes: int = 2
    hidden: tuple[int, ...] | None = None  # dense layers; short for `layers`
    recurrent: bool = False  # of the dense layers
    reset: Reset = "subtract"
    synaptic_current: bool = False
    steps: int | None = None  # by default, as many as fit in a fixed amount of work
    seed: int = 0
    device: str | None = None  # by default a GPU, if there is one

    layers: str | None = None  # `edgesnn.training.layers.architecture` has the syntax
    norm: Norm | None = None  # by default, only a convolutional network has one
    leak: float | None = None  # fixed; by default each channel learns its own
    threshold: float = 1.0  # the initial value
    encoder: str = "direct"
    time_steps: int | None = None  # for which a picture is shown
    temporal_decoder: bool | None = None  # by default, with the binary encoder

    rule: str = "bptt"
    surrogate: str = "triangle"
    compressions: tuple[float, ...] = (2, 4, 6, 9, 20)  # of soft spikes, by stage of annealing
    alpha_post: float = 1.0  # for the tess rule
    t_l: int = 0  # likewise: the first steps of an example, which update no layer
    learn_b: bool = False  # with each layer's own loss; by default B stays square waves
    local_weight: float = LOCAL_WEIGHT
    firing_weight: float = FIRING_WEIGHT

    epochs: float | None = None  # in place of `steps`
    batch: int | None = None  # of all processes together
    optimiser: str = "adamw"  # over one cycle; or "sgd", whose rate drops on plateaus
    learning_rate: float = 5e-3
    weight_decay: float = 0.05
    shift: int = 0  # pictures and event frames are moved by up to this many pixels
    flip: bool = False  # and half of them are mirrored

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, RULES)
        check_choice("optimiser", self.optimiser, OPTIMISERS)
        check_choice("norm", self.norm or "none", get_args(Norm))
        for first, second in (("hidden", "layers"), ("steps", "epochs")):
            if getattr(self, first) and getattr(self, second):
                raise EdgeSNNError(f"Give --{first} or --{second}, not both.")

    def batch_for(self, dataset: Dataset) -> int:
        return self.batch or (_SPATIAL_BATCH if dataset.spatial else _BATCH)

    def steps_for(self, dataset: Dataset) -> int:
        per_epoch = dataset.examples / self.batch_for(dataset)
        if self.steps or self.epochs:
            return self.steps or math.ceil((self.epochs or 0) * per_epoch)
        most = _MAX_STEPS
        if dataset.spatial:
            most = min(math.ceil(_SPATIAL_EPOCHS * per_epoch), _MAX_SPATIAL_STEPS)
        return max(_MIN_STEPS, min(most, _FRAME_BUDGET // dataset.time_steps))
