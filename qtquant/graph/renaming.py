"""Giving tensors other names."""

from collections.abc import Mapping
from dataclasses import replace

from qtquant.graph.graph import Graph
from qtquant.graph.names import Names
from qtquant.graph.node import Node


def with_tensor_names(graph: Graph, wanted: Mapping[str, str]) -> Graph:
    """A tensor that already has a wanted name gives way."""
    names = Names()
    new = {old: names.claim(name) for old, name in wanted.items() if old in graph.tensors}
    new |= {old: names.claim(old) for old in graph.tensors if old not in new} | {"": ""}

    def renamed(tensors: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(new[name] for name in tensors)

    def with_new_names(node: Node) -> Node:
        return replace(
            node, inputs=renamed(node.inputs), outputs=renamed(node.outputs), intermediates=renamed(node.intermediates)
        )

    tensors = {new[old]: replace(tensor, name=new[old], stored_name=None) for old, tensor in graph.tensors.items()}
    nodes = tuple(map(with_new_names, graph.nodes))
    return Graph(graph.name, tensors, nodes, renamed(graph.inputs), renamed(graph.outputs))
