"""A checkpoint: a model's description and tensors, in a file that `torch.load` reads safely."""

from __future__ import annotations

import io
import json
import warnings
import zipfile
from pathlib import Path

import torch

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Model
from edgesnn.model.checks import require_version
from edgesnn.model.flat import flatten, unflatten
from edgesnn.runtime.storage import write_atomically

FORMAT, VERSION = "edgesnn checkpoint", 2


def save_checkpoint(model: Model, path: str | Path) -> None:
    description, tensors = flatten(model)
    checkpoint = {
        "format": FORMAT,
        "version": VERSION,
        "model": json.dumps(description),
        "tensors": {name: torch.tensor(tensor) for name, tensor in tensors.items()},
    }
    content = io.BytesIO()
    torch.save(checkpoint, content)
    write_atomically(Path(path), content.getvalue())


def load_checkpoint(path: str | Path) -> Model:
    refusal = f"{path}: not a checkpoint that `edgesnn train` wrote, or a damaged one"
    with Path(path).open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            if zipfile.ZipFile(file).testzip():  # PyTorch itself does not verify its checksums
                raise ValueError
            file.seek(0)
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)  # runs no code
        except Exception as error:  # what PyTorch raises depends on where the damage is
            raise EdgeSNNError(f"{refusal}.") from error
    if not isinstance(checkpoint, dict) or checkpoint.get("format") != FORMAT:
        raise EdgeSNNError(f"{refusal}.")
    require_version(path, "checkpoint", checkpoint.get("version"), VERSION)
    try:
        tensors = {name: tensor.numpy() for name, tensor in checkpoint["tensors"].items()}
        return unflatten(json.loads(checkpoint["model"]), tensors)
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise EdgeSNNError(f"{refusal} ({error}).") from error
