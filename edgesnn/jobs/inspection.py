"""Describes a bundle and what has been learned on it."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.budget import plan
from edgesnn.model import Layer
from edgesnn.runtime import Runtime


def describe(runtime: Runtime) -> dict[str, Any]:
    model, layers = runtime.model, runtime.model.network.layers
    signal, front_end = model.signal, model.front_end
    rates = [following.input_mean for following in model.network.receivers]
    return {
        "checksum": runtime.checksum,
        "sensor": signal.sensor,
        "channels": signal.channels,
        "channel_names": signal.channel_names,
        "dtype": signal.dtype,
        "rate_hz": signal.rate_hz,
        "time_unit": signal.time_unit,
        "window": front_end.window,
        "hop": front_end.hop,
        "widths": model.network.widths,
        "layers": list(map(_layer, layers, rates)),
        "weights": sum(x.fan_in * x.neurons for x in layers) + model.network.readout.weights.size,
        "regression": model.outputs.regression,
        "outputs": runtime.names,
        "spare_classes": model.outputs.slots - len(runtime.names),
        "latency": model.decoding.latency,
        "look_back": model.look_back,
        "examples_per_class": model.rehearsal.slots,
        "memory": {
            role: {"inference": inferring, "learning": learning}
            for role, (inferring, learning) in runtime.arena.plan.by_role().items()
        },
        "arena_bytes": runtime.arena.plan.nbytes,
        "arena_bytes_at_int8": plan(model, "int8").nbytes,
        "state": _state(runtime),
    }


def _layer(layer: Layer, rates: np.ndarray) -> dict[str, Any]:
    return {
        "neurons": layer.neurons,
        "reset": layer.reset,
        "recurrent": layer.recurrent is not None,
        "synaptic_current": layer.current_leak is not None,
        "mean_leak": float(layer.leak.mean()),
        "mean_threshold": float(layer.threshold.mean()),
        "firing_rate": float(rates[: layer.neurons].mean()),
    }


def _state(runtime: Runtime) -> dict[str, Any] | None:
    if runtime.state_path is None or not runtime.state_path.exists():
        return None
    groups = ("all",) if runtime.model.outputs.regression else runtime.names
    return {
        "path": str(runtime.state_path),
        "examples": dict(zip(groups, runtime.arena["filled"].tolist(), strict=False)),
        "replays": runtime.state().counters["replayed"],
    }
