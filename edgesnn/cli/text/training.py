"""What `train`, `check` and `recipe` say."""

from __future__ import annotations

from collections.abc import Callable
from statistics import fmean

from edgesnn.cli.text.layout import Lines, Summary, decision_times, percent, row, table, widths
from edgesnn.jobs.wording import counted


def trained(s: Summary) -> Lines:
    data = counted(s["recordings"], "picture" if s["sensor"] == "image" else "recording")
    yield row("Trained", f"{widths(s)} on {data}")
    yield row("Decides", decision_times(s))
    if v := s["validation"]:
        who = counted(len(v["subjects"]), "left-out subject") if v["subjects"] else "held-back data"
        figure = _figure(s)
        what = "error in standard deviations" if s["regression"] else "accuracy"
        yield row("Validation", f"{what} on {who}: {figure(v['frozen'])} frozen,")
        yield row("", f"{figure(v['adapted'])} after a short calibration")
        yield from (row("Note", note) for note in _tuning_notes(v))
    else:
        yield row("Validation", "none: there is too little data to hold any back")
    yield row("Saved", s["checkpoint"])


def _tuning_notes(v: Summary) -> Lines:
    if v["dropped_prototypes"]:
        yield "the network alone did better than with prototypes, so the model has none"
    if (factor := v["lowered_rates"]) is not None:
        rates = f"its rates are {factor:g} of the usual" if factor else "the network will not learn"
        yield f"calibration did harm in validation, so {rates}"
    if v["harmful"]:
        yield "calibration does harm at every rate tried: compare with `eval` after a lesson"


def checked(s: Summary) -> Lines:
    figure = _figure(s)
    titles = {"frozen": "frozen", "readout_only": "readout only", "adapted": "full adaptation"}
    scored = [scores for scores in s["subjects"].values() if scores["frozen"] is not None]
    if scored and all(scores["discriminant"] is not None for scores in scored):
        titles["discriminant"] = "linear discriminant"
    means = {key: fmean(scores[key] for scores in scored) for key in titles if scored}
    body = [
        [name, *(figure(scores.get(key)) for key in titles)]
        for name, scores in [*s["subjects"].items(), ("mean", means)]
    ]
    yield from table(["subject", *titles.values()], body)
    if s["regression"]:
        yield "Mean absolute error, in standard deviations of the targets."
    if len(scored) < len(s["subjects"]):
        yield "-: too little data to calibrate and test, or a class that nobody else shows."


def recipes(s: Summary) -> Lines:
    width = max(map(len, s))
    for name, each in s.items():
        published = f"; published: {each['published']:.2%}" if each["published"] else ""
        yield f"{name:<{width}}  {each['summary']}, on {each['data']}{published}"


def reproduced(s: Summary) -> Lines:
    published = f"; published: {s['published']:.2%}" if s["published"] else ""
    yield row("Trained", widths(s))
    yield row("Validation", f"{s['validation']:.2%} of held-back training samples")
    yield row("Test", f"{s['test']:.2%} with hard spikes{published}")
    yield row("Saved", s["checkpoint"])


def _figure(s: Summary) -> Callable[[float | None], str]:
    return (lambda error: "-" if error is None else f"{error:.3f}") if s["regression"] else percent
