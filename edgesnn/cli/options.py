"""Options that several commands share."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from edgesnn.streams import ReadOptions

Decorator = Callable[[Any], Any]
PATH = click.Path(path_type=Path)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _names(context: object, option: object, text: str | None) -> tuple[str, ...] | None:
    return tuple(name.strip() for name in text.split(",")) if text else None


model = click.option("--model", type=PATH, default="model", show_default=True, help="The bundle.")
state = click.option("--state", type=PATH, help="Learned state.  [default: MODEL.state]")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
frozen = click.option("--frozen", is_flag=True, help="Use the pretrained model, without state.")
engine = click.option(
    "--engine", type=click.Choice(["auto", "numpy", "numba"]), default="auto", show_default=True
)
streaming = together(
    click.option("--stream", required=True, metavar="SOURCE", help="A file, a folder, or -."),
    model,
    state,
    engine,
    click.option(
        "--unsure-below",
        type=click.FloatRange(0, 1),
        default=0.0,
        help='Answer "unsure" below this confidence.',
    ),
)
reading = together(
    click.option("--rate", "rate_hz", type=float, metavar="HZ", help="The sample rate."),
    click.option("--channels", type=int, help="Of raw binary."),
    click.option("--dtype", metavar="TYPE", help="Of raw binary, such as int16."),
    click.option("--format", metavar="NAME", help="bin, csv, npy, npz, wav or json."),
    click.option("--missing", type=float, help="A value that stands for a gap."),
    click.option("--columns", callback=_names, metavar="A,B", help="A table's channels."),
    click.option("--time-column", metavar="NAME"),
    click.option("--label-column", metavar="NAME"),
    click.option("--subject-column", metavar="NAME"),
    click.option("--target-columns", callback=_names, metavar="A,B", help="For a regression."),
)
labelling = together(
    click.option("--labels", type=PATH, help="A table of start,end,label in seconds."),
    click.option("--labels-from", metavar="folder|file|none", help="Which name is the label."),
)


def take_reading(options: dict[str, Any], **fixed: Any) -> ReadOptions:
    """Removes the options that say how to read a source from a command's keyword arguments."""
    from edgesnn.streams import ReadOptions

    names = [field.name for field in dataclasses.fields(ReadOptions) if field.name in options]
    return ReadOptions(**{name: options.pop(name) for name in names}, **fixed)
