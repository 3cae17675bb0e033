"""What four learning rules need, beyond inference, to learn from one example of some steps.

docs/costs.md has the formulas, and compares them with the TESS paper's figures.
"""

from __future__ import annotations

from typing import NamedTuple

from edgesnn.model import Layer, Network

_ADAM_OPERATIONS = 9  # for each weight: 2 and 3 for the moments, and 4 for the step
_COPIES = 3  # of the weights: the sum of ΔW, and Adam's two moments


class Count(NamedTuple):
    values: int  # held in memory
    operations: int  # multiply-accumulates, or anything simpler


class RuleCost(NamedTuple):
    paper: Count  # activity or traces, and the work for the learning signal
    full: Count  # also the work on traces, the outer product, the sum of ΔW, and Adam


def learning_costs(network: Network, steps: int, *, post_trace: bool = True) -> dict[str, RuleCost]:
    """By rule. Every step teaches. Without `post_trace`, α_post is 0."""
    layers, classes = network.layers, network.widths[-1]
    units, neurons = sum(network.widths), sum(layer.neurons for layer in layers)
    inputs = sum(part.inputs for part in network.parts.values())
    inputs += sum(layer.neurons for layer in layers if layer.recurrent is not None)
    weights = sum((len(part.input_mean) + 1) * len(part.bias) for part in network.parts.values())
    spiking = sum(layer.neurons * layer.fan_in for layer in layers)  # connections
    readouts = network.readout.weights.size + (network.direct.weights.size if network.direct else 0)
    connections, terms = spiking + readouts, 1 + post_trace
    local_signal = sum(_local_signal(layer, classes) for layer in layers)

    def cost(values: int, signal: int, traces: int, updates: int) -> RuleCost:
        """`values` are as in the paper, and `traces` in full. The operations are a step's."""
        operations = steps * (signal + updates) + _ADAM_OPERATIONS * weights
        return RuleCost(
            Count(values, steps * signal), Count(traces + _COPIES * weights, operations)
        )

    traces = inputs + post_trace * neurons
    # Each trace decays; each term is a product for every neuron, and then an outer product.
    traced = traces + terms * (neurons + spiking) + readouts
    return {
        "TESS": cost(terms * units, local_signal, traces, traced),
        "BPTT": cost(
            steps * units, connections, steps * (inputs + neurons), 2 * neurons + connections
        ),
        "e-prop": cost(spiking, connections, inputs + spiking, inputs + 2 * spiking + connections),
        "S-TLLR": cost(terms * units, connections, traces, traced),
    }


def _local_signal(layer: Layer, classes: int) -> int:
    """B and its transpose. If B sees windows, each neuron is added to one, and handed its m."""
    return 2 * layer.b_width * classes + 2 * layer.neurons * (layer.b_width < layer.neurons)
