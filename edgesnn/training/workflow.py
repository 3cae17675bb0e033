"""`edgesnn train` and `edgesnn check`: from recordings to a tuned model."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from tqdm import tqdm

from edgesnn.errors import EdgeSNNError
from edgesnn.frontend import is_labelled
from edgesnn.model import Model
from edgesnn.streams import Recordings
from edgesnn.training.data.dataset import Dataset, Timing
from edgesnn.training.data.preparation import prepare
from edgesnn.training.layers.network import SpikingNetwork
from edgesnn.training.loop.progress import Resumable
from edgesnn.training.loop.run import pretrain
from edgesnn.training.recipes.recipe import Recipe
from edgesnn.training.tuning import trials
from edgesnn.training.tuning.discriminant import discriminant_accuracy
from edgesnn.training.tuning.matching import with_matching
from edgesnn.training.tuning.search import Probe, Search, Validation
from edgesnn.training.tuning.settings import assemble_from, with_input_means

_PROBE_STEP_SHARE, _MAX_PROBE_STEPS = 0.5, 1500  # the share is of the final network's steps
_DEFAULT_RECIPE = Recipe()
_MIN_CROPS, _MAX_CROPS, _MAX_SPIKES = 8, 512, 1 << 25  # in the batch that `assemble` measures


@dataclass(frozen=True)
class Trained:
    model: Model
    validation: Validation | None  # None if the data was too little to hold any back


def train(
    data: Recordings,
    recipe: Recipe = _DEFAULT_RECIPE,
    *,
    progress: bool = False,
    resumable: Resumable | None = None,
) -> Trained:
    """Pretrains on all the data, and tunes how the model will adapt.

    Tuning uses *probes*: networks that are trained briefly without some subjects, and then adapted
    to those subjects.
    """
    dataset = prepare_for_recipe(data, recipe)
    plain = _fit_plain(dataset, recipe, "Training" if progress else None, resumable)
    matched = with_matching(plain, dataset, recipe.seed)
    data = trials.split_pictures(data) if dataset.is_image else data
    subjects, splits = trials.subjects_of(data), trials.probe_splits(data, dataset)
    probe_steps = min(round(_PROBE_STEP_SHARE * recipe.steps_for(dataset)), _MAX_PROBE_STEPS)
    probe_recipe = replace(recipe, steps=max(1, probe_steps), epochs=None)
    probes = []
    for number, split in enumerate(splits, 1):
        title = f"Probe {number} of {len(splits)}" if progress else None
        probes += _train_probe(split, dataset, probe_recipe, title)
    if not probes:
        return Trained(matched, None)
    if not matched.matching:
        probes = [probe._replace(matched=probe.plain) for probe in probes]
    # Trials of a convolution are slow, and without left-out subjects they say little about rates.
    thorough = len(subjects) >= 3 or not any(layer.convolution for layer in plain.network.layers)
    search, bar = Search(probes), partial(_progress_bar, "Tuning" if progress else None)
    tuning, validation = search.tune(bar, thorough=thorough)
    if len(subjects) < 3:
        validation = replace(validation, subjects=())
    return Trained(tuning.apply(plain if validation.dropped_prototypes else matched), validation)


def check(
    data: Recordings, recipe: Recipe = _DEFAULT_RECIPE, *, progress: bool = False
) -> Iterator[tuple[str, Validation | None]]:
    """Trains without each subject in turn, and adapts to them. None: too little data for that.

    Rates are not tuned. Whether prototypes are kept is decided once, for all subjects.
    """
    subjects = trials.subjects_of(data)
    if len(subjects) < 2:
        raise EdgeSNNError(
            f"The check leaves one subject out, so it needs two or more, but the data names "
            f"{len(subjects)}. docs/data.md lists the ways to name them."
        )
    dataset = prepare_for_recipe(data, recipe)
    data = trials.split_pictures(data) if dataset.is_image else data
    probes, peers = list[Probe](), dict[str, float | None]()
    for subject in subjects:
        split = trials.leave_out(data, [subject])
        title = f"Without {subject}" if progress else None
        for probe in _train_probe(split, dataset, recipe, title):
            probes.append(probe)
            peers[subject] = discriminant_accuracy(probe.plain, split[0].recordings, probe.trial)
    search, results = Search(probes), {}
    for index, (subject, peer) in enumerate(peers.items()):
        results[subject] = replace(search.validation(slice(index, index + 1)), discriminant=peer)
    yield from ((subject, results.get(subject)) for subject in subjects)


def _train_probe(
    split: trials.Split, whole: Dataset, recipe: Recipe, title: str | None
) -> list[Probe]:
    kept, left_out = split
    if not (usable := [trial for each in left_out if (trial := trials.make_trial(each, whole))]):
        return []
    try:
        dataset = prepare_for_recipe(kept, recipe, whole.timing)
    except EdgeSNNError:  # a class has no sample left
        return []
    plain = _fit_plain(dataset, recipe, title)
    matched = with_matching(plain, dataset, recipe.seed)
    return [Probe(trial, plain, matched) for trial in usable]


def prepare_for_recipe(data: Recordings, recipe: Recipe, timing: Timing | None = None) -> Dataset:
    return prepare(
        data,
        recipe.sensor,
        recipe.latency,
        recipe.spare_classes,
        encoder=recipe.encoder,
        time_steps=recipe.time_steps,
        timing=timing,
        seed=recipe.seed,
    )


def fit(
    dataset: Dataset, recipe: Recipe, title: str | None = None, resumable: Resumable | None = None
) -> Model:
    """Pretrains and assembles, with a progress bar if there is a `title`."""
    return with_matching(_fit_plain(dataset, recipe, title, resumable), dataset, recipe.seed)


def _fit_plain(
    dataset: Dataset, recipe: Recipe, title: str | None, resumable: Resumable | None = None
) -> Model:
    with _progress_bar(title, range(recipe.steps_for(dataset))) as bar:

        def show(loss: float) -> None:
            bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
            bar.update()

        return _assemble_plain(pretrain(dataset, recipe, show, resumable), dataset, recipe.seed)


def _progress_bar(title: str | None, items: Iterable) -> tqdm:
    # In a log, a bar that redraws itself would be hundreds of lines.
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(items, title, disable=title is None, mininterval=interval, maxinterval=60)


def assemble(network: SpikingNetwork, dataset: Dataset, seed: int = 0) -> Model:
    """A model that is ready for export, with settings that follow from the data's statistics.

    The network is left in evaluation mode, in which it computes what the model does.
    """
    return with_matching(_assemble_plain(network, dataset, seed), dataset, seed)


@torch.no_grad()
def _assemble_plain(network: SpikingNetwork, dataset: Dataset, seed: int) -> Model:
    """Without prototypes."""
    rng, layers = np.random.default_rng(seed), network.eval().layers
    crops = _MAX_SPIKES // (dataset.time_steps * sum(layer.neurons for layer in layers))
    frames, labels = dataset.batch(int(np.clip(crops, _MIN_CROPS, _MAX_CROPS)), rng)
    activity = network(torch.from_numpy(frames).to(network.readout.weight.device))
    used = np.stack([is_labelled(step) for step in labels])
    pooled = (layer.pooled(spikes) for layer, spikes in zip(layers, activity.spikes, strict=True))
    inputs = [frames[used], *(spikes.cpu().numpy()[used] for spikes in pooled)]
    described = with_input_means(network.describe(), inputs)
    weights = () if network.step_weights is None else tuple(network.step_weights.tolist())
    scores = activity.scores.cpu().numpy()
    return assemble_from(described, dataset, inputs, scores, labels, rng, weights)
