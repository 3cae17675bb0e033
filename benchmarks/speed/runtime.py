"""edgesnn's runtime, through its public calls.

inference: `Runtime.scores`, which computes what the ONNX graph does.
learning: the same with labels, by the online rule with t_l = 0: TESS in every layer at every frame.
rehearsal: the default rule, while labels keep coming.
process: `Runtime.process` behind a generic front end, from samples to decisions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np

from edgesnn import Runtime
from edgesnn.model import Decoding, FrontEnd, Model, Signal
from speed.timing import CALLS, Case, Runner, Work
from speed.workloads import Workload

ENGINES = ("numba", "numpy")
_OPTIONS = {
    "inference": {"learn": "none"},
    "learning": {"rule": "online", "t_l": 0},
    "rehearsal": {},
    "process": {"learn": "none"},
}
_MIN_FRAMES = 64  # of a stream: several recordings, so that rehearsal is under way


def runners(workload: Workload) -> Iterator[Runner]:
    is_image = workload.model.is_image
    tasks = ("inference", "learning") if is_image else _OPTIONS
    for task, engine, (precision, model) in product(tasks, ENGINES, workload.models.items()):
        runtime = cache(partial(_runtime, model, engine, task))
        for call, length in ({"long": workload.steps} if is_image else CALLS).items():
            yield Runner(
                Case(workload.name, engine, task, call, precision),
                partial(_work, runtime, workload, task, length),
                workload.steps if is_image else _MIN_FRAMES,
                len(workload.frames),
            )


def _runtime(model: Model, engine: str, task: str) -> Runtime:
    return Runtime(_generic(model) if task == "process" else model, engine=engine, **_OPTIONS[task])


def _generic(model: Model) -> Model:
    """The same network on samples that are its frames, with a decision for each."""
    zeros, ones = (np.full(model.front_end.width, value, np.float32) for value in (0, 1))
    return replace(
        model,
        matching=None,
        signal=Signal("generic", "float32", zeros, ones),
        front_end=FrontEnd(zeros, ones),
        decoding=Decoding(latency=16, decay=0.99, bound=10),
    )


def _work(
    get_runtime: Callable[[], Runtime],
    workload: Workload,
    task: str,
    length: int | None,
    count: int,
) -> Work:
    runtime, cuts = get_runtime(), range(length or count, count, length or count)
    runtime.reset()
    call = runtime.process if task == "process" else runtime.scores
    frames = np.split(workload.frames[:count], cuts)
    labels = np.split(workload.labels[:count], cuts)
    pieces = list(
        zip(
            frames,
            [None] * len(frames) if _OPTIONS[task].get("learn") == "none" else labels,
            strict=True,
        )
    )

    def stream() -> None:
        for x, y in pieces:
            call(x, y)

    def pictures() -> None:
        for x, y in pieces:
            call(x, y)
            runtime.end_recording()

    return pictures if workload.model.is_image else stream
