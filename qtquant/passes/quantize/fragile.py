"""Arithmetic whose values span more than one scale can hold, and which therefore stays in float."""

import numpy as np

from qtquant.graph import Graph, Node, Op
from qtquant.graph.layers import sole_reader
from qtquant.graph.operators import Category, data_indices, operator_of
from qtquant.passes.fuse.affine import UNLIKE_FACTORS, affine_of, spread

_MASK_FACTOR = -1e4


def fragile_nodes(graph: Graph) -> dict[str, str]:
    """The reason for each, by its name."""
    reasons: dict[str, str] = {}
    for node in graph.nodes:
        if _makes_mask(graph, node):
            names = [*_flag_arithmetic(graph, node), *_up_to_the_sum(graph, node)]
            reasons |= dict.fromkeys(names, "it applies a mask whose size would drown the values")
    for name in graph.inputs:
        reasons |= dict.fromkeys(_normalization(graph, name), "it normalizes inputs too unlike in range for one scale")
    return reasons


def _makes_mask(graph: Graph, node: Node) -> bool:
    """One that is added to scores: flags times a large negative number, or a choice between that and zero."""
    if node.op in (Op.SELECT, Op.SELECT_V2):
        choices = [graph.tensors[name] for name in node.inputs[1:]]
        return all(tensor.data and tensor.is_float for tensor in choices) and any(
            tensor.array.min(initial=0) <= _MASK_FACTOR for tensor in choices
        )
    affine = affine_of(graph, node) if node.op in (Op.MUL, Op.DIV) else None
    return bool(affine and affine.factor.max() <= _MASK_FACTOR)


def _flag_arithmetic(graph: Graph, node: Node) -> list[str]:
    """Such as `1 − flags`. An integer kernel may miss zero by a step, which the large factor would make a mask of."""
    names, pending = [], list(node.inputs)
    while pending:
        source = graph.producer(pending.pop())
        if source is None or source.name in names or not graph.tensors[source.output].is_float:
            continue
        if source.op is Op.CAST or affine_of(graph, source) or operator_of(source).category is Category.SHAPE:
            names.append(source.name)
            pending += source.inputs
    return names


def _up_to_the_sum(graph: Graph, node: Node) -> list[str]:
    names, pending = [node.name], [node]
    while pending:
        for reader in graph.consumers(pending.pop().output):
            moves = operator_of(reader).category is Category.SHAPE
            if moves or reader.op is Op.ADD:
                names.append(reader.name)
            if moves:
                pending.append(reader)
    return names


def _normalization(graph: Graph, tensor: str) -> list[str]:
    names, factor = [], np.ones(1)
    while (node := sole_reader(graph, tensor)) and (affine := affine_of(graph, node)):
        names.append(node.name)
        factor, tensor = factor * affine.factor, node.output
    return names if spread(factor) > UNLIKE_FACTORS else []


def arithmetic_before(graph: Graph, reader: Node) -> list[Node]:
    """What computes only that node's operand. Were it quantized, a small operand would still round to zero."""
    found, pending = [], [reader.inputs[-1]]
    while pending:
        tensor = pending.pop()
        node = graph.producer(tensor)
        passes_on = node and operator_of(node).category in (Category.ARITHMETIC, Category.POOL, Category.SHAPE)
        if node and passes_on and sole_reader(graph, tensor) and graph.tensors[tensor].is_float:
            found.append(node)
            pending += dict.fromkeys(node.inputs[index] for index in data_indices(node))
    return found
