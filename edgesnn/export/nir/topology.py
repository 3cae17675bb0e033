"""Finds the chain of spiking layers in a graph, and the nodes between them."""

from __future__ import annotations

import graphlib
import itertools

import nir

from edgesnn.errors import EdgeSNNError
from edgesnn.export.nir.neurons import INTEGRATING, SPIKING
from edgesnn.export.nir.reading import Graph, Wire

Route = list[str]  # nodes without neurons, one after another


class Topology:
    """`chain` names the input, each layer, and the end: the output, or an integrator before it.

    `routes[target][source]` joins two of those. What the end does not depend on is left out.
    """

    def __init__(self, graph: Graph) -> None:
        start, end = graph.only(nir.Input), graph.only(nir.Output)
        feeds = graph.feeds[end]
        if len(feeds) == 1 and isinstance(graph.nodes[feeds[0]], INTEGRATING):
            end = feeds[0]
        self.routes = _routes(graph, end)
        self.chain = _chain(graph, self.routes)
        for place, name in enumerate(self.chain):
            before = self.chain[max(place - 2, 0) : place + 1] if place else []
            allowed = [start, before[-2]] if name == end else before
            if others := set(self.routes[name]) - set(allowed):
                raise EdgeSNNError(
                    f"{graph.title(name)}: it takes input from {min(others)!r}. edgesnn's layers "
                    "form one chain, with recurrence in a layer and shortcuts over one layer."
                )

    def takers(self, source: str) -> set[str]:
        """The first node on each route from it."""
        return {
            (*routes[source], target)[0]
            for target, routes in self.routes.items()
            if source in routes
        }


def _routes(graph: Graph, end: str) -> dict[str, dict[str, Route]]:
    """For `end` and each layer that it depends on: the route from each of its sources."""
    found: dict[str, dict[str, Route]] = {}
    waiting = [end]
    while waiting:
        if (target := waiting.pop()) not in found:
            routes = [_route(graph, name) for name in graph.feeds[target]]
            found[target] = dict(routes)
            if len(found[target]) < len(routes):
                raise EdgeSNNError(f"{graph.title(target)}: parallel branches feed it.")
            if not (set(found[target]) - {target} or isinstance(graph.nodes[target], nir.Input)):
                raise EdgeSNNError(f"{graph.title(target)}: nothing feeds it.")
            waiting += found[target]
    return found


def _route(graph: Graph, name: str) -> tuple[str, Route]:
    """Back from a node to the input or the neurons that feed it."""
    passed: Route = []
    while not isinstance(graph.nodes[name], (nir.Input, *SPIKING)):
        if len(graph.feeds[name]) != 1 or name in passed:
            raise EdgeSNNError(
                f"{graph.title(name)}: it has {len(graph.feeds[name])} inputs, or feeds itself. "
                "In edgesnn, branches and loops meet only at spiking neurons."
            )
        passed.append(name)
        (name,) = graph.feeds[name]
    return name, [n for n in passed[::-1] if not isinstance(graph.nodes[n], nir.Flatten | Wire)]


def _chain(graph: Graph, routes: dict[str, dict[str, Route]]) -> list[str]:
    sources = {name: set(each) - {name} for name, each in routes.items()}
    try:
        chain = list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError as error:
        raise EdgeSNNError(
            f"{graph.title(error.args[1][0])}: a later layer feeds back into it. edgesnn has "
            "recurrence only within a layer."
        ) from error
    for previous, name in itertools.pairwise(chain):
        if previous not in sources[name]:
            raise EdgeSNNError(
                f"{graph.title(name)}: it lies beside {previous!r}, and edgesnn's layers form one "
                "chain."
            )
    return chain
