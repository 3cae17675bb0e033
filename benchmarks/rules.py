"""TESS from scratch against BPTT: accuracy on one network and budget, and memory against steps."""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from tables import print_table

from edgesnn.frontend import to_frames
from edgesnn.training import public_sets
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.layers.network import SpikingNetwork
from edgesnn.training.loop.run import Run
from edgesnn.training.public_sets import Samples
from edgesnn.training.recipes.recipe import Recipe
from edgesnn.training.recipes.reproduction import as_recordings
from edgesnn.training.workflow import prepare_for_recipe

BPTT = Recipe(
    "image",
    norm="weight",
    leak=0.5,
    threshold=0.6,
    time_steps=3,
    batch=32,
    local_weight=0,  # no local losses
    firing_weight=0,
    device="cpu",
)
TESS = replace(BPTT, rule="tess", learn_b=True)
RATES = (0.003, 0.01, 0.03)
VALIDATION = 3000  # training pictures that no run learns from
SEEDS = 3  # of the two rules that are compared, since a seed moves a result by half a point
MEMORY_STEPS = (2, 8, 32, 128)


@dataclass(frozen=True)
class Task:
    layers: str
    pictures: int
    epochs: float


TASKS = {
    "mnist": Task("16c5s2p2,32c3", 57_000, 1),
    "cifar10": Task("32c5s2p2,64c3p2", 47_000, 3),
}


@dataclass(frozen=True)
class Result:
    recipe: Recipe
    network: SpikingNetwork
    validation: float
    seconds: float


@torch.no_grad()
def accuracy(network: SpikingNetwork, dataset: Dataset, samples: Samples) -> float:
    frames = to_frames(dataset.front_end, samples.x.reshape(len(samples), -1).astype(np.float32))
    shown = (each.expand(dataset.time_steps, -1, -1) for each in torch.tensor(frames).split(32))
    decisions = torch.cat([network(each).scores.mean(0).argmax(1) for each in shown])
    return 100 * float(np.mean(decisions.numpy() == samples.y))


def trained(dataset: Dataset, recipe: Recipe, validation: Samples, frozen: bool = False) -> Result:
    started, run = time.process_time(), Run(dataset, recipe)
    if frozen:
        run.network.stack.requires_grad_(False)
    for _ in range(run.steps):
        run.advance()
    network, seconds = run.finish(), time.process_time() - started
    result = Result(recipe, network, accuracy(network, dataset, validation), seconds)
    print(f"{recipe.rule} at {recipe.learning_rate}: {result.validation:.1f}", file=sys.stderr)
    return result


def compare(name: str, task: Task, path: Path | None) -> None:
    """Each rule gets the learning rate that validates best. Nothing is chosen on the test set."""
    train, test = public_sets.load(name, path)
    train = train[np.random.default_rng(0).permutation(len(train))]
    validation, kept = train[-VALIDATION:], train[:-VALIDATION][: task.pictures]
    dataset = prepare_for_recipe(as_recordings(kept), BPTT)

    def search(recipe: Recipe) -> Result:
        sized = replace(recipe, layers=task.layers, epochs=task.epochs)
        runs = (trained(dataset, replace(sized, learning_rate=r), validation) for r in RATES)
        return max(runs, key=lambda each: each.validation)

    def with_more_seeds(first: Result) -> list[Result]:
        others = (replace(first.recipe, seed=seed) for seed in range(1, SEEDS))
        return [first, *(trained(dataset, recipe, validation) for recipe in others)]

    bptt, tess = search(BPTT), search(TESS)
    results = {
        "BPTT": with_more_seeds(bptt),
        "TESS, learned B": with_more_seeds(tess),
        "TESS, α_post 0": [trained(dataset, replace(tess.recipe, alpha_post=0), validation)],
        "TESS, α_post -1": [trained(dataset, replace(tess.recipe, alpha_post=-1), validation)],
        "TESS, square waves": [search(replace(TESS, learn_b=False))],
        "The readout alone": [trained(dataset, bptt.recipe, validation, frozen=True)],
    }
    rows = {
        f"{title}, at {each.recipe.learning_rate}, seed {each.recipe.seed}": (
            each.validation,
            accuracy(each.network, dataset, test),
            each.seconds,
        )
        for title, runs in results.items()
        for each in runs
    }
    print_table([name, "Validation", "Test", "CPU seconds"], rows, digits=2)


def peak_mib(recipe: Recipe) -> float:
    """How far a few steps of training raise the peak of this process's resident memory."""
    rng = np.random.default_rng(0)
    noise = rng.integers(256, size=(60, 32, 32, 3), dtype=np.uint8)
    data = as_recordings(Samples(noise, np.arange(60) % 10, tuple("0123456789")))
    dataset = prepare_for_recipe(data, recipe)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # KiB on Linux
    run = Run(dataset, recipe)
    for _ in range(2):
        run.advance()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def memory() -> None:
    peak_mib(replace(BPTT, layers="16c3s8"))  # loads the libraries, so that they do not count
    rules = {
        "BPTT": BPTT,
        "TESS, square waves": replace(TESS, learn_b=False),
        "TESS, learned B": TESS,
    }
    rows = {}
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as fresh_processes:
        for title, recipe in rules.items():
            sized = replace(recipe, layers=TASKS["cifar10"].layers)
            recipes = [replace(sized, time_steps=steps) for steps in MEMORY_STEPS]
            rows[title] = fresh_processes.map(peak_mib, recipes, chunksize=1)
    print_table(["Peak MiB", *(f"{steps} steps" for steps in MEMORY_STEPS)], rows, digits=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", type=Path, help="a local copy; by default it is downloaded")
    parser.add_argument("--cifar10", type=Path, help="likewise")
    parser.add_argument("--only", nargs="+", choices=["memory", *TASKS])
    parser.add_argument("--pictures", type=int, help="to train on, in place of a task's own")
    parser.add_argument("--epochs", type=float, help="likewise")
    options = parser.parse_args()
    chosen = options.only or ["memory", *TASKS]
    torch.set_num_threads(1)
    if "memory" in chosen:  # first, since reused memory would hide growth
        memory()
    for name, task in TASKS.items():
        if name in chosen:
            pictures, epochs = options.pictures or task.pictures, options.epochs or task.epochs
            compare(name, Task(task.layers, pictures, epochs), getattr(options, name))


if __name__ == "__main__":
    main()
