"""What `train`, `check` and `recipe` say."""

from __future__ import annotations

from collections.abc import Callable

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
    else:
        yield row("Validation", "none: there is too little data to hold any back")
    yield row("Saved", s["checkpoint"])


def checked(s: Summary) -> Lines:
    figure = _figure(s)
    rows = {name: list(scores.values()) for name, scores in s["subjects"].items()}
    scored = [scores for scores in rows.values() if None not in scores]
    means = [sum(column) / len(column) for column in zip(*scored, strict=True)]
    body = [
        [name, *map(figure, scores)]
        for name, scores in [*rows.items(), ("mean", means or [None] * 3)]
    ]
    yield from table(["subject", "frozen", "readout only", "full adaptation"], body)
    if s["regression"]:
        yield "Mean absolute error, in standard deviations of the targets."
    if len(scored) < len(rows):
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
