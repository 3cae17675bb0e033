"""CPU time of one whole lesson on one thread, beside the network peer's fine-tuning.

    python benchmarks/lesson_speed.py DATA WORK [TASK ...]

Both start from the first new user's samples, so each time includes making the features.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from scoreboard import commands, network
from scoreboard.tasks import TASKS, Clip, Task, joined
from tables import print_table
from threadpoolctl import threadpool_limits

import edgesnn

ROUNDS = 5


def teach(runtime: edgesnn.Runtime, task: Task, clips: list[Clip]) -> None:
    runtime.reset()
    for samples, labels in [joined(clips)] if task.latency_s else ((c.x, c.label) for c in clips):
        runtime.process(samples, labels)
        runtime.end_recording()
    runtime.consolidate()


def milliseconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return 1000 * (time.process_time() - started)


def measure(task: Task, work: Path) -> list[float]:
    fold = task.folds[0]
    bundle = commands.build_model(task, fold.train, work / "fold0", "float32")
    peer, clips = network.Network(*network.table(task, fold.train, 4)), fold.users[0].calibration
    lessons: list[Callable[[], object]] = [lambda: peer.fine_tuned(*network.table(task, clips))]
    for engine in ("numba", "numpy"):
        runtime = edgesnn.load(bundle, work / "unused.state", engine, marks_recordings=True)
        lessons.append(partial(teach, runtime, task, clips))
    rounds = [list(map(milliseconds, lessons)) for _ in range(ROUNDS)]
    return list(map(min, zip(*rounds, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that build_data.py wrote")
    parser.add_argument("work", type=Path, help="as score.py's --work, whose models it reuses")
    parser.add_argument("tasks", nargs="*", help=f"default: {' '.join(TASKS)}")
    options = parser.parse_args()
    rows = {
        name: measure(TASKS[name](options.data), options.work / name)
        for name in options.tasks or TASKS
    }
    print_table(["Milliseconds", "Network peer", "Compiled", "NumPy"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
