"""The `inspect` command."""

from __future__ import annotations

from pathlib import Path

import click

from edgesnn.cli import fitting, options, text


@click.command()
@click.argument("model", type=options.PATH, default="model")
@options.state
@fitting.options
@options.as_json
def inspect(
    model: Path,
    state: Path | None,
    precision: str | None,
    budget: int | None,
    board_name: str | None,
    save_every: float,
    as_json: bool,
) -> None:
    """Describe a bundle, its memory plan and its learned state."""
    from edgesnn.jobs.inspection import describe
    from edgesnn.runtime import load

    options.require_state(state)
    target = fitting.board_for(budget, board_name)
    summary = describe(load(model, state, "numpy"), precision, target, save_every)
    text.show(summary, text.described, as_json)
