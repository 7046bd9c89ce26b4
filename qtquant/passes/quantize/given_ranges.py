"""The ranges that layer rules give to activations, in place of calibrated ones."""

from collections.abc import Iterator

from qtquant.graph import Graph, Node, Op
from qtquant.graph.fake_quantize import rounding_of
from qtquant.recipe.layers import PerLayer, Range


def is_inner_part(graph: Graph, node: Node) -> bool:
    """Whether its result only feeds other parts of the same layer, as a padding's feeds its convolution."""
    readers = [reader for name in node.outputs for reader in _readers(graph, name)]
    return bool(readers) and all(set(node.origins) & set(reader.origins) for reader in readers)


def _readers(graph: Graph, tensor: str) -> Iterator[Node]:
    for reader in graph.consumers(tensor):
        if reader.op is Op.FAKE_QUANTIZE:
            yield from _readers(graph, reader.output)
        else:
            yield reader


def given_ranges(graph: Graph, rules: PerLayer[Range]) -> tuple[dict[str, Range], list[Node]]:
    """The range of each group that a rule reaches, and the layers whose results have no range that could be set."""
    by_group: dict[str, Range] = {}
    unreached = []
    for node in graph.nodes:
        given = rules.of(node) if node.op is not Op.FAKE_QUANTIZE else None
        if given is None or is_inner_part(graph, node):
            continue
        rounders = [
            reader for name in node.outputs for reader in graph.consumers(name) if reader.op is Op.FAKE_QUANTIZE
        ]
        groups = [rounding_of(rounder).group for rounder in rounders if rounding_of(rounder).grid is None]
        for group in groups:
            # Layers that must share a grid get one that holds both their ranges.
            low, high = by_group.get(group, given)
            by_group[group] = min(low, given[0]), max(high, given[1])
        if not groups:
            unreached.append(node)
    return by_group, unreached
