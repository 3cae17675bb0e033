"""Reads a NIR graph, flattens its subgraphs, and finds its chain of spiking layers."""

from __future__ import annotations

import contextlib
import graphlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import nir
import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.export.nir.hdf5 import Fields, read_fields
from edgesnn.export.nir.neurons import INTEGRATING, SPIKING

PRODUCER = "edgesnn"  # in the metadata of the graphs that are written here
_READ_ERRORS = (
    *(OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError),
    *(AssertionError, RuntimeError, MemoryError),  # how `nir` checks a node; deep nesting
)
Route = list[str]  # nodes without neurons, one after another
Routes = dict[str, dict[str, Route]]  # by target, and then by source


class PassThrough:
    """Replaces a subgraph's input or output node."""


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, nir.NIRNode]  # a subgraph's are named "subgraph.node"
    feeds: dict[str, list[str]]  # for each node, those whose outputs add up to its input
    written_by_edgesnn: bool = False

    def describe(self, name: str) -> str:
        return f"{type(self.nodes[name]).__name__} node {name!r}"

    def find_one(self, kind: type) -> str:
        names = [name for name, node in self.nodes.items() if isinstance(node, kind)]
        if len(names) != 1:
            raise EdgeSNNError(f"It has {len(names)} {kind.__name__} nodes, and edgesnn takes one.")
        return names[0]


@contextlib.contextmanager
def error_prefix(place: object) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):  # what is not finite is refused once it is in a layer
            yield
    except (ValueError, TypeError, ArithmeticError) as error:
        raise EdgeSNNError(f"{place}: {error}") from error


def read_graph(source: Path | nir.NIRGraph) -> Graph:
    try:
        fields = read_fields(source)["node"] if isinstance(source, Path) else source.to_dict()
        if fields["type"] != "NIRGraph":
            raise ValueError("it holds one node, and no graph")
        nodes, edges = _flattened(fields)
        written_by_edgesnn = fields.get("metadata", {}).get("producer") == PRODUCER
    except _READ_ERRORS as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise EdgeSNNError(
            f"It is damaged, too large or not a NIR graph ({cause or 'a bad node'})."
        ) from error
    feeds: dict[str, list[str]] = {name: [] for name in nodes}
    for feed, target in edges:
        feeds[target].append(feed)
    return Graph(nodes, feeds, written_by_edgesnn is True)


def _flattened(graph: Fields) -> tuple[dict[str, nir.NIRNode], list[tuple[str, str]]]:
    """Builds each node separately, as `nir` refuses the shapes that several frameworks write."""
    nodes, edges = {}, []
    ports: dict[tuple[str, str], str] = {}  # where an edge to or from a whole subgraph goes
    for name, fields in graph["nodes"].items():
        if fields["type"] != "NIRGraph":
            nodes[name] = _node(name, fields)
            continue
        inner_nodes, inner_edges = _flattened(fields)
        edges += [(f"{name}.{source}", f"{name}.{target}") for source, target in inner_edges]
        for inner, node in inner_nodes.items():
            if is_port := isinstance(node, nir.Input | nir.Output):
                ports[name, type(node).__name__] = f"{name}.{inner}"
            nodes[f"{name}.{inner}"] = PassThrough() if is_port else node
    for source, target in graph["edges"]:
        edge = (ports.get((source, "Output"), source), ports.get((target, "Input"), target))
        if missing := [name for name in edge if name not in nodes]:
            raise ValueError(f"an edge names {missing[0]!r}, which is not a node")
        edges.append(edge)
    return nodes, edges


def _node(name: str, fields: Fields) -> nir.NIRNode:
    if not hasattr(nir, fields["type"]):
        raise EdgeSNNError(f"Node {name!r} is a {fields['type']!r}, which `nir` does not know.")
    if fields["type"] in ("Conv1d", "Conv2d"):  # shapes are worked out from the graph's input
        fields["input_shape"] = None
    return nir.dict2NIRNode(fields)


def find_chain(graph: Graph) -> tuple[list[str], Routes]:
    """Names the input, each layer, and the end: the output, or an integrator before it.

    What the end does not depend on is left out.
    """
    start, end = graph.find_one(nir.Input), graph.find_one(nir.Output)
    feeds = graph.feeds[end]
    if len(feeds) == 1 and isinstance(graph.nodes[feeds[0]], INTEGRATING):
        end = feeds[0]
    routes = _routes(graph, end)
    sources = {name: set(each) - {name} for name, each in routes.items()}
    try:
        chain = list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError as error:
        raise EdgeSNNError(
            f"{graph.describe(error.args[1][0])}: a later layer feeds back into it. edgesnn has "
            "recurrence only within a layer."
        ) from error
    for previous, name in itertools.pairwise(chain):
        if previous not in sources[name]:
            raise EdgeSNNError(
                f"{graph.describe(name)}: it lies beside {previous!r}, and edgesnn's layers form "
                "one chain."
            )
    for place, name in enumerate(chain):
        allowed = chain[max(place - 2, 0) : place + 1] if place else []
        if others := set(routes[name]) - set([start, chain[-2]] if name == end else allowed):
            raise EdgeSNNError(
                f"{graph.describe(name)}: it takes input from {min(others)!r}. edgesnn's "
                "layers form one chain, with recurrence in a layer and shortcuts over one."
            )
    return chain, routes


def _routes(graph: Graph, end: str) -> Routes:
    """For `end` and each layer that it depends on: the route from each of its sources."""
    found: Routes = {}
    waiting = [end]
    while waiting:
        if (target := waiting.pop()) not in found:
            routes = [_route(graph, name) for name in graph.feeds[target]]
            found[target] = dict(routes)
            if len(found[target]) < len(routes):
                raise EdgeSNNError(f"{graph.describe(target)}: parallel branches feed it.")
            if not (set(found[target]) - {target} or isinstance(graph.nodes[target], nir.Input)):
                raise EdgeSNNError(f"{graph.describe(target)}: nothing feeds it.")
            waiting += found[target]
    return found


def _route(graph: Graph, name: str) -> tuple[str, Route]:
    """Back from a node to the input or the neurons that feed it."""
    passed: Route = []
    while not isinstance(graph.nodes[name], (nir.Input, *SPIKING)):
        if len(graph.feeds[name]) != 1 or name in passed:
            raise EdgeSNNError(
                f"{graph.describe(name)}: it has {len(graph.feeds[name])} inputs, or feeds itself. "
                "In edgesnn, branches and loops meet only at spiking neurons."
            )
        passed.append(name)
        (name,) = graph.feeds[name]
    ignored = (nir.Flatten, PassThrough)
    return name, [each for each in passed[::-1] if not isinstance(graph.nodes[each], ignored)]
