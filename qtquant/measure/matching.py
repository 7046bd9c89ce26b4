"""Which node of one model stands for which of another."""

from collections.abc import Iterable
from difflib import SequenceMatcher

from qtquant.graph import Graph, Node
from qtquant.graph.layers import weights_of
from qtquant.graph.operators import Category, operator_of


def aliases(node: Node) -> tuple[str, ...]:
    return (node.name, *node.origins)


def counterpart(graph: Graph, names: Iterable[str]) -> Node | None:
    """The node that has one of these names, the earlier the better, or else that was fused from one."""
    for name in names:
        named = [node for node in graph.nodes if name in aliases(node)]
        if named:
            return min(named, key=lambda node: (node.name != name, not operator_of(node).weights))
    return None


def by_structure(ours: Graph, theirs: Graph) -> dict[str, Node]:
    """Our node for each of theirs, by name, for a model that another tool made: the two orders are aligned."""
    sides = [
        [node for node in graph.nodes if node.outputs and operator_of(node).category is not Category.QUANTIZATION]
        for graph in (ours, theirs)
    ]
    keys = [[_signature(graph, node) for node in nodes] for graph, nodes in zip((ours, theirs), sides, strict=True)]
    matched: dict[str, Node] = {}
    for first, second, size in SequenceMatcher(None, keys[0], keys[1], autojunk=False).get_matching_blocks():
        matched |= {sides[1][second + step].name: sides[0][first + step] for step in range(size)}
    # Converters order parallel branches as they like, so what is left is paired where it is unambiguous.
    taken = {node.name for node in matched.values()}
    for node, key in zip(sides[1], keys[1], strict=True):
        free = [other for other, own in zip(sides[0], keys[0], strict=True) if own == key and other.name not in taken]
        if node.name not in matched and len(free) == 1:
            matched[node.name] = free[0]
            taken.add(free[0].name)
    return matched


def _signature(graph: Graph, node: Node) -> tuple[object, ...]:
    weights = weights_of(graph, node)
    return node.kind, node.activation, graph.tensors[node.output].shape[1:], weights.shape if weights else ()
