"""Lays out the findings as one page, with no script and no link to anything outside it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from edgesnn.jobs.wording import counted
from edgesnn.model import Model
from edgesnn.report import charts, costs
from edgesnn.report.raster import MOST_NEURONS
from edgesnn.report.recorder import Findings

_MOST_CLASSES = 40  # in a confusion matrix


def write_report(path: Path, findings: Findings) -> None:
    summary, network = findings.summary, findings.runtime.model.network
    title = escape(f"edgesnn {'adapt' if 'learn' in summary else 'eval'}: {summary['stream']}")
    seconds = f" ({summary['seconds']:,.1f} s)" if summary["seconds"] else ""
    facts = (
        f"{counted(summary['samples'], 'sample')}{seconds}, "
        f"{counted(summary['decisions'], 'decision')}. "
        f"Network {' → '.join(map(str, network.widths))}, on the {summary['engine']} engine."
    )
    body = [
        f"<h1>{title}</h1>",
        *(f"<p>{escape(line)}</p>" for line in (facts, *summary["notes"])),
        f'<div class="tiles">{"".join(_tiles(findings))}</div>',
        _learning_curve(findings),
        _errors(findings),
        _confusion(findings),
        _spikes(findings),
        _thresholds(findings),
        _memory(findings),
        _energy(findings),
    ]
    style = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{style}</style></head><body>\n"
    )
    path.write_text(page + "\n".join(body) + "\n</body></html>\n", "utf-8", errors="replace")


def _tiles(findings: Findings) -> Iterator[str]:
    figures = {
        title: f"{scores['accuracy']:.1%}"
        for title, scores in findings.scores.items()
        if scores.get("accuracy") is not None
    }
    if speed := findings.summary["times_real_time"]:
        figures["Speed against real time"] = f"{speed:,.{0 if speed > 10 else 1}f}×"
    figures["RAM with learning"] = _kib(findings.runtime.arena.plan.nbytes)
    for title, figure in figures.items():
        yield f'<div class="tile"><b>{figure}</b>{escape(title)}</div>'


def _learning_curve(findings: Findings) -> str:
    signal, metrics = findings.runtime.model.signal, findings.runtime.head.metrics()
    series = {}
    for title, curve in findings.curves.items():
        samples, scores = curve.points()
        if len(samples):
            series[title] = (
                samples / signal.samples_per_unit,
                scores * (100 if metrics.is_share else 1),
            )
    if not series:
        return _section("Learning curve", "No decision had a label to be scored by.")
    when = " Each decision was made before its label was learned." * ("learn" in findings.summary)
    chart = charts.lines(series, _time_label(findings.runtime.model), percent=metrics.is_share)
    return _section(
        "Learning curve", f"{metrics.title} along the stream, as a moving average.{when}", chart
    )


def _confusion(findings: Findings) -> str:
    names, figures = findings.runtime.names, []
    for title, scores in findings.scores.items():
        if scores.get("accuracy") is None:
            continue
        chart = _recall_and_precision(scores)
        if len(names) <= _MOST_CLASSES:
            chart = charts.confusion(names, scores["confusion"]) + chart
        unsure = f", {scores['unsure']:,} unsure" if scores["unsure"] else ""
        figures.append(_figure(f"{title}: {scores['accuracy']:.1%}{unsure}", chart))
    if not figures:
        return ""
    return _section("Confusion", "Rows are labels, and columns are decisions.", _row(figures))


def _recall_and_precision(scores: dict[str, Any]) -> str:
    shares = {
        name: (recall, scores["precision"][name]) for name, recall in scores["recall"].items()
    }
    body = [
        [name, *("-" if share is None else f"{share:.1%}" for share in both)]
        for name, both in shares.items()
        if both != (None, None)
    ]
    return charts.table(["label", "recall", "precision"], body)


def _errors(findings: Findings) -> str:
    columns = [scores.get("mean_absolute_error", {}) for scores in findings.scores.values()]
    if not all(columns):
        return ""
    body = [
        [name, *("-" if column[name] is None else f"{column[name]:.4g}" for column in columns)]
        for name in findings.runtime.names
    ]
    chart = charts.table(["target", *findings.scores], body)
    return _section("Error", "Mean absolute error, in each target's own unit.", chart)


def _spikes(findings: Findings) -> str:
    if not (findings.spikes and findings.costs):
        return ""
    model, frames = findings.runtime.model, len(findings.spikes[0])
    # A picture's steps share its one sample's time.
    step = model.front_end.hop / model.signal.samples_per_unit / model.front_end.encoder.steps
    start = findings.summary["samples"] / model.signal.samples_per_unit - frames * step
    figures = []
    for index, spikes in enumerate(findings.spikes):
        rate = findings.costs["parts"][f"layers.{index}"]["firing_rate"]
        chart = charts.raster(spikes, start, step, _time_label(model))
        figures.append(_figure(f"Layer {index}: firing {rate:.1%}", chart))
    about = (
        f"A row for each of up to {MOST_NEURONS} neurons, evenly spread over the layer, at the "
        "end of the stream. The rates are those of the whole layer and stream."
    )
    return _section("Spike raster", about, _row(figures))


def _thresholds(findings: Findings) -> str:
    figures = [
        _figure(f"Layer {index}", charts.histogram(layer.threshold.astype(np.float64), "threshold"))
        for index, layer in enumerate(findings.runtime.model.network.layers)
    ]
    about = "Neurons, or a convolution's channels, by the threshold that pretraining set."
    return _section("Thresholds", about, _row(figures))


def _memory(findings: Findings) -> str:
    sizes = findings.runtime.arena.plan.by_role()
    rows = {**sizes, "total": tuple(map(sum, zip(*sizes.values(), strict=True)))}
    body = [[role, *map(_kib, both)] for role, both in rows.items()]
    chart = charts.table(["RAM", "inference", "learning"], body)
    return _section("Memory plan", "The model's buffers, whatever the stream's length.", chart)


def _energy(findings: Findings) -> str:
    if not findings.costs:
        return ""
    about = " ".join(costs.sentences(findings.costs))
    return _section("Energy", about, charts.table(*costs.table(findings.costs)))


def _time_label(model: Model) -> str:
    return "pictures" if model.is_image else f"time ({model.signal.time_unit})"


def _section(title: str, about: str, content: str = "") -> str:
    return f"<section><h2>{title}</h2><p>{escape(about)}</p>{content}</section>"


def _figure(title: str, chart: str) -> str:
    return f"<figure><h3>{escape(title)}</h3>{chart}</figure>"


def _row(parts: Iterable[str]) -> str:
    return f'<div class="row">{"".join(parts)}</div>'


def _kib(size: int) -> str:
    return f"{size / 1024:,.1f} KiB"
