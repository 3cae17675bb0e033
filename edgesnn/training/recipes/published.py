"""Published networks as recipes. docs/recipes.md lists where they depart from the papers."""

from __future__ import annotations

from dataclasses import dataclass, replace

from edgesnn.training.public_sets import Binning
from edgesnn.training.recipes.recipe import Recipe

SPOKEN_DIGITS = "spoken-digits"


@dataclass(frozen=True)
class Published:
    summary: str
    data: str  # one of `public_sets.NAMES`, or the spoken digits
    recipe: Recipe
    accuracy: float | None = None  # as its authors report it
    binning: Binning | None = None  # of events


_XU = Recipe("image", reset="zero", leak=0.8, threshold=0.0, encoder="binary", rule="anneal")
_MNIST = replace(
    _XU,
    layers="16c3s2,32c3s2,32c3,16c3",
    epochs=14,
    batch=32,
    learning_rate=0.015,
    weight_decay=0.02,
    shift=1,
    local_weight=0.02,
    firing_weight=0.15,
)
_RESNET_20 = replace(
    _XU,
    layers="16c3,"
    "16c3,16c3l0+,16c3,16c3l0+,16c3,16c3l0+,"
    "32c3s2,32c3l0+,32c3,32c3l0+,32c3,32c3l0+,"
    "64c3s2,64c3l0+,64c3,64c3l0+,64c3,64c3gl0+",
    compressions=(2, 4, 6, 9, 13),
    steps=64_000,
    batch=64,
    optimiser="sgd",
    learning_rate=0.1,
    weight_decay=1e-4,
    shift=4,
    flip=True,
    local_weight=0.01,
    firing_weight=0.0,
)
_VGG_9 = Recipe(
    "image",
    layers="64c3,128c3m2,256c3,256c3m2,512c3,512c3m2,512c3,512c3g",
    norm="weight",
    leak=0.5,
    threshold=0.6,
    time_steps=6,
    rule="tess",
    epochs=200,
    batch=128,
    learning_rate=1e-3,
    weight_decay=0.0,
    shift=4,
    flip=True,
    firing_weight=0.0,
)
_EVENT_VGG_9 = replace(_VGG_9, sensor="events", time_steps=None, alpha_post=0, batch=64)

PUBLISHED = {
    "mnist": Published("Xu's four convolutions, annealed", "mnist", _MNIST, 0.9881),
    "resnet20-cifar10": Published("Xu's ResNet-20, annealed", "cifar10", _RESNET_20, 0.70),
    "vgg9-cifar10": Published("VGG-9 with TESS", "cifar10", _VGG_9, 0.9255),
    "vgg9-cifar100": Published("VGG-9 with TESS", "cifar100", _VGG_9, 0.7000),
    "vgg9-dvs-gesture": Published(
        "VGG-9 with TESS",
        "dvs-gesture",
        replace(_EVENT_VGG_9, batch=16, flip=False),  # a mirror would swap left and right hands
        0.9856,
        Binning(20, (32, 32), seconds=1.5),
    ),
    "vgg9-cifar10-dvs": Published(
        "VGG-9 with TESS", "cifar10-dvs", _EVENT_VGG_9, 0.7500, Binning(10, (48, 48))
    ),
    SPOKEN_DIGITS: Published(
        "Recurrent current-based neurons, with BPTT",
        SPOKEN_DIGITS,
        Recipe("audio", recurrent=True, synaptic_current=True, surrogate="fast-sigmoid", epochs=40),
    ),
}
