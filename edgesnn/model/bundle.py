"""A bundle: a folder with a manifest, one `.npy` file a tensor, and an ONNX graph over them."""

from __future__ import annotations

import hashlib
import io
import json
import re
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model.checks import (
    MAX_MANIFEST_BYTES,
    MAX_TENSOR_BYTES,
    PARSING_ERRORS,
    require_version,
)
from edgesnn.model.flat import flatten, unflatten
from edgesnn.model.model import Model

FORMAT, VERSION = "edgesnn bundle", 3
MANIFEST, GRAPH = "manifest.json", "model.onnx"
_FILE_NAME = re.compile(r"\w[\w.]*")  # so that a manifest cannot point outside its folder


@dataclass(frozen=True)
class Bundle:
    folder: Path
    model: Model
    checksum: str  # of the model alone, so that state outlives a change of ONNX library


def default_state(folder: str | Path) -> Path:
    """Where a bundle's learned state is kept: `model.state` beside `model/`."""
    folder = Path(folder)
    if folder.name in ("", ".."):
        folder = folder.resolve()
    return folder.with_name(folder.name + ".state")


def tensor_file(name: str, tensor: np.ndarray) -> tuple[str, bytes]:
    """The file's name and content. The tensor's own bytes come last."""
    content = io.BytesIO()
    np.save(content, tensor, allow_pickle=False)
    return f"{name}.npy", content.getvalue()


def checksum_of(model: Model) -> str:
    """The checksum that a bundle of this model has."""
    description, tensors = flatten(model)
    return _checksum(description, _digests(dict(tensor_file(*item) for item in tensors.items())))


def write_bundle(folder: Path, model: Model, graph: bytes) -> None:
    """Fill an empty folder."""
    description, tensors = flatten(model)
    files = dict(tensor_file(*item) for item in tensors.items()) | {GRAPH: graph}
    digests = _digests(files)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "checksum": _checksum(description, digests),
        "model": description,
        "files": digests,
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def read_bundle(folder: str | Path) -> Bundle:
    folder = Path(folder)
    manifest = _read_manifest(folder)
    try:
        digests = manifest["files"]
        if _checksum(manifest["model"], digests) != manifest["checksum"]:
            raise ValueError(f"{MANIFEST} does not match its checksum")
        model = unflatten(manifest["model"], dict(_read_tensors(folder, digests)))
    except (*PARSING_ERRORS, OSError, EOFError, SyntaxError, tokenize.TokenError) as error:
        raise _damaged(folder, error) from error
    return Bundle(folder, model, manifest["checksum"])


def bundle_files(folder: Path) -> list[Path]:
    """The files that belong to a bundle, as opposed to whatever else was put in its folder."""
    listed = _read_manifest(folder).get("files")
    names = {MANIFEST, *(listed if isinstance(listed, dict) else ())}
    return [path for path in folder.iterdir() if path.name in names]


def _read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        problem = f"has no {MANIFEST}, so it is not a bundle" if folder.exists() else "not found"
        raise EdgeSNNError(f"{folder}: {problem}. `edgesnn export` makes a bundle.")
    try:
        manifest = json.loads(_content(folder, MANIFEST, MAX_MANIFEST_BYTES))
    except (ValueError, RecursionError) as error:
        raise _damaged(folder, f"{MANIFEST}: {error}") from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise EdgeSNNError(f"{folder}: its {MANIFEST} is not that of an edgesnn bundle.")
    require_version(folder, "bundle", manifest.get("version"), VERSION)
    return manifest


def _read_tensors(folder: Path, digests: dict[str, str]) -> Iterator[tuple[str, np.ndarray]]:
    for name, digest in digests.items():
        content = _content(folder, name, MAX_TENSOR_BYTES)
        if hashlib.sha256(content).hexdigest() != digest:
            raise ValueError(f"{name} does not match its checksum")
        if name.endswith(".npy"):
            yield name.removesuffix(".npy"), _tensor(content)


def _content(folder: Path, name: str, limit: int) -> bytes:
    path = folder / name
    if not (_FILE_NAME.fullmatch(name) and path.resolve().parent == folder.resolve()):
        raise ValueError(f"{name!r} is not a file of its folder")
    if not path.is_file() or path.stat().st_size > limit:
        raise ValueError(f"{name} is missing, or over {limit >> 20} MiB")
    return path.read_bytes()


def _tensor(content: bytes) -> np.ndarray:
    """From the file's own bytes, so a header that lies about its size allocates nothing."""
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
    values = np.frombuffer(content, dtype, offset=file.tell())
    return values.reshape(shape, order="F" if fortran else "C").copy()


def _digests(files: dict[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def _checksum(description: Any, digests: dict[str, str]) -> str:
    tensors = {name: digest for name, digest in digests.items() if name != GRAPH}
    return hashlib.sha256(json.dumps([description, tensors], sort_keys=True).encode()).hexdigest()


def _damaged(folder: Path, cause: object) -> EdgeSNNError:
    return EdgeSNNError(f"{folder}: the bundle is damaged ({cause}). Copy or export it again.")
