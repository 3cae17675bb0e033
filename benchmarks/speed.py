"""Times edgesnn and its peers in turn, on the same frames and on one thread, beside the targets.

    pip install snntorch loguru && pip install --no-deps spikingjelly
    python benchmarks/speed.py DATA --work FOLDER

Each module in race/ says exactly what it times. Every figure is the best of several rounds. A
runner's turn is the whole file, or as much of it as takes 25 to 50 ms; for edgesnn, "long blocks"
is that in a single call.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import torch
from race import epochs, onnx_peer, own, tables, torch_peers
from race.courses import MAIN, NETWORKS, Course, Store
from race.stopwatch import Label, Runner, Times, race
from race.targets import ROWS
from threadpoolctl import threadpool_limits


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="the folder with digits.npz, mnist.npz and cifar10.npz")
    add("--work", type=Path, required=True, help="networks and compiled peers are kept here")
    add("--network", nargs="+", choices=NETWORKS, default=NETWORKS)
    add("--row", nargs="+", choices=ROWS, help="run only what these targets need")
    add(
        "--without",
        nargs="+",
        default=(),
        metavar="WORD",
        help="int8, numpy, snnTorch, compiled...",
    )
    add("--rounds", type=int, default=5)
    add("--threads", type=int, default=2, help="of the pretraining epoch")
    return parser.parse_args()


def runners(course: Course, store: Store, threads: int) -> Iterator[Runner]:
    for runner in (own, onnx_peer, torch_peers):
        yield from runner.runners(course)
    if course.name == MAIN:
        yield from epochs.runners(course, store.dataset, threads)


def main() -> None:
    options = arguments()
    store = Store(options.data, options.work)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(options.work.resolve() / "inductor")
    torch.set_num_threads(1)
    targets = [target for row in options.row or ROWS for target in ROWS[row]]

    def is_wanted(label: Label) -> bool:
        needed = not options.row or any(target.involves(label) for target in targets)
        return needed and set(label).isdisjoint(options.without)

    times: Times = {}
    for name in options.network:
        if any(name in target.networks for target in targets):
            course = store.course(name)
            chosen = [x for x in runners(course, store, options.threads) if is_wanted(x.label)]
            measured = race(chosen, options.rounds)
            print(*tables.network(course, measured), sep="\n", flush=True)
            times |= measured
    print(*tables.targets(targets, times), sep="\n")


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):
        main()
