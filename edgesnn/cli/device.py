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
@click.option("--undo", is_flag=True, help="Go back one change instead; repeat to go further.")
@click.option("--redo", is_flag=True, help="Reverse the last --undo instead.")
def reset(model: Path, state: Path | None, undo: bool, redo: bool) -> None:
    """Return exactly to the pretrained model."""
    from edgesnn.jobs import reset
    from edgesnn.model.bundle import default_state

    if undo and redo:
        raise click.UsageError("Give --undo or --redo, not both.")
    if state is None and not model.is_dir():
        raise EdgeSNNError(f"{model}: not found. Name a bundle with --model, or use --state.")
    state = state or default_state(model)
    if undo or redo:
        moved = reset.undo_or_redo(state, "undo" if undo else "redo")
        text.warn([f"{path} is damaged, and was passed over." for path in moved.damaged])
        last = "the last runs without labels" if moved.unlabelled else "the last change"
        before, reverse = (last, "--redo") if undo else ("the last --undo", "--undo")
        click.echo(f"{state} is back as it was before {before}. {reverse} reverses this.")
    elif reset.reset(state):
        click.echo(f"Removed {state}, so the model is as pretrained. --undo brings it back.")
    else:
        click.echo(f"There is no {state}, so the model is already as pretrained.")


@click.command("remove-class")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@options.model
@options.state
def remove_class(names: tuple[str, ...], model: Path, state: Path | None) -> None:
    """Forget a class that was added, and free its output."""
    from edgesnn.jobs.reset import remove_classes
    from edgesnn.model.bundle import default_state

    options.require_state(state)
    state = state or default_state(model)
    left = remove_classes(model, state, names)
    click.echo(f"The classes of {state} are now {', '.join(left)}.")
    click.echo("`edgesnn reset --undo` takes this back.")
