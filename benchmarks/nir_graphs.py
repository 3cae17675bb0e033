"""The NIR paper's graphs in the runtime, and what imported networks gain from adapting."""

from __future__ import annotations

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import nir
import numpy as np
import snntorch
import torch
from PIL import Image
from snntorch.export_nir import export_to_nir
from tables import print_table
from torch import nn

from edgesnn import Runtime
from edgesnn.export.nir import ImportOptions, import_nir
from edgesnn.streams import ReadOptions, Recording, Recordings, read_recordings

DIGITS = tuple("0123456789")
SHOWN, STEPS, DEGREES = 5, 8, 40  # examples of a class; time steps of a picture; its rotation


def lif(data: Path) -> None:
    folder = data / "nir" / "01_lif"
    trace = np.loadtxt(folder / "lif_exact.csv", delimiter=",")  # input, voltage, output
    model = import_nir(folder / "lif_norse.nir", ImportOptions(1e-4)).model
    spikes = Runtime(model, learn="none").process(trace[:, :1]).values
    print("LIF spikes at", np.flatnonzero(spikes), "against", np.flatnonzero(trace[:, 2]))


def rnn(data: Path) -> None:
    """Their input is not published with them, so snnTorch runs the same weights on noise."""
    folder, x = (
        data / "nir" / "03_rnn",
        np.float32(np.random.default_rng(0).random((2000, 12)) < 0.1),
    )
    for graph, settings, reset in (
        ("bias_zero", "bias_ref_zero", "zero"),
        ("noBias_subtract", "noBias_ref_subtract", "subtract"),
    ):
        path = folder / f"braille_noDelay_{graph}.nir"
        leaks = json.loads((folder / "data" / f"parameters_noDelay_{settings}.json").read_text())
        wanted = _braille_in_snntorch(nir.read(path).nodes, leaks, reset, x)
        model = import_nir(path, ImportOptions(1e-4, reset, "values")).model
        got = Runtime(model, learn="none").process(x).values
        print(f"{path.name}: {np.sum(got != wanted)} outputs differ; {wanted.sum():.0f} are spikes")


def _braille_in_snntorch(nodes: dict, leaks: dict, reset: str, x: np.ndarray) -> np.ndarray:
    def affine(name: str, values: torch.Tensor) -> torch.Tensor:
        bias = np.float32(getattr(nodes[name], "bias", 0))
        return values @ torch.tensor(nodes[name].weight).T + torch.tensor(bias)

    delayed = reset == "subtract"
    hidden, last = (
        snntorch.Synaptic(
            leaks[f"alpha_{key}"], leaks[f"beta_{key}"], reset_mechanism=reset, reset_delay=delayed
        )
        for key in ("r", "out")
    )
    spikes, outputs = torch.zeros(leaks["nb_hidden"]), []
    for sample in torch.tensor(x):
        spikes = hidden(affine("fc1", sample) + affine("lif1.w_rec", spikes))[0]
        outputs.append(last(affine("fc2", spikes))[0])
    return torch.stack(outputs).numpy()


def cnn(data: Path) -> None:
    path, reading = data / "nir" / "02_cnn" / "cnn_sinabs.nir", ReadOptions(rate_hz=1000)
    events = dict(np.load(data / "nmnist.npz"))
    first = events["is_test"].argmax()  # the test digits come last
    start = events["ev_start"][first]
    test = {name: events[name][start:] for name in ("ev_x", "ev_y", "ev_p", "ev_t_us")}
    test |= {"ev_start": events["ev_start"][first:] - start, "y": events["y"][first:]}
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(Path(scratch, "test.npz"), **test)
        recordings = read_recordings(Path(scratch, "test.npz"), reading).recordings
    model = import_nir(path, ImportOptions(1), reading=replace(reading, sensor="events")).model
    accuracy = _accuracy(Runtime(model, learn="none", marks_recordings=True), recordings)
    print(f"CNN: {accuracy:.0f}% of {len(recordings)} N-MNIST test digits")


def digits(data: Path) -> None:
    """Two networks that snnTorch trains on MNIST for one short epoch, and exports."""
    mnist = np.load(data / "mnist.npz")
    x, y, is_test = np.float32(mnist["x"].reshape(-1, 784) / 255), mnist["y"], mnist["is_test"]
    train, test = (
        [Recording(x[i, None], np.int32(y[i, None])) for i in np.flatnonzero(part)[:count]]
        for part, count in ((~is_test, 12_800), (is_test, 1000))
    )

    def neurons(*shape: int) -> nn.Module:
        return snntorch.Leaky(torch.full(shape, 0.9), torch.ones(shape), init_hidden=True)

    torch.manual_seed(0)
    bodies = {
        "dense": [nn.Flatten(), nn.Linear(784, 128), neurons(128)],
        "convolutional": [
            *(nn.Conv2d(1, 8, 5, 2), neurons(8, 12, 12), nn.Conv2d(8, 16, 5, 2), neurons(16, 4, 4)),
            *(nn.Flatten(), nn.Linear(256, 128), neurons(128)),
        ],
    }
    for name, body in bodies.items():
        graph = _train_and_export(nn.Sequential(*body, nn.Linear(128, 10), neurons(10)), train)
        _print_adaptation(name, graph, train, test)


def _train_and_export(network: nn.Sequential, data: list[Recording]) -> nir.NIRGraph:
    x = torch.tensor(np.stack([each.samples for each in data])).reshape(-1, 1, 28, 28)
    y = torch.tensor(np.concatenate([each.labels for each in data])).long()
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for pictures, labels in zip(x.split(64), y.split(64), strict=True):
        for module in network:
            if isinstance(module, snntorch.Leaky):
                module.reset_mem()
        optimiser.zero_grad()
        nn.functional.cross_entropy(sum(network(pictures) for _ in range(STEPS)), labels).backward()
        optimiser.step()
    return export_to_nir(network, x[:1], ignore_dims=[0])


def _print_adaptation(
    title: str, graph: nir.NIRGraph, train: list[Recording], test: list[Recording]
) -> None:
    samples = Recordings(train[-500:], DIGITS, marks_recordings=True)
    options = ImportOptions(1e-4, "subtract", time_steps=STEPS)
    without_samples, with_samples = (
        import_nir(graph, options, given, ReadOptions(sensor="image")).model
        for given in ((), samples)
    )
    by_class = [[each for each in train if each.labels[0] == digit] for digit in range(10)]
    shown = _rotated([each for own in by_class for each in own[:SHOWN]])
    rows = {}
    for name, (model, learn) in {
        "as imported": (without_samples, "none"),
        "adapted, no samples": (without_samples, "all"),
        "adapted, samples, readout only": (with_samples, "readout"),
        "adapted, samples": (with_samples, "all"),
    }.items():
        runtime = Runtime(model, learn=learn, marks_recordings=True)
        for each in shown:
            runtime.process(each.samples, each.labels)
            runtime.end_recording()
        runtime.consolidate()
        rows[name] = [_accuracy(runtime, _rotated(test)), _accuracy(runtime, test)]
    print_table([title, "turned", "upright"], rows)


def _rotated(digits: list[Recording]) -> list[Recording]:
    pictures = (Image.fromarray(each.samples.reshape(28, 28)) for each in digits)
    turned = (np.asarray(each.rotate(DEGREES, Image.Resampling.BILINEAR)) for each in pictures)
    return [replace(each, samples=x.reshape(1, -1)) for each, x in zip(digits, turned, strict=True)]


def _accuracy(runtime: Runtime, recordings: list[Recording]) -> float:
    def is_right(each: Recording) -> bool:
        decided = [*runtime.process(each.samples).label, *runtime.end_recording().label]
        return decided[-1] == each.labels[-1]

    return 100 * np.mean([*map(is_right, recordings)])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (lif, rnn, cnn, digits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds nir/, nmnist.npz and mnist.npz")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments.data)
