"""A NIR graph, or its file, as one graph without subgraphs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import nir

from edgesnn.errors import EdgeSNNError
from edgesnn.export.nir.hdf5 import Fields, read_fields

PRODUCER = "edgesnn"  # in the metadata of the graphs that are written here
_DAMAGE = (
    *(OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError),
    *(AssertionError, RuntimeError, MemoryError),  # how `nir` checks a node; deep nesting
)


class Wire:
    """What is left of a subgraph's input or output."""


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, nir.NIRNode]  # a subgraph's are named "subgraph.node"
    feeds: dict[str, list[str]]  # for each node, those whose outputs add up to its input
    written_here: bool = False

    def title(self, name: str) -> str:
        return f"{type(self.nodes[name]).__name__} node {name!r}"

    def only(self, kind: type) -> str:
        names = [name for name, node in self.nodes.items() if isinstance(node, kind)]
        if len(names) != 1:
            raise EdgeSNNError(f"It has {len(names)} {kind.__name__} nodes, and edgesnn takes one.")
        return names[0]


def read_graph(source: Path | nir.NIRGraph) -> Graph:
    try:
        fields = read_fields(source)["node"] if isinstance(source, Path) else source.to_dict()
        if fields["type"] != "NIRGraph":
            raise ValueError("it holds one node, and no graph")
        nodes, edges = _flattened(fields)
        written_here = fields.get("metadata", {}).get("producer") == PRODUCER
    except _DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise EdgeSNNError(
            f"It is damaged, too large or no NIR graph ({cause or 'a bad node'})."
        ) from error
    feeds: dict[str, list[str]] = {name: [] for name in nodes}
    for feed, target in edges:
        feeds[target].append(feed)
    return Graph(nodes, feeds, written_here is True)


def _flattened(graph: Fields) -> tuple[dict[str, nir.NIRNode], list[tuple[str, str]]]:
    """Node by node, as `nir` refuses the shapes that several frameworks write."""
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
            nodes[f"{name}.{inner}"] = Wire() if is_port else node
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
