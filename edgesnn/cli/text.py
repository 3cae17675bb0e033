"""Each command's summary, in words. `--json` prints the same summary as it is."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

Summary = dict[str, Any]
Lines = Iterator[str]


def show(
    summary: Summary, words: Callable[[Summary], Lines], as_json: bool, *, err: bool = False
) -> None:
    click.echo(json.dumps(summary) if as_json else "\n".join(words(summary)), err=err)


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(note, err=True)


def trained(s: Summary) -> Lines:
    yield _row("Trained", f"{_shape(s)} on {s['recordings']:,} recordings")
    yield _row("Decides", _when(s))
    if v := s["validation"]:
        who = f"{len(v['subjects'])} left-out subjects" if v["subjects"] else "held-back data"
        figure = _figure(s)
        what = "error in standard deviations" if s["regression"] else "accuracy"
        yield _row("Validation", f"{what} on {who}: {figure(v['frozen'])} frozen,")
        yield _row("", f"{figure(v['adapted'])} after a short calibration")
    else:
        yield _row("Validation", "none: there is too little data to hold any back")
    yield _row("Saved", s["checkpoint"])


def checked(s: Summary) -> Lines:
    figure, rows = _figure(s), {name: list(row.values()) for name, row in s["subjects"].items()}
    scored = [row for row in rows.values() if None not in row]
    means = [sum(column) / len(column) for column in zip(*scored, strict=True)]
    body = [
        [name, *map(figure, row)] for name, row in [*rows.items(), ("mean", means or [None] * 3)]
    ]
    yield from _table(["subject", "frozen", "readout only", "full adaptation"], body)
    if s["regression"]:
        yield "Mean absolute error, in standard deviations of the targets."
    if len(scored) < len(rows):
        yield "-: too little data to calibrate and test, or a class that nobody else shows."


def adapted(s: Summary) -> Lines:
    yield _saw(s)
    shown = {name: count for name, count in s["labelled_samples"].items() if count}
    if shown:
        frozen = ", ".join(map(str, s["frozen_layers"]))
        layers = f"every layer but {frozen}, which the plan freezes" if frozen else "every layer"
        what = layers if s["learn"] == "all" else "the readout"
        kind = "classes" if "accuracy" in s else "targets"
        count = sum(shown.values()) if "accuracy" in s else max(shown.values())
        late = f" ({s['late_labels']} labels came late)" if s["late_labels"] else ""
        yield _row(
            "Learned", f"{what}, from {count:,} labelled samples of {len(shown)} {kind}{late}"
        )
        if missing := [name for name in s["labelled_samples"] if name not in shown]:
            yield _row("Not shown", ", ".join(missing))
        yield from _scores(s, " before each update")
    else:
        option = "--labels" if "accuracy" in s else "--target-columns"
        yield _row("Learned", f"no weights, as no sample had a label; {option} gives them")
        if decided := [
            f"{name} {count:,}" for name, count in s.get("decided", {}).items() if count
        ]:
            yield _row("Decided", ", ".join(decided))
    if s["drift"]:
        yield _row("Drift", f"followed offset and gain, by {s['drift']:.2f} standard deviations")
    elif not shown:
        can_follow = "accuracy" in s and s["rule"] != "paper"
        why = "that takes a stretch with most classes in it" if can_follow else "that takes labels"
        yield _row("Drift", f"not followed: {why}")
    yield _speed(s)
    yield _row("Saved", s["state"] + (", resumed from its earlier state" if s["resumed"] else ""))


def calibrated(s: Summary) -> Lines:
    yield "Accuracy on the last takes, which were not learned from:"
    yield ""
    yield from _before_and_after(s["before"], s["after"])
    yield ""
    yield _row("Saved", f"{s['learning']['state']}; `edgesnn reset --undo` takes it back")


def benched(s: Summary) -> Lines:
    rate = f"at {s['rate_hz']:g} Hz" if s["rate_hz"] else "at an unknown rate; --rate gives one"
    yield _row("Sensor", f"{s['channels']} channels {rate}")
    yield _row("Engine", f"{s['engine']}, fed chunks of {s['chunk_samples']:,}")
    for mode in ("inferring", "learning"):
        speed = s[mode]
        facts = [f"{speed['samples_per_second']:,.0f} samples a second"]
        if s["rate_hz"]:
            verdict = "keeps up" if speed["keeps_up"] else "TOO SLOW"
            facts.insert(0, f"{verdict}: {speed['times_real_time']:,.1f} times real time")
        facts.append(f"longest wait {1000 * speed['longest_chunk_seconds']:,.1f} ms")
        yield _row(mode.capitalize(), ", ".join(facts))
    if s["learning"]["keeps_up"] is False and s["engine"] == "numpy":
        yield "The `fast` extra compiles the runtime. A smaller `train --hidden` also helps."


def evaluated(s: Summary) -> Lines:
    yield _saw(s)
    yield from _scores(s)
    yield _speed(s)
    if "recall" in s:
        rows = zip(s["recall"].items(), s["confusion"], strict=True)
        body = [
            [f"{number} {name}", _percent(recall), *map(str, counts)]
            for number, ((name, recall), counts) in enumerate(rows)
        ]
        yield ""
        yield from _table(["label, then decided as", "recall", *map(str, range(len(body)))], body)


def described(s: Summary) -> Lines:
    rate = f"at {s['rate_hz']:g} Hz" if s["rate_hz"] else "at an unknown rate"
    yield _row("Signal", f"{s['sensor']}, {s['channels']} channels of {s['dtype']} {rate}")
    if s["channel_names"]:
        yield _row("", ", ".join(s["channel_names"]))
    yield _row("Frames", f"one every {s['hop']} samples, from windows of {s['window']}")
    yield _row("Network", f"{_shape(s)}, {s['weights']:,} {s['precision']} weights")
    for index, layer in enumerate(s["layers"]):
        extras = [key.replace("_", " ") for key in ("recurrent", "synaptic_current") if layer[key]]
        extras += ["frozen"] * (index in s["frozen_layers"])
        facts = [f"reset: {layer['reset']}", *extras, f"leak {layer['mean_leak']:.2f}"]
        facts += [f"threshold {layer['mean_threshold']:.2f}", f"firing {layer['firing_rate']:.0%}"]
        yield _row(f"Layer {index}", ", ".join(facts))
    spare = f"; {s['spare_classes']} spare" if s["spare_classes"] else ""
    yield _row("Targets" if s["regression"] else "Classes", ", ".join(s["outputs"]) + spare)
    yield _row("Decides", _when(s))
    yield _row(
        "Remembers", f"{s['examples_per_class']} examples" + " a class" * (not s["regression"])
    )
    yield _row("Look-back", f"{s['look_back']:g} {s['time_unit']}, for labels that come late")
    if state := s["state"]:
        examples = sum(state["examples"].values())
        yield _row("State", f"{state['path']}: {examples} examples, {state['replays']:,} replays")
    else:
        yield _row("State", "none: the model is as pretrained")
    yield from _memory(s)


def _memory(s: Summary) -> Lines:
    for title, key in (("RAM", "memory"), ("Flash", "flash")):
        sizes = {role: list(both.values()) for role, both in s[key].items()}
        sizes["total"] = [sum(column) for column in zip(*sizes.values(), strict=True)]
        header = [f"{title} at {s['plan']['precision']}, bytes", "inference", "learning"]
        yield ""
        yield from _table(header, [[role, *map("{:,}".format, n)] for role, n in sizes.items()])
    yield ""
    if board := s["board"]:
        used = f"{s['ram_bytes']:,} of {board['ram']:,} bytes of RAM"
        yield _row("Fits", f"{board['name']}, in {used}")
        yield _row("Gives up", "; ".join(s["plan"]["given_up"]) or "nothing")
    if sectors := s["sectors"]:
        program, *slots = map(_run, (sectors["program"], *sectors["slots"]))
        vectors = ", with its vector table in 0" if sectors["program"][0] else ""
        yield _row("Sectors", f"program: {program}{vectors}; saved states: {' and '.join(slots)}")
    days = s["flash_life_days"]
    life = f"{days / 365.25:,.1f} years" if days > 1000 else f"{days:,.1f} days"
    yield _row("Flash life", f"{life}, at a save every {s['save_every_s']:g} s (--save-every)")
    yield "On a Raspberry Pi, this counts the model's buffers, and not the Python interpreter."


def _run(numbers: list[int]) -> str:
    return f"{numbers[0]}-{numbers[-1]}" if len(numbers) > 1 else str(numbers[0])


def demonstrated(s: Summary) -> Lines:
    before, learning, after = s["before"], s["learning"], s["after"]
    yield "A smartwatch model, pretrained on six people's right wrists, meets a new left wrist."
    yield f"The wearer shows seven shoulder exercises, {learning['seconds']:.0f} seconds in all."
    yield f"Accuracy on {before['seconds']:.0f} later seconds, which it never learns from:"
    yield ""
    yield from _before_and_after(before, after)
    yield ""
    yield "A decision is settled from 3 seconds, the model's latency, after a change of exercise."
    yield f"Learning took {learning['busy_seconds']:.1f} s, on NumPy alone. Try it yourself:"
    yield ""
    yield f"    cd {shlex.quote(s['folder'])}"
    yield "    edgesnn eval --stream test.bin --labels test_labels.csv"
    yield "    edgesnn adapt --stream sensor.bin --labels labels.csv"
    yield "    edgesnn eval --stream test.bin --labels test_labels.csv"
    yield ""
    yield "Recordings: Burns et al., arXiv:1802.01489, from seglearn (BSD licence)."


def _before_and_after(before: Summary, after: Summary) -> Lines:
    shown = [name for name, recall in after["recall"].items() if recall is not None]
    body = [[name, *(_percent(x["recall"][name]) for x in (before, after))] for name in shown]
    body.append(["every decision", _percent(before["accuracy"]), _percent(after["accuracy"])])
    settled = [x["settled_accuracy"] for x in (before, after)]
    if None not in settled and settled != [before["accuracy"], after["accuracy"]]:
        body.append(["once settled", *map(_percent, settled)])
    yield from _table(["", "before", "after"], body)


def recorded(s: Summary) -> Lines:
    seconds = f" ({s['seconds']:,.1f} s)" if s["seconds"] else ""
    gaps = f", {s['gaps']:,} with a gap" if s["gaps"] else ""
    yield _row("Recorded", f"{s['samples']:,} samples{seconds} of {s['channels']} channels{gaps}")
    yield _row("Labelled", _counts(s["labelled_samples"]) or "none")
    yield _row("Saved", s["out"])


def board_described(s: Summary) -> Lines:
    counts = s["statistics"]
    yield _row("Board", f"{s['port']}, with the bundle {s['checksum'][:12]}")
    yield _row("Memory", f"{_kib(s['arena_bytes'])}, of which {_kib(s['state_bytes'])} is saved")
    yield _row("Saves", f"{s['saves']:,}")
    yield _row("Examples", _counts(s["examples"]))
    yield _row(
        "Stream", f"{counts['samples']:,} samples; {counts['replays_due']:,} replays are due"
    )
    yield _row("Line", f"{counts['damaged']:,} packets came damaged, {counts['repeated']:,} twice")


def _saw(s: Summary) -> str:
    seconds = f" ({s['seconds']:,.1f} s)" if s["seconds"] else ""
    stopped = f", until {s['interrupted']}" if s["interrupted"] else ""
    return _row("Saw", f"{s['samples']:,} samples{seconds}, {s['decisions']:,} decisions{stopped}")


def _scores(s: Summary, when: str = "") -> Lines:
    for name, error in s.get("mean_absolute_error", {}).items():
        if error is not None:
            yield _row("Error", f"{name}: {error:.4g}, mean absolute{when}")
    if s.get("accuracy") is not None:
        settled = ""
        if s["settled_accuracy"] not in (None, s["accuracy"]):
            settled = f"; {_percent(s['settled_accuracy'])} once settled after a change"
        scored = f"{_percent(s['accuracy'])} of {s['scored_decisions']:,} decisions"
        yield _row("Accuracy", scored + when + settled)
    if s.get("unsure"):
        yield _row("Unsure", f"{s['unsure']:,} decisions, which count as wrong")


def _speed(s: Summary) -> str:
    if s["times_real_time"]:
        speed = f"{s['times_real_time']:,.{0 if s['times_real_time'] > 10 else 1}f} times real time"
    else:
        speed = f"{s['samples'] / max(s['busy_seconds'], 1e-9):,.0f} samples a second"
    return _row("Speed", f"{speed}, on the {s['engine']}" + " engine" * ("line" not in s))


def _when(s: Summary) -> str:
    if s["latency"] is None:
        return "at the end of each recording"
    return f"continuously, with a latency of {s['latency']:g} {s['time_unit']}"


def _shape(s: Summary) -> str:
    return " -> ".join(map(str, s["widths"]))


def _figure(s: Summary) -> Callable[[float | None], str]:
    return (lambda error: "-" if error is None else f"{error:.3f}") if s["regression"] else _percent


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _kib(size: int) -> str:
    return f"{size / 1024:,.1f} KiB"


def _row(title: str, content: str) -> str:
    return f"{title:<11}{content}"


def _table(header: list[str], body: list[list[str]]) -> Lines:
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    for first, *cells in (header, *body):
        padded = map(str.rjust, cells, widths[1:])
        yield "  ".join([first.ljust(widths[0]), *padded])
