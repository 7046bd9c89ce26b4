"""Moving a factor and an offset into a layer's weights and bias."""

from dataclasses import replace

import numpy as np

from qtquant.graph.editor import Editor
from qtquant.graph.graph import GraphView
from qtquant.graph.identifiers import Op
from qtquant.graph.layers import data_input
from qtquant.graph.node import Node
from qtquant.graph.operators import OPERATORS, Weights
from qtquant.graph.tensor import Tensor
from qtquant.numerics.arrays import Array, along

# The operators that have weights and a bias, with channels along the last axis of both input and output.
LINEAR_LAYERS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED, Op.TRANSPOSE_CONV)


def layout_of(node: Node) -> Weights:
    layout = OPERATORS[node.op].weights
    assert layout is not None
    return layout


def is_linear_layer(graph: GraphView, node: Node) -> bool:
    """Whether the node is one of `LINEAR_LAYERS`, with float weights and a bias that are constant."""
    if node.op not in LINEAR_LAYERS:
        return False
    tensors = [graph.tensors[name] for name in (node.inputs[1], node.input(layout_of(node).bias)) if name]
    return all(tensor.data and tensor.is_float and tensor.size for tensor in tensors)


def output_channels(graph: GraphView, node: Node) -> int:
    return graph.tensors[node.inputs[1]].shape[layout_of(node).axis]


def input_channels(graph: GraphView, node: Node) -> int:
    """The length of the input's last axis, or 0 where a dense layer's rows do not hold whole runs of it."""
    channels = graph.tensors[data_input(node)].shape[-1]
    return 0 if node.op is Op.FULLY_CONNECTED and graph.tensors[node.inputs[1]].shape[1] % channels else channels


def bias_values(graph: GraphView, node: Node) -> Array:
    name = node.input(layout_of(node).bias)
    return graph.tensors[name].array.ravel() if name else np.zeros(output_channels(graph, node), np.float32)


def bias_position(node: Node) -> int:
    """Among the inputs of one of `LINEAR_LAYERS`."""
    index = layout_of(node).bias
    assert index is not None
    return index


def set_bias(editor: Editor, node: Node, values: Array) -> Node:
    index = bias_position(node)
    name = editor.nodes[node.name].input(index) or f"{node.name}/bias"
    return editor.set_input(node, index, Tensor.constant(name, values.astype(np.float32)))


def over_inputs(graph: GraphView, node: Node, values: Array) -> Array:
    """One value an input channel, arranged to broadcast against the layer's weights."""
    shape = graph.tensors[node.inputs[1]].shape
    if values.size == 1:
        return values.reshape(())
    if node.op is Op.DEPTHWISE_CONV_2D:
        return np.repeat(values, shape[3] // values.size)
    if node.op is Op.FULLY_CONNECTED:
        return np.tile(values, shape[1] // values.size)
    groups = values.reshape(-1, shape[3])
    return np.repeat(groups, shape[0] // len(groups), axis=0)[:, None, None, :]


def scale_outputs(editor: Editor, node: Node, factor: Array, offset: Array | float = 0.0) -> Node:
    """Makes a layer compute `factor × result + offset`, ahead of its activation."""
    weights = editor.tensors[node.inputs[1]]
    bias = bias_values(editor, node) * factor + offset
    if np.any(factor != 1):
        scaled = weights.array * along(factor, layout_of(node).axis, len(weights.shape)).astype(np.float32)
        node = editor.set_input(node, 1, _with_scaled_grid(weights.holding(scaled), factor))
    return set_bias(editor, node, bias)


def scale_inputs(editor: Editor, node: Node, factor: Array, offset: Array | None = None) -> Node:
    """Makes a layer behave as if it read `factor × input + offset`. An offset is exact only without padding."""
    weights = editor.tensors[node.inputs[1]]
    if offset is not None and np.any(offset):
        others = tuple(axis for axis in range(len(weights.shape)) if axis != layout_of(node).axis)
        shift = (weights.array * over_inputs(editor, node, offset.astype(np.float64))).sum(others)
        node = set_bias(editor, node, bias_values(editor, node) + shift)
    if np.all(factor == 1):
        return node
    scaled = weights.holding(weights.array * over_inputs(editor, node, factor).astype(np.float32))
    return editor.set_input(node, 1, _with_scaled_grid(scaled, factor) if factor.size == 1 else scaled)


def _with_scaled_grid(weights: Tensor, factor: Array) -> Tensor:
    """A grid that was learned moves with its weights."""
    constraints = weights.constraints
    if not (constraints and constraints.grid and constraints.grid.scales):
        return weights
    scales = np.array(constraints.grid.scales) * np.where(factor == 0, 1, np.abs(factor))
    grid = replace(constraints.grid, scales=tuple(scales.tolist()), per_channel=scales.size > 1)
    return replace(weights, constraints=replace(constraints, grid=grid))
