"""What a convolutional model gains on the device when its camera is rotated.

python benchmarks/rotated_digits.py mnist.npz

The first test digits, rotated, are the labelled stream. Accuracy is measured on the last ones.
"""

from __future__ import annotations

import argparse
import tracemalloc

import numpy as np
from PIL import Image

from edgesnn import Runtime
from edgesnn.model.bundle import read_bundle
from edgesnn.training.public_sets import load

LABELLED, TESTED, CHUNK = (100, 1000), 2000, 10
SETTINGS = {
    "Readout only": {"learn": "readout"},
    "All layers": {"learn": "all"},
    "Readout only, `--rule online`": {"learn": "readout", "rule": "online"},
    "All layers, `--rule online`": {"learn": "all", "rule": "online"},
}


def rotated(pictures: np.ndarray, degrees: float) -> np.ndarray:
    turned = [Image.fromarray(each).rotate(degrees, Image.Resampling.BILINEAR) for each in pictures]
    return np.stack(turned).reshape(len(pictures), -1)


def accuracy(runtime: Runtime, pictures: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(runtime.process(pictures).label == labels))


def adapt(runtime: Runtime, pictures: np.ndarray, labels: np.ndarray) -> None:
    for first in range(0, len(labels), CHUNK):
        runtime.process(pictures[first : first + CHUNK], labels[first : first + CHUNK])
    runtime.consolidate()


def peak_bytes(runtime: Runtime, pictures: np.ndarray, labels: np.ndarray) -> int:
    """Of all that is allocated while the runtime learns, beyond its arena."""
    tracemalloc.start()
    adapt(runtime, pictures, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="MNIST, as `edgesnn recipe --data` takes it")
    parser.add_argument("--model", default="models/mnist")
    parser.add_argument("--degrees", type=float, default=45)
    options = parser.parse_args()
    model, test = read_bundle(options.model).model, load("mnist", options.data).test
    shown, tested = test[: max(LABELLED)], test[-TESTED:]
    stream = rotated(shown.x, options.degrees)
    turned, upright = rotated(tested.x, options.degrees), rotated(tested.x, 0)

    def cell(runtime: Runtime) -> str:
        return " / ".join(f"{100 * accuracy(runtime, x, tested.y):.1f}" for x in (turned, upright))

    print(
        f"Rotated / upright accuracy in percent. Frozen: {cell(Runtime(model, engine='numba'))}\n"
    )
    print("| Learns | " + " | ".join(f"{count:,} labels" for count in LABELLED) + " | Peak bytes |")
    print("|---" * (len(LABELLED) + 2) + "|")
    for name, settings in SETTINGS.items():
        warm = Runtime(model, engine="numba", **settings)
        adapt(warm, stream[:CHUNK], shown.y[:CHUNK])  # so that no compiling is counted as memory
        cells, peaks = [], []
        for count in LABELLED:
            runtime = Runtime(model, engine="numba", **settings)
            peaks.append(f"{peak_bytes(runtime, stream[:count], shown.y[:count]):,}")
            cells.append(cell(runtime))
        print(f"| {name} | {' | '.join(cells)} | {' and '.join(peaks)} |", flush=True)


if __name__ == "__main__":
    main()
