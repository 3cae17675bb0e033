"""Measures how often a model's neurons fire on a stream, and what that costs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from edgesnn.budget.energy import Cost, Firing, Operations, inference_costs, total
from edgesnn.jobs.playback import Watcher, run
from edgesnn.runtime import Runtime
from edgesnn.streams import Stream


def measure(runtime: Runtime, stream: Stream, watchers: Sequence[Watcher] = ()) -> dict[str, Any]:
    runtime.count_spikes()
    summary = run(runtime, stream, lambda decisions: None, watchers)
    return summary | {"costs": counted_costs(runtime)}


def counted_firing(runtime: Runtime) -> Firing:
    """Since `Runtime.count_spikes` was called."""
    frames, *neurons = (counts / runtime.counted_frames for counts in runtime.spike_counts)
    outputs = [counts / runtime.counted_frames for counts in runtime.output_counts]
    return Firing(frames, neurons, outputs)


def counted_costs(runtime: Runtime) -> dict[str, Any] | None:
    """Means for one frame or picture. None if the stream was stopped before its first."""
    if not runtime.counted_frames:
        return None
    model, firing = runtime.model, counted_firing(runtime)
    costs = inference_costs(model, firing)
    spikes = dict(zip(costs, (float(rates.sum()) for rates in firing.neurons), strict=False))
    steps, whole = model.front_end.encoder.steps, total(costs.values())
    return {
        "per": "picture" if model.is_image else "frame",
        "steps": steps,
        "frames": runtime.counted_frames,
        "input_firing_rate": float(firing.frames.mean())
        if model.front_end.encoder.spikes
        else None,
        "parts": {name: _cost(cost, steps * spikes.get(name, 0)) for name, cost in costs.items()},
        "total": _cost(whole, steps * sum(spikes.values())),
        "energy_saving": 1 - whole.spiking.picojoules / whole.plain.picojoules,
    }


def _cost(cost: Cost, spikes: float) -> dict[str, Any]:
    return {
        "firing_rate": spikes / cost.neuron_updates if cost.neuron_updates else None,
        "neuron_updates": cost.neuron_updates,
        "with_spikes": _operations(cost.spiking),
        "without_spikes": _operations(cost.plain),
    }


def _operations(operations: Operations) -> dict[str, float]:
    return operations._asdict() | {"picojoules": operations.picojoules}
