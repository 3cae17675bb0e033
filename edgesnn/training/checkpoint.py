"""A checkpoint: a model's description and tensors, in a file that `torch.load` reads safely."""

from __future__ import annotations

import contextlib
import io
import json
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Model
from edgesnn.model.checks import require_version
from edgesnn.model.flat import flatten, unflatten
from edgesnn.storage import write_atomically

KIND, VERSION = "checkpoint", 3


def save_checkpoint(model: Model, path: str | Path) -> None:
    description, arrays = flatten(model)
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    write_archive(Path(path), KIND, VERSION, {"model": json.dumps(description), "tensors": tensors})


def load_checkpoint(path: str | Path) -> Model:
    with read_archive(Path(path), KIND, VERSION) as checkpoint:
        tensors = {name: tensor.numpy() for name, tensor in checkpoint["tensors"].items()}
        return unflatten(json.loads(checkpoint["model"]), tensors)


def write_archive(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save({"format": f"edgesnn {kind}", "version": version, **content}, buffer)
    write_atomically(path, buffer.getvalue())


@contextlib.contextmanager
def read_archive(path: Path, kind: str, version: int) -> Iterator[dict[str, Any]]:
    """Errors that the caller raises while it reads the content are reported as a damaged file."""
    message = f"{path}: not a {kind} that `edgesnn train` wrote, or a damaged one"
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            if zipfile.ZipFile(file).testzip():  # PyTorch itself does not verify its checksums
                raise ValueError
            file.seek(0)
            content = torch.load(file, map_location="cpu", weights_only=True)  # runs no code
        except Exception as error:  # what PyTorch raises depends on where the damage is
            raise EdgeSNNError(f"{message}.") from error
    if not isinstance(content, dict) or content.get("format") != f"edgesnn {kind}":
        raise EdgeSNNError(f"{message}.")
    require_version(path, kind, content.get("version"), version)
    try:
        yield content
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise EdgeSNNError(f"{message} ({error}).") from error
