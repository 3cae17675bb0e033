"""Which of edgesnn's timings is compared with which peer's."""

from __future__ import annotations

from typing import NamedTuple

from speed.timing import Case, Times
from speed.workloads import DEFAULT_NETWORK, NETWORKS

Pattern = dict[str, str]  # some fields of a Case


class Comparison(NamedTuple):
    title: str
    own: Pattern
    peer: Pattern  # the fastest case that matches is used
    networks: tuple[str, ...] = (DEFAULT_NETWORK,)


def fastest(times: Times, pattern: Pattern) -> Case | None:
    matching = (case for case in times if pattern.items() <= case._asdict().items())
    return min(matching, key=times.get, default=None)


def _own(engine: str, task: str, call: str = "long") -> Pattern:
    return {"system": engine, "task": task, "call": call, "precision": "float32"}


COMPILED_INFERENCE = _own("numba", "inference")
_ONNX = {"system": "onnxruntime"}
_BPTT = {"system": "snnTorch", "task": "learning"}
_ENGINES = {"numba": "Compiled", "numpy": "NumPy"}

COMPARISONS = [
    Comparison("Compiled inference", COMPILED_INFERENCE, _ONNX, NETWORKS),
    Comparison("Compiled learning", _own("numba", "learning"), _ONNX),
    Comparison("Compiled rehearsal", _own("numba", "rehearsal"), _ONNX),
    *(
        Comparison(
            f"{name} `process`, one sample a call",
            _own(engine, "process", "1"),
            _ONNX | {"call": "1"},
        )
        for engine, name in _ENGINES.items()
    ),
    *(
        Comparison(f"{name} {task}", _own(engine, task), peer)
        for engine, name in _ENGINES.items()
        for task, peer in (
            ("learning", _BPTT),
            ("learning", _BPTT | {"variant": "tutorial"}),
            ("rehearsal", _BPTT),
        )
    ),
    *(
        Comparison(
            "Pretraining", _own("edgesnn", "pretraining"), {"system": peer, "task": "pretraining"}
        )
        for peer in ("snnTorch", "SpikingJelly")
    ),
]
