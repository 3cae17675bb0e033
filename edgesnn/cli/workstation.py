"""The commands that make a model."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgesnn.cli import options, text
from edgesnn.errors import EdgeSNNError

if TYPE_CHECKING:
    from edgesnn.streams import Recordings

_WIDEST_LAYER = 16_384


def _widths(context: object, option: object, value: str) -> tuple[int, ...]:
    parts = [part.strip() for part in value.split(",")]
    if not all(part.isdecimal() and 1 <= int(part) <= _WIDEST_LAYER for part in parts):
        raise click.BadParameter(f"give each layer's neurons, up to {_WIDEST_LAYER}, as in 128,128")
    return tuple(map(int, parts))


_recipe = options.together(
    click.argument("data", nargs=-1, required=True, type=options.PATH),
    click.option(
        "--sensor",
        type=click.Choice(["audio", "emg", "motion", "vibration", "generic"]),
        default="generic",
        show_default=True,
    ),
    click.option(
        "--latency",
        type=float,
        metavar="SECONDS",
        help="Decide continuously, and follow a change of class within this time.",
    ),
    click.option("--hidden", default="128,128", callback=_widths, show_default=True),
    click.option("--recurrent", is_flag=True, help="Feed each layer's spikes back to it."),
    click.option("--reset", type=click.Choice(["subtract", "zero"]), default="subtract"),
    click.option("--synaptic-current", is_flag=True, help="Filter each neuron's input."),
    click.option(
        "--spare-classes",
        type=click.IntRange(min=0),
        default=2,
        show_default=True,
        help="Slots for classes that are added on the device.",
    ),
    click.option("--steps", type=click.IntRange(min=1), help="Optimiser steps."),
    click.option("--seed", type=click.IntRange(0, 2**32), default=0, show_default=True),
    click.option("--device", type=click.Choice(["cpu", "cuda"]), help="[default: a GPU, if any]"),
    options.as_json,
    options.labelling,
    options.reading,
)


@click.command()
@click.option("--out", type=options.PATH, default="model.pt", show_default=True)
@_recipe
def train(data: tuple[Path, ...], out: Path, as_json: bool, **settings: Any) -> None:
    """Pretrain a spiking network on labelled recordings."""
    if out.is_dir() or out.resolve() in map(Path.resolve, data):
        raise EdgeSNNError(f"{out} is a folder or the training data. Name another with --out.")
    recordings = _read(data, settings)
    from edgesnn import training

    out.parent.mkdir(parents=True, exist_ok=True)
    trained = training.train(recordings, training.Recipe(**settings), progress=True)
    training.save_checkpoint(trained.model, out)
    model, validation = trained.model, trained.validation
    summary = {
        "checkpoint": str(out),
        "recordings": len(recordings.recordings),
        "widths": model.network.widths,
        "outputs": model.outputs.names,
        "regression": model.outputs.regression,
        "latency": model.decoding.latency,
        "time_unit": model.signal.time_unit,
        "validation": dataclasses.asdict(validation) if validation else None,
    }
    text.show(summary, text.trained, as_json)


@click.command()
@_recipe
def check(data: tuple[Path, ...], as_json: bool, **settings: Any) -> None:
    """See what to expect: leave each subject out, then adapt to them."""
    recordings = _read(data, settings)
    from edgesnn import training

    results = training.check(recordings, training.Recipe(**settings), progress=True)
    columns = ("frozen", "readout_only", "adapted")
    subjects = {
        subject: {column: getattr(validation, column, None) for column in columns}
        for subject, validation in results
    }
    summary = {"regression": bool(recordings.target_names), "subjects": subjects}
    text.show(summary, text.checked, as_json)


def _read(data: tuple[Path, ...], settings: dict[str, Any]) -> Recordings:
    from edgesnn.streams import read_recordings

    recordings = read_recordings(data, options.take_reading(settings))
    text.warn(recordings.notes)
    if recordings.rate_hz is None:
        text.warn(["No sample rate is known, so times are counted in samples. --rate gives one."])
    return recordings
