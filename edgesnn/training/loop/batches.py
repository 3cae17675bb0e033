"""The batches of a training run. Each process draws them whole, and keeps its share."""

from __future__ import annotations

import math

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from edgesnn.errors import EdgeSNNError
from edgesnn.training import processes
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.data.front_end import Layout, layout_of
from edgesnn.training.recipes.recipe import Recipe

_NOISE = 0.5  # of the spread within one person's class
_SHIFT = 0.4  # of the spread between people
_DRIFT, _DRIFT_SHARE = 1.5, 0.7  # in standard deviations, at most; of a regression's crops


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
            frames, labels = dataset.crops(self._in_turn(step), rng)
            frames = shift_and_flip(
                frames, layout_of(dataset.signal), recipe.shift, recipe.flip, rng
            )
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


def augmented(
    frames: np.ndarray, labels: np.ndarray, dataset: Dataset, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`frames` is [time, crops, width]."""
    if dataset.outputs.regression:
        return _drifted(frames, labels, dataset, rng)
    _, crops, width = frames.shape
    steady, changing = (rng.standard_normal(s, np.float32) for s in ((crops, width), frames.shape))
    if dataset.front_end.encoder.kind == "delta":  # it would turn flicker into spikes of its own
        changing.fill(0)
    noise = (steady + changing) * (dataset.within_spread * _NOISE / math.sqrt(2))
    mixture = rng.standard_normal((crops, len(dataset.deviations)), np.float32)
    shift = np.einsum("cp,pw->cw", mixture, dataset.deviations)  # BLAS would wake its threads
    return frames + noise + shift * (_SHIFT / math.sqrt(len(dataset.deviations))), labels


def shift_and_flip(
    frames: np.ndarray, layout: Layout, shift: int, flip: bool, rng: np.random.Generator
) -> np.ndarray:
    """Each crop of pictures, moved by up to `shift` pixels and perhaps mirrored. Zeros fill in."""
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


def _drifted(
    frames: np.ndarray, targets: np.ndarray, dataset: Dataset, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Away from the data, the best guess is the best line, as far as that explains the data."""
    _, crops, width = frames.shape
    chosen = rng.random((crops, 1)) < _DRIFT_SHARE * dataset.line.explained
    drift = rng.standard_normal((crops, width)) * rng.uniform(0, _DRIFT, (crops, 1)) * chosen
    drift = drift.astype(np.float32)
    return frames + drift, targets + drift @ dataset.line.weights
