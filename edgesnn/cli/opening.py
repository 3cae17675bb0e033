"""From a streaming command's options to a stream and what decides on it: a runtime or a board."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgesnn.cli import options, text
from edgesnn.errors import EdgeSNNError

if TYPE_CHECKING:
    from edgesnn.jobs.decider import Decider
    from edgesnn.link.board import RemoteRuntime
    from edgesnn.streams import ReadOptions, Stream


def without_learning(
    model: Path,
    stream: str,
    reading: ReadOptions,
    settings: dict[str, Any],
    report: Path | None = None,
) -> tuple[Decider, Stream]:
    from edgesnn.jobs.opening import open_job

    if device := settings.pop("device"):
        job = on_board(device, model, stream, reading, {**settings, "report": report})
        return click.get_current_context().with_resource(job)
    if settings["frozen"] and settings["state"]:
        raise click.UsageError("Give --state or --frozen, not both.")
    options.require_state(settings["state"])
    runtime, source = open_job(model, stream, reading, learn="none", **settings)
    if runtime.state_path and runtime.state_path.exists():
        text.warn([f"Using the learned state in {runtime.state_path}."])
    return runtime, source


@contextlib.contextmanager
def on_board(
    port: str, model: Path, stream: str, reading: ReadOptions, settings: dict[str, Any]
) -> Iterator[tuple[RemoteRuntime, Stream]]:
    """For `--device`, with the other options of `adapt`, `run` or `eval` as `settings`."""
    from edgesnn.jobs.board import claimed, open_board_job, pull

    learn, state = settings.get("learn", "none"), settings["state"]
    host_only = {
        "--rule": settings.get("rule", "rehearsal") != "rehearsal",
        "--alpha-post": settings.get("alpha_post") is not None,
        "--t-l": settings.get("t_l") is not None,
        "--engine": settings["engine"] != "auto",
        "--report": settings.get("report"),
        "--state": state and learn == "none",
    }
    if given := [option for option, is_given in host_only.items() if is_given]:
        raise EdgeSNNError(
            f"{given[0]} does not go with --device: a board runs the rule in its firmware on the "
            "state in its flash. `edgesnn board pull` and `push` move that state."
        )
    job = open_board_job(
        *(port, model, stream, reading, settings["scale"]),
        learn=learn,
        unsure_below=settings["unsure_below"],
        pretrained=settings.get("frozen", False),
    )
    with claimed(state) if state else contextlib.nullcontext(), job as (board, source):
        yield board, source
        if state:
            pull(board, state)
