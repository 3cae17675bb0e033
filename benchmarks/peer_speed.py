"""Times edgesnn and its peers on the same frames, on one thread.

    pip install snntorch loguru && pip install --no-deps spikingjelly
    python benchmarks/peer_speed.py DATA --work FOLDER

Each module in speed/ says exactly what it times. Every figure is the best of several rounds. A
timed run covers the whole file, or as much of it as takes 25 to 50 ms. For edgesnn, "long blocks"
is all of that in a single call.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import torch
from speed import onnx_peer, pretraining, report, runtime, torch_peers
from speed.timing import Runner, Times, best_times
from speed.workloads import DEFAULT_NETWORK, NETWORKS, Workload, Workloads
from threadpoolctl import threadpool_limits


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="the folder with digits.npz, mnist.npz and cifar10.npz")
    add("--work", type=Path, required=True, help="networks and compiled peers are kept here")
    add("--network", nargs="+", choices=NETWORKS, default=NETWORKS)
    add("--without", nargs="+", default=(), help="skip these: int8, numpy, snnTorch, compiled...")
    add("--rounds", type=int, default=5)
    add("--threads", type=int, default=2, help="of the pretraining epoch")
    return parser.parse_args()


def runners(workload: Workload, workloads: Workloads, threads: int) -> Iterator[Runner]:
    for runner in (runtime, onnx_peer, torch_peers):
        yield from runner.runners(workload)
    if workload.name == DEFAULT_NETWORK:
        yield from pretraining.runners(workload, workloads.dataset, threads)


def main() -> None:
    options = arguments()
    workloads = Workloads(options.data, options.work)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(options.work.resolve() / "inductor")
    torch.set_num_threads(1)
    times: Times = {}
    for workload in map(workloads.load, options.network):
        every = runners(workload, workloads, options.threads)
        chosen = [runner for runner in every if set(runner.case).isdisjoint(options.without)]
        measured = best_times(chosen, options.rounds)
        report.print_network(workload, measured)
        times |= measured
    report.print_comparisons(times)


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):
        main()
