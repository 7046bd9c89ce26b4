"""The parts of a transformer, found by what they compute, however an exporter spelt them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from qtquant.graph.graph import Graph
from qtquant.graph.identifiers import Op
from qtquant.graph.node import Node
from qtquant.graph.operators import Category, data_indices, operator_of
from qtquant.numerics.outliers import rotation

_ROOTS = (Op.RSQRT, Op.SQRT)
_SELECTS = (Op.SELECT, Op.SELECT_V2)
_AVERAGES = (Op.MEAN, Op.SUM)
_ARITHMETIC = (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.NEG)
_IN_VARIANCE = (*_ARITHMETIC, *_AVERAGES, Op.SQUARE, Op.SQUARED_DIFFERENCE, Op.POW, Op.RELU, Op.MAXIMUM)


@dataclass(frozen=True)
class Norm:
    """A LayerNorm or an RMSNorm over the last axis, with its scale and shift."""

    source: str
    nodes: tuple[Node, ...]


@dataclass(frozen=True)
class Mask:
    """What hides some keys from some queries: a sum with large negative values, or a choice by flags."""

    node: Node
    tensor: str
    # The position of the scores among the node's inputs.
    scores_at: int


@dataclass(frozen=True)
class Attention:
    # Of the queries and the keys.
    product: Node
    # The scaling and the masks, and last the softmax.
    steps: tuple[Node, ...]
    # Those that are computed, and so may differ from sample to sample.
    masks: tuple[Mask, ...]
    after_softmax: tuple[Node, ...]
    # The product of the shares and the values.
    mixing: Node

    @property
    def shares(self) -> str:
        return self.steps[-1].output

    @property
    def values(self) -> str:
        shares = self.after_softmax[-1].output if self.after_softmax else self.shares
        return self.mixing.inputs[1 - self.mixing.inputs.index(shares)]

    @property
    def masked_scores(self) -> list[str]:
        """From the first mask up to the softmax."""
        first = self.steps.index(self.masks[0].node) if self.masks else -1
        return [node.output for node in self.steps[first:-1]]


def is_transformer(graph: Graph) -> bool:
    return any(attentions_of(graph)) and any(norms_of(graph))


def attentions_of(graph: Graph) -> Iterator[Attention]:
    for softmax in graph.nodes:
        if softmax.op is not Op.SOFTMAX:
            continue
        before, after = _from_product(graph, softmax.inputs[0]), _to_product(graph, softmax.output)
        if before and after:
            masks = tuple(mask for pair in pairwise(before) if (mask := _mask_of(graph, *pair)))
            yield Attention(before[0], (*before[1:], softmax), masks, after[:-1], after[-1])


def _mask_of(graph: Graph, earlier: Node, node: Node) -> Mask | None:
    if node.op not in (Op.ADD, Op.SUB, *_SELECTS):
        return None
    scores_at = node.inputs.index(earlier.output)
    flags = node.inputs[0 if node.op in _SELECTS else 1 - scores_at]
    return None if graph.tensors[flags].is_constant else Mask(node, flags, scores_at)


def _computed_inputs(graph: Graph, node: Node) -> list[str]:
    names = dict.fromkeys(node.inputs[index] for index in data_indices(node))
    return [name for name in names if not graph.tensors[name].is_constant]


def _moves(node: Node) -> bool:
    return operator_of(node).category is Category.SHAPE


def _passes_on(node: Node) -> bool:
    """Whether it only moves or rounds its input's values."""
    return node.op is not Op.SHAPE and operator_of(node).category in (Category.SHAPE, Category.QUANTIZATION)


def _to_product(graph: Graph, tensor: str, most_steps: int = 6) -> tuple[Node, ...]:
    """The nodes that lead from the tensor to a matrix product, with that. Empty if none leads there."""
    for reader in graph.consumers(tensor) if most_steps else ():
        if reader.op is Op.BATCH_MATMUL:
            return (reader,)
        if (reader.op is Op.MUL or _passes_on(reader)) and (later := _to_product(graph, reader.output, most_steps - 1)):
            return (reader, *later)
    return ()


def _from_product(graph: Graph, tensor: str, most_steps: int = 10) -> tuple[Node, ...]:
    """A product of two computed matrices, and the nodes that lead from it to the tensor. Empty if there is none."""
    node = graph.producer(tensor)
    if node is None or not most_steps:
        return ()
    if node.op is Op.BATCH_MATMUL:
        return (node,) if not any(graph.tensors[name].is_constant for name in node.inputs) else ()
    if node.op in _ARITHMETIC or _passes_on(node):
        for name in _computed_inputs(graph, node):
            if earlier := _from_product(graph, name, most_steps - 1):
                return (*earlier, node)
    return ()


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


def blocks_of(graph: Graph) -> list[range]:
    """The positions of each block's nodes: from where an attention leaves the residual stream, up to the next."""
    places = {node.name: place for place, node in enumerate(graph.nodes)}
    starts, mixings = [], []
    for attention in attentions_of(graph):
        if residual := _residual_of(graph, attention):
            before = {node.name for node in graph.upstream([residual])}
            shared = (node for node in graph.upstream([attention.mixing.output]) if node.name in before)
            starts.append(max((places[node.name] for node in shared), default=-1) + 1)
            mixings.append(places[attention.mixing.name])
    if len(starts) < 2 or starts != sorted(set(starts)):
        return []
    # The last goes on past its attention as far as the one before it does.
    stop = min(mixings[-1] + starts[-1] - mixings[-2], len(graph.nodes))
    return [range(*borders) for borders in pairwise([*starts, stop])]


def _residual_of(graph: Graph, attention: Attention, most_steps: int = 32) -> str:
    """The tensor that the attention's result is added to. Empty if there is none."""
    tensor = attention.mixing.output
    for _ in range(most_steps):
        reader = next((node for node in graph.consumers(tensor) if node.op is not Op.SHAPE), None)
        if reader is None:
            break
        if reader.op is Op.ADD and (others := set(_computed_inputs(graph, reader)) - {tensor}):
            return others.pop()
        tensor = reader.output
    return ""


def is_rotation(graph: Graph, node: Node) -> bool:
    """Whether it is a dense layer that a pass added to mix blocks of channels."""
    if node.op is not Op.FULLY_CONNECTED or node.origins:
        return False
    weights = graph.tensors[node.inputs[1]]
    return weights.data is not None and np.array_equal(weights.array, rotation())
