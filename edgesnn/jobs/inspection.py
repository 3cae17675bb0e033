"""Describes a bundle and what has been learned on it."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from edgesnn.budget import Board, Fitted, fit_to, plan
from edgesnn.budget.firmware import Sizes
from edgesnn.budget.learning import learning_costs
from edgesnn.model import Layer, Model, Readout
from edgesnn.runtime import Runtime
from edgesnn.runtime.learning.templates import are_used, tracked_classes


def describe(
    runtime: Runtime,
    precision: str | None,
    board: Board | None,
    save_every_s: float,
    steps: int | None = None,
) -> dict[str, Any]:
    """The bundle as it is, and the memory of what `export` would make of it with these options.

    `steps` is the length of the example on which learning rules are compared.
    """
    model, layers = runtime.model, runtime.model.network.layers
    fitted = fit_to(model, board, precision)
    signal, front_end = model.signal, model.front_end
    return {
        "checksum": runtime.checksum,
        "precision": model.precision,
        "frozen_layers": model.learning.frozen_layers,
        "sensor": signal.sensor,
        "channels": signal.channels,
        "channel_names": signal.channel_names,
        "shape": signal.shape,
        "dtype": signal.dtype,
        "rate_hz": signal.rate_hz,
        "time_unit": signal.time_unit,
        "window": front_end.window,
        "hop": front_end.hop,
        "encoder": asdict(front_end.encoder),
        "widths": model.network.widths,
        "layers": list(map(_layer, layers, model.network.receivers)),
        "weights": sum(len(x.input_mean) * len(x.bias) for x in model.network.parts.values()),
        **runtime.head.describe(),
        "outputs": runtime.names,
        "spare_classes": model.outputs.capacity - len(runtime.names),
        "latency": model.decoding.latency,
        "step_weights": model.decoding.step_weights,
        "look_back": model.look_back,
        "examples_per_class": model.rehearsal.slots,
        "prototypes_per_class": model.matching and model.matching.prototypes.shape[1],
        **describe_memory(fitted, save_every_s),
        "arena_bytes_at_int8": plan(model, "int8").nbytes,
        "learning_costs": _learning_costs(model, steps or model.rehearsal.steps),
        "state": _state(runtime),
    }


def describe_memory(fitted: Fitted, save_every_s: float) -> dict[str, Any]:
    model, fit = fitted.model, fitted.fit
    board, layout = fit.board, fit.layout
    return {
        "plan": {
            "precision": fit.precision,
            "examples_per_class": model.rehearsal.slots,
            "frozen_layers": model.learning.frozen_layers,
            "given_up": fitted.given_up,
        },
        "board": board and {"name": board.name, "ram": board.ram, "flash": board.flash or None},
        "memory": _by_role(fit.ram),
        "arena_bytes": plan(model, fit.precision).nbytes,
        "ram_bytes": fit.ram_bytes,
        "flash": _by_role(fit.flash),
        "sectors": layout
        and {"program": list(layout.program), "slots": [list(slot) for slot in layout.slots]},
        "save_every_s": save_every_s,
        "flash_life_days": fit.flash_life_days(save_every_s),
    }


def _by_role(sizes: Sizes) -> dict[str, dict[str, int]]:
    return {role: {"inference": both[0], "learning": both[1]} for role, both in sizes.items()}


def _layer(layer: Layer, receiver: Layer | Readout) -> dict[str, Any]:
    shape = layer.convolution
    return {
        "neurons": layer.neurons,
        "channels": layer.channels,
        "convolution": shape and asdict(shape) | {"grid": shape.grid},
        "residual": layer.residual,
        "reset": layer.reset,
        "recurrent": layer.recurrent is not None,
        "synaptic_current": layer.current_leak is not None,
        "mean_leak": float(layer.leak.mean()),
        "mean_threshold": float(layer.threshold.mean()),
        # In pretraining, and after any pool.
        "firing_rate": float(receiver.input_mean[: len(receiver.weights)].mean()),
    }


def _learning_costs(model: Model, steps: int) -> dict[str, Any]:
    costs = learning_costs(model.network, steps, post_trace=model.learning.alpha_post != 0)
    rules = {
        rule: {"paper": cost.paper._asdict(), "full": cost.full._asdict()}
        for rule, cost in costs.items()
    }
    return {"steps": steps, "rules": rules}


def _state(runtime: Runtime) -> dict[str, Any] | None:
    if runtime.state_path is None or not runtime.state_path.exists():
        return None
    groups, filled = runtime.head.loss.group_names(runtime.names), runtime.arena["filled"]
    return {
        "path": str(runtime.state_path),
        "examples": dict(zip(groups, filled.tolist(), strict=False)),
        "tracked": tracked_classes(runtime.arena.views, runtime.names),
        "uses_prototypes": runtime.model.matching and are_used(filled, runtime.arena["seen"]),
        "replays": runtime.state().counters["replayed"],
    }
