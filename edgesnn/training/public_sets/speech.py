"""The Free Spoken Digit Dataset: WAV files named digit_speaker_take.wav."""

from __future__ import annotations

import io
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgesnn.streams import Recording, Recordings, read_recordings
from edgesnn.streams.binary.wav import FULL_SCALE
from edgesnn.training.public_sets.files import download, members

ADDRESS = "https://github.com/Jakobovski/free-spoken-digit-dataset/archive/refs/tags/"
FILES = {"v1.0.10.tar.gz": None}  # its authors publish no checksum
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_TEST_TAKES = 5  # the authors' split


def spoken_digits(path: Path | None) -> tuple[Recordings, Recordings]:
    path = path or download("spoken-digits", ADDRESS, FILES)
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            data, takes = read_recordings(path), list(arrays["rep"])
    else:
        data, takes = _from_wavs(path)
    pairs = list(zip(data.recordings, takes, strict=True))
    train = [recording for recording, take in pairs if take >= _TEST_TAKES]
    test = [recording for recording, take in pairs if take < _TEST_TAKES]
    if not (train and test):
        raise ValueError(f"it needs takes below {_TEST_TAKES} to test on, and others to train on")
    return replace(data, recordings=train), replace(data, recordings=test)


def _from_wavs(path: Path) -> tuple[Recordings, list[int]]:
    import soundfile

    files = {name.stem: content for name, content in members(path, "[0-9]_*_*.wav")}
    recordings, takes, rates = [], [], set()
    for name, content in sorted(files.items()):
        digit, speaker, take = name.split("_")
        sound, rate = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)
        samples = FULL_SCALE * sound.mean(1, keepdims=True)
        recordings.append(Recording(samples, np.full(len(sound), int(digit), np.int32), speaker))
        takes.append(int(take))
        rates.add(float(rate))
    if len(rates) != 1:
        raise ValueError("its files differ in their rate" if rates else "it holds no recording")
    return Recordings(recordings, DIGITS, (), rates.pop(), "int16", marks_recordings=True), takes
