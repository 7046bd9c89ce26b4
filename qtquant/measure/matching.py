"""Which node of one model stands for which of another."""

from collections import defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher

from qtquant.graph import Graph, Node
from qtquant.graph.layers import weights_of
from qtquant.graph.operators import Category, operator_of


def aliases(node: Node) -> tuple[str, ...]:
    return (node.name, *node.origins)


def counterpart(graph: Graph, names: Iterable[str]) -> Node | None:
    """The node that has one of these names, the earlier the better, or else that was fused from one."""
    return counterparts(graph, [names])[0]


def counterparts(graph: Graph, layers: Iterable[Iterable[str]]) -> list[Node | None]:
    """The counterpart of each layer, given by its names."""
    by_alias: defaultdict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for name in aliases(node):
            by_alias[name].append(node)

    def best(names: Iterable[str]) -> Node | None:
        name = next((name for name in names if name in by_alias), None)
        if name is None:
            return None
        return min(by_alias[name], key=lambda node: (node.name != name, not operator_of(node).weights))

    return list(map(best, layers))


def by_structure(ours: Graph, theirs: Graph) -> dict[str, Node]:
    """Our node for each of theirs, by name, for a model that another tool made: the two orders are aligned."""
    our_nodes, their_nodes = _computing_nodes(ours), _computing_nodes(theirs)
    our_keys = [_signature(ours, node) for node in our_nodes]
    their_keys = [_signature(theirs, node) for node in their_nodes]
    matched: dict[str, Node] = {}
    matcher = SequenceMatcher(None, our_keys, their_keys, autojunk=False)
    for our_start, their_start, size in matcher.get_matching_blocks():
        matched |= {their_nodes[their_start + step].name: our_nodes[our_start + step] for step in range(size)}
    # Converters order parallel branches as they like, so what is left is paired where it is unambiguous.
    taken = {node.name for node in matched.values()}
    for node, key in zip(their_nodes, their_keys, strict=True):
        if node.name in matched:
            continue
        alike = (candidate for candidate, our_key in zip(our_nodes, our_keys, strict=True) if our_key == key)
        free = [candidate for candidate in alike if candidate.name not in taken]
        if len(free) == 1:
            matched[node.name] = free[0]
            taken.add(free[0].name)
    return matched


def _computing_nodes(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.outputs and operator_of(node).category is not Category.QUANTIZATION]


def _signature(graph: Graph, node: Node) -> tuple[object, ...]:
    weights = weights_of(graph, node)
    return node.kind, node.activation, graph.tensors[node.output].shape[1:], weights.shape if weights else ()
