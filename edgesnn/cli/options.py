"""Options that several commands share."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgesnn.errors import EdgeSNNError

if TYPE_CHECKING:
    from edgesnn.streams import ReadOptions, Size

Decorator = Callable[[Any], Any]
BOARD_SAVE_EVERY_S = 3600  # two flash slots of 10,000 erases then last over two years
PATH = click.Path(path_type=Path)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def name_list(context: object, option: object, text: str | None) -> tuple[str, ...] | None:
    return tuple(name.strip() for name in text.split(",")) if text else None


def _factors(context: object, option: object, text: str | None) -> tuple[float, ...] | None:
    try:
        return tuple(map(float, text.split(","))) if text else None
    except ValueError:
        raise click.BadParameter("give a number, or one a channel, as in 9.81,9.81,1") from None


def _size(context: object, option: object, text: str | None) -> Size | None:
    if text is None:
        return None
    from edgesnn.streams import Size

    try:
        width, height = map(int, text.lower().split("x"))
    except ValueError:
        raise click.BadParameter("give a width and a height, as in 64x48") from None
    return Size(width, height)


class FiniteRange(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class _File(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "-":
            self.fail("it takes a file, and not standard input or output.", param, ctx)
        return super().convert(value, param, ctx)


FILE = _File(path_type=Path)
POSITIVE, NOT_NEGATIVE = FiniteRange(0, 1e9, min_open=True), FiniteRange(0, 1e9)

model = click.option("--model", type=PATH, default="model", show_default=True, help="The bundle.")
state = click.option("--state", type=FILE, help="Learned state.  [default: MODEL.state]")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
frozen = click.option("--frozen", is_flag=True, help="Use the pretrained model, without state.")
engine = click.option(
    "--engine", type=click.Choice(["auto", "numpy", "numba"]), default="auto", show_default=True
)
new_class = click.option(
    "--new-class", multiple=True, metavar="NAME", help="Add a class; may be repeated."
)
device = click.option("--device", metavar="PORT", help="Have the board on this port do the work.")
report = click.option("--report", type=FILE, help="Write one self-contained HTML page here.")
scale = click.option(
    "--scale",
    callback=_factors,
    metavar="FACTOR",
    help="Multiply samples into the model's units; 1 accepts any scale.",
)
streaming = together(
    click.option(
        "--stream", required=True, metavar="SOURCE", help="A file, a folder, - or serial:PORT."
    ),
    model,
    state,
    engine,
    scale,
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
    click.option(
        "--format",
        metavar="NAME",
        help="bin, csv, npy, npz, wav, json, image, aedat4, prophesee or nmnist.",
    ),
    click.option(
        "--frame-size", callback=_size, metavar="WxH", help="Scale pictures or events to this."
    ),
    click.option(
        "--sensor-size", callback=_size, metavar="WxH", help="Of an event camera, in pixels."
    ),
    click.option("--missing", type=float, help="A value that stands for a gap."),
    click.option("--columns", callback=name_list, metavar="A,B", help="A table's channels."),
    click.option("--time-column", metavar="NAME"),
    click.option("--label-column", metavar="NAME"),
    click.option("--subject-column", metavar="NAME"),
    click.option("--target-columns", callback=name_list, metavar="A,B", help="For a regression."),
)
labelling = together(
    click.option("--labels", type=FILE, help="A table of start,end,label in seconds."),
    click.option("--labels-from", metavar="folder|file|none", help="Which name is the label."),
)


def take_reading(options: dict[str, Any], **fixed: Any) -> ReadOptions:
    """Removes the options that say how to read a source from a command's keyword arguments.

    `sensor` stays, since training needs it too.
    """
    from edgesnn.streams import ReadOptions

    names = [field.name for field in dataclasses.fields(ReadOptions) if field.name in options]
    taken = {name: options[name] if name == "sensor" else options.pop(name) for name in names}
    return ReadOptions(**taken | fixed)


def require_state(state: Path | None) -> None:
    if state and not state.exists():
        raise EdgeSNNError(f"{state}: not found. `edgesnn adapt` writes learned state.")
