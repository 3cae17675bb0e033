"""The commands for a device that take no stream."""

from __future__ import annotations

from pathlib import Path

import click

from edgesnn.cli import options, text
from edgesnn.errors import EdgeSNNError


@click.command()
@click.option("--out", type=options.PATH, default="edgesnn-demo", show_default=True)
@options.as_json
def demo(out: Path, as_json: bool) -> None:
    """Adapt a smartwatch model to a wearer it has never seen."""
    from edgesnn.jobs.demo import demo

    text.show(demo(out), text.demonstrated, as_json)


@click.command()
@options.model
@options.engine
@click.option("--rate", type=options.POSITIVE, metavar="HZ", help="[default: the model's]")
@click.option(
    "--seconds", type=options.POSITIVE, default=2, show_default=True, help="Of each measurement."
)
@options.as_json
def bench(model: Path, engine: str, rate: float | None, seconds: float, as_json: bool) -> None:
    """Tell whether this device keeps up with the sensor."""
    from edgesnn.jobs.bench import bench
    from edgesnn.model.bundle import read_bundle

    text.show(bench(read_bundle(model).model, engine, rate, seconds), text.benched, as_json)


@click.command()
@options.model
@options.state
@click.option("--undo", is_flag=True, help="Go back to before the last adapt or reset instead.")
def reset(model: Path, state: Path | None, undo: bool) -> None:
    """Return exactly to the pretrained model."""
    from edgesnn.jobs import reset
    from edgesnn.model.bundle import default_state

    if state is None and not model.is_dir():
        raise EdgeSNNError(f"{model}: not found. Name a bundle with --model, or use --state.")
    state = state or default_state(model)
    if undo:
        reset.undo(state)
        click.echo(f"{state} is back as it was before the last change.")
    elif reset.reset(state):
        click.echo(f"Removed {state}, so the model is as pretrained. --undo brings it back.")
    else:
        click.echo(f"There is no {state}, so the model is already as pretrained.")
