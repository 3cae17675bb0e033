"""The `inspect` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from edgesnn.cli import fitting, options, text


@click.command()
@click.argument("model", type=options.PATH, default="model")
@options.state
@fitting.options
@click.option(
    "--steps",
    type=click.IntRange(1, 10**9),
    help="Of the example on which learning rules are compared.  [default: the model's]",
)
@click.option("--stream", metavar="SOURCE", help="Measure firing, operations and energy on this.")
@options.engine
@options.scale
@options.as_json
@options.reading
def inspect(
    model: Path,
    state: Path | None,
    precision: str | None,
    budget: int | None,
    board_name: str | None,
    save_every: float,
    steps: int | None,
    stream: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Describe a bundle, its state, and what it costs to run and to teach."""
    from edgesnn.cli.progress import Progress
    from edgesnn.cli.text.inspection import described
    from edgesnn.jobs.firing import measure
    from edgesnn.jobs.inspection import describe
    from edgesnn.jobs.opening import open_job
    from edgesnn.runtime import load

    options.require_state(state)
    target = fitting.board_for(budget, board_name)
    if stream is None:
        runtime, source = load(model, state, "numpy", learn="none"), None
    else:
        reading = options.take_reading(settings, labels_from="none")
        runtime, source = open_job(model, stream, reading, state=state, learn="none", **settings)
    summary = describe(runtime, precision, target, save_every, steps) | {"stream": None}
    if source:
        with Progress() as progress:
            summary["stream"] = measured = measure(runtime, source, [progress])
        progress.finish(measured)
    text.show(summary, described, as_json)
