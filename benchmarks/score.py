"""Accuracy on new users before and after one calibration, for edgesnn and two peers.

    python benchmarks/score.py --data DATA [TASK ...]

Prints a line of JSON for each task and system, in percent. README.md explains the keys.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from scoreboard import classical, commands, network
from scoreboard.tasks import TASKS


def print_summary(task: str, system: str, users: list[dict[str, float]]) -> None:
    figures = {key: np.mean([user[key] for user in users]) for key in users[0]}
    figures["worst_user"] = min(user["adapted"] for user in users)
    figures["worst_change"] = min(user["adapted"] - user["frozen"] for user in users)
    if "unlabelled" in figures:
        figures["worst_unlabelled"] = min(user["unlabelled"] - user["frozen"] for user in users)
    percent = {key: round(100 * float(value), 1) for key, value in figures.items()}
    print(json.dumps({"task": task, "system": system, **percent}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("tasks", nargs="*", help=f"default: {' '.join(TASKS)}")
    add("--data", type=Path, required=True, help="the folder that build_data.py wrote")
    add("--work", type=Path, help="checkpoints are kept here, and reused")
    add("--precision", default="float32", choices=["float32", "int8"])
    add("--ablations", action="store_true", help="also adapt the readout only, and without labels")
    add("--peer-only", action="store_true", help="leave edgesnn out")
    options = parser.parse_args()
    names = options.tasks or TASKS
    for name in names:
        if name not in TASKS:
            parser.error(f"unknown task: {name}")
        if not (options.data / f"{name}.npz").exists():
            parser.error(f"{options.data} has no {name}.npz. Make it with build_data.py.")
    for name in names:
        task = TASKS[name](options.data)
        print_summary(name, "classical", classical.score(task))
        print_summary(name, "network", network.score(task))
        if not options.peer_only:
            with tempfile.TemporaryDirectory() as scratch:
                work = (options.work or Path(scratch)) / name
                users = commands.score(task, work, options.precision, options.ablations)
            print_summary(name, "edgesnn", users)


if __name__ == "__main__":
    main()
