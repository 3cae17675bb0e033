"""The batches of a training run. Each process draws them whole, and keeps its share."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from edgesnn.errors import EdgeSNNError
from edgesnn.training import processes
from edgesnn.training.augmentation import augmented, moved
from edgesnn.training.dataset import Dataset
from edgesnn.training.layout import layout_of
from edgesnn.training.recipe import Recipe


class Batches:
    def __init__(self, dataset: Dataset, recipe: Recipe) -> None:
        if (recipe.shift or recipe.flip) and not dataset.spatial:
            raise EdgeSNNError("--shift and --flip are for --sensor image or events.")
        self.size = recipe.batch_for(dataset)
        self.share = processes.share(self.size)
        self._dataset, self._recipe = dataset, recipe
        self._epoch, self._order = -1, np.empty(0, int)

    def draw(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Frames [time, share, width], and their labels."""
        dataset, recipe = self._dataset, self._recipe
        if dataset.spatial:
            frames, labels = dataset.crops(self._in_turn(step), rng)
            frames = moved(frames, layout_of(dataset.signal), recipe.shift, recipe.flip, rng)
        else:
            frames, labels = dataset.crops(dataset.choose(self.size, rng), rng)
            frames, labels = augmented(frames, labels, dataset, rng)
        frames, labels = dataset.encoded(frames, labels)
        shown = torch.from_numpy(frames[:, self.share]).expand(len(labels), -1, -1)
        return shown, torch.from_numpy(labels[:, self.share])

    def _in_turn(self, step: int) -> np.ndarray:
        """Examples come in shuffled epochs, in which every class has as many as the others."""
        ends = self._dataset.ends
        each = max(sum(map(len, ends)) // len(ends), self.size)
        epoch, place = divmod(step, each * len(ends) // self.size)
        if epoch != self._epoch:
            rng = np.random.default_rng([self._recipe.seed, 1 + epoch])  # the same on resuming
            balanced = [np.resize(rng.permutation(at), each) for at in ends]
            self._epoch, self._order = epoch, rng.permutation(np.concatenate(balanced))
        return self._order[place * self.size : (place + 1) * self.size]
