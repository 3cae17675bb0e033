"""The commands that run a model on a stream."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgesnn.cli import opening, options, text
from edgesnn.cli.outputs import (
    STANDARD_OUTPUT,
    on_terminal,
    predictions,
    recorder_for,
    refuse_overwrite,
)
from edgesnn.cli.process import tune_for_streaming

if TYPE_CHECKING:
    from edgesnn.jobs.decider import Decider
    from edgesnn.streams import Stream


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
@click.option("--t-l", type=click.IntRange(min=0), help="First frames of an interval to skip.")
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
    tune_for_streaming()
    from edgesnn.cli.progress import Progress
    from edgesnn.jobs import live_labels
    from edgesnn.jobs.adapt import SAVE_EVERY_S, adapt
    from edgesnn.jobs.opening import open_learning_job

    reading = options.take_reading(settings)
    if save_every is None:
        save_every = options.BOARD_SAVE_EVERY_S if device else SAVE_EVERY_S
    with contextlib.ExitStack() as stack:
        job: contextlib.AbstractContextManager[tuple[Decider, Stream]] = (
            opening.on_board(device, model, stream, reading, {**settings, "report": report})
            if device
            else open_learning_job(model, stream, reading, **settings)
        )
        runtime, source = stack.enter_context(job)
        refuse_overwrite([out, report], settings["state"], model, stream, reading)
        if out is None and source.live and not as_json and not sys.stdout.isatty():
            out = STANDARD_OUTPUT  # another program is waiting for the decisions
        progress = stack.enter_context(Progress(quiet=on_terminal(out)))
        recorder = recorder_for(report)
        watchers = [progress, *filter(None, [recorder])]
        if label_pipe:
            watchers.append(stack.enter_context(live_labels.label_pipe(label_pipe)))
        sink = stack.enter_context(predictions(out, runtime))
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
    text.show(summary, text.adapted, as_json, err=out == STANDARD_OUTPUT)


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
    tune_for_streaming()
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
    tune_for_streaming()
    from edgesnn.cli.progress import Progress
    from edgesnn.jobs.playback import run

    reading = options.take_reading(settings, labels_from="none")
    runtime, source = opening.without_learning(model, stream, reading, settings)
    refuse_overwrite([out], settings["state"], model, stream, reading)
    with predictions(out, runtime) as sink, Progress(quiet=out == STANDARD_OUTPUT) as progress:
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
    tune_for_streaming()
    from edgesnn.cli.progress import Progress
    from edgesnn.jobs.playback import evaluate

    reading = options.take_reading(settings, hindsight=True)
    runtime, source = opening.without_learning(model, stream, reading, settings, report)
    refuse_overwrite([report], settings["state"], model, stream, reading)
    recorder = recorder_for(report)
    with Progress() as progress:
        summary = evaluate(runtime, source, watchers=[progress, *filter(None, [recorder])])
    progress.finish(summary)
    if report and recorder:
        from edgesnn.report import write_report

        write_report(report, recorder.findings(summary))
    text.show(summary, text.evaluated, as_json)
