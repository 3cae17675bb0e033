"""The whole of `edgesnn export`."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import onnx

from edgesnn.errors import EdgeSNNError
from edgesnn.export.agreement import compare, sample_frames
from edgesnn.export.backends import onnx_backend, torch_backend
from edgesnn.export.graph import build_graph
from edgesnn.export.placing import earlier_bundle, place
from edgesnn.model import Model
from edgesnn.model.bundle import GRAPH, checksum_of, read_bundle, write_bundle
from edgesnn.runtime import Runtime
from edgesnn.runtime.state import read_state

if TYPE_CHECKING:
    from edgesnn.training import SpikingNetwork


@dataclass(frozen=True)
class Exported:
    folder: Path
    model: Model
    agreement: dict[str, float]  # for each backend, its share of decisions equal to the runtime's
    set_aside: Path | None  # an earlier bundle that had learned state


def export(
    source: Model | str | Path,
    out: str | Path = "model",
    *,
    state: str | Path | None = None,
    network: SpikingNetwork | None = None,
) -> Exported:
    """Writes a bundle from a model, a checkpoint or another bundle, once it has been verified.

    With `state`, what was learned there is built in. `network` is the PyTorch module that a
    model came from, to be compared with it.
    """
    out = Path(out)
    earlier_bundle(out)
    from_checkpoint = not isinstance(source, Model) and not Path(source).is_dir()
    model, checksum = _read(source)
    if state is not None:
        runtime = Runtime(model, engine="numpy", checksum=checksum)
        runtime.restore(read_state(Path(state)), Path(state))
        runtime.consolidate()
        model = runtime.adapted_model()
    if from_checkpoint:
        from edgesnn.training import SpikingNetwork

        network = SpikingNetwork.from_description(model.network)

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".edgesnn-", dir=out.resolve().parent) as scratch:
        staged = Path(scratch)
        write_bundle(staged, model, build_graph(model.network))
        agreement = _verify(staged, network)
        set_aside = place(staged, out, keep_earlier=state is not None)
    return Exported(out, model, agreement, set_aside)


def _read(source: Model | str | Path) -> tuple[Model, str]:
    if isinstance(source, Model):
        return source, checksum_of(source)
    if Path(source).is_dir():
        bundle = read_bundle(source)
        return bundle.model, bundle.checksum
    if not Path(source).exists():
        raise EdgeSNNError(f"{source}: not found. `edgesnn train` makes a checkpoint.")
    from edgesnn.training import load_checkpoint

    return _read(load_checkpoint(source))


def _verify(folder: Path, network: SpikingNetwork | None) -> dict[str, float]:
    """On the bundle as it is read back from disk."""
    model = read_bundle(folder).model
    onnx.checker.check_model(folder / GRAPH, full_check=True)
    backends = {"onnxruntime": onnx_backend(folder / GRAPH)}
    if network is not None:
        backends["PyTorch"] = torch_backend(network)
    frames = sample_frames(model)
    return {name: compare(model, name, backend, frames) for name, backend in backends.items()}
