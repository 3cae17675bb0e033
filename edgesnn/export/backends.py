"""The runtime, onnxruntime and PyTorch behind one signature, so that they can be compared."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from edgesnn import training
from edgesnn.export.graph import STATE_FORMATS, state_names
from edgesnn.model import Model, Network
from edgesnn.runtime import Runtime
from edgesnn.runtime.network.records import LIVE

State = dict[tuple[int, str], np.ndarray]  # keyed as by `state_names`
Backend = Callable[[np.ndarray, State], tuple[np.ndarray, State]]  # frames to scores
_ARENA_NAMES = {"membrane": "membrane", "current": "current", "spikes": "last_spikes"}


def zero_state(network: Network) -> State:
    keys = state_names(network)
    return {key: np.zeros(network.layers[key[0]].neurons, np.float32) for key in keys}


def runtime_backend(model: Model, engine: str = "numpy") -> Backend:
    runtime = Runtime(model, engine=engine, learn="none")
    arena, form = runtime.arena, runtime.arena.format

    def run(frames: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        views = {key: arena[f"layers.{key[0]}.{_ARENA_NAMES[key[1]]}"][LIVE] for key in state}
        for key, view in views.items():
            bits, limit = STATE_FORMATS[key[1]]
            view[:] = form.encode(state[key], bits, view.dtype.type, limit)
        scores = runtime.scores(frames).copy()
        after = {key: form.decode(x.copy(), STATE_FORMATS[key[1]][0]) for key, x in views.items()}
        return scores, after

    return run


def onnx_backend(graph: Path) -> Backend:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # more threads do not speed up layers this small
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def run(frames: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        feed = {f"state_in.{number}": value for number, value in enumerate(state.values())}
        wanted = ["scores", *(f"state_out.{number}" for number in range(len(state)))]
        scores, *after = session.run(wanted, {"frames": frames, **feed})
        return scores, dict(zip(state, after, strict=True))

    return run


def torch_backend(network: training.SpikingNetwork) -> Backend:
    import torch

    device = network.readout.weight.device

    @torch.no_grad()
    def run(frames: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        before = []
        for index in range(len(network.layers)):
            zeros = np.zeros_like(state[index, "membrane"])
            parts = (state.get((index, name), zeros)[None] for name in training.LIFState._fields)
            before.append(training.LIFState(*(torch.tensor(part, device=device) for part in parts)))
        activity = network(torch.tensor(frames[:, None], device=device), before)
        after = {key: getattr(activity.state[key[0]], key[1])[0].cpu().numpy() for key in state}
        return activity.scores[:, 0].cpu().numpy(), after

    return run
