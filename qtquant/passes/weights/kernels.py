"""A simulated layer, moved onto the 8-bit kernel that it will run on. That is about four times as fast."""

from dataclasses import replace

from qtquant.graph import Compute, DType, Editor, Graph, Node, Op
from qtquant.graph.integer_weights import integer_bias, integer_weights
from qtquant.graph.scaling import bias_position, bias_values, is_linear_layer

_LAYERS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED)
# XNNPACK refuses a layer that rescales by 256 or more.
_MOST_MULTIPLIER = 255


def on_integer_kernels(graph: Graph) -> Graph:
    """For each layer whose weights are on their grid, and that stands between a DEQUANTIZE and a QUANTIZE."""
    editor = Editor(graph)
    for node in graph.nodes:
        if node.op in _LAYERS and node.compute is Compute.INT8 and is_linear_layer(graph, node):
            _move_to_integers(editor, node)
    return editor.finish()


def _move_to_integers(editor: Editor, node: Node) -> None:
    before, readers = editor.producer(node.inputs[0]), editor.consumers(node.output)
    if not before or before.op is not Op.DEQUANTIZE or [reader.op for reader in readers] != [Op.QUANTIZE]:
        return
    source, weights, result = (editor.tensors[name] for name in (before.inputs[0], node.inputs[1], readers[0].output))
    is_on_grid = weights.constraints and weights.constraints.met and weights.constraints.grid
    if not is_on_grid or not source.dtype is result.dtype is DType.INT8 or node.output in editor.outputs:
        return
    codes = integer_weights(node, weights)
    assert source.quantization is not None
    assert codes.quantization is not None
    assert result.quantization is not None
    if source.quantization.scale * codes.quantization.scales.max() / result.quantization.scale >= _MOST_MULTIPLIER:
        return
    values = bias_values(editor, node)
    if bias := integer_bias(f"{node.name}/bias", values, node.compute, source.quantization, codes.quantization):
        editor.remove_node(readers[0])
        editor.update_node(replace(node.with_input(0, source.name), outputs=(result.name,), version=1))
        editor.set_input(node, 1, codes)
        editor.set_input(node, bias_position(node), bias)
