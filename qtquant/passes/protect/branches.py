"""Rescaling the small branches of a concatenation that only layers read. Their weights undo the factor."""

from collections.abc import Collection

import numpy as np

from qtquant.graph import Activation, Editor, Graph, Node, Op
from qtquant.graph.scaling import input_channels, is_linear_layer, over_inputs, scale_inputs
from qtquant.numerics.arrays import Array
from qtquant.passes.protect.joins import Join

# Less is not worth an operator.
_LEAST_FACTOR = 4.0


def branch_factors(graph: Graph, join: Join, pinned: Collection[str]) -> Array | None:
    """What each input of the concatenation should be multiplied by, if that can be done and is of use.

    A branch grows only as far as its weights are larger too. Otherwise the layers hardly hear it.
    """
    node, result = join.node, graph.tensors[join.node.output]
    readers = graph.consumers(node.output)
    if node.op is not Op.CONCATENATION or node.activation is not Activation.NONE or node.output in graph.outputs:
        return None
    if join.axis != len(result.shape) - 1 or not all(_takes_factors(graph, reader, pinned) for reader in readers):
        return None
    sizes, spans = np.diff(join.bounds), np.array(join.spans)
    weights = np.zeros(len(spans))
    for reader in readers:
        magnitudes = np.abs(graph.tensors[reader.inputs[1]].array)
        branches = over_inputs(graph, reader, np.repeat(np.arange(len(spans)), sizes))
        largest = np.array([np.where(branches == branch, magnitudes, 0).max() for branch in range(len(spans))])
        weights = np.maximum(weights, largest / max(largest[spans.argmax()], 1e-30))
    room = spans.max() / np.where(spans > 0, spans, spans.max())
    factors = np.minimum(np.sqrt(room * weights), room)
    return np.where(factors < _LEAST_FACTOR, 1, factors) if factors.max() >= _LEAST_FACTOR else None


def _takes_factors(graph: Graph, reader: Node, pinned: Collection[str]) -> bool:
    if not is_linear_layer(graph, reader) or reader.name in pinned:
        return False
    return bool(input_channels(graph, reader)) and not graph.tensors[reader.inputs[1]].constraints


def rescale_branches(editor: Editor, join: Join, factors: Array) -> None:
    node = editor.nodes[join.node.name]
    for place, factor in enumerate(factors):
        if factor != 1:
            name = f"{node.name}/rescale"
            inputs = node.inputs[place], editor.add_constant(f"{name}/factor", np.float32(factor))
            result = editor.add_like(node.inputs[place], "rescaled")
            editor.add_node(Node(name, Op.MUL, inputs, (result,), origins=node.origins))
            node = editor.update_node(node.with_input(place, result))
    for reader in editor.consumers(node.output):
        scale_inputs(editor, reader, 1 / np.repeat(factors, np.diff(join.bounds)))
