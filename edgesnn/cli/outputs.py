"""Where a streaming command's decisions and its report go."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from edgesnn.errors import EdgeSNNError

if TYPE_CHECKING:
    from edgesnn.jobs.decider import Decider
    from edgesnn.jobs.playback import Sink
    from edgesnn.report import Recorder
    from edgesnn.streams import ReadOptions

STANDARD_OUTPUT = Path("-")


def refuse_overwrite(
    outputs: list[Path | None], state: Path | None, model: Path, stream: str, reading: ReadOptions
) -> None:
    """Refuses, before any work is done, an output that would destroy a file or has no folder."""
    from edgesnn.model.bundle import bundle_files, default_state
    from edgesnn.storage import history_paths

    states = [default_state(model), *filter(None, [state])]
    history = [path.resolve() for each in states for path in history_paths(each)]
    inputs = [stream, reading.labels, *states, *history, *bundle_files(model)]
    taken = {Path(path).resolve() for path in inputs if path}
    for output in outputs:
        if output is None or output == STANDARD_OUTPUT:
            continue
        path = output.resolve()
        in_stream = path.exists() and Path(stream).resolve() in path.parents
        if path in taken or path.parent in history or in_stream:
            raise EdgeSNNError(f"{output} is one of the inputs, or is named twice. Name another.")
        if path.is_dir() or not path.parent.is_dir():
            raise EdgeSNNError(f"{output} is a folder, or its folder is missing. Name another.")
        taken.add(path)


def on_terminal(out: Path | None) -> bool:
    return out == STANDARD_OUTPUT and sys.stdout.isatty()


def recorder_for(report: Path | None) -> Recorder | None:
    if report is None:
        return None
    from edgesnn.report import Recorder

    return Recorder()


@contextlib.contextmanager
def predictions(out: Path | None, runtime: Decider) -> Iterator[Sink | None]:
    from edgesnn.jobs.predictions import PredictionWriter

    if out is None:
        yield None
    elif out == STANDARD_OUTPUT:
        yield PredictionWriter(sys.stdout, runtime)
    else:
        with out.open("w", newline="", encoding="utf-8") as file:
            yield PredictionWriter(file, runtime)
