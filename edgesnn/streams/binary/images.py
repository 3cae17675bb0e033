"""A PNG or JPEG file, through Pillow: one sample, which is a whole recording."""

from __future__ import annotations

import math
from io import BufferedReader

import numpy as np
from PIL import Image, ImageOps

from edgesnn.streams.errors import ReadError, library_errors
from edgesnn.streams.limits import samples_per_chunk
from edgesnn.streams.options import Expected, ReadOptions, Size
from edgesnn.streams.stream import Chunk, Stream, as_float32

LARGEST_DEFAULT = Size(64, 64)
_PIL_FORMATS = ("PNG", "JPEG")
_MODES = {1: "L", 3: "RGB"}  # by the number of colours


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    errors = (OSError, SyntaxError, ValueError, IndexError, Image.DecompressionBombError)
    with library_errors("a PNG or JPEG picture", *errors):
        Image.open(file, formats=_PIL_FORMATS).verify()  # decoding alone skips a PNG's checksums
        picture = _as_displayed(Image.open(file, formats=_PIL_FORMATS))
    shape = (expected and expected.shape) or _default_shape(picture, options.frame_size)
    size, colours, channels_first = _layout(shape)
    samples_per_chunk(math.prod(shape))
    resized = picture.convert(_MODES[colours]).resize(size, Image.Resampling.BILINEAR)
    pixels = np.atleast_3d(np.asarray(resized))  # [row, column, colour]
    sample = as_float32(np.moveaxis(pixels, 2, 0) if channels_first else pixels, options.missing)
    return Stream(
        "",
        iter([Chunk(sample.reshape(1, -1), ends_recording=True)]),
        sample.size,
        "uint8",
        length=1,
        marks_recordings=True,
        notes=[f"Pictures of other sizes are scaled to {size}."] * (picture.size != size),
        shape=shape,
        sensor="image",
    )


def _as_displayed(picture: Image.Image) -> Image.Image:
    """Upright, in 8 bits, and on white where it is transparent."""
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith("I"):  # Pillow would clip 16 bits of grey, not scale them
        return Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    mode = "L" if Image.getmodebase(picture.mode) == "L" else "RGB"
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert(mode)


def _default_shape(picture: Image.Image, size: Size | None) -> tuple[int, ...]:
    own = Size(*picture.size)
    width, height = size or (own if LARGEST_DEFAULT.holds(own) else LARGEST_DEFAULT)
    return (height, width) if picture.mode == "L" else (height, width, 3)


def _layout(shape: tuple[int, ...]) -> tuple[Size, int, bool]:
    """The size and the number of colours, and whether those are the first axis."""
    match shape:
        case (height, width):
            return Size(width, height), 1, False
        case (height, width, 1 | 3 as colours):
            return Size(width, height), colours, False
        case (1 | 3 as colours, height, width):
            return Size(width, height), colours, True
    raise ReadError(f"is a picture, but the model takes samples of shape {shape}.")
