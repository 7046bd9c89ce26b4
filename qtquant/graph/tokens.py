"""Following the tokens of a sequence through a graph.

An axis is known by its stride: value number `i` of a tensor belongs to place `i // stride % length`. No reshape changes
that, whichever axes it merges or splits.
"""

import math
from collections.abc import Mapping
from typing import TypeAlias

from qtquant.graph.graph import Graph
from qtquant.graph.identifiers import Op
from qtquant.graph.node import Node
from qtquant.graph.operators import REDUCTIONS, Category, operator_of

# By tensor. Attention's scores have two, one for the queries and one for the keys.
Strides: TypeAlias = Mapping[str, frozenset[int]]

_REDUCING = (*REDUCTIONS, Op.ARG_MAX, Op.ARG_MIN)
_ALONG_LAST_AXIS = (Op.SOFTMAX, Op.LOG_SOFTMAX, Op.L2_NORMALIZATION)
_BROADCASTING = (Op.SELECT, Op.SELECT_V2, Op.BROADCAST_TO, Op.LOGICAL_AND, Op.LOGICAL_OR, Op.LOGICAL_NOT)
_CUTTING = (Op.SLICE, Op.STRIDED_SLICE, Op.SPLIT, Op.SPLIT_V, Op.UNPACK, Op.CONCATENATION, Op.TILE, Op.GATHER)


def follow_axis(graph: Graph, inputs: Mapping[str, int], length: int) -> tuple[Strides, list[Node]]:
    """From its stride in some inputs, its strides in what they lead to; and the nodes that lose track of it."""
    strides = {name: frozenset({stride}) for name, stride in inputs.items()}
    losing = []
    for node in graph.nodes:
        read = [(index, stride) for index, name in enumerate(node.inputs) for stride in strides.get(name, ())]
        if not read or node.op is Op.SHAPE:
            continue
        for name in node.outputs:
            found = {_stride_after(graph, node, index, stride, length, name) for index, stride in read}
            strides[name] = frozenset(filter(None, found))
            if None in found:
                losing.append(node)
    return strides, losing


def _stride_after(graph: Graph, node: Node, index: int, stride: int, length: int, result: str) -> int | None:
    before, after = graph.tensors[node.inputs[index]].shape, graph.tensors[result].shape
    operator = operator_of(node)
    if operator.reshapes or operator.category is Category.QUANTIZATION or node.op is Op.CAST:
        return stride
    if node.op in _ALONG_LAST_AXIS:
        return None if stride % before[-1] else stride
    if node.op is Op.FULLY_CONNECTED:
        outputs, width = graph.tensors[node.inputs[1]].shape
        return None if index or stride % width else stride // width * outputs
    if (node.op, index) in ((Op.GATHER, 1), (Op.EMBEDDING_LOOKUP, 0)):
        return stride * math.prod(after[len(before) :]) if after[: len(before)] == before else None
    for axis, size in enumerate(before):
        within, remainder = divmod(stride, math.prod(before[axis + 1 :]))
        if within and not remainder and size % (within * length) == 0:
            new = _axis_after(graph, node, index, axis, len(after))
            return within * math.prod(after[new + 1 :]) if new is not None and after[new] == size else None
    return None


def _axis_after(graph: Graph, node: Node, index: int, axis: int, result_rank: int) -> int | None:
    rank = len(graph.tensors[node.inputs[index]].shape)
    from_the_right = axis + result_rank - rank
    if operator_of(node).elementwise or node.op in _BROADCASTING:
        return from_the_right
    if node.op is Op.BATCH_MATMUL:
        is_adjoint = node.options.get("adj_y" if index else "adj_x")
        summed = rank - 1 if bool(index) == bool(is_adjoint) else rank - 2
        if axis < rank - 2:
            return from_the_right
        return None if axis == summed else result_rank - 2 + index
    if node.op is Op.TRANSPOSE:
        order = _constant(graph, node.inputs[1])
        return order.index(axis) if axis in order else None
    if node.op not in (*_REDUCING, *_CUTTING):
        return None
    if result_rank == rank:
        return axis
    dropped = {each % rank for each in _dropped_axes(graph, node, rank)}
    if axis in dropped or rank - len(dropped) != result_rank:
        return None
    return axis - sum(each < axis for each in dropped)


def _dropped_axes(graph: Graph, node: Node, rank: int) -> list[int]:
    if node.op in _REDUCING:
        return _constant(graph, node.inputs[1])
    if node.op is Op.STRIDED_SLICE:
        return [axis for axis in range(rank) if node.options.get("shrink_axis_mask", 0) >> axis & 1]
    return [node.options.get("axis", 0)]


def _constant(graph: Graph, name: str) -> list[int]:
    """Empty if it is computed."""
    tensor = graph.tensors[name]
    return list(tensor.array.ravel().tolist()) if tensor.data else []
