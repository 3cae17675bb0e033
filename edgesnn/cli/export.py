"""The command that makes a bundle."""

from __future__ import annotations

from pathlib import Path

import click

from edgesnn.cli import fitting, options, text
from edgesnn.cli.text import Lines, Summary, _kib, _memory, _row, _shape


@click.command()
@click.argument("source", type=options.PATH, default="model.pt", metavar="[CHECKPOINT | BUNDLE]")
@click.option("--out", type=options.PATH, default="model", show_default=True)
@click.option("--state", type=options.PATH, help="Build this learned state into the bundle.")
@fitting.options
@click.option(
    "--format",
    "form",
    type=click.Choice(["onnx", "c"]),
    default="onnx",
    help="c makes an int8 bundle, with firmware source in its folder c/.",
)
@options.as_json
def export(
    source: Path,
    out: Path,
    state: Path | None,
    precision: str | None,
    budget: int | None,
    board_name: str | None,
    save_every: float,
    form: str,
    as_json: bool,
) -> None:
    """Write a bundle for the device, and verify it."""
    from edgesnn.export import export
    from edgesnn.jobs.inspection import describe_memory

    board = fitting.board_for(budget, board_name)
    c_folder = None
    if form == "c":
        c_folder, precision = out / "c", precision or "int8"
    exported = export(source, out, state=state, precision=precision, board=board, c_folder=c_folder)
    summary = {
        "bundle": str(out),
        "c_folder": c_folder and str(c_folder),
        "widths": exported.model.network.widths,
        **describe_memory(exported.fitted, save_every),
        "firing": exported.firing,
        "agreement": exported.agreement,
        "set_aside": str(exported.set_aside) if exported.set_aside else None,
    }
    text.show(summary, _exported, as_json)


def _exported(s: Summary) -> Lines:
    what = f"{_shape(s)} at {s['plan']['precision']}"
    yield _row("Exported", f"{what} to {s['bundle']}; it learns in {_kib(s['ram_bytes'])}")
    if s["c_folder"]:
        yield _row("Firmware", f"the model and the core as C source, in {s['c_folder']}")
    for name, share in s["agreement"].items():
        if name == "onnxruntime" and s["plan"]["precision"] == "int8":
            yield _row("Verified", f"{name} gives the runtime's bits")
        else:
            yield _row("Verified", f"{name} agrees at each step, and on {share:.1%} of decisions")
    for index, rate in enumerate(s["firing"]):
        yield _row(f"Layer {index}", f"fires {rate['int8']:.1%}; {rate['float32']:.1%} at float32")
    if aside := s["set_aside"]:
        yield _row("Set aside", f"the earlier bundle as {aside}, and any state as {aside}.state")
    if s["board"]:
        yield from _memory(s)
