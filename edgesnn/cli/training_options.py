"""What the commands that train share: their options, and the files that they write."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgesnn.cli import options
from edgesnn.errors import EdgeSNNError

if TYPE_CHECKING:
    from edgesnn.model import Model
    from edgesnn.training import Recipe, Resumable

_COUNT = click.IntRange(min=1)
_RULES_THAT_USE = {
    "surrogate": ("bptt", "tess"),
    "firing_weight": ("bptt", "anneal"),
    "alpha_post": ("tess",),
    "t_l": ("tess",),
}

output = options.together(
    click.option("--out", type=options.PATH, default="model.pt", show_default=True),
    click.option("--resume", is_flag=True, help="Go on from OUT.progress, if a run left one."),
)
method = options.together(
    click.option("--rule", type=click.Choice(["bptt", "anneal", "tess"]), help="How to train."),
    click.option(
        "--surrogate",
        type=click.Choice(["triangle", "sigmoid", "fast-sigmoid", "arctangent"]),
        help="What stands for a hard spike's derivative.",
    ),
    click.option("--alpha-post", type=click.IntRange(-1, 1), help="For the tess rule."),
    click.option("--t-l", type=click.IntRange(min=0), help="First steps that teach tess nothing."),
    click.option("--learn-b", is_flag=True, default=None, help="Train the signs of B too."),
    click.option("--steps", type=_COUNT, help="Optimiser steps."),
    click.option("--epochs", type=options.POSITIVE, help="Passes over the data, in their place."),
    click.option("--batch", type=_COUNT, help="Examples in a step, of all processes together."),
    click.option("--learning-rate", type=options.POSITIVE, help="At its peak."),
    click.option("--firing-weight", type=options.NOT_NEGATIVE, help="The cost of spikes."),
    click.option("--seed", type=click.IntRange(0, 2**32), help="[default: 0]"),
    click.option("--device", type=click.Choice(["cpu", "cuda"]), help="[default: a GPU, if any]"),
)


def applied(settings: dict[str, Any], recipe: Recipe) -> Recipe:
    """The recipe, with the options that were given in place of its own."""
    given = {name: value for name, value in settings.items() if value is not None}
    if given.keys() & {"steps", "epochs"}:  # either replaces the recipe's own length
        given = {"steps": None, "epochs": None} | given
    recipe = replace(recipe, **given)
    for name, rules in _RULES_THAT_USE.items():
        if name in given and recipe.rule not in rules:
            raise EdgeSNNError(f"--{name.replace('_', '-')} is for --rule {' or '.join(rules)}.")
    return recipe


@dataclass(frozen=True)
class Job:
    out: Path
    resumable: Resumable
    writes: bool  # one process on each machine does
    speaks: bool  # and one of all

    def save(self, model: Model) -> None:
        from edgesnn.training import save_checkpoint

        if self.writes:
            save_checkpoint(model, self.out)
            self.resumable.path.unlink(missing_ok=True)


@contextlib.contextmanager
def job(out: Path, resume: bool, data: Sequence[Path]) -> Iterator[Job]:
    """One process's part in a run that ends with a checkpoint at `out`."""
    if out.is_dir() or out.resolve() in map(Path.resolve, data):
        raise EdgeSNNError(f"{out} is a folder or the training data. Name another with --out.")
    progress = out.with_name(f"{out.name}.progress")
    if progress.exists() and not resume:
        raise EdgeSNNError(
            f"{progress} holds an unfinished run. Add --resume to go on with it, or delete it."
        )
    from edgesnn.training import Resumable, processes

    out.parent.mkdir(parents=True, exist_ok=True)
    with processes.process_group():
        yield Job(out, Resumable(progress), processes.local_rank() == 0, processes.rank() == 0)
