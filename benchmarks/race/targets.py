"""The ratios that edgesnn aims for."""

from __future__ import annotations

from typing import NamedTuple

from race.courses import MAIN, NETWORKS
from race.stopwatch import Label, Times

Pattern = dict[str, str | tuple[str, ...]]  # fields of a Label, each with its allowed values


class Target(NamedTuple):
    work: str
    ratio: float | None  # None: shown beside a target, for comparison
    own: Pattern
    peer: Pattern  # the fastest runner that fits it counts
    networks: tuple[str, ...] = (MAIN,)

    def involves(self, label: Label) -> bool:
        return label.network in self.networks and (fits(label, self.own) or fits(label, self.peer))


def fits(label: Label, pattern: Pattern) -> bool:
    allowed = {key: (each,) if isinstance(each, str) else each for key, each in pattern.items()}
    return all(getattr(label, key) in values for key, values in allowed.items())


def fastest(times: Times, pattern: Pattern) -> Label | None:
    return min((label for label in times if fits(label, pattern)), key=times.get, default=None)


def _own(engine: str, task: str, call: str = "long") -> Pattern:
    return {"who": engine, "task": task, "call": call, "precision": "float32"}


COMPILED = _own("numba", "inference")
_ONNX: Pattern = {"who": "onnxruntime"}
_ONNX_FRAME: Pattern = _ONNX | {"call": "1"}
_BPTT: Pattern = {"who": "snnTorch", "task": "learning"}


def _against_bptt(name: str, engine: str, ratio: float) -> list[Target]:
    learning, rehearsal = _own(engine, "learning"), _own(engine, "rehearsal")
    return [
        Target(f"{name} learning", ratio, learning, _BPTT),
        Target("The same, against the usual form", None, learning, _BPTT | {"form": "tutorial"}),
        Target("With rehearsal", None, rehearsal, _BPTT),
    ]


ROWS = {
    "inference": [
        Target("Compiled inference, long blocks", 6, COMPILED, _ONNX),
    ],
    "learning": [
        Target("Compiled learning, long blocks", 2, _own("numba", "learning"), _ONNX),
        Target("With rehearsal", None, _own("numba", "rehearsal"), _ONNX),
    ],
    "bptt": _against_bptt("Compiled", "numba", 250),
    "frame": [
        Target(
            "Compiled inference, one frame a call", 5, _own("numba", "inference", "1"), _ONNX_FRAME
        ),
        Target("`process`, one sample a call", None, _own("numba", "process", "1"), _ONNX_FRAME),
    ],
    "numpy-bptt": _against_bptt("NumPy", "numpy", 40),
    "numpy-frame": [
        Target(
            "NumPy inference, one frame a call", 1, _own("numpy", "inference", "1"), _ONNX_FRAME
        ),
        Target("`process`, one sample a call", None, _own("numpy", "process", "1"), _ONNX_FRAME),
    ],
    "others": [
        Target("Compiled inference", 2, COMPILED, _ONNX, NETWORKS[1:]),
    ],
    "pretraining": [
        Target(
            "A pretraining epoch",
            2,
            _own("edgesnn", "pretraining"),
            {"who": ("snnTorch", "SpikingJelly"), "task": "pretraining"},
        ),
    ],
}
