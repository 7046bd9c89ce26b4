"""The rounding that lowering will give to constants, applied to a graph that is still simulated in float."""

from collections.abc import Collection

import numpy as np

from qtquant.graph import Editor, Graph
from qtquant.graph.layers import channel_axis, weights_of
from qtquant.graph.operators import Category, data_indices, operator_of
from qtquant.numerics.fake_quantize import FakeQuantize
from qtquant.passes.quantize.activations import PRACTICALLY_INFINITE


def with_rounded_constants(graph: Graph, *, layers: Collection[str]) -> Graph:
    """The operands of integer arithmetic, and at 8 bits the weights of the named layers.

    Other weights stay as they are, since the solver will make up for most of their rounding.
    """
    editor = Editor(graph)
    for node in (node for node in graph.nodes if node.compute.is_integer):
        operator, weights = operator_of(node), weights_of(graph, node)
        if weights and operator.weights and node.name in layers:
            axis = channel_axis(node, len(weights.shape))
            others = tuple(other for other in range(len(weights.shape)) if other != axis)
            steps = np.maximum(np.abs(weights.array).max(others, keepdims=True) / 127, 1e-30)
            editor.set_input(node, operator.weights.index, weights.holding(np.rint(weights.array / steps) * steps))
        elif operator.category is Category.ARITHMETIC and not operator.tied:
            for index in data_indices(node):
                tensor = graph.tensors[node.inputs[index]]
                if tensor.data and tensor.is_float and np.abs(tensor.array).max(initial=0) < PRACTICALLY_INFINITE:
                    low, high, bits = tensor.array.min(initial=0), tensor.array.max(initial=0), node.compute.bits
                    grid = FakeQuantize.covering(float(low), float(high), bits, symmetric=bits > 8)
                    editor.set_input(node, index, tensor.holding(grid(tensor.array)))
    return editor.finish()
