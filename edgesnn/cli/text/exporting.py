"""What `export` made, in words."""

from __future__ import annotations

from edgesnn.cli.text.layout import Lines, Summary, decision_times, kib, row, widths
from edgesnn.cli.text.memory import memory_plan


def exported(s: Summary) -> Lines:
    if s["imported"]:
        yield from _imported(s["imported"])
    what = f"{widths(s)} at {s['plan']['precision']}"
    yield row("Exported", f"{what} to {s['bundle']}; it learns in {kib(s['ram_bytes'])}")
    if s["c_folder"]:
        yield row("Firmware", f"the model and the core as C source, in {s['c_folder']}")
    for name, share in s["agreement"].items():
        if name == "onnxruntime" and s["plan"]["precision"] == "int8":
            yield row("Verified", f"{name} gives the runtime's bits")
        else:
            yield _verified(name, share)
    for index, rate in enumerate(s["firing"]):
        yield row(f"Layer {index}", f"fires {rate['int8']:.1%}; {rate['float32']:.1%} at float32")
    if names := ", ".join(s["tracked_left_out"]):
        yield row("Left out", f"what the state had followed without labels, of {names}")
    if aside := s["set_aside"]:
        yield row("Set aside", f"the earlier bundle as {aside}, and any state as {aside}.state")
    if s["board"]:
        yield from memory_plan(s)


def graph_written(s: Summary) -> Lines:
    yield row("Exported", f"{widths(s)} to {s['graph']}, with a step of {s['dt']:g}")
    start = "samples" if s["takes_samples"] else "frames, which edgesnn's front end makes,"
    yield row("Covers", f"everything from {start} to each step's scores")
    if s["prototypes_left_out"]:
        yield row("Left out", "the prototypes and templates. The network alone decides otherwise")
    yield _verified("the graph, read back,", s["agreement"])


def _imported(s: Summary) -> Lines:
    yield row("Imported", f"{s['graph']}, with a step of {s['dt']:g} and --reset {s['reset']}")
    kind = {"image": "pictures", "events": "frames of events"}.get(s["sensor"], "a plain stream")
    yield row("Takes", f"{kind} (--sensor), up to ±{s['largest_input']:g} (--largest-input)")
    if s["regression"] and s["latency"] is not None:
        yield row("Gives", "its outputs as values, at each step")
    else:
        yield row("Decides", decision_times(s))
    if s["accuracy"] is not None:
        yield row("Accuracy", f"{s['accuracy']:.1%} on stretches of the samples")
    parts = [*(f"layer {index}" for index in s["learning_layers"]), "the readout"]
    more = "" if s["has_samples"] or s["regression"] else "; with --samples, more layers may"
    yield row("Adapts", ", ".join(parts) + more)


def _verified(name: str, share: float) -> str:
    return row("Verified", f"{name} agrees at each step, and on {share:.1%} of decisions")
