"""The command line. A command is imported when it is called, and imports what it needs."""

from __future__ import annotations

import os
import sys
from collections import UserDict
from importlib import import_module
from typing import Any

import click

from edgesnn import __version__
from edgesnn.errors import EdgeSNNError

_COMMANDS = {  # each one's module and function, in the order of use
    "demo": "device.demo",
    "train": "workstation.train",
    "check": "workstation.check",
    "recipe": "recipes.recipe",
    "export": "export.export",
    "adapt": "streaming.adapt",
    "calibrate": "streaming.calibrate",
    "run": "streaming.run",
    "eval": "streaming.evaluate",
    "inspect": "inspection.inspect",
    "bench": "device.bench",
    "reset": "device.reset",
    "remove-class": "device.remove_class",
    "record": "board.record",
    "board": "board.board",
    "simulate": "board.simulate",
}
_EXTRAS = {"torch": "train", "tqdm": "train", "onnx": "export", "onnxruntime": "export"}
_EXTRAS |= {"faery": "events", "PIL": "images", "nir": "nir", "h5py": "nir"}
_EXTRAS |= {"pooch": "train", "tonic": "event-sets"}


class _OnDemand(UserDict):
    def __getitem__(self, name: str) -> click.Command:
        module, function = self.data[name].split(".")
        return getattr(import_module(f"edgesnn.cli.{module}"), function)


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
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=_OnDemand(_COMMANDS),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="edgesnn")
def main() -> None:
    """Spiking sensor models that keep learning on the device.

    \b
    edgesnn train recordings/ --sensor motion
    edgesnn export
    edgesnn adapt --stream sensor.bin --labels labels.csv
    """
