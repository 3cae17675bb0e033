"""Measured costs as a table and a few sentences, which the report and `inspect` both show."""

from __future__ import annotations

from typing import Any

from edgesnn.budget.energy import ADDITION_PJ, MULTIPLY_ACCUMULATE_PJ

Costs = dict[str, Any]  # from `jobs.firing.counted_costs`


def table(costs: Costs) -> tuple[list[str], list[list[str]]]:
    """Its header and its body."""
    counts = ["MACs", "additions", "nJ"]
    header = [f"A {costs['per']}", "firing", *counts, "without spikes: MACs", *counts[1:]]
    rows = {**costs["parts"], "total": costs["total"]}
    return header, [[name.replace("layers.", "layer "), *_cells(x)] for name, x in rows.items()]


def sentences(costs: Costs) -> list[str]:
    saving, rate = costs["energy_saving"], costs["input_firing_rate"]
    said = [f"The spikes take {abs(saving):.1%} {'more' if saving < 0 else 'less'} energy."]
    if costs["per"] == "picture":
        said.append(f"They run for {costs['steps']} steps, and the network without them runs once.")
    if rate is not None:
        said.append(f"The input is spikes too, firing at {rate:.1%}.")
    return [
        *said,
        f"This is an estimate, at {MULTIPLY_ACCUMULATE_PJ} pJ a multiply-accumulate (MAC) and "
        f"{ADDITION_PJ} pJ an addition.",
        f"It leaves out {costs['total']['neuron_updates']:,} neuron updates a {costs['per']}, "
        "memory traffic, the front end and learning.",
    ]


def _cells(cost: dict[str, Any]) -> list[str]:
    cells = ["" if cost["firing_rate"] is None else f"{cost['firing_rate']:.1%}"]
    for side in (cost["with_spikes"], cost["without_spikes"]):
        cells += [f"{side['multiply_accumulates']:,.0f}", f"{side['additions']:,.0f}"]
        cells.append(f"{side['picojoules'] / 1000:,.2f}")
    return cells
