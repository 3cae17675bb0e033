"""The commands that make a model."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgesnn import training
from edgesnn.cli import options, text, training_options

if TYPE_CHECKING:
    from edgesnn.streams import Recordings

_WIDEST_LAYER = 16_384


def _widths(context: object, option: object, value: str | None) -> tuple[int, ...] | None:
    if value is None:
        return None
    parts = [part.strip() for part in value.split(",")]
    if not all(part.isdecimal() and 1 <= int(part) <= _WIDEST_LAYER for part in parts):
        raise click.BadParameter(f"give each layer's neurons, up to {_WIDEST_LAYER}, as in 128,128")
    return tuple(map(int, parts))


_recipe = options.together(
    click.argument("data", nargs=-1, required=True, type=options.PATH),
    click.option(
        "--sensor",
        type=click.Choice(["audio", "emg", "motion", "vibration", "image", "events", "generic"]),
        help="[default: image or events if the files are, or else generic]",
    ),
    click.option(
        "--latency",
        type=float,
        metavar="SECONDS",
        help="Decide continuously, and follow a change of class within this time.",
    ),
    click.option(
        "--hidden",
        callback=_widths,
        help="Dense layers.  [default: 128,128, or convolutions for pictures and events]",
    ),
    click.option("--layers", metavar="LIST", help="Any layers, as in 16c3s2,32c3p2,128."),
    click.option("--norm", type=click.Choice(["none", "batch", "weight"]), help="In training."),
    click.option("--leak", type=options.FiniteRange(0, 1), help="Fix it; 1 is integrate-and-fire."),
    click.option(
        "--encoder",
        type=click.Choice(["direct", "binary", "rate", "delta"]),
        help="How values become the input.  [default: direct]",
    ),
    click.option("--time-steps", type=int, help="For which each picture is shown."),
    click.option(
        "--temporal-decoder/--no-temporal-decoder",
        default=None,
        help="Learn a weight for each step.  [default: with the binary encoder]",
    ),
    click.option(
        "--shift", type=click.IntRange(min=0), help="Move pictures by up to this, at random."
    ),
    click.option("--flip", is_flag=True, help="Mirror pictures at random."),
    click.option("--recurrent", is_flag=True, help="Feed each dense layer's spikes back to it."),
    click.option("--reset", type=click.Choice(["subtract", "zero"]), default="subtract"),
    click.option("--synaptic-current", is_flag=True, help="Filter each neuron's input."),
    click.option(
        "--spare-classes",
        type=click.IntRange(min=0),
        default=2,
        show_default=True,
        help="Slots for classes that are added on the device.",
    ),
    training_options.method,
    options.as_json,
    options.labelling,
    options.reading,
)


@click.command()
@training_options.output
@_recipe
def train(data: tuple[Path, ...], out: Path, resume: bool, as_json: bool, **settings: Any) -> None:
    """Pretrain a spiking network on labelled recordings."""
    from edgesnn.runtime.heads import head_for

    with training_options.job(out, resume, data) as job:
        recordings, recipe = _read(data, settings)
        trained = training.train(recordings, recipe, progress=job.speaks, resumable=job.resumable)
        job.save(trained.model)
    model, validation = trained.model, trained.validation
    summary = {
        "checkpoint": str(out),
        "recordings": sum(
            len(each.samples) if model.is_image else 1 for each in recordings.recordings
        ),
        "sensor": model.signal.sensor,
        "widths": model.network.widths,
        "outputs": model.outputs.names,
        **head_for(model).describe(),
        "latency": model.decoding.latency,
        "time_unit": model.signal.time_unit,
        "validation": dataclasses.asdict(validation) if validation else None,
    }
    if job.speaks:
        text.show(summary, text.trained, as_json)


@click.command()
@_recipe
def check(data: tuple[Path, ...], as_json: bool, **settings: Any) -> None:
    """See what to expect: leave each subject out, then adapt to them."""
    recordings, recipe = _read(data, settings)
    results = training.check(recordings, recipe, progress=True)
    columns = ("frozen", "readout_only", "adapted", "discriminant")
    subjects = {
        subject: {column: getattr(validation, column, None) for column in columns}
        for subject, validation in results
    }
    summary = {"regression": bool(recordings.target_names), "subjects": subjects}
    text.show(summary, text.checked, as_json)


def _read(data: tuple[Path, ...], settings: dict[str, Any]) -> tuple[Recordings, training.Recipe]:
    from edgesnn.streams import read_recordings

    recordings = read_recordings(data, options.take_reading(settings))
    settings["sensor"] = settings["sensor"] or recordings.sensor
    recipe = training_options.applied(settings, training.Recipe())
    text.warn(recordings.notes)
    if recordings.rate_hz is None and recipe.sensor != "image":
        text.warn(["No sample rate is known, so times are counted in samples. --rate gives one."])
    return recordings, recipe
