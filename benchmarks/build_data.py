"""Builds the scoreboard's recordings from their public sources. README.md has the credits.

    python benchmarks/build_data.py DATA [TASK ...] [--sources FOLDER]

A source that FOLDER lacks is downloaded into it, with git or pip.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import wave
import zipfile
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scoreboard.tasks import Clip

Arrays = dict[str, np.ndarray]


class Repository(NamedTuple):
    name: str  # on GitHub
    commit: str

    def checkout(self, sources: Path) -> Path:
        """A folder that is already there is used as it is."""
        folder = sources / Path(self.name).name
        if not folder.exists():
            url = f"https://github.com/{self.name}"
            subprocess.run(["git", "clone", url, folder], check=True)
            subprocess.run(["git", "-C", folder, "checkout", "--quiet", self.commit], check=True)
        return folder


SPORTS = Repository(
    "faris0007/Daily-and-Sports-Activity-Detection", "a224f057b1c4f232c1c66e48df1311e6b5444b6b"
)
EMG_SHIFT = Repository("LibEMG/CIILData", "b7230dd253b3cd2c2603f5fdeb0c3711551ba19f")
MYO = Repository("UlysseCoteAllard/MyoArmbandDataset", "4de3efef85356fbf565d96a150f386d99165cfee")
DIGITS = Repository(
    "Jakobovski/free-spoken-digit-dataset", "26eb9aaf76e81b692f806f9140c2d2777410d7a1"
)
BEATS = Repository("lxysl/mit-bih_ecg_recognition", "6a1964c07733d59765334bb4cc28660254810a60")


def to_arrays(clips: Sequence[Clip], dtype: str, rate_hz: float, names: str, *ids: str) -> Arrays:
    """The .npz layout of docs/data.md. `ids` are the fields of Clip that the set has."""
    lengths = [len(clip.x) for clip in clips]
    return {
        "x": np.rint(np.concatenate([clip.x for clip in clips])).astype(dtype),
        "y": np.int8([clip.label for clip in clips]).repeat(lengths),
        "starts": np.cumsum([0, *lengths[:-1]]),
        "rate_hz": np.float64(rate_hz),
        "class_names": np.array(names.split()),
    } | {key: np.array([getattr(clip, key) for clip in clips]) for key in ids}


def watch(sources: Path) -> Arrays:
    """In thousandths of the source's units. Session 0 is the left wrist, and 1 the right."""
    wheel = sources / "seglearn-1.2.5-py3-none-any.whl"
    if not wheel.exists():
        download = ["pip", "download", "--no-deps", "--dest", sources, "seglearn==1.2.5"]
        subprocess.run([sys.executable, "-m", *download], check=True)
    with zipfile.ZipFile(wheel).open("seglearn/data/watch_dataset.npy") as file:
        data = np.load(file, allow_pickle=True).item()  # as seglearn's own loader does
    rows = zip(data["X"], data["y"], data["subject"], data["side"], strict=True)
    clips = [Clip(x / 0.001, int(y), int(subject), int(side)) for x, y, subject, side in rows]
    clips.sort(key=lambda clip: (clip.subject, clip.session, clip.label))
    arrays = to_arrays(clips, "int16", 50, " ".join(data["y_labels"]), "subject", "session")
    return arrays | {"channel_names": np.array(data["X_labels"])}


def sports(sources: Path) -> Arrays:
    """12 of the 45 channels, in steps of 0.02 (acceleration) and 0.005 (angular rate)."""
    folder, clips = SPORTS.checkout(sources) / "data", []
    columns, units = [*range(6), *range(9, 15)], np.repeat([0.02, 0.005, 0.02, 0.005], 3)
    for subject, label in product(range(1, 9), range(19)):
        files = sorted(folder.glob(f"a{label + 1:02}/p{subject}/s*.txt"))
        x = np.vstack([np.loadtxt(file, delimiter=",", usecols=columns) for file in files])
        clips.append(Clip(x / units, label, subject))
    names = (
        "sitting standing lying_back lying_right stairs_up stairs_down elevator_still "
        "elevator_moving walk_parking_lot treadmill_flat treadmill_incline treadmill_run stepper "
        "cross_trainer cycle_horizontal cycle_vertical rowing jumping basketball"
    )
    channels = map("_".join, product(("torso", "right_arm"), ("acc", "gyro"), "xyz"))
    arrays = to_arrays(clips, "int16", 25, names, "subject")
    return arrays | {"channel_names": np.array(list(channels))}


def emg_shift(sources: Path) -> Arrays:
    """Session 0 is before the armband is turned, and 1 to 4 are after."""
    folder, clips = EMG_SHIFT.checkout(sources) / "ElectrodeShift", []
    for subject, session in product(range(21), range(5)):
        name, reps = (f"trial_{session}", 2) if session else ("training", 5)
        for rep, label in product(range(reps), range(5)):
            path = folder / f"subject{subject}" / name / f"R_{rep}_C_{label}.csv"
            clips.append(Clip(np.loadtxt(path, delimiter=","), label, subject, session, rep))
    names = "Hand_Close Hand_Open No_Motion Wrist_Extension Wrist_Flexion"
    return to_arrays(clips, "int8", 200, names, "subject", "session", "rep")


def myo(sources: Path) -> Arrays:
    """Subjects 0 to 21 have one session, and 22 to 39 have three."""
    folder, people, clips = MYO.checkout(sources), [], []
    for part, women, men, sessions in (
        ("PreTrainingDataset", 10, 12, ["training0"]),
        ("EvaluationDataset", 2, 16, ["training0", "Test0", "Test1"]),
    ):
        names = [f"Female{i}" for i in range(women)] + [f"Male{i}" for i in range(men)]
        people += [[folder / part / name / session for session in sessions] for name in names]
    for subject, sessions in enumerate(people):
        for (session, path), rep, label in product(enumerate(sessions), range(4), range(7)):
            x = np.fromfile(path / f"classe_{7 * rep + label}.dat", "<i2").reshape(-1, 8)
            clips.append(Clip(x, label, subject, session, rep))
    gestures = (
        "neutral radial_deviation wrist_flexion ulnar_deviation wrist_extension "
        "hand_close hand_open"
    )
    return to_arrays(clips, "int8", 200, gestures, "subject", "session", "rep")


def digits(sources: Path) -> Arrays:
    folder, clips = DIGITS.checkout(sources) / "recordings", []
    speakers = ("george", "jackson", "lucas", "nicolas", "theo", "yweweler")
    for (subject, speaker), rep, label in product(enumerate(speakers), range(50), range(10)):
        with wave.open(str(folder / f"{label}_{speaker}_{rep}.wav")) as file:
            x = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        clips.append(Clip(x[:, None], label, subject, rep=rep))
    names = "zero one two three four five six seven eight nine"
    return to_arrays(clips, "int16", 8000, names, "subject", "rep")


ECG_HZ, DECIMATION = 360, 3
BEFORE_PEAK, AFTER_PEAK = 30, 54  # samples of a beat, after decimation
BEAT_LABELS = {code: label for label, codes in enumerate(("NLRej", "AaJS", "VE")) for code in codes}
OTHER_BEATS = ("F", "Q", "/", "f")  # not classified, but they count for the intervals
PRETRAINING_RECORDS = (
    *(101, 106, 108, 109, 112, 114, 115, 116, 118, 119, 122),
    *(124, 201, 203, 205, 207, 208, 209, 215, 220, 223, 230),
)
NEW_RECORDS = (100, 200, 210, 214, 222, 232, 234)
PRETRAINING_BEATS = (300, 150, 150)  # at most, of each class from one record
CALIBRATION_S = 300


def read_beats(folder: Path, record: int) -> Iterator[Clip]:
    """Lead MLII, and two constant channels for the intervals before and after the beat."""
    import wfdb  # only this set needs these two
    from scipy import signal

    path = folder / str(record)
    ecg = wfdb.read_record(path, layout="uniform", kind="digital", channel_names=["MLII"])
    high_pass = signal.butter(2, 0.5, "high", fs=ECG_HZ, output="sos")
    lead = signal.sosfiltfilt(high_pass, np.asarray(ecg.signals.values[:, 0], float))
    lead = signal.decimate(lead, DECIMATION)

    annotations = wfdb.read_annotations(path, annotator="atr")
    is_beat = np.isin(annotations.symbol, [*BEAT_LABELS, *OTHER_BEATS])
    peaks, codes = annotations.sample[is_beat], np.array(annotations.symbol)[is_beat]
    usual = 0.8 * ECG_HZ  # stands for the unknown intervals at both ends
    intervals = np.concatenate([[usual], np.diff(peaks), [usual]])
    for i, (peak, code) in enumerate(zip(peaks, codes, strict=True)):
        at = round(peak / DECIMATION)
        if code in BEAT_LABELS and BEFORE_PEAK <= at <= len(lead) - AFTER_PEAK:
            recent = intervals[max(0, i - 20) : i + 1].mean()
            timing = np.clip(200 * np.log(intervals[i : i + 2] / recent), -240, 240)
            waveform = lead[at - BEFORE_PEAK : at + AFTER_PEAK]
            x = np.column_stack([waveform, np.tile(timing, (len(waveform), 1))])
            yield Clip(x, BEAT_LABELS[code], record, 1 if peak < CALIBRATION_S * ECG_HZ else 2)


def beats(sources: Path) -> Arrays:
    """Session 0 is for pretraining. 1 is a new patient's first five minutes, and 2 the rest."""
    folder, rng, clips = BEATS.checkout(sources) / "ecg_data", np.random.default_rng(0), []
    for record in PRETRAINING_RECORDS:
        own = list(read_beats(folder, record))
        labels = np.array([clip.label for clip in own])
        chosen = [
            rng.permutation(np.flatnonzero(labels == label))[:most]
            for label, most in enumerate(PRETRAINING_BEATS)
        ]
        clips += [Clip(own[i].x, own[i].label, record) for i in np.sort(np.concatenate(chosen))]
    for record in NEW_RECORDS:
        clips += read_beats(folder, record)
    names = "normal supraventricular ventricular"
    return to_arrays(clips, "int16", ECG_HZ / DECIMATION, names, "subject", "session")


def main() -> None:
    sets = {build.__name__: build for build in (watch, sports, emg_shift, myo, digits, beats)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the .npz files are written here")
    parser.add_argument("tasks", nargs="*", help=f"default: {' '.join(sets)}")
    parser.add_argument("--sources", type=Path, help="default: DATA/sources")
    options = parser.parse_args()
    if unknown := set(options.tasks) - set(sets):
        parser.error(f"unknown task: {', '.join(sorted(unknown))}")
    options.data.mkdir(parents=True, exist_ok=True)
    for name in options.tasks or sets:
        arrays = sets[name](options.sources or options.data / "sources")
        np.savez_compressed(path := options.data / f"{name}.npz", **arrays)
        print(f"{path}: {len(arrays['starts']):,} recordings", flush=True)


if __name__ == "__main__":
    main()
