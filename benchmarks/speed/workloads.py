"""Trained networks, and the real frames that they run on."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from edgesnn.export import export
from edgesnn.export.quantize import at_precision
from edgesnn.frontend import encode, to_frames
from edgesnn.model import Model
from edgesnn.model.bundle import read_bundle
from edgesnn.streams import Recordings, read_recordings
from edgesnn.training import Dataset, Recipe, assemble, prepare, public_sets
from edgesnn.training.data.dataset import frames_of
from edgesnn.training.loop.run import pretrain
from edgesnn.training.recipes.published import PUBLISHED
from edgesnn.training.recipes.reproduction import reproduce

DEFAULT_NETWORK = "128"  # the one that `edgesnn train` makes by default
_SPOKEN = {
    DEFAULT_NETWORK: Recipe("audio"),
    "32": Recipe("audio", hidden=(32, 32)),
    "1024": Recipe("audio", hidden=(1024, 1024)),
    "recurrent": Recipe("audio", recurrent=True),
}
_PICTURES = {"mnist": ("mnist", 256), "vgg9": ("cifar10", 16)}  # the set, and test pictures used
_VGG_PICTURES = 512  # for one brief epoch, since the recipe itself would take weeks on a CPU
NETWORKS = (*_SPOKEN, *_PICTURES)
_MNIST = Path(__file__).parents[2] / "models" / "mnist"


@dataclass(frozen=True)
class Workload:
    name: str
    models: dict[str, Model]  # by precision
    frames: np.ndarray  # [time, width]: shuffled recordings or pictures, end to end
    labels: np.ndarray  # [time]

    @property
    def model(self) -> Model:
        return self.models["float32"]

    @property
    def steps(self) -> int:
        """Frames of one picture; 1 for a stream."""
        return self.model.front_end.encoder.steps


@dataclass(frozen=True)
class Workloads:
    data: Path  # holds digits.npz, mnist.npz and cifar10.npz
    work: Path  # networks are kept here

    def load(self, name: str) -> Workload:
        bundle = _MNIST if name == "mnist" else self.work / name
        if name != "mnist" and not bundle.exists():
            print(f"Training {name}, once.", file=sys.stderr)
            export(self._trained(name), bundle)
        model = read_bundle(bundle).model
        frames, labels = self._pictures(model, name) if model.is_image else self._speech(model)
        models = {precision: at_precision(model, precision) for precision in ("float32", "int8")}
        return Workload(name, models, frames, labels)

    @cached_property
    def digits(self) -> Recordings:
        return read_recordings(self.data / "digits.npz")

    @cached_property
    def dataset(self) -> Dataset:
        return prepare(self.digits, "audio")

    def _trained(self, name: str) -> Model:
        """Like `edgesnn train` or `edgesnn recipe`, without tuning the adaptation."""
        if name in _SPOKEN:
            return assemble(pretrain(self.dataset, _SPOKEN[name]), self.dataset)
        published = PUBLISHED["vgg9-cifar10"]
        brief = replace(published.recipe, epochs=1, batch=16)
        data = self.data / "cifar10.npz"
        return reproduce(replace(published, recipe=brief), data, limit=_VGG_PICTURES).model

    def _speech(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        recordings = self.digits.recordings
        order = np.random.default_rng(0).permutation(len(recordings))
        frames, labels = zip(*(frames_of(model, recordings[at]) for at in order), strict=True)
        return np.concatenate(frames), np.concatenate(labels)

    def _pictures(self, model: Model, name: str) -> tuple[np.ndarray, np.ndarray]:
        source, count = _PICTURES[name]
        test = public_sets.load(source, self.data / f"{source}.npz")[1]
        chosen = np.random.default_rng(0).permutation(len(test))[:count]
        front_end = model.front_end
        values = to_frames(front_end, np.float32(test.x[chosen].reshape(count, -1)))
        labels = test.y[chosen].astype(np.int32).repeat(front_end.encoder.steps)
        return encode(front_end.encoder, values), labels
