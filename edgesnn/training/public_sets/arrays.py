"""Any labelled set as one `.npz`: pictures as arrays or as JPEGs, or lists of events."""

from __future__ import annotations

import io
from itertools import pairwise
from pathlib import Path

import numpy as np

from edgesnn.streams.events.binning import Events
from edgesnn.training.public_sets.events import Binning, binned
from edgesnn.training.public_sets.samples import Samples, Splits


def read(path: Path, binning: Binning) -> Splits:
    with np.load(path) as arrays:
        y, is_test = arrays["y"].astype(np.int64, casting="same_kind"), arrays["is_test"] != 0
        names = tuple(map(str, arrays.get("class_names", range(y.max() + 1))))
        if "ev_start" in arrays:
            events = Events(*(arrays[f"ev_{key}"] for key in ("t_us", "x", "y", "p")))
            sensor = int(events.y.max()) + 1, int(events.x.max()) + 1
            pieces = (
                Events(*(each[a:b] for each in events)) for a, b in pairwise(arrays["ev_start"])
            )
            clips = (binning.clips(piece, sensor) for piece in pieces)
            return binned(zip(clips, y, is_test, strict=True), names)
        is_jpeg = "jpeg_bytes" in arrays
        x = _decoded(arrays["jpeg_bytes"], arrays["jpeg_start"]) if is_jpeg else arrays["x"]
        return Splits.of(Samples(x, y, names), is_test)


def _decoded(content: np.ndarray, starts: np.ndarray) -> np.ndarray:
    from PIL import Image

    files = (io.BytesIO(content[start:end].tobytes()) for start, end in pairwise(starts))
    return np.stack(
        [np.asarray(Image.open(file, formats=["JPEG"]).convert("RGB")) for file in files]
    )
