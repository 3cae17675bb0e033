"""Times `edgesnn run` as a whole process, from a file to a file of predictions.

    python benchmarks/command_speed.py

Every model is the trained network of models/watch behind another front end, with a random
projection where the widths differ, and every input is noise. A time is the least processor time
of a few rounds, on one thread, with Python's bytecode and Numba's code cached.
"""

from __future__ import annotations

import argparse
import math
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import faery
import numpy as np
import soundfile
from PIL import Image
from tables import print_rows
from threadpoolctl import threadpool_limits

from edgesnn.export import export
from edgesnn.frontend import Framer, feature_config_for
from edgesnn.model import Decoding, FrontEnd, Model, Signal
from edgesnn.model.bundle import read_bundle
from edgesnn.runtime import Runtime
from edgesnn.streams import ReadOptions, open_stream

WATCH = read_bundle(Path(__file__).parents[1] / "models" / "watch").model
SIGNALS = {  # a sample's shape, the rate, and the samples in a latency
    "generic": ((WATCH.front_end.width,), 100.0, 100),
    "motion": ((6,), 50.0, 150),
    "emg": ((8,), 200.0, 100),
    "vibration": ((3,), 4000.0, 2000),
    "audio": ((1,), 16_000.0, 8000),
    "events": ((2, 34, 34), 100.0, 30),
    "image": ((28, 28), None, 1),
}
SHORT, EVENTS_A_FRAME = 500, 200  # samples of a short file, unless a reader says otherwise
RNG = np.random.default_rng(0)


def noise(sensor: str, samples: int) -> np.ndarray:
    """[samples, channels] int16. It repeats, since drawing it would take longer than running it."""
    block = RNG.normal(0, 300, (4096, math.prod(SIGNALS[sensor][0]))).astype("<i2")
    return np.resize(block, (samples, block.shape[1]))


def model_for(sensor: str) -> Model:
    shape, rate_hz, latency = SIGNALS[sensor]
    ones, width = np.ones(math.prod(shape), np.float32), WATCH.front_end.width
    signal = Signal(sensor, "int16", 0 * ones, 300 * ones, rate_hz, shape=shape)
    config = feature_config_for(signal, latency, continuous=True)
    features = Framer(signal, config).process(np.float32(noise(sensor, 4 * latency + 4096))).values
    mixing = np.float32(RNG.normal(0, features.shape[1] ** -0.5, (features.shape[1], width)))
    projection = None if features.shape[1] == width else mixing
    front_end = FrontEnd(features.mean(0), 1 / features.std(0), config, projection)
    decoding = Decoding(None) if sensor == "image" else WATCH.decoding
    return replace(WATCH, signal=signal, front_end=front_end, decoding=decoding, matching=None)


def write_table(path: Path, samples: int) -> None:
    rows = np.column_stack([np.arange(samples) / 50, noise("motion", samples) * 1.001])
    np.savetxt(path, rows, "%.3f", ",", header="time_s,ax,ay,az,gx,gy,gz", comments="")


def write_json(path: Path, samples: int) -> None:
    sensors = ",".join(f'{{"name":"{name}"}}' for name in "abcdef")
    values = noise("motion", samples).tolist()
    path.write_text(f'{{"payload":{{"interval_ms":20,"sensors":[{sensors}],"values":{values}}}}}')


def write_events(path: Path, samples: int) -> None:
    events = np.zeros(samples * EVENTS_A_FRAME, faery.EVENTS_DTYPE)
    t = np.arange(len(events)) * (10_000 // EVENTS_A_FRAME)
    x, y, on = RNG.integers(0, (34, 34, 2), (len(events), 3)).T
    if path.suffix == ".npz":
        np.savez(path, ev_t_us=np.uint32(t), ev_x=np.uint8(x), ev_y=np.uint8(y), ev_p=np.uint8(on))
    elif path.suffix == ".bin":
        words = (x << 32 | y << 24 | on << 23 | t).astype(">u8")
        words.view(np.uint8).reshape(-1, 8)[:, 3:].tofile(path)
    else:
        events["t"], events["x"], events["y"], events["on"] = t, x, y, on
        faery.events_stream_from_array(events, (34, 34)).to_file(path)


def write_pictures(folder: Path, samples: int) -> None:
    folder.mkdir()
    for number, pixels in enumerate(np.uint8(noise("image", samples)).reshape(-1, 28, 28)):
        Image.fromarray(pixels).save(folder / f"{number}.png")


READERS: dict[str, tuple[str, str, Callable[[Path, int], object], int, int]] = {
    # the sensor, the extension, the writer, and the samples of a short and of a long file
    "raw": ("motion", ".bin", lambda path, n: noise("motion", n).tofile(path), SHORT, 10**6),
    "npy": ("motion", ".npy", lambda path, n: np.save(path, noise("motion", n)), SHORT, 10**6),
    "npz, compressed": (
        *("motion", ".npz", lambda path, n: np.savez_compressed(path, x=noise("motion", n))),
        *(SHORT, 10**6),
    ),
    "CSV": ("motion", ".csv", write_table, SHORT, 200_000),
    "JSON": ("motion", ".json", write_json, SHORT, 200_000),
    "WAV": (
        *("audio", ".wav", lambda path, n: soundfile.write(path, noise("audio", n), 16_000)),
        *(16_000, 10**7),
    ),
    "AEDAT 4": ("events", ".aedat4", write_events, 30, 10_000),
    "EVT 3": ("events", ".raw", write_events, 30, 10_000),
    "DAT": ("events", ".dat", write_events, 30, 10_000),
    "N-MNIST": ("events", ".bin", write_events, 30, 800),
    "npz of events": ("events", ".npz", write_events, 30, 10_000),
    "PNG folder": ("image", "", write_pictures, 10, 1000),
}


class Bench:
    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder, self._rounds = folder, rounds
        self.models = {sensor: model_for(sensor) for sensor in SIGNALS}
        for sensor, model in self.models.items():
            export(model, folder / sensor)
        self._environment = os.environ | {
            "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
            "PYTHONDONTWRITEBYTECODE": "",
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }

    def time_python(self, *arguments: object) -> float:
        def work() -> None:
            command = [sys.executable, *map(str, arguments)]
            done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)

        return self.best_seconds(
            work, lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        )

    def time_run(self, sensor: str, source: Path, engine: str) -> float:
        inputs = "--model", self.folder / sensor, "--stream", source, "--engine", engine
        return self.time_python("-m", "edgesnn", "run", *inputs, "--out", self.folder / "out.csv")

    def best_seconds(self, work: Callable[[], object], clock: Callable[[], float]) -> float:
        times = []
        for _ in range(self._rounds):
            started = clock()
            work()
            times.append(clock() - started)
        return min(times)

    def write_raw(self, sensor: str, samples: int) -> Path:
        noise(sensor, samples).tofile(path := self.folder / "samples.bin")
        return path


def front_ends(bench: Bench, options: argparse.Namespace) -> Iterator[list[str]]:
    """The column "Alone" is `Runtime.process` on float32 samples in memory. All use Numba."""
    yield ["Front end", "Samples", "Alone, s", "Command, s", "Ratio", "Without its start"]
    for sensor in ("generic", "motion", "emg", "vibration", "audio"):
        runtime = Runtime(bench.models[sensor], engine="numba", learn="none")
        block = np.float32(noise(sensor, 2**21 // runtime.model.signal.channels))
        runtime.process(block)
        each = bench.best_seconds(lambda r=runtime, x=block: r.process(x), time.process_time)
        blocks = math.ceil(options.seconds / each)
        start = bench.time_run(sensor, bench.write_raw(sensor, SHORT), "numba")
        whole = bench.time_run(sensor, bench.write_raw(sensor, blocks * len(block)), "numba")
        alone = blocks * each
        figures = alone, whole, whole / alone, (whole - start) / alone
        yield [sensor, f"{blocks * len(block):,}", *(f"{figure:.2f}" for figure in figures)]


def readers(bench: Bench, options: argparse.Namespace) -> Iterator[list[str]]:
    """A short file is run on NumPy, and a long one with `--engine auto`."""
    yield [
        *("Reader", "Short: samples", "ms", "Times `import numpy`"),
        *("Long: samples", "Reading, s", "Command, s"),
    ]
    for name, (sensor, suffix, write, few, many) in READERS.items():
        write(short := bench.folder / f"short{suffix}", few)
        write(long := bench.folder / f"long{suffix}", many)

        def read(path: Path = long, sensor: str = sensor) -> None:
            raw = {"channels": 6, "dtype": "int16"} if sensor == "motion" else {}
            for _ in open_stream(path, ReadOptions(sensor=sensor, **raw)).chunks:
                pass

        numpy_import, short_s = (
            bench.time_python("-c", "import numpy"),
            bench.time_run(sensor, short, "numpy"),
        )
        reading, long_s = (
            bench.best_seconds(read, time.process_time),
            bench.time_run(sensor, long, "auto"),
        )
        yield [
            *(name, f"{few:,}", f"{1000 * short_s:.0f}", f"{short_s / numpy_import:.2f}"),
            *(f"{many:,}", f"{reading:.3f}", f"{long_s:.2f}"),
        ]


def engines(bench: Bench, options: argparse.Namespace) -> Iterator[list[str]]:
    """With the generic front end, where a sample is a frame."""
    yield ["Frames", "numpy, s", "numba, s", "auto, s", "auto over the faster"]
    for frames in (300, 10_000, 30_000, 100_000):
        path = bench.write_raw("generic", frames)
        *both, auto = (
            bench.time_run("generic", path, engine) for engine in ("numpy", "numba", "auto")
        )
        yield [f"{frames:,}", *(f"{figure:.2f}" for figure in (*both, auto, auto / min(both)))]


def main() -> None:
    tables = {table.__name__: table for table in (front_ends, readers, engines)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--table", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--rounds", type=int, default=3, help="the first may fill a cache")
    parser.add_argument("--seconds", type=float, default=5, help="of `process` on a long stream")
    options = parser.parse_args()
    with TemporaryDirectory() as folder, threadpool_limits(1):
        bench = Bench(Path(folder), options.rounds)
        for name in options.table:
            print(f"\n{tables[name].__doc__}\n")
            rows = tables[name](bench, options)
            print_rows(next(rows), rows)


if __name__ == "__main__":
    main()
