"""WAV files, through libsndfile."""

from __future__ import annotations

import os
from collections.abc import Iterator
from io import BufferedReader

from edgesnn.streams.errors import ReadError, library_errors
from edgesnn.streams.limits import samples_per_chunk
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Chunk, Stream, as_float32

# Every bit depth is read in 16-bit units, so that a model trained on any WAV files
# accepts a microphone's raw int16 samples.
FULL_SCALE = 32768


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    try:
        import soundfile
    except (ImportError, OSError):  # OSError: the package is there, but libsndfile is not
        raise ReadError(
            "reading WAV needs soundfile. Run: pip install soundfile "
            "(on 32-bit Raspberry Pi OS, also: sudo apt install libsndfile1)."
        ) from None

    with library_errors("a WAV file", soundfile.SoundFileError):
        sound = soundfile.SoundFile(os.dup(file.fileno()))  # libsndfile closes what it is given
    rows = samples_per_chunk(sound.channels)

    def chunks() -> Iterator[Chunk]:
        with sound, library_errors("a WAV file", soundfile.SoundFileError):
            while len(block := sound.read(rows, always_2d=True)):
                yield Chunk(as_float32(block, options.missing, scale=FULL_SCALE))

    return Stream("", chunks(), sound.channels, "int16", float(sound.samplerate), sound.frames)
