"""The command that makes a bundle, or a graph for another framework."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from edgesnn.cli import fitting, options, text
from edgesnn.cli.text import exporting as words
from edgesnn.errors import EdgeSNNError

if TYPE_CHECKING:
    from edgesnn.model import Model

_HDF5 = b"\x89HDF"

_importing = options.together(
    click.option(
        "--reset",
        type=click.Choice(["zero", "subtract", "subtract-at-once"]),
        help="Of a NIR graph's neurons; snnTorch's default is subtract.",
    ),
    click.option(
        "--samples",
        type=options.PATH,
        multiple=True,
        help="Labelled data for a NIR graph, so that more of it can adapt; may be repeated.",
    ),
    click.option(
        "--outputs",
        type=click.Choice(["classes", "values"]),
        help="values gives a NIR graph's outputs as they are, at each step.",
    ),
    click.option("--names", callback=options.name_list, metavar="A,B", help="Of its outputs."),
    click.option("--sensor", type=click.Choice(["generic", "events", "image"])),
    click.option(
        "--time-steps", type=click.IntRange(1, 10**5), help="Of a typical recording or a picture."
    ),
    click.option(
        "--latency", type=options.POSITIVE, metavar="SECONDS", help="Decide continuously."
    ),
    click.option(
        "--input-scale",
        type=options.POSITIVE,
        default=1.0,
        help="Multiply samples into the graph's units.",
    ),
    click.option("--largest-input", type=options.POSITIVE, help="That a sample may have."),
    click.option("--spare-classes", type=click.IntRange(0, 4096), default=2, show_default=True),
    click.option("--rate", "rate_hz", type=float, metavar="HZ", help="The sample rate."),
    click.option("--dtype", metavar="TYPE", help="Of raw binary, such as int16."),
    click.option("--label-column", metavar="NAME"),
    click.option("--target-columns", callback=options.name_list, metavar="A,B"),
    options.labelling,
)


@click.command()
@click.argument(
    "source", type=options.PATH, default="model.pt", metavar="[CHECKPOINT | BUNDLE | GRAPH.nir]"
)
@click.option("--out", type=options.PATH, help="[default: model, or model.nir]")
@click.option("--state", type=options.PATH, help="Build this learned state into the bundle.")
@fitting.options
@click.option(
    "--format",
    "form",
    type=click.Choice(["onnx", "c", "nir"]),
    default="onnx",
    help="c makes an int8 bundle, with firmware source in its folder c/. nir makes no bundle.",
)
@click.option("--dt", type=options.POSITIVE, help="The time step of a NIR graph.")
@_importing
@options.as_json
def export(
    source: Path,
    out: Path | None,
    state: Path | None,
    precision: str | None,
    budget: int | None,
    board_name: str | None,
    save_every: float,
    form: str,
    dt: float | None,
    as_json: bool,
    **importing: Any,
) -> None:
    """Write a bundle for the device, and verify it."""
    model: Model | Path = source
    imported = None
    if _is_nir(source):
        model, imported = _import(source, dt, importing)
    else:
        _refuse([*importing, *["dt"] * (form != "nir")], f"for a NIR graph, which {source} is not")
    if form == "nir":
        _refuse(["precision", "budget", "board_name"], "for a bundle, and not for --format nir")
        summary = _write_graph(model, out or Path("model.nir"), state, dt)
        text.show({"imported": imported, **summary}, words.graph_written, as_json)
        return

    from edgesnn.export import export
    from edgesnn.jobs.inspection import describe_memory

    out, board, c_folder = out or Path("model"), fitting.board_for(budget, board_name), None
    if form == "c":
        c_folder, precision = out / "c", precision or "int8"
    tracked = _tracked_classes(state) if state else []  # now, as the export may set it aside
    exported = export(model, out, state=state, precision=precision, board=board, c_folder=c_folder)
    summary = {
        "imported": imported,
        "bundle": str(out),
        "c_folder": c_folder and str(c_folder),
        "widths": exported.model.network.widths,
        **describe_memory(exported.fitted, save_every),
        "firing": exported.firing,
        "agreement": exported.agreement,
        "tracked_left_out": tracked,
        "set_aside": str(exported.set_aside) if exported.set_aside else None,
    }
    text.show(summary, words.exported, as_json)


def _tracked_classes(path: Path) -> list[str]:
    from edgesnn.runtime.learning.templates import tracked_classes
    from edgesnn.runtime.state.learned_state import read_state

    state = read_state(path)
    return tracked_classes(state.tensors, state.names)


def _is_nir(source: Path) -> bool:
    if source.is_file():
        with source.open("rb") as file:
            if file.read(len(_HDF5)) == _HDF5:
                return True
    return source.suffix.lower() == ".nir" and not source.is_dir()


def _refuse(names: list[str], purpose: str) -> None:
    """Options that would have no effect."""
    context = click.get_current_context()
    for option in context.command.params:
        if (
            option.name in names
            and context.get_parameter_source(option.name) != ParameterSource.DEFAULT
        ):
            raise EdgeSNNError(f"{option.opts[0]} is {purpose}.")


def _import(path: Path, dt: float | None, given: dict[str, Any]) -> tuple[Model, dict[str, Any]]:
    if dt is None:
        raise EdgeSNNError(
            "A NIR graph does not say how long a step is, so give --dt: 1e-4 for snnTorch, 1 for "
            "Sinabs, and for Norse or SpikingJelly the dt that it was exported with."
        )
    from edgesnn.export.nir import ImportOptions, import_nir
    from edgesnn.runtime.heads import head_for

    reading, samples = options.take_reading(given), given.pop("samples")
    del given["sensor"]
    imported = import_nir(path, ImportOptions(dt, **given), samples, reading)
    text.warn(imported.notes)
    model = imported.model
    return model, {
        "graph": str(path),
        "dt": dt,
        "reset": given["reset"] or "zero",
        "sensor": model.signal.sensor,
        "largest_input": imported.largest_input,
        "outputs": model.outputs.names,
        **head_for(model).describe(),
        "latency": model.decoding.latency,
        "time_unit": model.signal.time_unit,
        "has_samples": bool(samples),
        "accuracy": imported.accuracy,
        "learning_layers": sorted(
            set(range(len(model.network.layers))) - set(model.learning.frozen_layers)
        ),
    }


def _write_graph(
    source: Model | Path, out: Path, state: Path | None, dt: float | None
) -> dict[str, Any]:
    from edgesnn.export.nir import export_nir

    written = export_nir(source, out, state=state, dt=dt)
    return {
        "graph": str(out),
        "widths": written.model.network.widths,
        "dt": written.dt,
        "takes_samples": written.takes_samples,
        "prototypes_left_out": bool(written.model.matching),
        "agreement": written.agreement,
    }
