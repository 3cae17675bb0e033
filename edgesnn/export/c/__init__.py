"""The folder that drops into a firmware project: the C library, and a model as C source."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from edgesnn.errors import EdgeSNNError
from edgesnn.export.c.source import header_and_source
from edgesnn.model import Model
from edgesnn.model.bundle import Bundle

LIBRARY = Path(__file__).parents[2] / "firmware"
_LARGEST_ALPHA = 15  # with which a learning signal's product fits in 32 bits


def check_for_c(model: Model) -> None:
    """Refuses what the core would not compute as the runtime does."""
    if model.precision != "int8":
        raise EdgeSNNError(f"The C core is int8, not {model.precision}. Use --precision int8.")
    for index, layer in enumerate(model.network.layers):
        if layer.convolution or layer.residual:
            kind = "a convolution" if layer.convolution else "residual"
            raise EdgeSNNError(
                f"Layer {index} is {kind}, which the C core lacks. It has dense and recurrent "
                "layers of leaky integrate-and-fire neurons."
            )
    front_end = model.front_end
    for feature, present in {
        "pictures": model.is_image or front_end.planes > 1,
        f"{front_end.encoder.kind} encoder": front_end.encoder.spikes,
        "reset after the leak": any(layer.drop is not None for layer in model.network.layers),
        "check of an imported graph's input range": not front_end.clips,
        "pauses between replays": model.rehearsal.blocks_per_replay > 1,
        "rehearsal without anchors": not model.rehearsal.anchors.size,
    }.items():
        if present:
            raise EdgeSNNError(f"The C core has no {feature}. Export with --format onnx.")
    if abs(model.learning.alpha_pre) > _LARGEST_ALPHA:
        raise EdgeSNNError(f"The C core takes an alpha_pre of up to {_LARGEST_ALPHA}.")


def write_c(bundle: Bundle, folder: Path, name: str | None = None) -> str:
    """Returns the prefix of the model's files and symbols, which is made from `name`.

    By default that is the name of the bundle's folder. Other files, such as a port's, are kept.
    """
    check_for_c(bundle.model)
    prefix = "edgesnn_" + re.sub("[^a-z0-9]+", "_", (name or bundle.folder.resolve().name).lower())
    header, source = header_and_source(bundle, prefix)
    for file in LIBRARY.glob("*/*.[ch]"):
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.relative_to(LIBRARY))
    (folder / f"{prefix}.h").write_text(header, encoding="ascii")
    (folder / f"{prefix}.c").write_text(source, encoding="ascii")
    return prefix
