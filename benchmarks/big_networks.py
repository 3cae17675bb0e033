"""A full-size recipe on a few pictures: does its loss fall, and does its bundle match PyTorch?"""

from __future__ import annotations

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import edgesnn
from edgesnn.export import export
from edgesnn.training import public_sets
from edgesnn.training.data.dataset import frames_of
from edgesnn.training.loop.run import pretrain
from edgesnn.training.recipes.published import PUBLISHED
from edgesnn.training.recipes.reproduction import as_recordings
from edgesnn.training.workflow import assemble, prepare_for_recipe

SIZES = {  # training pictures, batch, steps
    "vgg9-cifar10": (10, 5, 75),
    "resnet20-cifar10": (400, 16, 100),
}
TESTED, PARTS = 30, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=SIZES)
    parser.add_argument("--data", type=Path, help="CIFAR-10; by default it is downloaded")
    parser.add_argument("--out", type=Path, default=Path("model"), help="for the bundle")
    options = parser.parse_args()

    pictures, batch, steps = SIZES[options.recipe]
    recipe = replace(PUBLISHED[options.recipe].recipe, batch=batch, steps=steps, epochs=None)
    train, test = public_sets.load("cifar10", options.data)
    dataset, losses = prepare_for_recipe(as_recordings(train[:pictures]), recipe), list[float]()
    started = time.process_time()
    network = pretrain(dataset, recipe, losses.append)
    print(f"{sum(each.numel() for each in network.parameters()):,} parameters")
    print(f"{steps} steps of {batch} pictures in {time.process_time() - started:.0f} s of CPU")
    means = (f"{part.mean():.2f}" for part in np.array_split(losses, PARTS))
    print(f"Mean loss in each of {PARTS} parts of the run: {', '.join(means)}", flush=True)

    exported = export(assemble(network, dataset), options.out, network=network)
    print(f"Equal decisions in export's own checks: {exported.agreement}", flush=True)

    runtime, wanted, found = edgesnn.load(options.out), [], []
    for recording in as_recordings(test[:TESTED]).recordings:
        frames, _ = frames_of(exported.model, recording)
        with torch.no_grad():  # the module as it was trained, with its norms not folded
            wanted.append(network(torch.from_numpy(frames)[:, None]).scores[:, 0].numpy())
        found.append(runtime.scores(frames))
        runtime.end_recording()
    weights = np.reshape(exported.model.decoding.step_weights or 1, (-1, 1))
    ours, theirs = ((np.array(scores) * weights).mean(1) for scores in (found, wanted))
    print(
        f"Of {TESTED} test pictures, the runtime decides {sum(ours.argmax(1) == theirs.argmax(1))} "
        f"as PyTorch does, among {len(set(theirs.argmax(1)))} classes. On "
        f"{sum(np.abs(ours - theirs).max(1) < 1e-3)}, every score is within 0.001."
    )


if __name__ == "__main__":
    main()
