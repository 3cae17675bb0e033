"""The command line. Commands import what they need when they are called."""

from __future__ import annotations

import os
import sys
from typing import Any

import click

from edgesnn import __version__
from edgesnn.cli import board, device, export, inspection, recipes, workstation
from edgesnn.errors import EdgeSNNError

_EXTRAS = {"torch": "train", "tqdm": "train", "onnx": "export", "onnxruntime": "export"}
_EXTRAS |= {"faery": "events", "PIL": "images", "nir": "nir", "h5py": "nir"}


class _Commands(click.Group):
    """Turns what a user can put right into one message and a non-zero exit."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as in `edgesnn run | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None
        except EdgeSNNError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}.") from error
        except ModuleNotFoundError as error:
            if error.name not in _EXTRAS:
                raise
            raise click.ClickException(
                f"This needs {error.name}. In edgesnn's folder, run: "
                f'pip install ".[{_EXTRAS[error.name]}]"'
            ) from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="edgesnn")
def main() -> None:
    """Spiking sensor models that keep learning on the device.

    \b
    edgesnn train recordings/ --sensor motion
    edgesnn export
    edgesnn adapt --stream sensor.bin --labels labels.csv
    """


for _command in (
    *(device.demo, workstation.train, workstation.check, recipes.recipe, export.export),
    *(device.adapt, device.calibrate, device.run, device.evaluate),
    *(inspection.inspect, device.bench, device.reset),
    *(board.record, board.board, board.simulate),
):
    main.add_command(_command)
