"""Builds an exported C folder for the emulated Cortex-M4, and runs it."""

from __future__ import annotations

import signal
from pathlib import Path

import click

from edgesnn.errors import EdgeSNNError
from firmware_sim.qemu.building import build_for_arm
from firmware_sim.qemu.emulator import emulated


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that QEMU is stopped too
    try:
        with emulated(build_for_arm(folder)) as port:
            click.echo(f"The board is at {port}. Ctrl-C stops it.")
            signal.pause()
    except (EdgeSNNError, OSError) as error:
        raise click.ClickException(str(error)) from error
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
