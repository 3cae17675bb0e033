"""`edgesnn export`: from a model, a checkpoint or a bundle to a verified bundle."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path

import onnx

from edgesnn import training
from edgesnn.budget import Board, Fitted, fit_to
from edgesnn.errors import EdgeSNNError
from edgesnn.export.backends import onnx_backend, torch_backend
from edgesnn.export.c import check_for_c, write_c
from edgesnn.export.graph import build_graph
from edgesnn.export.placing import place, replaceable_files
from edgesnn.export.quantize import at_precision
from edgesnn.export.verification import compare, compare_firing
from edgesnn.model import Model
from edgesnn.model.bundle import GRAPH, checksum_of, read_bundle, write_bundle
from edgesnn.runtime import Runtime
from edgesnn.runtime.state.learned_state import read_state

Source = Model | str | Path


@dataclass(frozen=True)
class Exported:
    folder: Path
    fitted: Fitted  # the model as it was written, its memory, and what was reduced to fit
    agreement: dict[str, float]  # for each backend, its share of decisions equal to the runtime's
    set_aside: Path | None  # an earlier bundle that had learned state
    firing: list[dict[str, float]]  # each layer's rate by precision, if it was quantized here

    @property
    def model(self) -> Model:
        return self.fitted.model


def export(
    source: Source,
    out: str | Path = "model",
    *,
    state: str | Path | None = None,
    precision: str | None = None,
    board: Board | None = None,
    network: training.SpikingNetwork | None = None,
    c_folder: Path | None = None,
) -> Exported:
    """Writes a bundle from a model, a checkpoint or another bundle, once it has been verified.

    `state` names learned state to merge in. `precision` is by default the source's own.
    With `board`, the model is made to fit it. `network` is the PyTorch module that a model came
    from, to be compared with it. `c_folder` gets the model and the core as C source.
    """
    out = Path(out)
    replaceable_files(out)
    model = read_source(source, state)
    fitted = fit_to(at_precision(model, precision), board)
    if c_folder:
        check_for_c(fitted.model)
    if is_checkpoint(source):
        network = training.SpikingNetwork.from_description(model.network)
    agreement = {}
    if network is not None:
        agreement["PyTorch"] = compare(model, "PyTorch", torch_backend(network))
    quantized = fitted.model.precision != model.precision
    firing = compare_firing(model, fitted.model) if quantized else []

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".edgesnn-", dir=out.resolve().parent) as scratch:
        staged = Path(scratch)
        graph = build_graph(fitted.model.network, fitted.model.decoding.step_weights)
        write_bundle(staged, fitted.model, graph)
        onnx.checker.check_model(staged / GRAPH, full_check=True)
        written = read_bundle(staged).model  # so that the files themselves are verified
        agreement["onnxruntime"] = compare(written, "onnxruntime", onnx_backend(staged / GRAPH))
        set_aside = place(staged, out, keep_earlier=state is not None)
    if c_folder:
        write_c(read_bundle(out), c_folder)
    return Exported(out, fitted, agreement, set_aside, firing)


def is_checkpoint(source: Source) -> bool:
    return not isinstance(source, Model) and not Path(source).is_dir()


def read_source(source: Source, state: str | Path | None = None) -> Model:
    """`state` names learned state to merge into the model."""
    checksum = None
    if isinstance(source, Model):
        model = source
    elif not is_checkpoint(source):
        bundle = read_bundle(source)
        model, checksum = bundle.model, bundle.checksum
    elif Path(source).exists():
        model = training.load_checkpoint(source)
    else:
        raise EdgeSNNError(f"{source}: not found. `edgesnn train` makes a checkpoint.")
    if state is None:
        return model
    runtime = Runtime(model, engine="numpy", checksum=checksum or checksum_of(model))
    runtime.restore(read_state(Path(state)), Path(state))
    runtime.consolidate()
    return runtime.adapted_model()
