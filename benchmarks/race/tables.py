"""The results, as Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from race import limits
from race.courses import Course
from race.stopwatch import CALLS, Label, Times
from race.targets import COMPILED, Target, fastest

Lines = Iterator[str]


def network(course: Course, times: Times) -> Lines:
    """Every runner's time on one network, and how near the processor's limits inference comes."""
    compiled = fastest(times, COMPILED)
    firing = limits.firing(course, "numba" if compiled else "numpy")
    widths = " → ".join(f"{width:,}" for width in course.model.network.widths)
    rates = ", ".join(f"{rates.mean():.1%}" for rates in firing.neurons)
    yield f"## {course.name}\n\n{widths}, firing at {rates}.\n"
    rows = {}
    for label in times:
        form = "" if label.who == "onnxruntime" else label.form  # it has too many to list
        kind = {"who": label.who, "task": label.task, "precision": label.precision}
        kind |= {"form": form} if form else {}
        best = [fastest(times, kind | {"call": call}) for call in CALLS]
        rows[", ".join(kind.values())] = [_figure(times[at]) if at else "" for at in best]
    long = "a picture" if course.model.is_image else "long blocks"
    header = ["µs a frame", "1 frame a call", "32 frames", long]
    yield from _table(header, ([name, *cells] for name, cells in rows.items()))
    if compiled:
        yield _near_limits(limits.demand(course, firing), times[compiled] / 1e6)


def targets(wanted: Iterable[Target], times: Times) -> Lines:
    rows = []
    for target in wanted:
        for name in target.networks:
            own, peer = (fastest(times, x | {"network": name}) for x in (target.own, target.peer))
            if own and peer:
                ratio, goal = times[peer] / times[own], target.ratio
                verdict = f"{goal}x, {'met' if ratio >= goal else 'MISSED'}" if goal else ""
                ours, theirs = (_figure(times[label]) for label in (own, peer))
                cells = [ours, _named(peer), theirs, f"{_figure(ratio)}x", verdict]
                rows.append([name, target.work, *cells])
    yield "## Targets\n"
    header = ["Network", "Work", "µs a frame", "Against", "µs a frame", "Ratio", "Target"]
    yield from _table(header, rows)


def _near_limits(demand: limits.Demand, seconds: float) -> str:
    peak, bandwidth = limits.multiply_adds_a_second(), limits.bytes_a_second(demand.working_set)
    return (
        f"A frame takes {demand.operations:,.0f} synaptic operations and moves "
        f"{demand.bytes:,.0f} bytes. Compiled inference reaches "
        f"{demand.operations / seconds / peak:.0%} of BLAS's {peak / 1e9:.1f} G multiply-adds a "
        f"second, and {demand.bytes / seconds / bandwidth:.0%} of the {bandwidth / 1e9:.0f} GB/s "
        f"at which {demand.working_set / 1024:,.0f} KiB can be read.\n"
    )


def _named(peer: Label) -> str:
    task = "BPTT at batch 1" if peer.task == "learning" else peer.task
    return f"{peer.who} {task} ({peer.form}{', int8' * (peer.precision == 'int8')})"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Lines:
    for cells in (header, ["---"] * len(header), *rows):
        yield f"| {' | '.join(cells)} |"
    yield ""
