"""`edgesnn recipe`: trains a published network on its data set, and tests it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from edgesnn.model import Model
from edgesnn.streams import Recording, Recordings
from edgesnn.training import public_sets
from edgesnn.training.data.dataset import frames_of
from edgesnn.training.layers.network import SpikingNetwork
from edgesnn.training.loop.progress import Resumable
from edgesnn.training.losses import Outcome
from edgesnn.training.losses.cross_entropy import outcome_of_scores
from edgesnn.training.processes import device
from edgesnn.training.recipes.published import SPOKEN_DIGITS, Published
from edgesnn.training.tuning.search import Tuning
from edgesnn.training.workflow import fit, prepare_for_recipe

_HELD_PARTS = 20  # one part in this many of the training set validates, and calibrates confidences
_MAX_SPIKES = 1 << 22  # in one batch of an evaluation


@dataclass(frozen=True)
class Reproduced:
    """Accuracies are those of hard spikes, with the norms folded, as on a device."""

    model: Model
    validation: float
    test: float


def reproduce(
    published: Published,
    path: str | Path | None = None,
    *,
    limit: int | None = None,
    progress: bool = False,
    resumable: Resumable | None = None,
) -> Reproduced:
    """Without a `path`, the data is downloaded. `limit` keeps that many samples of each split."""
    recipe = published.recipe
    training, test = (_shuffled(split, limit) for split in _load(published, path))
    held = max(1, len(training.recordings) // _HELD_PARTS)
    kept = replace(training, recordings=training.recordings[held:])
    dataset = prepare_for_recipe(kept, recipe)
    model = fit(dataset, recipe, "Training" if progress else None, resumable)
    validation = evaluate(model, training.recordings[:held], recipe.device)
    confidence = dataset.loss.fit_confidence([validation])
    model = Tuning({}, confidence, confidence).apply(model)
    tested = evaluate(model, test.recordings, recipe.device)
    return Reproduced(model, float(validation.quality.mean()), float(tested.quality.mean()))


@torch.no_grad()
def evaluate(model: Model, recordings: list[Recording], device_kind: str | None = None) -> Outcome:
    """Classifies recordings of one class each, in PyTorch."""
    target = device(device_kind)
    network = SpikingNetwork.from_description(model.network).to(target)
    weights = np.array(model.decoding.step_weights or [1])[:, None, None]
    longest, neurons = model.decoding.longest_frames, sum(model.network.widths)
    size, means, truth = max(1, _MAX_SPIKES // (longest * neurons)), [], []
    for first in range(0, len(recordings), size):
        framed = [frames_of(model, each) for each in recordings[first : first + size]]
        padded = torch.nn.utils.rnn.pad_sequence([torch.from_numpy(x) for x, _ in framed])
        scores = network(padded.to(target)).scores.cpu().numpy() * weights
        means += [scores[: len(x), index].mean(0) for index, (x, _) in enumerate(framed)]
        truth += [labels.max() for _, labels in framed]
    return outcome_of_scores(np.array(means), np.array(truth))


def _load(published: Published, path: str | Path | None) -> tuple[Recordings, ...]:
    if published.data == SPOKEN_DIGITS:
        return public_sets.load_spoken_digits(path)
    return tuple(map(as_recordings, public_sets.load(published.data, path, published.binning)))


def as_recordings(samples: public_sets.Samples) -> Recordings:
    """One recording for each picture or clip of events."""
    clips = samples.x if samples.x.ndim == 5 else samples.x[:, None]  # [n, steps, ...]
    flat = clips.reshape(*clips.shape[:2], -1)
    labels = samples.y.astype(np.int32)[:, None].repeat(clips.shape[1], 1)
    return Recordings(
        [Recording(*each) for each in zip(flat, labels, strict=True)],
        samples.class_names,
        dtype=clips.dtype.name,
        marks_recordings=True,
        shape=clips.shape[2:],
    )


def _shuffled(data: Recordings, limit: int | None) -> Recordings:
    """In the same order for every run, since a set may be stored by class or by person."""
    order = np.random.default_rng(0).permutation(len(data.recordings))[:limit]
    return replace(data, recordings=[data.recordings[index] for index in order])
