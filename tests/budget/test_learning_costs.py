import numpy as np
import pytest
from builders import random_model

from edgesnn.budget.learning import learning_costs
from edgesnn.model import Convolution, Layer, Network, Readout

# The TESS paper's data sets: a picture's side and channels, the classes, and the steps.
PUBLISHED = {
    "CIFAR-10": (32, 3, 10, 6),
    "CIFAR-100": (32, 3, 100, 6),
    "DVS Gesture": (32, 2, 11, 20),
    "CIFAR10-DVS": (48, 2, 10, 10),
}


def zeros(*shape):
    return np.zeros(shape, np.float32)


def vgg9(side, depth, classes):
    layers = []
    for index, channels in enumerate((64, 128, 256, 256, 512, 512, 512, 512)):
        pool = side if index == 7 else 1 + index % 2
        b_side = {0: 4, 7: 1}.get(index, 2)
        shape = Convolution(
            (side, side), (3, 3), padding=(1, 1), pool=(pool, pool), b_pool=(side // b_side,) * 2
        )
        b_matrix = np.ones((classes, b_side**2 * channels), np.int8)
        vectors = [zeros(channels)] * 3
        layers.append(
            Layer(
                zeros(9 * depth, channels), *vectors, b_matrix, zeros(9 * depth), convolution=shape
            )
        )
        side, depth = side // pool, channels
    return Network(tuple(layers), Readout(zeros(depth, classes), zeros(classes), zeros(depth)))


def test_the_papers_savings_on_vgg9():
    memory, work = [], []
    for *network, steps in PUBLISHED.values():
        costs = learning_costs(vgg9(*network), steps)
        memory.append(costs["BPTT"].paper.values / costs["TESS"].paper.values)
        work.append(costs["BPTT"].paper.operations / costs["TESS"].paper.operations)
    assert (min(memory), max(memory)) == (3, 10)
    assert min(work) == pytest.approx(205, rel=0.035) and max(work) == pytest.approx(661, rel=0.01)


def test_a_dense_network_by_hand():
    costs = learning_costs(random_model().network, 10)  # 3 -> 16 -> 16 -> 3
    units, inputs, neurons, hidden, readout = 38, 35, 32, 48 + 256, 48
    connections, weights = hidden + readout, hidden + readout + 35
    assert {rule: cost.paper for rule, cost in costs.items()} == {
        "TESS": (2 * units, 10 * 2 * neurons * 3),
        "BPTT": (10 * units, 10 * connections),
        "e-prop": (hidden, 10 * connections),
        "S-TLLR": (2 * units, 10 * connections),
    }
    traced = inputs + neurons + 2 * (neurons + hidden) + readout
    beyond = {
        "TESS": (inputs + neurons, traced),
        "BPTT": (10 * (inputs + neurons), 2 * neurons + connections),
        "e-prop": (inputs + hidden, inputs + 2 * hidden + connections),
        "S-TLLR": (inputs + neurons, traced),
    }
    for rule, (values, a_step) in beyond.items():
        operations = costs[rule].paper.operations + 10 * a_step + 9 * weights
        assert costs[rule].full == (values + 3 * weights, operations)


def test_only_bptts_memory_grows_with_the_steps():
    short, long = (learning_costs(random_model(recurrent=True).network, n) for n in (1, 1000))
    assert [rule for rule in short if short[rule].full.values != long[rule].full.values] == ["BPTT"]


def test_without_the_second_term_tess_keeps_one_trace():
    network = random_model().network
    both, one = (learning_costs(network, 1, post_trace=x)["TESS"] for x in (True, False))
    assert one.paper.values == both.paper.values / 2
    assert both.full.operations - one.full.operations == 2 * 32 + 48 + 256
