"""The results, as Markdown."""

from __future__ import annotations

from tables import print_rows

from speed import roofline
from speed.comparisons import COMPARISONS, COMPILED_INFERENCE, fastest
from speed.timing import CALLS, Case, Times
from speed.workloads import Workload


def print_network(workload: Workload, times: Times) -> None:
    """Every runner's time on one network, and how near the processor's limits inference comes."""
    compiled = fastest(times, COMPILED_INFERENCE)
    firing = roofline.firing(workload, "numba" if compiled else "numpy")
    widths = " → ".join(f"{width:,}" for width in workload.model.network.widths)
    rates = ", ".join(f"{rates.mean():.1%}" for rates in firing.neurons)
    print(f"## {workload.name}\n\n{widths}, firing at {rates}.\n")
    rows = {}
    for case in times:
        variant = "" if case.system == "onnxruntime" else case.variant  # it has too many to list
        kind = {"system": case.system, "task": case.task, "precision": case.precision}
        kind |= {"variant": variant} if variant else {}
        best = [fastest(times, kind | {"call": call}) for call in CALLS]
        rows[", ".join(kind.values())] = [_figure(times[at]) if at else "" for at in best]
    long = "a picture" if workload.model.is_image else "long blocks"
    header = ["µs a frame", "1 frame a call", "32 frames", long]
    print_rows(header, ([name, *cells] for name, cells in rows.items()))
    if compiled:
        print(_near_limits(roofline.frame_cost(workload, firing), times[compiled] / 1e6))


def print_comparisons(times: Times) -> None:
    rows = []
    for title, *patterns, networks in COMPARISONS:
        for name in networks:
            own, peer = (fastest(times, each | {"network": name}) for each in patterns)
            if own and peer:
                ours, theirs, ratio = map(
                    _figure, (times[own], times[peer], times[peer] / times[own])
                )
                rows.append([name, title, ours, _peer_name(peer), theirs, f"{ratio}x"])
    print("## Comparisons\n")
    print_rows(["Network", "Work", "µs a frame", "Peer", "µs a frame", "Ratio"], rows)


def _near_limits(cost: roofline.FrameCost, seconds: float) -> str:
    peak, bandwidth = roofline.peak_multiply_adds(), roofline.peak_bandwidth(cost.working_set)
    return (
        f"A frame takes {cost.operations:,.0f} synaptic operations and moves "
        f"{cost.bytes:,.0f} bytes. Compiled inference reaches "
        f"{cost.operations / seconds / peak:.0%} of BLAS's {peak / 1e9:.1f} G multiply-adds a "
        f"second, and {cost.bytes / seconds / bandwidth:.0%} of the {bandwidth / 1e9:.0f} GB/s "
        f"at which {cost.working_set / 1024:,.0f} KiB can be read.\n"
    )


def _peer_name(peer: Case) -> str:
    task = "BPTT at batch 1" if peer.task == "learning" else peer.task
    return f"{peer.system} {task} ({peer.variant}{', int8' * (peer.precision == 'int8')})"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
