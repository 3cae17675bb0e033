"""The whole of `edgesnn train` and `edgesnn check`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tqdm import tqdm

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Model
from edgesnn.streams import Recording, Recordings
from edgesnn.training.assembly import assemble
from edgesnn.training.dataset import Dataset
from edgesnn.training.preparation import prepare
from edgesnn.training.pretraining import pretrain
from edgesnn.training.progress import Resumable
from edgesnn.training.recipe import Recipe
from edgesnn.training.timing import Timing
from edgesnn.training.trials import (
    Trial,
    hold_back,
    leave_out,
    make_trial,
    picture_by_picture,
    subjects_of,
)
from edgesnn.training.tuning import Validation, rounds, tune

_MOST_PROBES, _MOST_TRIALS = 3, 12
_PROBE_STEPS, _MOST_PROBE_STEPS = 0.5, 1500  # of the final network's; however long that trains
_DEFAULT_RECIPE = Recipe()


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
    """Pretrains on all the data. Probe networks that see only a part choose how it will adapt."""
    dataset = prepared(data, recipe)
    model = fit(dataset, recipe, "Training" if progress else None, resumable)
    data = picture_by_picture(data) if dataset.is_image else data
    subjects = subjects_of(data)
    if len(subjects) < 3:
        splits = [hold_back(data, dataset.timing)]
    else:
        size = min(max(1, len(subjects) // 4), _MOST_TRIALS // _MOST_PROBES)
        spread_out = subjects[:: max(1, len(subjects) // (size * _MOST_PROBES))]
        groups = [spread_out[start::_MOST_PROBES][:size] for start in range(_MOST_PROBES)]
        splits = [leave_out(data, group) for group in groups]
    probe_steps = min(round(_PROBE_STEPS * recipe.steps_for(dataset)), _MOST_PROBE_STEPS)
    quick = replace(recipe, steps=max(1, probe_steps), epochs=None)
    probes = []
    for number, split in enumerate(splits, 1):
        title = f"Probe {number} of {len(splits)}" if progress else None
        probes += _probe(*split, dataset, quick, title)
    if not probes:
        return Trained(model, None)
    # Trials of a convolution are slow, and without strangers they say little about step sizes.
    search = len(subjects) >= 3 or not any(layer.convolution for layer in model.network.layers)
    with _bar(rounds(search), "Tuning" if progress else None) as bar:
        tuning, validation = tune(probes, bar.update, search=search)
    if len(subjects) < 3:
        validation = replace(validation, subjects=())
    return Trained(tuning.apply(model), validation)


def check(
    data: Recordings, recipe: Recipe = _DEFAULT_RECIPE, *, progress: bool = False
) -> Iterator[tuple[str, Validation | None]]:
    """Trains without each subject in turn, and adapts to them. None: too little data for that."""
    subjects = subjects_of(data)
    if len(subjects) < 2:
        raise EdgeSNNError(
            f"The check leaves one subject out, so it needs two or more, but the data names "
            f"{len(subjects)}. docs/data.md lists the ways to name them."
        )
    dataset = prepared(data, recipe)
    data = picture_by_picture(data) if dataset.is_image else data
    for subject in subjects:
        title = f"Without {subject}" if progress else None
        probes = _probe(*leave_out(data, [subject]), dataset, recipe, title)
        yield subject, tune(probes, search=False)[1] if probes else None


def _probe(
    kept: Recordings,
    left_out: list[list[Recording]],
    whole: Dataset,
    recipe: Recipe,
    title: str | None,
) -> list[tuple[Model, Trial]]:
    trials = [make_trial(recordings, whole.timing, whole.signal.rate_hz) for recordings in left_out]
    trials = [trial for trial in trials if trial.is_usable]
    if not trials:
        return []
    try:
        dataset = prepared(kept, recipe, whole.timing)
    except EdgeSNNError:  # a class has no sample left
        return []
    model = fit(dataset, recipe, title)
    return [(model, trial) for trial in trials]


def prepared(data: Recordings, recipe: Recipe, timing: Timing | None = None) -> Dataset:
    return prepare(
        data,
        recipe.sensor,
        recipe.latency,
        recipe.spare_classes,
        encoder=recipe.encoder,
        time_steps=recipe.time_steps,
        timing=timing,
    )


def fit(
    dataset: Dataset, recipe: Recipe, title: str | None = None, resumable: Resumable | None = None
) -> Model:
    """Pretrains and assembles, with a progress bar if there is a `title`."""
    with _bar(recipe.steps_for(dataset), title) as bar:

        def show(loss: float) -> None:
            bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
            bar.update()

        return assemble(pretrain(dataset, recipe, show, resumable), dataset, recipe.seed)


def _bar(total: int, title: str | None) -> tqdm:
    # In a log, a bar that redraws itself would be hundreds of lines.
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        total=total, desc=title, disable=title is None, mininterval=interval, maxinterval=60
    )
