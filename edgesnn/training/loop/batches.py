"""The batches of a training run. Each process draws them whole, and keeps its share."""

from __future__ import annotations

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from edgesnn.errors import EdgeSNNError
from edgesnn.training import processes
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.data.front_end import Layout, layout_of
from edgesnn.training.recipes.recipe import Recipe


class Batches:
    def __init__(self, dataset: Dataset, recipe: Recipe) -> None:
        if (recipe.shift or recipe.flip) and not dataset.spatial:
            raise EdgeSNNError("--shift and --flip are for --sensor image or events.")
        self.size = recipe.batch_for(dataset)
        self.share = processes.batch_slice(self.size)
        self._dataset, self._recipe = dataset, recipe
        self._epoch, self._order = -1, np.empty(0, int)

    def draw(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Frames [time, share, width], and their labels."""
        dataset, recipe = self._dataset, self._recipe
        if dataset.spatial:
            frames, labels = dataset.crops(self._epoch_examples(step), rng)
            layout = layout_of(dataset.signal)
            frames = shift_and_flip(frames, layout, recipe.shift, recipe.flip, rng)
        else:
            crops = dataset.crops(dataset.choose_examples(self.size, rng), rng)
            frames, labels = dataset.loss.augment(crops, dataset, rng)
        frames, labels = dataset.encoded(frames, labels)
        inputs = torch.from_numpy(frames[:, self.share]).expand(len(labels), -1, -1)
        return inputs, torch.from_numpy(labels[:, self.share])

    def _epoch_examples(self, step: int) -> np.ndarray:
        """Examples come in shuffled epochs, in which all classes are equally frequent."""
        ends = self._dataset.ends
        count = max(sum(map(len, ends)) // len(ends), self.size)
        epoch, place = divmod(step, count * len(ends) // self.size)
        if epoch != self._epoch:
            rng = np.random.default_rng([self._recipe.seed, 1 + epoch])  # the same on resuming
            balanced = [np.resize(rng.permutation(at), count) for at in ends]
            self._epoch, self._order = epoch, rng.permutation(np.concatenate(balanced))
        return self._order[place * self.size : (place + 1) * self.size]


def shift_and_flip(
    frames: np.ndarray, layout: Layout, shift: int, flip: bool, rng: np.random.Generator
) -> np.ndarray:
    """Shifts each crop by up to `shift` pixels, padding with zeros. `flip` mirrors half of them."""
    if not shift and not flip:
        return frames
    time, crops, _ = frames.shape
    reach = [min(shift, side - 1) for side in layout.grid]
    pictures = frames.reshape(time, crops, *layout.grid, layout.channels)
    padded = np.pad(pictures, [(0, 0), (0, 0), *((each, each) for each in reach), (0, 0)])
    views = sliding_window_view(padded, pictures.shape[2:], (2, 3, 4))
    tops, lefts = (rng.integers(2 * each + 1, size=crops) for each in reach)
    pictures = views[:, np.arange(crops), tops, lefts, 0]
    mirrored = flip & (rng.random(crops) < 0.5)
    pictures[:, mirrored] = pictures[:, mirrored, :, ::-1]
    return pictures.reshape(frames.shape)
