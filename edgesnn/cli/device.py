"""The commands that need only NumPy."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgesnn.cli import board, options, text
from edgesnn.errors import EdgeSNNError

if TYPE_CHECKING:
    from edgesnn.jobs.decider import Decider
    from edgesnn.jobs.playback import Sink
    from edgesnn.report import Recorder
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
@options.device
@options.labelling
@click.option("--learn", type=click.Choice(["all", "readout"]), default="all", show_default=True)
@click.option(
    "--label-pipe", type=options.PATH, help="A named pipe that takes labels while this runs."
)
@options.new_class
@click.option("--out", type=options.PATH, help="Write the decisions here as CSV, or to -.")
@click.option(
    "--save-every",
    type=options.NOT_NEGATIVE,
    metavar="SECONDS",
    help="[default: 300, or 3600 to spare a board's flash]",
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
@options.report
@options.as_json
@options.reading
def adapt(
    stream: str,
    model: Path,
    device: str | None,
    label_pipe: Path | None,
    new_class: tuple[str, ...],
    out: Path | None,
    report: Path | None,
    save_every: float | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Decide on a stream, and learn from it."""
    from edgesnn.cli.progress import Progress
    from edgesnn.jobs import live_labels
    from edgesnn.jobs.adapt import SAVE_EVERY_S, adapt
    from edgesnn.jobs.opening import open_learning_job

    reading = options.take_reading(settings)
    if save_every is None:
        save_every = options.BOARD_SAVE_EVERY_S if device else SAVE_EVERY_S
    with contextlib.ExitStack() as stack:
        job: contextlib.AbstractContextManager[tuple[Decider, Stream]] = (
            board.open_job(device, model, stream, reading, {**settings, "report": report})
            if device
            else open_learning_job(model, stream, reading, **settings)
        )
        runtime, source = stack.enter_context(job)
        _spare_inputs([out, report], settings["state"], model, stream, reading)
        if out is None and source.live and not as_json and not sys.stdout.isatty():
            out = _STANDARD_OUTPUT  # another program is waiting for the decisions
        progress = stack.enter_context(Progress(quiet=_on_terminal(out)))
        recorder = _recorder(report)
        watchers = [progress, *filter(None, [recorder])]
        if label_pipe:
            watchers.append(stack.enter_context(live_labels.label_pipe(label_pipe)))
        sink = stack.enter_context(_predictions(out, runtime))
        summary = adapt(
            runtime, source, sink, new_classes=new_class, save_every_s=save_every, watchers=watchers
        )
    progress.finish(summary)
    if report and recorder:
        from edgesnn.jobs.opening import open_for
        from edgesnn.report import write_report

        if stream != "-" and not source.live and not summary["interrupted"]:
            hindsight = dataclasses.replace(reading, hindsight=True)
            recorder.replay(open_for(runtime.model, stream, hindsight, settings["scale"]))
        write_report(report, recorder.findings(summary))
    text.show(summary, text.adapted, as_json, err=out == _STANDARD_OUTPUT)


@click.command()
@options.streaming
@click.option("--classes", callback=options.name_list, metavar="A,B", help="[default: all]")
@options.new_class
@click.option("--seconds", type=options.POSITIVE, help="Of each take.  [default: the model's]")
@click.option(
    "--pause", type=options.NOT_NEGATIVE, default=3, show_default=True, help="Seconds to get ready."
)
@options.as_json
@options.reading
def calibrate(
    stream: str,
    model: Path,
    classes: tuple[str, ...] | None,
    new_class: tuple[str, ...],
    seconds: float | None,
    pause: float,
    as_json: bool,
    **settings: Any,
) -> None:
    """Prompt for each class on a live stream, learn, and show the gain."""
    from edgesnn.cli.progress import Prompter
    from edgesnn.jobs.calibrate import calibrate
    from edgesnn.jobs.opening import open_learning_job

    reading = options.take_reading(settings, labels_from="none")
    job = open_learning_job(model, stream, reading, marks_recordings=True, **settings)
    with job as (runtime, source), Prompter() as prompt:
        summary = calibrate(runtime, source, prompt, classes or (), new_class, seconds, pause)
    text.warn(summary["notes"])
    text.show(summary, text.calibrated, as_json)


@click.command()
@options.streaming
@options.device
@options.frozen
@click.option("--out", type=options.PATH, default="-", help="[default: standard output]")
@options.reading
def run(stream: str, model: Path, out: Path, **settings: Any) -> None:
    """Decide on a stream, as CSV. Never learns."""
    from edgesnn.cli.progress import Progress
    from edgesnn.jobs.playback import run

    reading = options.take_reading(settings, labels_from="none")
    runtime, source = _open_without_learning(model, stream, reading, settings)
    _spare_inputs([out], settings["state"], model, stream, reading)
    with _predictions(out, runtime) as sink, Progress(quiet=out == _STANDARD_OUTPUT) as progress:
        assert sink
        progress.finish(run(runtime, source, sink, [progress]))


@click.command("eval")
@options.streaming
@options.device
@options.labelling
@options.frozen
@options.report
@options.as_json
@options.reading
def evaluate(stream: str, model: Path, report: Path | None, as_json: bool, **settings: Any) -> None:
    """Score the decisions on a labelled stream. Never learns."""
    from edgesnn.cli.progress import Progress
    from edgesnn.jobs.playback import evaluate

    reading = options.take_reading(settings, hindsight=True)
    runtime, source = _open_without_learning(model, stream, reading, settings, report)
    _spare_inputs([report], settings["state"], model, stream, reading)
    recorder = _recorder(report)
    with Progress() as progress:
        summary = evaluate(runtime, source, watchers=[progress, *filter(None, [recorder])])
    progress.finish(summary)
    if report and recorder:
        from edgesnn.report import write_report

        write_report(report, recorder.findings(summary))
    text.show(summary, text.evaluated, as_json)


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


def _open_without_learning(
    model: Path,
    stream: str,
    reading: ReadOptions,
    settings: dict[str, Any],
    report: Path | None = None,
) -> tuple[Decider, Stream]:
    from edgesnn.jobs.opening import open_job

    if device := settings.pop("device"):
        job = board.open_job(device, model, stream, reading, {**settings, "report": report})
        return click.get_current_context().with_resource(job)
    if settings["frozen"] and settings["state"]:
        raise click.UsageError("Give --state or --frozen, not both.")
    options.require_state(settings["state"])
    runtime, source = open_job(model, stream, reading, learn="none", **settings)
    if runtime.state_path and runtime.state_path.exists():
        text.warn([f"Using the learned state in {runtime.state_path}."])
    return runtime, source


def _spare_inputs(
    outputs: list[Path | None], state: Path | None, model: Path, stream: str, reading: ReadOptions
) -> None:
    """Refuses, before any work is done, an output that would destroy a file or has no folder."""
    from edgesnn.model.bundle import bundle_files, default_state
    from edgesnn.runtime.storage import undo_path

    states = [default_state(model), *filter(None, [state])]
    inputs = [stream, reading.labels, *states, *map(undo_path, states), *bundle_files(model)]
    taken = {Path(path).resolve() for path in inputs if path}
    for output in outputs:
        if output is None or output == _STANDARD_OUTPUT:
            continue
        path = output.resolve()
        if path in taken or (path.exists() and Path(stream).resolve() in path.parents):
            raise EdgeSNNError(f"{output} is one of the inputs, or is named twice. Name another.")
        if path.is_dir() or not path.parent.is_dir():
            raise EdgeSNNError(f"{output} is a folder, or its folder is missing. Name another.")
        taken.add(path)


def _on_terminal(out: Path | None) -> bool:
    return out == _STANDARD_OUTPUT and sys.stdout.isatty()


def _recorder(report: Path | None) -> Recorder | None:
    if report is None:
        return None
    from edgesnn.report import Recorder

    return Recorder()


@contextlib.contextmanager
def _predictions(out: Path | None, runtime: Decider) -> Iterator[Sink | None]:
    from edgesnn.jobs.predictions import PredictionWriter

    if out is None:
        yield None
    elif out == _STANDARD_OUTPUT:
        yield PredictionWriter(sys.stdout, runtime)
    else:
        with out.open("w", newline="", encoding="utf-8") as file:
            yield PredictionWriter(file, runtime)
