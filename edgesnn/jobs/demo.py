"""Adapts the shipped smartwatch model to a wearer whom it has never seen."""

from __future__ import annotations

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from edgesnn.errors import EdgeSNNError
from edgesnn.jobs.adapt import adapt
from edgesnn.jobs.opening import open_job
from edgesnn.jobs.playback import evaluate
from edgesnn.runtime import Runtime
from edgesnn.streams import ReadOptions, Stream

DATA = Path(__file__).with_name("demo_data")


def demo(folder: Path, engine: str = "numpy") -> dict[str, Any]:
    """Leaves the bundle and the recordings in `folder`, but no learned state."""
    _copy_data(folder)

    def opened(stream: str, labels: str, **options: Any) -> tuple[Runtime, Stream]:
        reading = ReadOptions(labels=folder / labels)
        return open_job(folder / "model", folder / stream, reading, engine=engine, **options)

    with TemporaryDirectory() as scratch:
        state = Path(scratch) / "wearer.state"
        before = evaluate(*opened("test.bin", "test_labels.csv", frozen=True))
        learning = adapt(*opened("sensor.bin", "labels.csv", state=state))
        after = evaluate(*opened("test.bin", "test_labels.csv", state=state, learn="none"))
    del learning["state"]
    return {"folder": str(folder), "before": before, "learning": learning, "after": after}


def _copy_data(folder: Path) -> None:
    files = {file: folder / file.relative_to(DATA) for file in DATA.rglob("*") if file.is_file()}
    for source, copy in files.items():
        if copy.exists() and copy.read_bytes() != source.read_bytes():
            raise EdgeSNNError(f"{copy} is not the demo's own. Name another folder with --out.")
    for source, copy in files.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
