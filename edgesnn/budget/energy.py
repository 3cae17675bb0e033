"""The synaptic arithmetic of inference, with spikes and without, and an estimate of its energy.

docs/costs.md says what is counted, and what is left out.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edgesnn.model import Layer, Model, Network
from edgesnn.model.geometry import PADDING, windows
from edgesnn.model.network import shortcut_sites

MULTIPLY_ACCUMULATE_PJ, ADDITION_PJ = 4.6, 0.9


class Firing(NamedTuple):
    """For each unit, the share of the frames at which it was not zero."""

    frames: np.ndarray  # [width]
    neurons: Sequence[np.ndarray]  # for each layer, [neurons]
    outputs: Sequence[np.ndarray]  # for each layer, [outputs]: after its pool


class Operations(NamedTuple):
    multiply_accumulates: float = 0.0
    additions: float = 0.0

    @property
    def picojoules(self) -> float:
        return MULTIPLY_ACCUMULATE_PJ * self.multiply_accumulates + ADDITION_PJ * self.additions


class Cost(NamedTuple):
    """Of one frame, or of one picture with all its steps."""

    spiking: Operations
    plain: Operations  # the same weights, with numbers in place of spikes
    neuron_updates: int  # of the spiking network; its energy leaves them out


def inference_costs(model: Model, firing: Firing) -> dict[str, Cost]:
    """For each of `Network.parts`. The network without spikes sees a picture only once."""
    network, encoder = model.network, model.front_end.encoder
    frames = _Signals(firing.frames, spikes=True) if encoder.spikes else _numbers(network.widths[0])
    neurons = [_Signals(rates, spikes=True) for rates in firing.neurons]
    outputs = map(_pooled, network.layers, firing.neurons, firing.outputs)
    spiking = _operations(network, [frames, *outputs], neurons)
    inputs = [_numbers(part.inputs) for part in (network.layers[0], *network.receivers)]
    plain = _operations(network, inputs, [_numbers(layer.neurons) for layer in network.layers])
    costs = {}
    for (name, part), per_step, without in zip(network.parts.items(), spiking, plain, strict=True):
        updates = encoder.steps * part.neurons if isinstance(part, Layer) else 0
        costs[name] = Cost(Operations(*(encoder.steps * x for x in per_step)), without, updates)
    return costs


def total(costs: Iterable[Cost]) -> Cost:
    spiking, plain, updates = zip(*costs, strict=True)
    return Cost(_summed(spiking), _summed(plain), sum(updates))


def fan_out(layer: Layer) -> np.ndarray:
    """[inputs]: the synapses that each reaches. Edges and strides make that differ by site."""
    shape = layer.geometry
    covered = windows(shape.input_grid, shape.kernel, shape.stride, shape.padding)
    uses = np.bincount(covered[covered != PADDING], minlength=math.prod(shape.input_grid))
    return uses.repeat(layer.input_channels) * layer.channels


class _Signals(NamedTuple):
    events: np.ndarray  # [units]: how many spikes or numbers each sends in a frame
    spikes: bool

    def through(self, synapses: np.ndarray | int) -> Operations:
        count = float(np.sum(self.events * synapses))
        return Operations(additions=count) if self.spikes else Operations(count)


def _numbers(units: int) -> _Signals:
    return _Signals(np.ones(units), spikes=False)


def _pooled(layer: Layer, neurons: np.ndarray, outputs: np.ndarray) -> _Signals:
    """A max pool sends one spike for many. An average passes each on, to weights scaled for it."""
    is_max = layer.geometry.pooling == "max"
    return _Signals(outputs if is_max else _window_sums(layer, neurons), spikes=True)


def _window_sums(layer: Layer, events: np.ndarray) -> np.ndarray:
    """[neurons] to [outputs]"""
    shape = layer.geometry
    by_site = events.reshape(-1, layer.channels)
    return by_site[windows(shape.grid, shape.pool, shape.pool)].sum(1).ravel()


def _operations(
    network: Network, inputs: list[_Signals], neurons: list[_Signals]
) -> Iterator[Operations]:
    """For each part. `inputs` has the frames, and then what each layer sends on."""
    for index, layer in enumerate(network.layers):
        own, terms = neurons[index], [inputs[index].through(fan_out(layer))]
        if layer.recurrent is not None:
            terms.append(own.through(layer.neurons))
        if layer.residual:
            first = network.layers[index - 1]
            by_site = inputs[index - 1].events.reshape(-1, first.input_channels)
            terms.append(Operations(additions=float(by_site[shortcut_sites(first, layer)].sum())))
        folded = own.spikes and layer.geometry.pooling == "average"
        if layer.outputs != layer.neurons and not folded:
            terms.append(Operations(additions=float(_window_sums(layer, own.events).sum())))
        yield _summed(terms)
    yield inputs[-1].through(network.widths[-1])
    if network.direct:
        yield inputs[0].through(network.widths[-1])


def _summed(terms: Iterable[Operations]) -> Operations:
    return Operations(*map(sum, zip(*terms, strict=True)))
