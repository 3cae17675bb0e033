"""The options that fit a model to a board, which `export` and `inspect` share."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import click

from edgesnn.cli.options import BOARD_SAVE_EVERY_S, POSITIVE, together
from edgesnn.errors import EdgeSNNError

if TYPE_CHECKING:
    from edgesnn.budget import Board

# Data sheets write KB for 1,024 bytes.
_SIZE = re.compile(r"(\d{1,12}(?:\.\d+)?) *(?:([km])i?)?b?", re.IGNORECASE | re.ASCII)
_UNITS = {"": 1, "k": 2**10, "m": 2**20}


def _size(context: object, option: object, text: str | None) -> int | None:
    if text is None:
        return None
    if not (match := _SIZE.fullmatch(text.strip())):
        raise click.BadParameter("give bytes, KiB or MiB, as in 64KiB")
    return int(float(match[1]) * _UNITS[(match[2] or "").lower()])


options = together(
    click.option(
        "--precision", type=click.Choice(["float32", "int8"]), help="[default: the model's own]"
    ),
    click.option("--budget", callback=_size, metavar="SIZE", help="RAM to fit, such as 64KiB."),
    click.option(
        "--board", "board_name", metavar="NAME", help="RAM and flash to fit: stm32f401..."
    ),
    click.option(
        "--save-every",
        type=POSITIVE,
        default=BOARD_SAVE_EVERY_S,
        show_default=True,
        metavar="SECONDS",
        help="For the estimate of flash life.",
    ),
)


def board_for(budget: int | None, name: str | None) -> Board | None:
    from edgesnn.budget import board_named, ram_budget

    if budget is not None and name is not None:
        raise EdgeSNNError("Give --budget or --board, not both.")
    if name is not None:
        return board_named(name)
    return None if budget is None else ram_budget(budget)
