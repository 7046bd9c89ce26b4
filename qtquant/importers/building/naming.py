"""Naming the nodes after the source's layers."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from qtquant.graph import Graph, Node
from qtquant.graph.names import Names
from qtquant.graph.operators import Category, operator_of
from qtquant.graph.renaming import with_tensor_names


@dataclass(frozen=True)
class Layer:
    name: str
    # Tells layers of one name apart.
    instance: int = 0


def with_layer_names(graph: Graph, layers: Mapping[str, Layer], ends: Mapping[str, str]) -> Graph:
    """One node of each layer gets its name, and the others `name/operator`. A result is named after its node.

    `layers` is by the nodes' present names, and `ends` has the names that inputs and outputs are to get.
    """
    members: defaultdict[Layer, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        members[layers[node.name]].append(node)
    names, renamed = Names(), {}
    for layer, nodes in members.items():
        principal, title = _principal(nodes), names.claim(layer.name)
        for node in nodes:
            own = title if node is principal else names.claim(f"{title}/{node.op.label}")
            renamed[node.name] = replace(node, name=own, origins=tuple(dict.fromkeys([own, title])))
    named = replace(graph, nodes=tuple(renamed[node.name] for node in graph.nodes))
    results = {node.output: node.name for node in named.nodes if node.output not in ends}
    return with_tensor_names(named, {**ends, **results})


def _principal(nodes: list[Node]) -> Node:
    """The first node with weights or a window, or else the last that does more than move or round values."""
    for node in nodes:
        if operator_of(node).category is Category.LAYER or operator_of(node).has_window:
            return node
    unrounded = [node for node in nodes if operator_of(node).category is not Category.QUANTIZATION]
    computing = [node for node in unrounded if operator_of(node).category is not Category.SHAPE]
    return (computing or unrounded or nodes)[-1]
