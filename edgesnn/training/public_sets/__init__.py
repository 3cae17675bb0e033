"""Loads the recipes' public data sets, by download or from a local path. See docs/rules.md."""

from __future__ import annotations

import contextlib
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.streams import Recordings
from edgesnn.streams.events.binning import Events
from edgesnn.training.public_sets import events, pictures, speech
from edgesnn.training.public_sets.events import Binning, binned
from edgesnn.training.public_sets.samples import Samples, Splits

_PICTURES = {"mnist": pictures.mnist, "cifar10": pictures.cifar10, "cifar100": pictures.cifar100}
_EVENTS = {"dvs-gesture": events.dvs_gesture, "cifar10-dvs": events.cifar10_dvs}
NAMES = (*_PICTURES, *_EVENTS)
_READ_ERRORS = (EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError)
_ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, zlib.error)


def load(name: str, path: str | Path | None = None, binning: Binning | None = None) -> Splits:
    """One of `NAMES`: downloaded, or from a published folder or archive, or from a `.npz`."""
    check_choice("data set", name, NAMES)
    with _reading(name, path) as local:
        if local and local.suffix == ".npz":
            return _read_npz(local, binning or Binning())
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
    except (*_READ_ERRORS, *_ARCHIVE_ERRORS) as error:
        what = f"Could not download {name}" if path is None else f"{path}: cannot be read as {name}"
        raise EdgeSNNError(
            f"{what}: {str(error).rstrip('.')}. docs/rules.md lists the files that it accepts."
        ) from error


def _read_npz(path: Path, binning: Binning) -> Splits:
    """Any labelled set as one file: pictures as arrays or as JPEGs, or lists of events."""
    with np.load(path) as arrays:
        y, is_test = arrays["y"].astype(np.int64, casting="same_kind"), arrays["is_test"] != 0
        names = tuple(map(str, arrays.get("class_names", range(y.max() + 1))))
        if "ev_start" in arrays:
            events = Events(*(arrays[f"ev_{key}"] for key in ("t_us", "x", "y", "p")))
            sensor = int(events.y.max()) + 1, int(events.x.max()) + 1
            spans = pairwise(arrays["ev_start"])
            clips = (binning.clips(Events(*(x[a:b] for x in events)), sensor) for a, b in spans)
            return binned(zip(clips, y, is_test, strict=True), names)
        is_jpeg = "jpeg_bytes" in arrays
        x = _decode_jpegs(arrays["jpeg_bytes"], arrays["jpeg_start"]) if is_jpeg else arrays["x"]
        return Splits.of(Samples(x, y, names), is_test)


def _decode_jpegs(content: np.ndarray, starts: np.ndarray) -> np.ndarray:
    from PIL import Image

    files = (io.BytesIO(content[start:end].tobytes()) for start, end in pairwise(starts))
    return np.array([Image.open(file, formats=["JPEG"]).convert("RGB") for file in files])
