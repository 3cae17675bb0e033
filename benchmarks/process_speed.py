"""CPU time of `Runtime.process` on one thread, for four kinds of sensor.

    python benchmarks/process_speed.py --work FOLDER

Each model has two layers of 128 neurons, briefly trained on simulated signals. It uses only the
public API, so PYTHONPATH can point to another release. Give both runs the same FOLDER, so that
they time the same models.
"""

from __future__ import annotations

import argparse
import time
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tables import print_table
from threadpoolctl import threadpool_limits

import edgesnn
from edgesnn.streams import Recording, Recordings

CLASSES, SEGMENT_LATENCIES, SHORT_PIECE_S = 5, 8, 0.02


class Sensor(NamedTuple):
    channels: int
    rate_hz: float
    latency_s: float


SENSORS = {
    "generic": Sensor(32, 100.0, 0.5),
    "motion": Sensor(6, 50.0, 3.0),
    "emg": Sensor(8, 200.0, 0.3),
    "audio": Sensor(1, 16_000.0, 0.5),
}


def simulate(sensor: Sensor, repeats: int, seed: int) -> Recording:
    """The classes in turn. Each is noise plus its own offsets and a tone of its own pitch."""
    length = round(SEGMENT_LATENCIES * sensor.latency_s * sensor.rate_hz)
    labels = np.tile(np.arange(CLASSES, dtype=np.int32), repeats).repeat(length)
    offsets, gains = np.random.default_rng(0).normal(size=(2, CLASSES, sensor.channels))
    tone = np.sin(0.4 * (labels + 1) * np.arange(len(labels)))[:, None]
    noise = np.random.default_rng(seed).normal(size=(len(labels), sensor.channels))
    return Recording(np.float32(0.3 * offsets[labels] + gains[labels] * tone + noise), labels)


def build_model(name: str, bundle: Path) -> None:
    import torch  # only the first run needs it

    from edgesnn.export import export
    from edgesnn.training import SpikingNetwork, assemble, prepare, tess_loss

    sensor, rng = SENSORS[name], np.random.default_rng(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    names = tuple(f"class{label}" for label in range(CLASSES))
    data = Recordings([simulate(sensor, 3, seed=1)], names, rate_hz=sensor.rate_hz)
    dataset = prepare(data, name, sensor.latency_s, spare=2)
    network = SpikingNetwork.dense(dataset.front_end.width, (128, 128), CLASSES, spare=2)
    optimiser = torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(40):
        frames, labels = map(torch.from_numpy, dataset.batch(16, rng))
        optimiser.zero_grad()
        tess_loss(network, network(frames), labels, dataset).backward()
        optimiser.step()
    export(assemble(network, dataset), bundle)


def cpu_seconds(runtime: edgesnn.Runtime, stream: Recording, piece: int, labelled: bool) -> float:
    """To process the stream from the pretrained state, `piece` samples a call."""
    slices = [slice(start, start + piece) for start in range(0, len(stream.samples), piece)]
    calls = [(stream.samples[at], stream.labels[at] if labelled else None) for at in slices]
    runtime.reset()
    started = time.process_time()
    for samples, labels in calls:
        runtime.process(samples, labels)
    return time.process_time() - started


def measure(bundle: Path, sensor: Sensor, engine: str, rounds: int) -> list[float]:
    """Microseconds for each second of signal: the best round of each column."""
    runtime, stream = edgesnn.load(bundle, engine=engine), simulate(sensor, 2, seed=2)
    pieces = len(stream.samples), round(SHORT_PIECE_S * sensor.rate_hz)
    cases = list(product((False, True), pieces))
    times = [
        [cpu_seconds(runtime, stream, piece, labelled) for labelled, piece in cases]
        for _ in range(rounds)
    ]
    return list(1e6 * np.min(times, 0) * sensor.rate_hz / len(stream.samples))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--work", type=Path, required=True, help="models are kept here, and reused")
    parser.add_argument("--sensor", nargs="+", choices=SENSORS, default=list(SENSORS))
    parser.add_argument("--engine", choices=["numba", "numpy"], default="numba")
    parser.add_argument("--rounds", type=int, default=7, help="the first one may compile")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    rows = {}
    for name in options.sensor:
        if not (options.work / name).exists():
            build_model(name, options.work / name)
        rows[name] = measure(options.work / name, SENSORS[name], options.engine, options.rounds)
    print(f"{Path(edgesnn.__file__).parent}, with {options.engine}\n")
    columns = map(", ".join, product(("Inferring", "With labels"), ("one call", "20 ms a call")))
    print_table(["µs a second of signal", *columns], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
