"""What `inspect` says."""

from __future__ import annotations

from collections.abc import Iterable

from edgesnn.cli.text.layout import Lines, Summary, decision_times, row, table, widths
from edgesnn.cli.text.memory import memory_plan
from edgesnn.jobs.wording import counted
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
    yield row("Decides", decision_times(s) + _on_scores(s) * (s["sensor"] == "image"))
    if count := s["prototypes_per_class"]:
        is_used = not s["state"] or s["state"]["uses_prototypes"]
        use = "which decide with the network" if is_used else "left out since an online rule taught"
        yield row("Prototypes", f"{count} a class, {use}")
    each = "" if s["regression"] else " a class"
    yield row("Remembers", f"{counted(s['examples_per_class'], 'example')}{each}")
    unit = "sample" if (s["look_back"], s["time_unit"]) == (1, "samples") else s["time_unit"]
    yield row("Look-back", f"{s['look_back']:g} {unit}, for labels that come late")
    if state := s["state"]:
        examples = counted(sum(state["examples"].values()), "example")
        yield row("State", f"{state['path']}: {examples}, {counted(state['replays'], 'replay')}")
        if state["tracked"]:
            yield row("", f"followed {', '.join(state['tracked'])} without labels")
    else:
        yield row("State", "none: the model is as pretrained")
    yield from memory_plan(s)
    yield from _learning(s["learning_costs"])
    if s["stream"] and s["stream"]["costs"]:
        yield from _measured(s["stream"])


def _sensing(s: Summary) -> Lines:
    channels = counted(s["channels"], "channel")
    sample = f"samples of {_size(s['shape'])}" if s["shape"] else f"{channels} of"
    rate = f" at {s['rate_hz']:g} Hz" if s["rate_hz"] else " at an unknown rate"
    still = s["sensor"] == "image"
    yield row("Signal", f"{s['sensor']}, {sample} {s['dtype']}{'' if still else rate}")
    if s["channel_names"]:
        yield row("", ", ".join(s["channel_names"]))
    if still:
        yield row("Frames", f"{s['encoder']['steps']} for each picture")
    elif s["window"] == 1:
        yield row("Frames", "one for each sample")
    else:
        yield row(
            "Frames", f"one every {counted(s['hop'], 'sample')}, from windows of {s['window']}"
        )
    if still or s["encoder"]["kind"] != "direct":
        yield row("Encoder", _ENCODERS[s["encoder"]["kind"]].format(**s["encoder"]))


def _convolution(layer: Summary) -> str:
    shape = layer["convolution"]
    facts = [f"{_size(shape['kernel'])} convolution"]
    facts += [f"stride {_size(shape['stride'])}"] * (max(shape["stride"]) > 1)
    facts += [f"padding {_size(shape['padding'])}"] * any(shape["padding"])
    facts.append(f"{counted(layer['channels'], 'channel')} of {_size(shape['grid'])}")
    facts += [f"{shape['pooling']} pool {_size(shape['pool'])}"] * (max(shape["pool"]) > 1)
    return ", ".join(facts)


def _neurons(layer: Summary, *, frozen: bool) -> str:
    kinds = ("residual", "recurrent", "synaptic_current")
    extras = [kind.replace("_", " ") for kind in kinds if layer[kind]] + ["frozen"] * frozen
    shape = layer["convolution"]
    merged = bool(shape) and shape["pooling"] == "max" and max(shape["pool"]) > 1
    facts = [f"reset: {layer['reset']}", *extras, f"leak {layer['mean_leak']:.2f}"]
    facts.append(f"threshold {layer['mean_threshold']:.2f}")
    if layer["firing_rate"]:  # unknown for a graph that was imported without samples
        facts.append(f"firing {layer['firing_rate']:.0%}" + " after the pool" * merged)
    return ", ".join(facts)


def _on_scores(s: Summary) -> str:
    weights = ", ".join(f"{weight:.2f}" for weight in s["step_weights"])
    weighted = f", with steps weighted {weights}" if weights else ""
    return f", on its mean scores{weighted}"


def _learning(learning: Summary) -> Lines:
    title = f"To learn {counted(learning['steps'], 'step')}"
    header = [title, "as in the paper: bytes", "operations"]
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
    yield row("Measured", f"{counted(stream['samples'], 'sample')} of {stream['stream']}{stopped}")
    yield ""
    yield from table(*costs.table(stream["costs"]))
    yield ""
    yield from costs.sentences(stream["costs"])


def _size(lengths: Iterable[int]) -> str:
    return "x".join(map(str, lengths))
