"""Keeping large weights from TensorFlow's converter, which holds a dozen copies of each.

They are inputs while it converts, and become constants in our graph.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from qtquant.graph import Activation, Editor, Graph, Node, Op
from qtquant.importers.tf.replay import captures, copied, replayed

# The least size of all weights for which a second trace pays, and of one tensor that is held back.
LARGE_MODEL_BYTES = 24 << 20
LARGE_TENSOR_BYTES = 64 << 10
# Where each operation takes its weights.
_WEIGHTS_AT = {"MatMul": 1, "BatchMatMulV2": 1, "Conv2D": 1, "Conv2DBackpropInput": 1, "GatherV2": 0}
_RESHAPES = (Op.RESHAPE, Op.EXPAND_DIMS)
_ACTIVATIONS = (Op.RELU, Op.RELU6, Op.RELU_N1_TO_1)


def without_large_weights(concrete: Any, specs: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
    """The function with more inputs after `specs`, and the variable that each stands for, by the input's name."""
    if sum(map(_bytes, concrete.variables)) < LARGE_MODEL_BYTES:
        return concrete, {}
    variables = {id(variable.handle): variable for variable in concrete.variables}
    definition, captured = concrete.graph.as_graph_def(add_shapes=True), captures(concrete)
    held: dict[str, Any] = {}
    products: set[str] = set()
    renamed: dict[str, str] = {}
    for name, handle in list(captured.items()):
        variable = variables.get(id(handle))
        read = _only_reader(concrete.graph.get_operation_by_name(name))
        if variable is not None and _bytes(variable) >= LARGE_TENSOR_BYTES and read and _is_plain_weights(read):
            renamed[read.name] = f"input_{len(specs) + len(held)}"
            held[renamed[read.name]] = variable
            del captured[name]
            products |= {layer.name for layer in read.outputs[0].consumers() if "MatMul" in layer.type}
    if not held:
        return concrete, {}
    for node in definition.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        if node.name in renamed:
            node.name = renamed[node.name]
            del node.input[:]
    specs = [*specs, *(tf.TensorSpec(variable.shape, variable.dtype, name) for name, variable in held.items())]

    def fenced(node: Any, operands: Sequence[Any]) -> Any:
        # The converter would fuse an activation into a product of two inputs, and then lose it. It fuses no sine.
        return tf.sin(copied(node, operands)[0]) if node.name in products else None

    function = replayed(definition, specs, captured, [result.op.name for result in concrete.outputs], fenced)
    function.graph.variables = concrete.variables
    return function, held


def _bytes(variable: Any) -> int:
    return int(variable.shape.num_elements() * variable.dtype.size)


def _only_reader(operation: Any) -> Any:
    readers = operation.outputs[0].consumers()
    return readers[0] if len(readers) == 1 else None


def _is_plain_weights(read: Any) -> bool:
    """Whether one layer takes the values as they are, so that the converter has no arithmetic to do on them."""
    if read.type != "ReadVariableOp" or read.outputs[0].dtype != tf.float32:
        return False
    weights, layer = read, _only_reader(read)
    if layer and layer.type == "ExpandDims":
        weights, layer = layer, _only_reader(layer)
    if not layer or layer.type not in _WEIGHTS_AT or layer.inputs[_WEIGHTS_AT[layer.type]].op is not weights:
        return False
    if layer.type == "BatchMatMulV2" and read.outputs[0].shape.rank != 2:
        return False
    source = layer.inputs[0].op
    while source.type in ("Identity", "Cast", "Reshape", "ExpandDims"):
        source = source.inputs[0].op
    # The converter folds a scalar factor or offset into the layer that follows it.
    is_arithmetic = source.type in ("Mul", "RealDiv", "AddV2", "Sub")
    return not (is_arithmetic and any(operand.shape.num_elements() == 1 for operand in source.inputs))


def with_large_weights(graph: Graph, held: Mapping[str, Any]) -> Graph:
    """The graph with those inputs as constants."""
    editor = Editor(graph)
    for name, variable in held.items():
        editor.inputs.remove(name)
        _put(editor, name, variable.numpy())
    return editor.finish()


def _put(editor: Editor, name: str, values: Any) -> None:
    readers = editor.consumers(name)
    if len(readers) == 1 and readers[0].op in (*_RESHAPES, Op.TRANSPOSE):
        node = readers[0]
        editor.remove_node(node)
        if node.op is Op.TRANSPOSE:
            _put(editor, node.output, values.transpose(editor.tensors[node.inputs[1]].array))
        else:
            _put(editor, node.output, values.reshape(editor.tensors[node.output].shape))
        return
    if len(readers) == 1 and readers[0].op in (Op.BATCH_MATMUL, Op.FULLY_CONNECTED):
        product = _unfenced(editor, readers[0])
        if product.op is Op.FULLY_CONNECTED:
            _fuse_followers(editor, product)
        elif values.ndim == 2 and not product.options.get("adj_x"):
            values = values if product.options.get("adj_y") else np.transpose(values)
            _as_fully_connected(editor, product)
    editor.update_tensor(editor.tensors[name].holding(values))


def _unfenced(editor: Editor, product: Node) -> Node:
    (fence,) = editor.consumers(product.output)
    if fence.op is not Op.SIN:
        raise ValueError(f"the converter moved the sine after {product.name}")
    editor.remove_node(fence)
    return editor.update_node(replace(product, outputs=fence.outputs))


def _as_fully_connected(editor: Editor, product: Node) -> None:
    options = {
        "weights_format": 0,
        "keep_num_dims": len(editor.tensors[product.output].shape) > 2,
        "asymmetric_quantize_inputs": False,
        "quantized_bias_type": "FLOAT32",
    }
    layer = Node(product.name, Op.FULLY_CONNECTED, (*product.inputs, ""), product.outputs, options, product.origins)
    _fuse_followers(editor, layer.with_activation(Activation.NONE))


def _fuse_followers(editor: Editor, layer: Node) -> None:
    """Gives a bare product the bias and the activation that follow it."""
    units = editor.tensors[layer.output].shape[-1]
    readers = () if layer.output in editor.outputs else editor.consumers(layer.output)
    if len(readers) == 1:
        after, bias = readers[0], editor.tensors.get(readers[0].input(1))
        if after.op is Op.ADD and bias and bias.data and bias.shape == (units,):
            layer = replace(layer.with_input(2, bias.name), outputs=after.outputs).with_activation(after.activation)
            editor.remove_node(after)
        elif after.op in _ACTIVATIONS:
            layer = replace(layer, outputs=after.outputs).with_activation(Activation[after.op.name])
            editor.remove_node(after)
    editor.update_node(layer)
