"""A NIR file as one graph without subgraphs. The file is HDF5, and is not trusted."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import nir

from edgesnn.errors import EdgeSNNError
from edgesnn.model.checks import MAX_TENSOR_BYTES

PRODUCER = "edgesnn"  # in the metadata of the graphs that are written here
_MOST_ENTRIES, _MOST_BYTES = 20_000, 4 * MAX_TENSOR_BYTES
_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, AssertionError)
_DAMAGE_IN_DEPTH = (RuntimeError, ArithmeticError, MemoryError)

Fields = dict[str, Any]


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, nir.NIRNode]  # a subgraph's are named "subgraph.node"
    feeds: dict[str, list[str]]  # for each node, those whose outputs add up to its input
    written_here: bool = False

    def title(self, name: str) -> str:
        return f"{type(self.nodes[name]).__name__} node {name!r}"


def read_graph(path: Path) -> Graph:
    try:
        with h5py.File(path, "r") as file:
            fields = _Loader().fields(file)["node"]
        if fields["type"] != "NIRGraph":
            raise ValueError("it holds one node, and no graph")
        nodes, edges = _flattened(fields)
        written_here = fields.get("metadata", {}).get("producer") == PRODUCER
    except _DAMAGE + _DAMAGE_IN_DEPTH as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise EdgeSNNError(
            f"It is damaged, or is no NIR graph ({cause or 'a bad node'})."
        ) from error
    feeds: dict[str, list[str]] = {name: [] for name in nodes}
    for source, target in edges:
        feeds[target].append(source)
    return Graph(nodes, feeds, written_here is True)


class _Loader:
    """Reads groups as `nir.read` does, but within limits and from this one file alone."""

    def __init__(self) -> None:
        self._entries = self._bytes = 0

    def fields(self, group: h5py.Group) -> Fields:
        return {name: self._entry(group, name) for name in group}

    def _entry(self, group: h5py.Group, name: str) -> Any:
        self._entries += 1
        if self._entries > _MOST_ENTRIES:
            raise EdgeSNNError(f"It has over {_MOST_ENTRIES:,} entries.")
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            raise ValueError(f"{name!r} is a link")
        if isinstance(entry := group[name], h5py.Group):
            return self.fields(entry)
        if entry.external or entry.is_virtual:
            raise ValueError(f"{name!r} is kept in another file")
        self._bytes += entry.nbytes
        if self._bytes > _MOST_BYTES:
            raise EdgeSNNError(f"Its arrays take over {_MOST_BYTES >> 20:,} MiB.")
        return (entry.asstr() if h5py.check_string_dtype(entry.dtype) else entry)[()]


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


class Wire:
    """What is left of a subgraph's input or output."""


def _node(name: str, fields: Fields) -> nir.NIRNode:
    if not hasattr(nir, fields["type"]):
        raise EdgeSNNError(f"Node {name!r} is a {fields['type']!r}, which `nir` does not know.")
    if fields["type"] in ("Conv1d", "Conv2d"):  # shapes are worked out from the graph's input
        fields["input_shape"] = None
    return nir.dict2NIRNode(fields)
