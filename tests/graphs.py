"""NIR graphs for tests, and the output of the model that one is imported as."""

from itertools import pairwise

import nir
import numpy as np

from edgesnn.export.nir import ImportOptions, import_nir
from edgesnn.runtime import Runtime


def chain(shape, *nodes, edges=()):
    """Nodes named "0", "1"... between "in" and "out", with further `edges`."""
    named = {str(index): node for index, node in enumerate(nodes)}
    named = {"in": nir.Input(np.array(shape)), **named, "out": nir.Output(np.array([1]))}
    return nir.NIRGraph(named, [*pairwise(named), *edges], type_check=False)


def beside(graph, name, node, source, target):
    """Adds a branch of one node."""
    graph.nodes[name] = node
    graph.edges += [(source, name), (name, target)]
    return graph


def filled(kind, shape=1, **values):
    return kind(**{name: np.full(shape, value, np.float64) for name, value in values.items()})


def lif(shape=1, **values):
    return filled(nir.LIF, shape, **({"tau": 2, "r": 2, "v_leak": 0, "v_threshold": 1} | values))


def weight(*rows):
    return nir.Linear(np.array(rows, np.float64))


def written(graph, folder):
    nir.write(folder / "graph.nir", graph)
    return folder / "graph.nir"


def outputs_of(graph, samples, dt=1.0, **options):
    """[time, outputs]"""
    model = import_nir(graph, ImportOptions(dt, outputs="values", **options)).model
    samples = np.float32(samples).reshape(len(samples), -1)
    return Runtime(model, engine="numpy", learn="none").process(samples).values
