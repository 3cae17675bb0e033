"""onnxruntime on a bundle's own graph, with its state carried from call to call."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import cycle
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession, IOBinding, OrtValue, SessionOptions

from edgesnn.export.graph import build_graph
from edgesnn.model import Model
from edgesnn.model.bundle import GRAPH, write_bundle
from speed.timing import Case, Runner, Work
from speed.workloads import Workload

_STREAM_BLOCKS = {"1": (1,), "32": (32,), "long": (128, 512, 2048)}  # frames a call
_PICTURE_BLOCKS = (1, 4)  # pictures a call. Its work is the same without a reset between them


def runners(workload: Workload) -> Iterator[Runner]:
    blocks = _STREAM_BLOCKS
    if workload.model.is_image:
        blocks = {"long": tuple(workload.steps * pictures for pictures in _PICTURE_BLOCKS)}
    for precision, model in workload.models.items():
        session = cache(partial(_session, model))
        for call, lengths in blocks.items():
            for length in lengths:
                for variant, calls in (("run", _run), ("IO binding", _bound)):
                    variant = f"{variant}, blocks of {length}"
                    yield Runner(
                        Case(workload.name, "onnxruntime", "inference", call, precision, variant),
                        partial(_work, calls, session, workload.frames, length),
                        length,
                        len(workload.frames) // length * length,
                    )


def _session(model: Model) -> InferenceSession:
    """On a newly built graph, since a kept bundle may come from an older version."""
    options = SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        write_bundle(Path(folder), model, build_graph(model.network))
        return InferenceSession(Path(folder) / GRAPH, options, ["CPUExecutionProvider"])


def _work(
    calls: Callable[[InferenceSession, list[np.ndarray]], Work],
    session: Callable[[], InferenceSession],
    frames: np.ndarray,
    length: int,
    count: int,
) -> Work:
    return calls(session(), np.split(frames[:count], count // length))


def _zero_state(session: InferenceSession) -> dict[str, np.ndarray]:
    return {each.name: np.zeros(each.shape, np.float32) for each in session.get_inputs()[1:]}


def _run(session: InferenceSession, blocks: list[np.ndarray]) -> Work:
    feed, outputs = _zero_state(session), [each.name for each in session.get_outputs()]
    states = list(enumerate(feed, 1))

    def work() -> None:
        for block in blocks:
            feed["frames"] = block
            results = session.run(outputs, feed)
            for index, name in states:
                feed[name] = results[index]

    return work


def _bound(session: InferenceSession, blocks: list[np.ndarray]) -> Work:
    """Two bindings alternate, each writing the state that the other reads."""
    frames = np.empty_like(blocks[0])
    scores = np.empty((len(frames), session.get_outputs()[0].shape[1]), np.float32)
    states = [list(_zero_state(session).values()) for _ in range(2)]

    def binding(before: list[np.ndarray], after: list[np.ndarray]) -> IOBinding:
        bound = session.io_binding()
        for each, array in zip(session.get_inputs(), [frames, *before], strict=True):
            bound.bind_ortvalue_input(each.name, OrtValue.ortvalue_from_numpy(array))
        for each, array in zip(session.get_outputs(), [scores, *after], strict=True):
            bound.bind_ortvalue_output(each.name, OrtValue.ortvalue_from_numpy(array))
        return bound

    bindings = binding(*states), binding(*reversed(states))

    def work() -> object:
        for block, bound in zip(blocks, cycle(bindings)):
            frames[:] = block
            session.run_with_iobinding(bound)
        return scores, states  # the bindings do not keep these arrays alive

    return work
