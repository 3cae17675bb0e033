"""From files to a runtime."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from edgesnn.model.bundle import Bundle, default_state, read_bundle
from edgesnn.runtime.runtime import Runtime
from edgesnn.runtime.state import read_state


def load(
    bundle: str | Path | Bundle = "model",
    state: str | Path | None = None,
    engine: str = "auto",
    *,
    frozen: bool = False,
    **options: Any,
) -> Runtime:
    """Opens a bundle, and resumes from its learned state if there is any.

    `state` is the file that is resumed from and that `save` writes: by default `model.state`
    beside `model/`. With `frozen`, the pretrained model runs as it is and learns nothing.
    `Runtime` describes the other options.
    """
    if not isinstance(bundle, Bundle):
        bundle = read_bundle(bundle)
    if frozen:
        return Runtime(bundle.model, engine=engine, **{**options, "learn": "none"})
    path = Path(state) if state else default_state(bundle.folder)
    runtime = Runtime(
        bundle.model, engine=engine, checksum=bundle.checksum, state_path=path, **options
    )
    if path.exists():
        runtime.restore(read_state(path), path)
    return runtime
