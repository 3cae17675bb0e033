"""What `inspect` says."""

from __future__ import annotations

from collections.abc import Iterable

from edgesnn.cli.text.layout import Lines, Summary, decision_times, row, table, widths
from edgesnn.cli.text.memory import memory_plan
from edgesnn.report import costs

_VALUE_BYTES = 4  # the rules are compared at float32
_ENCODERS = {
    "direct": "direct: the same values at every step",
    "binary": "binary: a digit a step, of each value's place from {low:g} to {high:g}",
    "rate": "rate: from no spikes at {low:g} to one a step at {high:g}",
    "delta": "delta: a spike, up or down, at each multiple of {level:g} that a value crosses",
}


def described(s: Summary) -> Lines:
    yield from _sensing(s)
    yield row("Network", f"{widths(s)}, {s['weights']:,} {s['precision']} weights")
    for index, layer in enumerate(s["layers"]):
        lines = [_neurons(layer, frozen=index in s["frozen_layers"])]
        if layer["convolution"]:
            lines.insert(0, _convolution(layer))
        yield from map(row, (f"Layer {index}", ""), lines)
    spare = f"; {s['spare_classes']} spare" if s["spare_classes"] else ""
    yield row("Targets" if s["regression"] else "Classes", ", ".join(s["outputs"]) + spare)
    yield row("Decides", _on_pictures(s) if s["sensor"] == "image" else decision_times(s))
    each = "" if s["regression"] else " a class"
    yield row("Remembers", f"{s['examples_per_class']} examples{each}")
    yield row("Look-back", f"{s['look_back']:g} {s['time_unit']}, for labels that come late")
    if state := s["state"]:
        examples = sum(state["examples"].values())
        yield row("State", f"{state['path']}: {examples} examples, {state['replays']:,} replays")
    else:
        yield row("State", "none: the model is as pretrained")
    yield from memory_plan(s)
    yield from _learning(s["learning_costs"])
    if s["stream"] and s["stream"]["costs"]:
        yield from _measured(s["stream"])


def _sensing(s: Summary) -> Lines:
    sample = f"samples of {_size(s['shape'])}" if s["shape"] else f"{s['channels']} channels of"
    rate = f" at {s['rate_hz']:g} Hz" if s["rate_hz"] else " at an unknown rate"
    still = s["sensor"] == "image"
    yield row("Signal", f"{s['sensor']}, {sample} {s['dtype']}{'' if still else rate}")
    if s["channel_names"]:
        yield row("", ", ".join(s["channel_names"]))
    if still:
        yield row("Frames", f"{s['encoder']['steps']} for each picture")
    else:
        yield row("Frames", f"one every {s['hop']} samples, from windows of {s['window']}")
    if still or s["encoder"]["kind"] != "direct":
        yield row("Encoder", _ENCODERS[s["encoder"]["kind"]].format(**s["encoder"]))


def _convolution(layer: Summary) -> str:
    shape = layer["convolution"]
    facts = [f"{_size(shape['kernel'])} convolution"]
    facts += [f"stride {_size(shape['stride'])}"] * (max(shape["stride"]) > 1)
    facts += [f"padding {_size(shape['padding'])}"] * any(shape["padding"])
    facts.append(f"{layer['channels']} channels of {_size(shape['grid'])}")
    facts += [f"{shape['pooling']} pool {_size(shape['pool'])}"] * (max(shape["pool"]) > 1)
    return ", ".join(facts)


def _neurons(layer: Summary, *, frozen: bool) -> str:
    kinds = ("residual", "recurrent", "synaptic_current")
    extras = [kind.replace("_", " ") for kind in kinds if layer[kind]] + ["frozen"] * frozen
    shape = layer["convolution"]
    merged = bool(shape) and shape["pooling"] == "max" and max(shape["pool"]) > 1
    facts = [f"reset: {layer['reset']}", *extras, f"leak {layer['mean_leak']:.2f}"]
    facts += [f"threshold {layer['mean_threshold']:.2f}", f"firing {layer['firing_rate']:.0%}"]
    return ", ".join(facts) + " after the pool" * merged


def _on_pictures(s: Summary) -> str:
    weights = ", ".join(f"{weight:.2f}" for weight in s["step_weights"])
    weighted = f", with steps weighted {weights}" if weights else ""
    return f"for each picture, on its mean scores{weighted}"


def _learning(learning: Summary) -> Lines:
    header = [f"To learn {learning['steps']:,} steps", "as in the paper: bytes", "operations"]
    body = [
        [rule, *_count(cost["paper"]), *_count(cost["full"])]
        for rule, cost in learning["rules"].items()
    ]
    yield ""
    yield from table([*header, "in full: bytes", "operations"], body)
    yield "In full adds the outer products, the sum of updates, and Adam. --steps sets the length."


def _count(count: Summary) -> list[str]:
    return [f"{_VALUE_BYTES * count['values']:,}", f"{count['operations']:,}"]


def _measured(stream: Summary) -> Lines:
    stopped = f", until {stream['interrupted']}" if stream["interrupted"] else ""
    yield ""
    yield row("Measured", f"{stream['samples']:,} samples of {stream['stream']}{stopped}")
    yield ""
    yield from table(*costs.table(stream["costs"]))
    yield ""
    yield from costs.sentences(stream["costs"])


def _size(lengths: Iterable[int]) -> str:
    return "x".join(map(str, lengths))
