"""What the commands that run a model on a stream say."""

from __future__ import annotations

import shlex

from edgesnn.cli.text.layout import Lines, Summary, percent, row, table
from edgesnn.jobs.wording import counted

_NOT_LEARNED = {
    "samples_lost_to_gaps": "too many samples around them were gaps",
    "samples_without_example": "their intervals were too short for an example, or were corrected",
    "samples_refused": "their lesson was refused",
}
_FINDINGS = {
    "contradicted": (
        "Replaced",
        "the lesson contradicts an earlier one about {}, and the newer wins. "
        "If its labels were wrong, `edgesnn reset --undo` takes it back",
    ),
    "refused": (
        "Refused",
        "a lesson that would have harmed {}. Check its labels, and show these classes with it",
    ),
    "not_learned": ("Confused", "most of the lesson's examples of {} are taken for another class"),
    "replays_undone": (
        "Undone",
        "the replays harmed {}, so the weights are as pretrained. The class means are kept",
    ),
}


def adapted(s: Summary) -> Lines:
    yield _saw(s)
    shown = {name: count for name, count in s["learned_samples"].items() if count}
    if shown and s["waiting_for"]:
        yield row("Learned", "no weights yet. The examples are kept until every class is shown")
        yield row("Not shown", ", ".join(s["waiting_for"]))
    elif shown:
        frozen = ", ".join(map(str, s["frozen_layers"]))
        layers = f"every layer but {frozen}, which the plan freezes" if frozen else "every layer"
        any_learns = s["learn"] == "all" and len(s["frozen_layers"]) < s["layers"]
        what = layers if any_learns else "the readout"
        if s["findings"]["replays_undone"] or (s["uses_prototypes"] and not s["learns_weights"]):
            what = "class means"
        kinds = counted(len(shown), "class" if "accuracy" in s else "target")
        late = f" ({counted(s['late_labels'], 'label')} came late)" if s["late_labels"] else ""
        yield row("Learned", f"{what}, from {_labelled_samples(s, shown)} of {kinds}{late}")
        if missing := [name for name, count in s["labelled_samples"].items() if not count]:
            yield row("Not shown", ", ".join(missing))
        yield from _scores(s, " before each update")
    elif any(s["labelled_samples"].values()):
        yield row("Learned", "nothing from the labels")
    else:
        option = "--labels" if "accuracy" in s else "--target-columns"
        yield row("Learned", f"no weights, as no sample had a label; {option} gives them")
        if decided := [
            f"{name} {count:,}" for name, count in s.get("decided", {}).items() if count
        ]:
            yield row("Decided", ", ".join(decided))
    yield from _findings(s)
    for key, why in _NOT_LEARNED.items():
        if unused := {name: count for name, count in s[key].items() if count}:
            yield row("Unused", f"{_labelled_samples(s, unused)} of {', '.join(unused)}: {why}")
    if names := ", ".join(s["classes_not_kept"]):
        yield row("Not kept", f"{names}: a new class takes no spare output until it is shown")
    without_prototypes = list(_without_prototypes(s))
    yield from without_prototypes
    if s["drift"]:
        yield row("Drift", f"followed offset and gain, by {s['drift']:.2f} standard deviations")
    elif s["tracked"]:
        yield row("Drift", f"followed {', '.join(s['tracked'])} without labels")
    elif not shown and (s["can_drift"] or "accuracy" not in s):
        can_follow = "accuracy" in s and s["rule"] != "paper"
        why = "that takes a stretch with most classes in it" if can_follow else "that takes labels"
        if can_follow and without_prototypes:
            why = "that takes the prototypes"
        elif can_follow and s["stuck_channels"]:
            why += ", and no stuck channel"
        yield row("Drift", f"not followed: {why}")
    yield _speed(s)
    yield row("Saved", s["state"] + (", resumed from its earlier state" if s["resumed"] else ""))


def evaluated(s: Summary) -> Lines:
    yield _saw(s)
    yield from _scores(s)
    yield _speed(s)
    if "recall" in s:
        rows = zip(s["recall"].items(), s["confusion"], strict=True)
        body = [
            [f"{number} {name}", percent(recall), percent(s["precision"][name]), *map(str, counts)]
            for number, ((name, recall), counts) in enumerate(rows)
        ]
        yield ""
        header = ["label, then decided as", "recall", "precision", *map(str, range(len(body)))]
        yield from table(header, body)


def calibrated(s: Summary) -> Lines:
    yield "Accuracy on the last takes, which were not learned from:"
    yield ""
    yield from _before_and_after(s["before"], s["after"])
    yield ""
    yield from _findings(s["learning"])
    yield row("Saved", f"{s['learning']['state']}; `edgesnn reset --undo` takes it back")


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


def benched(s: Summary) -> Lines:
    rate = f"at {s['rate_hz']:g} Hz" if s["rate_hz"] else "at an unknown rate; --rate gives one"
    yield row("Sensor", f"{counted(s['channels'], 'channel')} {rate}")
    yield row("Engine", f"{s['engine']}, fed chunks of {s['chunk_samples']:,}")
    for mode in ("inferring", "learning"):
        speed = s[mode]
        facts = [f"{speed['samples_per_second']:,.0f} samples a second"]
        if s["rate_hz"]:
            verdict = "keeps up" if speed["keeps_up"] else "TOO SLOW"
            facts.insert(0, f"{verdict}: {speed['times_real_time']:,.1f} times real time")
        facts.append(f"longest wait {1000 * speed['longest_chunk_seconds']:,.1f} ms")
        yield row(mode.capitalize(), ", ".join(facts))
    if s["learning"]["keeps_up"] is False and s["engine"] == "numpy":
        yield "The `fast` extra compiles the runtime. A smaller `train --hidden` also helps."


def _before_and_after(before: Summary, after: Summary) -> Lines:
    shown = [name for name, recall in after["recall"].items() if recall is not None]
    body = [[name, *(percent(x["recall"][name]) for x in (before, after))] for name in shown]
    body.append(["every decision", percent(before["accuracy"]), percent(after["accuracy"])])
    settled = [x["settled_accuracy"] for x in (before, after)]
    if None not in settled and settled != [before["accuracy"], after["accuracy"]]:
        body.append(["once settled", *map(percent, settled)])
    yield from table(["", "before", "after"], body)


def _without_prototypes(s: Summary) -> Lines:
    if s["uses_prototypes"] is False:
        until = "until the default rule has taught each class that --rule online or paper has"
        yield row("Prototypes", f"left out {until}")
    elif s["uses_prototypes"] and s["rule"] != "rehearsal":
        yield row("Prototypes", f"left out by --rule {s['rule']}")


def _findings(s: Summary) -> Lines:
    for finding, (title, words) in _FINDINGS.items():
        if classes := s["findings"][finding]:
            yield row(title, words.format(", ".join(classes)))


def _labelled_samples(s: Summary, counts: dict[str, int]) -> str:
    """A sample has one class, but may have every target."""
    return counted((sum if "accuracy" in s else max)(counts.values()), "labelled sample")


def _saw(s: Summary) -> str:
    seconds = f" ({s['seconds']:,.1f} s)" if s["seconds"] else ""
    stopped = f", until {s['interrupted']}" if s["interrupted"] else ""
    samples, decisions = counted(s["samples"], "sample"), counted(s["decisions"], "decision")
    return row("Saw", f"{samples}{seconds}, {decisions}{stopped}")


def _scores(s: Summary, when: str = "") -> Lines:
    for name, error in s.get("mean_absolute_error", {}).items():
        if error is not None:
            yield row("Error", f"{name}: {error:.4g}, mean absolute{when}")
    if s.get("accuracy") is not None:
        settled = ""
        if s["settled_accuracy"] not in (None, s["accuracy"]):
            settled = f"; {percent(s['settled_accuracy'])} once settled after a change"
        scored = f"{percent(s['accuracy'])} of {counted(s['scored_decisions'], 'decision')}"
        yield row("Accuracy", scored + when + settled)
    if s.get("unsure"):
        yield row("Unsure", f"{counted(s['unsure'], 'decision')}, counted as wrong")


def _speed(s: Summary) -> str:
    if s["times_real_time"]:
        speed = f"{_rounded(s['times_real_time'])} times real time"
    else:
        speed = f"{_rounded(s['samples'] / max(s['busy_seconds'], 1e-9))} samples a second"
    return row("Speed", f"{speed}, on the {s['engine']}" + " engine" * ("line" not in s))


def _rounded(speed: float) -> str:
    return f"{speed:,.{0 if speed > 10 else 1}f}"
