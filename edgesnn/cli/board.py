"""The commands for a board on a serial line, real or simulated."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgesnn.cli import options, text
from edgesnn.errors import EdgeSNNError

if TYPE_CHECKING:
    from edgesnn.link.board import RemoteRuntime

_on_a_board = options.together(click.argument("port"), options.model)


@click.command()
@click.option("--stream", required=True, metavar="SOURCE", help="serial:PORT, a file, or -.")
@click.option("--out", type=options.FILE, default="sensor.bin", show_default=True)
@click.option("--seconds", type=options.POSITIVE, help="[default: until the end, or Ctrl-C]")
@options.labelling
@options.as_json
@options.reading
def record(stream: str, out: Path, seconds: float | None, as_json: bool, **settings: Any) -> None:
    """Save a stream, labels included, as a file that describes itself."""
    from edgesnn.jobs.record import record

    summary = record(stream, options.take_reading(settings), out, seconds)
    text.warn(summary["notes"])
    text.show(summary, text.recorded, as_json)


@click.group()
def board() -> None:
    """Look at a learning board, and move its state."""


@board.command()
@_on_a_board
@options.as_json
def status(port: str, model: Path, as_json: bool) -> None:
    """Show what the board has learned, and its counters."""
    from edgesnn.jobs.board import describe

    with _connect(port, model) as board:
        text.show(describe(board), text.board_described, as_json)


@board.command()
@_on_a_board
@options.state
def pull(port: str, model: Path, state: Path | None) -> None:
    """Copy the board's learned state to a file."""
    from edgesnn.jobs.board import pull
    from edgesnn.model.bundle import default_state

    state = state or default_state(model)
    undo = " `edgesnn reset --undo` brings back the earlier one." if state.exists() else ""
    with _connect(port, model) as board:
        pull(board, state)
    click.echo(f"Saved the board's state as {state}.{undo}")


@board.command()
@_on_a_board
@options.state
def push(port: str, model: Path, state: Path | None) -> None:
    """Replace the board's learned state with a file's."""
    from edgesnn.jobs.board import push
    from edgesnn.model.bundle import default_state

    state = state or default_state(model)
    with _connect(port, model) as board:
        push(board, state)
    click.echo(f"The board has {state} in its flash, and runs it.")


@board.command()
@_on_a_board
def reset(port: str, model: Path) -> None:
    """Return the board to the pretrained model."""
    from edgesnn.jobs.board import reset

    with _connect(port, model) as board:
        reset(board)
    click.echo("The board is as pretrained.")


@click.command()
@options.model
@click.option("--port", type=options.PATH, default="board.tty", show_default=True, help="Its name.")
@click.option("--board", "board_name", metavar="NAME", help="Whose RAM and flash it must fit.")
@click.option("--flash", type=options.FILE, help="Keep the flash in this file between runs.")
@click.option("--sensor", metavar="SOURCE", help="Replay this recording instead of learning.")
@click.option("--lines", is_flag=True, help="The sensor prints lines of text, not packets.")
@click.option(
    "--speed",
    type=options.NOT_NEGATIVE,
    default=1,
    show_default=True,
    help="Of the sensor, in times real time; 0 for no pauses.",
)
@click.option(
    "--damage", type=options.FiniteRange(0, 1), default=0, help="The share of packets to damage."
)
@click.option("--seed", type=int, default=0, help="Of the damage.")
@click.option("--unplug-at", type=click.IntRange(1), metavar="PACKET")
@click.option("--power-cut-at", type=click.IntRange(1), metavar="PACKET")
@click.option(
    "--power-cut-in-flash", type=click.IntRange(1), metavar="N", help="In the Nth erase or write."
)
@options.labelling
@options.reading
def simulate(
    model: Path,
    port: Path,
    board_name: str | None,
    flash: Path | None,
    sensor: str | None,
    lines: bool,
    speed: float,
    power_cut_in_flash: int | None,
    **settings: Any,
) -> None:
    """Start a simulated board on a pseudo-terminal."""
    if sys.platform == "win32":
        raise EdgeSNNError("The simulated board needs pseudo-terminals, as on Linux.")
    from firmware_sim import build
    from firmware_sim.faults import Faults
    from firmware_sim.terminal import plugged_in

    reading, faults = options.take_reading(settings), Faults(**settings)
    if sensor:
        run = build.sensor(sensor, reading, model, faults, lines=lines, speed=speed).run
        use = f"--stream serial:{port}"
    else:
        run = build.learning_board(model, board_name, flash, power_cut_in_flash, faults).run
        use = f"--device {port}"
    with plugged_in(port) as terminal:
        click.echo(f"A simulated board is on {port}. Use {use}; Ctrl-C here stops it.")
        run(terminal)


def _connect(port: str, model: Path) -> contextlib.AbstractContextManager[RemoteRuntime]:
    from edgesnn.link.board import connect
    from edgesnn.model.bundle import read_bundle

    return connect(port, read_bundle(model))
