"""What an export starts from: a model, a checkpoint or a bundle, and any learned state."""

from __future__ import annotations

from pathlib import Path

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Model
from edgesnn.model.bundle import checksum_of, read_bundle
from edgesnn.runtime import Runtime
from edgesnn.runtime.state import read_state

Source = Model | str | Path


def is_checkpoint(source: Source) -> bool:
    return not isinstance(source, Model) and not Path(source).is_dir()


def read_source(source: Source, state: str | Path | None = None) -> Model:
    """With `state`, what was learned there is built in."""
    model, checksum = _read(source)
    if state is None:
        return model
    runtime = Runtime(model, engine="numpy", checksum=checksum or checksum_of(model))
    runtime.restore(read_state(Path(state)), Path(state))
    runtime.consolidate()
    return runtime.adapted_model()


def _read(source: Source) -> tuple[Model, str | None]:
    """Also returns the checksum, if the source has stored one."""
    if isinstance(source, Model):
        return source, None
    if not is_checkpoint(source):
        bundle = read_bundle(source)
        return bundle.model, bundle.checksum
    if not Path(source).exists():
        raise EdgeSNNError(f"{source}: not found. `edgesnn train` makes a checkpoint.")
    from edgesnn.training import load_checkpoint

    return load_checkpoint(source), None
