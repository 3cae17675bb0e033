"""Charts as inline SVG and HTML. Every name that goes in is escaped here."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np

_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 14, 10, 36  # around the plot


class _Plot:
    def __init__(self, size: tuple[int, int], x: tuple[float, float], y: tuple[float, float]):
        self._size, self._x, self._y = size, x, y

    def x(self, value: float) -> float:
        return round(float(np.interp(value, self._x, (_LEFT, self._size[0] - _RIGHT))), 1)

    def y(self, value: float) -> float:
        return round(float(np.interp(value, self._y, (self._size[1] - _BOTTOM, _TOP))), 1)

    def svg(self, marks: str, title: str, x_label: str, y_unit: str = "") -> str:
        (width, height), parts = self._size, []
        for tick in ticks(*self._y):
            y = self.y(tick)
            parts.append(f'<path class="grid" d="M{_LEFT} {y}H{width - _RIGHT}"/>')
            parts.append(_text(_LEFT - 6, y + 4, f"{tick:,.6g}{y_unit}", "end"))
        parts += [_text(self.x(t), height - 20, f"{t:,.8g}", "middle") for t in ticks(*self._x)]
        parts.append(_text((width + _LEFT - _RIGHT) / 2, height - 4, x_label, "middle"))
        return (
            f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{escape(title)}">'
            f"{''.join(parts)}{marks}</svg>"
        )


def ticks(low: float, high: float) -> list[float]:
    """A few round numbers.

    >>> ticks(0, 137)
    [0.0, 50.0, 100.0]
    """
    decade = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(decade * k for k in (1, 2, 5, 10, 20) if (high - low) / (decade * k) <= 5)
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]


def lines(
    series: Mapping[str, tuple[np.ndarray, np.ndarray]], x_label: str, *, percent: bool
) -> str:
    """The last series is the one in colour."""
    right = max(x.max() for x, _ in series.values())
    top = 100 if percent else max(y.max() for _, y in series.values()) or 1
    plot, marks, legend = _Plot((1080, 220), (0, right), (0, top)), [], []
    for index, (name, (xs, ys)) in enumerate(series.items()):
        style = "now" if index == len(series) - 1 else "then"
        points = [f"{plot.x(x)} {plot.y(y)}" for x, y in zip(xs, ys, strict=True)]
        marks.append(f'<path class="line {style}" d="M{points[0]}L{" ".join(points)}"/>')
        legend.append(f'<span class="key {style}">{escape(name)}</span>')
    chart = plot.svg("".join(marks), "Learning curve", x_label, "%" * percent)
    return f'<p class="legend">{"".join(legend)}</p>{chart}'


def raster(spikes: np.ndarray, start: float, step: float, x_label: str) -> str:
    """`spikes` is [frames, neurons], from time `start` with `step` between frames."""
    frames, neurons = spikes.shape
    plot = _Plot((520, 200), (start, start + frames * step), (0, neurons))
    xs = [plot.x(start + frame * step) for frame in range(frames)]
    ys = [plot.y(neuron + 0.5) for neuron in range(neurons)]
    length = round(0.85 * (plot.x(start + step) - xs[0]), 1)
    path = "".join(f"M{xs[frame]} {ys[neuron]}h{length}" for frame, neuron in np.argwhere(spikes))
    return plot.svg(f'<path class="spikes" d="{path}"/>', "Spike raster", x_label)


def histogram(values: np.ndarray, x_label: str) -> str:
    middle, half = (values.max() + values.min()) / 2, np.ptp(values) / 2
    half = max(float(half), 0.05 * abs(float(middle)), 1e-3)
    counts, edges = np.histogram(values, 25, (middle - 1.001 * half, middle + 1.001 * half))
    plot = _Plot((520, 130), (edges[0], edges[-1]), (0, max(5, counts.max())))
    bars = "".join(
        f"M{plot.x(left) + 0.5} {plot.y(0)}V{plot.y(count)}H{plot.x(right) - 0.5}V{plot.y(0)}z"
        for count, left, right in zip(counts, edges, edges[1:], strict=False)
    )
    return plot.svg(f'<path class="bars" d="{bars}"/>', "Histogram", x_label)


def confusion(names: Sequence[str], counts: Sequence[Sequence[int]]) -> str:
    """A row for each label, shaded by the share of its decisions."""
    head = "".join(f"<th><span>{escape(name)}</span></th>" for name in names)
    rows = [f"<tr><th></th>{head}</tr>"]
    for label, (name, row) in enumerate(zip(names, counts, strict=True)):
        cells = (_cell(count, sum(row), said == label) for said, count in enumerate(row))
        rows.append(f"<tr><th>{escape(name)}</th>{''.join(cells)}</tr>")
    return f'<div class="scroll"><table class="confusion">{"".join(rows)}</table></div>'


def table(header: Sequence[str], body: Iterable[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = row("th", header) + "".join(row("td", cells) for cells in body)
    return f'<div class="scroll"><table class="figures">{rows}</table></div>'


def _cell(count: int, total: int, right: bool) -> str:
    if not count:
        return "<td></td>"
    colour, share = "29,95,191" if right else "196,74,26", count / total
    ink = ";color:#fff" if share > 0.7 else ""
    return f'<td style="background:rgba({colour},{0.08 + 0.92 * share:.2f}){ink}">{count}</td>'


def _text(x: float, y: float, content: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>'
