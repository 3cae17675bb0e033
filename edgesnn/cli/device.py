"""The commands that need only NumPy."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgesnn.cli import options, text
from edgesnn.errors import EdgeSNNError

if TYPE_CHECKING:
    from edgesnn.jobs.playback import Sink
    from edgesnn.runtime import Runtime
    from edgesnn.streams import ReadOptions, Stream

_STANDARD_OUTPUT = Path("-")


@click.command()
@click.option("--out", type=options.PATH, default="edgesnn-demo", show_default=True)
@options.as_json
def demo(out: Path, as_json: bool) -> None:
    """Adapt a smartwatch model to a wearer it has never seen."""
    from edgesnn.jobs.demo import demo

    text.show(demo(out), text.demonstrated, as_json)


@click.command()
@options.streaming
@options.labelling
@click.option("--learn", type=click.Choice(["all", "readout"]), default="all", show_default=True)
@click.option("--new-class", multiple=True, metavar="NAME", help="Add a class; may be repeated.")
@click.option("--out", type=options.PATH, help="Write the decisions here as CSV, or to -.")
@click.option(
    "--save-every",
    type=click.FloatRange(min=0),
    default=300,
    show_default=True,
    metavar="SECONDS",
)
@click.option(
    "--rule",
    type=click.Choice(["rehearsal", "online", "paper"]),
    default="rehearsal",
    show_default=True,
    help="TESS on remembered examples, in stream order, or exactly as published.",
)
@click.option("--alpha-post", type=click.IntRange(-1, 1), help="TESS's α_post.")
@click.option("--t-l", type=click.IntRange(min=0), help="Frames of an interval to skip.")
@options.as_json
@options.reading
def adapt(
    stream: str,
    model: Path,
    new_class: tuple[str, ...],
    out: Path | None,
    save_every: float,
    as_json: bool,
    **settings: Any,
) -> None:
    """Decide on a stream, and learn from it."""
    from edgesnn.jobs.adapt import adapt
    from edgesnn.jobs.opening import open_job

    reading = options.take_reading(settings)
    runtime, source = open_job(model, stream, reading, **settings)
    if out is None and stream == "-" and not as_json:  # a live stream's decisions are wanted now
        out = _STANDARD_OUTPUT
    with _predictions(out, runtime, model, stream, reading) as sink:
        summary = adapt(runtime, source, sink, new_classes=new_class, save_every_s=save_every)
    text.warn(summary["notes"])
    text.show(summary, text.adapted, as_json, err=out == _STANDARD_OUTPUT)


@click.command()
@options.streaming
@options.frozen
@click.option("--out", type=options.PATH, default="-", help="[default: standard output]")
@options.reading
def run(stream: str, model: Path, out: Path, **settings: Any) -> None:
    """Decide on a stream, as CSV. Never learns."""
    from edgesnn.jobs.playback import run

    reading = options.take_reading(settings, labels_from="none")
    runtime, source = _open_without_learning(model, stream, reading, settings)
    with _predictions(out, runtime, model, stream, reading) as sink:
        assert sink
        text.warn(run(runtime, source, sink)["notes"])


@click.command("eval")
@options.streaming
@options.labelling
@options.frozen
@options.as_json
@options.reading
def evaluate(stream: str, model: Path, as_json: bool, **settings: Any) -> None:
    """Score the decisions on a labelled stream. Never learns."""
    from edgesnn.jobs.playback import evaluate

    reading = options.take_reading(settings, hindsight=True)
    summary = evaluate(*_open_without_learning(model, stream, reading, settings))
    text.warn(summary["notes"])
    text.show(summary, text.evaluated, as_json)


@click.command()
@click.argument("model", type=options.PATH, default="model")
@options.state
@options.as_json
def inspect(model: Path, state: Path | None, as_json: bool) -> None:
    """Describe a bundle, its memory plan and its learned state."""
    from edgesnn.jobs.inspection import describe
    from edgesnn.runtime import load

    _require_existing(state)
    text.show(describe(load(model, state, "numpy")), text.described, as_json)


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


def _open_without_learning(
    model: Path, stream: str, reading: ReadOptions, settings: dict[str, Any]
) -> tuple[Runtime, Stream]:
    from edgesnn.jobs.opening import open_job

    if settings["frozen"] and settings["state"]:
        raise click.UsageError("Give --state or --frozen, not both.")
    _require_existing(settings["state"])
    runtime, source = open_job(model, stream, reading, learn="none", **settings)
    if runtime.state_path and runtime.state_path.exists():
        text.warn([f"Using the learned state in {runtime.state_path}."])
    return runtime, source


def _require_existing(state: Path | None) -> None:
    if state and not state.exists():
        raise EdgeSNNError(f"{state}: not found. `edgesnn adapt` writes learned state.")


@contextlib.contextmanager
def _predictions(
    out: Path | None, runtime: Runtime, model: Path, stream: str, reading: ReadOptions
) -> Iterator[Sink | None]:
    from edgesnn.jobs.predictions import PredictionWriter

    if out is None:
        yield None
    elif out == _STANDARD_OUTPUT:
        yield PredictionWriter(sys.stdout, runtime)
    else:
        inputs = [stream, reading.labels, runtime.state_path, *model.iterdir()]
        if out.resolve() in [Path(path).resolve() for path in inputs if path]:
            raise EdgeSNNError(f"{out} is one of the inputs. Name another file with --out.")
        with out.open("w", newline="", encoding="utf-8") as file:
            yield PredictionWriter(file, runtime)
