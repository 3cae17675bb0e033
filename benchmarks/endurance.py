"""Replays the demo's recordings for hours, through the command line. Linux only.

python benchmarks/endurance.py [day | formats | kills]
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
import wave
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from edgesnn import load
from edgesnn.jobs.demo import DATA

RATE_HZ, CHANNELS = 50, ("ax", "ay", "az", "wx", "wy", "wz")
HOUR = 3600 * RATE_HZ
MODEL = ("--model", DATA / "model")
NOISE = 20  # ADC steps, so that no two repetitions are the same
# The command reports on itself, since a child's peak memory would include its parent's.
SELF_MEASURING_CLI = """
import re, sys, time
from edgesnn.cli import main
main(sys.argv[1:], standalone_mode=False)
print(time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


class Measured(NamedTuple):
    cpu_s: float
    peak_mib: float
    summary: dict[str, Any]


def run_edgesnn(*arguments: object) -> Measured:
    command = [sys.executable, "-c", SELF_MEASURING_CLI, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    *summary, usage = done.stdout.splitlines()
    cpu_s, peak_kib = map(float, usage.split())
    return Measured(cpu_s, peak_kib / 1024, json.loads(summary[0]) if summary else {})


def repeated(length: int) -> np.ndarray:
    """The calibration over and over, [length, channels] int16."""
    once = np.fromfile(DATA / "sensor.bin", "<i2").reshape(-1, len(CHANNELS))
    samples = np.resize(once, (length, len(CHANNELS)))
    return samples + np.random.default_rng(0).integers(-NOISE, NOISE + 1, samples.shape, np.int16)


def write_labels(path: Path, seconds: float) -> None:
    rows = [line.split(",") for line in (DATA / "labels.csv").read_text().splitlines()[1:]]
    period = float(rows[-1][1])
    with path.open("w") as file:
        for offset in np.arange(0, seconds, period):
            file.writelines(f"{offset + float(a)},{offset + float(b)},{c}\n" for a, b, c in rows)


def day(folder: Path) -> None:
    """Calibrates once, then goes on learning with every sample labelled, or with none."""
    state, stream, labels = (folder / name for name in ("state", "long.bin", "long.csv"))
    common = (*MODEL, "--state", state, "--engine", "numba", "--json")

    def accuracy() -> float:
        test = ("--stream", DATA / "test.bin", "--labels", DATA / "test_labels.csv")
        return run_edgesnn("eval", *common, *test).summary["accuracy"]

    run_edgesnn("adapt", *common, "--stream", DATA / "sensor.bin", "--labels", DATA / "labels.csv")
    calibrated = state.read_bytes()
    print("| After the calibration | CPU, s | Peak memory, MiB | Accuracy on later recordings |")
    print(f"|---|---|---|---|\n| Nothing | | | {accuracy():.1%} |")
    for hours in (1, 24):
        repeated(hours * HOUR).tofile(stream)
        write_labels(labels, hours * 3600)
        for kind, options in (("labelled", ("--labels", labels)), ("unlabelled", ())):
            state.write_bytes(calibrated)
            cpu_s, peak_mib, _ = run_edgesnn("adapt", *common, "--stream", stream, *options)
            figures = f"{cpu_s:.1f} | {peak_mib:.1f} | {accuracy():.1%}"
            print(f"| {hours} h, {kind} | {figures} |", flush=True)


def write_csv(path: Path, samples: np.ndarray) -> None:
    table = np.column_stack([np.arange(len(samples)) * (1000 // RATE_HZ), samples])
    np.savetxt(path, table, "%d", ",", header=",".join(["time_ms", *CHANNELS]), comments="")


def write_wav(path: Path, samples: np.ndarray) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((len(CHANNELS), 2, RATE_HZ, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


def write_json(path: Path, samples: np.ndarray) -> None:
    """A folder with a file an hour, as one file may not exceed 16 MiB."""
    path.mkdir(exist_ok=True)
    sensors = [{"name": name} for name in CHANNELS]
    for hour, part in enumerate(np.split(samples, len(samples) // HOUR)):
        payload = {"interval_ms": 1000 / RATE_HZ, "sensors": sensors, "values": part.tolist()}
        (path / f"{hour}.json").write_text(json.dumps({"payload": payload}))


WRITERS: dict[str, Callable[[Path, np.ndarray], object]] = {
    "bin": lambda path, samples: samples.tofile(path),
    "npy": np.save,
    "npz": lambda path, samples: np.savez_compressed(path, x=samples),
    "wav": write_wav,
    "csv": write_csv,
    "json": write_json,
}


def formats(folder: Path) -> None:
    print("| Format | CPU for 1 h, s | For 10 h | Ratio | Peak memory for 1 h, MiB | For 10 h |")
    print("|---|---|---|---|---|---|")
    for name, write in WRITERS.items():
        path, runs = folder / f"long.{name}", []
        for hours in (1, 10):
            write(path, repeated(hours * HOUR))
            options = ("--frozen", "--engine", "numpy", "--out", "/dev/null")
            runs.append(run_edgesnn("run", *MODEL, "--stream", path, *options))
        short, long = runs
        figures = short.cpu_s, long.cpu_s, long.cpu_s / short.cpu_s, short.peak_mib, long.peak_mib
        print(f"| `{name}` | {' | '.join(f'{figure:.1f}' for figure in figures)} |", flush=True)


def kills(folder: Path, count: int = 200) -> None:
    """Kills an `adapt` that saves all the time, and resumes from what each one left."""
    state, labels, rng = folder / "state", folder / "late.csv", np.random.default_rng(0)
    # Each late label ends a chunk, and so causes a save.
    labels.write_text("".join(f"{t},{t + 1},PEN,{t + 1}\n" for t in range(2, 56)))
    command = [sys.executable, "-m", "edgesnn", "adapt", *MODEL, "--state", state, "--out", "-"]
    command += ["--stream", DATA / "sensor.bin", "--labels", labels, "--engine", "numpy"]
    progress, advanced, in_a_save = (0, 0), 0, 0
    for _ in range(count):
        with subprocess.Popen([*command, "--save-every", "0"], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(rng.uniform(0, 0.1))
            process.kill()
        saved = load(DATA / "model", state, "numpy").state()
        replays = saved.counters["replayed"] + saved.counters["pending_replays"]
        found = (replays, int(saved.tensors["lesson.progress"][0]))  # and the open lesson's age
        if found < progress or process.returncode > 0:
            raise SystemExit(f"Exit {process.returncode}: the progress {progress} became {found}.")
        progress, advanced = found, advanced + (found > progress)
        for draft in folder.glob(".*.draft"):
            in_a_save += 1
            draft.unlink()
    print(f"{count} kills, {in_a_save} of them inside a save: the state always loaded.")
    print(f"Its progress never fell, and {advanced} of the runs added to it.")


if __name__ == "__main__":
    parts = {"day": day, "formats": formats, "kills": kills}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    for part in [chosen] if chosen else parts:
        with TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
        print()
