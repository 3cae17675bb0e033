"""The command that trains a published network."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from edgesnn.cli import options, text, training_options
from edgesnn.errors import EdgeSNNError


@click.command()
@click.argument("name", required=False)
@click.option("--data", type=options.PATH, help="A local copy of the set.  [default: download it]")
@click.option("--limit", type=click.IntRange(min=2), help="Use this many samples of each split.")
@training_options.output
@training_options.method
@options.as_json
def recipe(
    name: str | None,
    data: Path | None,
    limit: int | None,
    out: Path,
    resume: bool,
    as_json: bool,
    **changes: Any,
) -> None:
    """Train a published network on its data set. With no NAME, list them."""
    from edgesnn.training.recipes.published import PUBLISHED

    if name is None:
        listed = {
            key: {"summary": each.summary, "data": each.data, "published": each.accuracy}
            for key, each in PUBLISHED.items()
        }
        return text.show(listed, text.recipes, as_json)
    if name not in PUBLISHED:
        raise EdgeSNNError(f"There is no recipe {name!r}. Choose from {', '.join(PUBLISHED)}.")
    published = PUBLISHED[name]
    published = replace(published, recipe=training_options.applied(changes, published.recipe))

    from edgesnn.training.recipes.reproduction import reproduce

    with training_options.job(out, resume, [data] if data else []) as job:
        result = reproduce(
            published, data, limit=limit, progress=job.speaks, resumable=job.resumable
        )
        job.save(result.model)
    summary = {
        "checkpoint": str(out),
        "widths": result.model.network.widths,
        "validation": result.validation,
        "test": result.test,
        "published": published.accuracy,
    }
    return text.show(summary, text.reproduced, as_json) if job.speaks else None
