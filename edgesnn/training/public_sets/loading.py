"""A set by its name, with one clear message for whatever can go wrong."""

from __future__ import annotations

import contextlib
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.streams import Recordings
from edgesnn.training.public_sets import arrays, events, pictures, speech
from edgesnn.training.public_sets.events import Binning
from edgesnn.training.public_sets.samples import Splits

_PICTURES = {"mnist": pictures.mnist, "cifar10": pictures.cifar10, "cifar100": pictures.cifar100}
_EVENTS = {"dvs-gesture": events.dvs_gesture, "cifar10-dvs": events.cifar10_dvs}
NAMES = (*_PICTURES, *_EVENTS)
_DAMAGE = (EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError)
_DAMAGED_ARCHIVE = (tarfile.TarError, zipfile.BadZipFile, zlib.error)


def load(name: str, path: str | Path | None = None, binning: Binning | None = None) -> Splits:
    """One of `NAMES`: downloaded, or from a published folder or archive, or from a `.npz`."""
    check_choice("data set", name, NAMES)
    with _reading(name, path) as local:
        if local and local.suffix == ".npz":
            return arrays.read(local, binning or Binning())
        if name in _EVENTS:
            return _EVENTS[name](local, binning or Binning())
        return _PICTURES[name](local)


def load_spoken_digits(path: str | Path | None = None) -> tuple[Recordings, Recordings]:
    """The training and the test recordings."""
    with _reading("spoken digits", path) as local:
        return speech.spoken_digits(local)


@contextlib.contextmanager
def _reading(name: str, path: str | Path | None) -> Iterator[Path | None]:
    if path is not None and not Path(path).exists():
        raise EdgeSNNError(f"{path}: no such file or folder.")
    try:
        yield None if path is None else Path(path)
    except EdgeSNNError:
        raise
    except (*_DAMAGE, *_DAMAGED_ARCHIVE) as error:
        what = f"Could not download {name}" if path is None else f"{path}: cannot be read as {name}"
        raise EdgeSNNError(
            f"{what}: {str(error).rstrip('.')}. docs/rules.md lists the local files that will do."
        ) from error
