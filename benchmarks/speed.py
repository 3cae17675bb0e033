"""Times a bundle's network beside onnxruntime, in turn, on one thread and on real frames.

python benchmarks/speed.py BUNDLE LABELLED_STREAM
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from edgesnn.export.backends import onnx_backend, zero_state
from edgesnn.model import Model
from edgesnn.model.bundle import GRAPH, read_bundle
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.engines import choose_engine
from edgesnn.runtime.learners import Frozen, Online, Rehearsing
from edgesnn.runtime.wiring import wire_memory, wire_net
from edgesnn.streams import read_recordings
from edgesnn.training.dataset import frames_of

FRAMES, ROUNDS = 8192, 9
ONNX_BLOCKS = (128, 512, 2048, FRAMES)  # the best of these counts


def onnx_work(bundle: Path, model: Model, frames: np.ndarray, block: int) -> Callable[[], object]:
    backend = onnx_backend(bundle / GRAPH)

    def work() -> None:
        state = zero_state(model.network)
        for start in range(0, len(frames), block):
            _, state = backend(frames[start : start + block], state)

    return work


def own_work(
    model: Model, engine_name: str, rule: str | None, frames: np.ndarray, labels: np.ndarray
) -> Callable[[], object]:
    """Frames to scores, as in the graph. Every round starts from the pretrained weights."""
    arena, engine = Arena(model), choose_engine(engine_name)
    learn, outputs = "all" if rule else "none", len(model.outputs.names)
    net = wire_net(arena, model.learning, rule or "online", learn, outputs)
    learner = Frozen(net, engine)
    if rule == "online":  # with t_l = 0, every layer is updated for every frame
        learner = Online(net, engine, arena.encoding, 0, arena["offered"])
    elif rule == "rehearsal":
        learner = Rehearsing(net, engine, arena.encoding, wire_memory(arena, model.learning))

    def work() -> None:
        arena.load_pretrained()
        learner.run(frames, labels)

    return work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("stream", type=Path)
    arguments = parser.parse_args()
    model = read_bundle(arguments.bundle).model
    recordings = read_recordings(arguments.stream).recordings
    order = np.random.default_rng(0).permutation(len(recordings))
    framed = [frames_of(model, recordings[index]) for index in order[:2000]]
    frames, labels = (np.concatenate(column)[:FRAMES] for column in zip(*framed, strict=True))

    works = {f"onnx {n}": onnx_work(arguments.bundle, model, frames, n) for n in ONNX_BLOCKS}
    tasks = {"inference": None, "learning, every frame": "online", "rehearsal": "rehearsal"}
    for engine in ("numba", "numpy"):
        for task, rule in tasks.items():
            count = len(frames) // (16 if engine == "numpy" else 1)
            works[f"{engine} {task}"] = own_work(
                model, engine, rule, frames[:count], labels[:count]
            )
    best = dict.fromkeys(works, np.inf)
    with threadpool_limits(1):
        for _ in range(ROUNDS):
            for name, work in works.items():
                started = time.perf_counter()
                work()
                count = len(frames) // (16 if name.startswith("numpy") else 1)
                best[name] = min(best[name], (time.perf_counter() - started) / count * 1e6)

    peer = min(best.pop(f"onnx {block}") for block in ONNX_BLOCKS)
    rates = ", ".join(f"{each.input_mean.mean():.0%}" for each in model.network.receivers)
    print(f"{' -> '.join(map(str, model.network.widths))}, firing at {rates}\n")
    print("| Work | µs a frame | Speed against onnxruntime's inference |\n|---|---|---|")
    for name, microseconds in {"onnxruntime inference": peer, **best}.items():
        print(f"| {name} | {microseconds:.2f} | {peer / microseconds:.2g}x |")


if __name__ == "__main__":
    main()
