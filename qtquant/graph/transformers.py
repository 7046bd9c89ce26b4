"""The parts of a transformer, found by what they compute, however an exporter spelt them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qtquant.graph.graph import Graph
from qtquant.graph.identifiers import Op
from qtquant.graph.node import Node
from qtquant.graph.operators import Category, data_indices, operator_of
from qtquant.numerics.outliers import BLOCK, hadamard

_ROOTS = (Op.RSQRT, Op.SQRT)
_AVERAGES = (Op.MEAN, Op.SUM)
_ARITHMETIC = (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.NEG)
_IN_VARIANCE = (*_ARITHMETIC, *_AVERAGES, Op.SQUARE, Op.SQUARED_DIFFERENCE, Op.POW, Op.RELU, Op.MAXIMUM)


@dataclass(frozen=True)
class Norm:
    """A LayerNorm or an RMSNorm over the last axis, with its scale and shift."""

    source: str
    nodes: tuple[Node, ...]


def is_transformer(graph: Graph) -> bool:
    return any(attentions_of(graph)) and any(norms_of(graph))


def attentions_of(graph: Graph) -> Iterator[tuple[Node, ...]]:
    """For each, what lies between its two matrix products: the scaling, the mask and the softmax."""
    for softmax in graph.nodes:
        if softmax.op is not Op.SOFTMAX or not _is_multiplied(graph, softmax.output):
            continue
        if (steps := _from_product(graph, softmax.inputs[0])) is not None:
            yield (*steps, softmax)


def _computed_inputs(graph: Graph, node: Node) -> list[str]:
    names = dict.fromkeys(node.inputs[index] for index in data_indices(node))
    return [name for name in names if not graph.tensors[name].is_constant]


def _moves(node: Node) -> bool:
    return operator_of(node).category is Category.SHAPE


def _is_multiplied(graph: Graph, tensor: str) -> bool:
    return any(
        reader.op is Op.BATCH_MATMUL or (_moves(reader) and _is_multiplied(graph, reader.output))
        for reader in graph.consumers(tensor)
    )


def _from_product(graph: Graph, tensor: str, most_steps: int = 8) -> tuple[Node, ...] | None:
    """The nodes that lead to the tensor from a product of two computed matrices. None if none leads there."""
    node = graph.producer(tensor)
    if node is None or not most_steps:
        return None
    if node.op is Op.BATCH_MATMUL:
        return () if len(_computed_inputs(graph, node)) == 2 else None
    if node.op in (*_ARITHMETIC, Op.SELECT_V2) or _moves(node):
        for name in _computed_inputs(graph, node):
            if (earlier := _from_product(graph, name, most_steps - 1)) is not None:
                return (*earlier, node)
    return None


def norms_of(graph: Graph) -> Iterator[Norm]:
    places = {name: place for place, node in enumerate(graph.nodes) for name in node.outputs}
    for root in graph.nodes:
        if root.op in _ROOTS and _is_statistic(graph, root.output) and (norm := _variance(graph, root, places)):
            yield _with_arithmetic_after(graph, norm)


def _is_statistic(graph: Graph, tensor: str) -> bool:
    """Whether it has one value for each token."""
    return graph.tensors[tensor].shape[-1:] == (1,)


def _variance(graph: Graph, root: Node, places: dict[str, int]) -> Norm | None:
    """Walks back from the square root, the latest node first, until all paths meet in the normalized tensor."""
    nodes, pending = [root], {root.inputs[0]}
    while pending:
        latest = max(pending, key=lambda name: places.get(name, -1))
        node = graph.producer(latest)
        if len(pending) == 1 and not _is_statistic(graph, latest) and not (node and _squares_or_centres(graph, node)):
            is_variance = any(each.op in _AVERAGES for each in nodes) and any(map(_squares, nodes))
            return Norm(latest, tuple(reversed(nodes))) if is_variance else None
        if node is None or node.op not in _IN_VARIANCE:
            return None
        nodes.append(node)
        pending = (pending - {latest}) | set(_computed_inputs(graph, node))
    return None


def _squares(node: Node) -> bool:
    is_own_product = node.op is Op.MUL and node.inputs[0] == node.inputs[1]
    return is_own_product or node.op in (Op.SQUARE, Op.SQUARED_DIFFERENCE, Op.POW)


def _squares_or_centres(graph: Graph, node: Node) -> bool:
    return _squares(node) or (node.op is Op.SUB and _is_statistic(graph, node.inputs[1]))


def _with_arithmetic_after(graph: Graph, variance: Norm) -> Norm:
    """All that is computed from its own values and from constants."""
    nodes = {node.name: node for node in variance.nodes}
    pending = [node.output for node in variance.nodes]
    known = {variance.source, *pending}
    while pending:
        for reader in graph.consumers(pending.pop()):
            if reader.name not in nodes and reader.op in _ARITHMETIC and known >= {*_computed_inputs(graph, reader)}:
                nodes[reader.name] = reader
                known.add(reader.output)
                pending.append(reader.output)
    return Norm(variance.source, tuple(nodes.values()))


def residual_stream(graph: Graph, norms: list[Norm]) -> list[Node]:
    """The sums that the norms read, back to the layers and the tables that add to them. Those tables are included."""
    seen = {node.name for norm in norms for node in norm.nodes}
    found, pending = [], [norm.source for norm in norms]
    while pending:
        node = graph.producer(pending.pop())
        if node is None or node.name in seen or not graph.tensors[node.output].is_float:
            continue
        if node.op in _ARITHMETIC or node.op is Op.GATHER or _moves(node):
            seen.add(node.name)
            found.append(node)
            pending += _computed_inputs(graph, node)
    return found


def is_rotation(graph: Graph, node: Node) -> bool:
    """Whether it is a dense layer that a pass added to mix blocks of channels."""
    if node.op is not Op.FULLY_CONNECTED or node.origins:
        return False
    weights = graph.tensors[node.inputs[1]]
    return weights.data is not None and np.array_equal(weights.array, hadamard(BLOCK))
