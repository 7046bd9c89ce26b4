"""Each FakeQuantize becomes the type of a tensor, with a conversion only where two types meet."""

from dataclasses import replace

import numpy as np

from qtquant.findings import Code, Subject
from qtquant.graph import Compute, DType, Editor, Graph, Node, Op, Tensor
from qtquant.graph.fake_quantize import rounding_of
from qtquant.graph.layers import data_input
from qtquant.graph.operators import operator_of
from qtquant.numerics.affine import QuantizationParameters
from qtquant.passes.base import Context
from qtquant.passes.lower.settings import LowerSettings
from qtquant.recipe.quantize import IoType
from qtquant.recipe.targets import BackendId


def lower_activations(editor: Editor, graph: Graph, context: Context[LowerSettings]) -> None:
    io_type = context.settings.io_type
    rounders = [node for node in graph.nodes if node.op is Op.FAKE_QUANTIZE]
    for node in rounders:
        rounding = rounding_of(node)
        parameters = rounding.grid.parameters() if rounding.grid else None
        assert parameters is not None
        editor.update_tensor(
            replace(editor.tensors[node.output], dtype=DType.signed(rounding.bits), quantization=parameters)
        )
    for node in rounders:
        _lower_node(editor, editor.nodes[node.name], context.settings)
    for node in list(editor.nodes.values()):
        if not node.compute.is_integer and node.op is not Op.QUANTIZE:
            _feed_floats(editor, node, graph)
        elif node.compute.is_integer and operator_of(node).tied:
            _type_unread_outputs(editor, node)
    for name in dict.fromkeys(graph.outputs):
        if graph.tensors[name].is_float and editor.tensors[name].quantization:
            _convert_output(editor, editor.tensors[name], io_type)
    for name in graph.inputs:
        if io_type == "uint8" and graph.tensors[name].is_float and editor.tensors[name].quantization:
            _convert_input(editor, editor.tensors[name])
    _report(editor, graph, context)


def _lower_node(editor: Editor, node: Node, settings: LowerSettings) -> None:
    source, result = editor.tensors[node.inputs[0]], editor.tensors[node.output]
    producer = editor.producer(source.name)
    alone = len(editor.consumers(source.name)) == 1 and source.name not in editor.outputs
    same = (source.dtype, source.quantization) == (result.dtype, result.quantization)
    is_integer_input = source.name in editor.inputs and source.is_float and alone and settings.io_type != "float32"
    if producer and alone and (same or (source.is_float and producer.compute.is_integer)):
        editor.remove_node(node)
        outputs = tuple(result.name if name == source.name else name for name in producer.outputs)
        editor.update_node(replace(producer, outputs=outputs))
    elif result.name not in editor.outputs and (same or is_integer_input):
        editor.remove_node(node)
        editor.update_tensor(replace(source, dtype=result.dtype, quantization=result.quantization))
        editor.redirect(result.name, source.name)
    elif settings.target.backend is BackendId.LITERT and _rescales_onto_learned_grid(node, source, result):
        _rescale_exactly(editor, node)
    else:
        editor.update_node(Node(node.name, Op.QUANTIZE, node.inputs, node.outputs, origins=node.origins))


def _rescales_onto_learned_grid(node: Node, source: Tensor, result: Tensor) -> bool:
    """One that we inserted has no origins. The model's own rescales stay what they were."""
    return rounding_of(node).fixed and not node.origins and source.dtype is result.dtype is DType.INT8


def _rescale_exactly(editor: Editor, node: Node) -> None:
    """XNNPACK's QUANTIZE rounds the ratio of the scales to 1/256, which changes many codes. Its MUL does not."""
    one = Tensor.constant(f"{node.name}/one", np.array([127], np.int8))
    factor = editor.add_tensor(replace(one, quantization=QuantizationParameters(1 / 127, 0)))
    editor.update_node(Node(node.name, Op.MUL, (node.inputs[0], factor), node.outputs, compute=Compute.INT8))


def _type_unread_outputs(editor: Editor, node: Node) -> None:
    """A part of a split that nothing reads has no FakeQuantize, yet the kernel writes it like the others."""
    source = editor.tensors[data_input(node)]
    for name in node.outputs:
        if editor.tensors[name].is_float and not editor.is_used(name):
            editor.update_tensor(replace(editor.tensors[name], dtype=source.dtype, quantization=source.quantization))


def _feed_floats(editor: Editor, node: Node, graph: Graph) -> None:
    for name in dict.fromkeys(filter(None, node.inputs)):
        was_float = name not in graph.tensors or graph.tensors[name].is_float
        if was_float and editor.tensors[name].quantization:
            widened = next((reader.output for reader in editor.consumers(name) if reader.op is Op.DEQUANTIZE), None)
            if widened is None:
                widened = editor.add_like(name, "float", dtype=DType.FLOAT32, quantization=None)
                editor.add_node(Node(f"{node.name}/dequantize", Op.DEQUANTIZE, (name,), (widened,)))
            editor.redirect(name, widened, [node])


def _unsigned(tensor: Tensor) -> Tensor:
    assert tensor.quantization is not None
    parameters = QuantizationParameters(tensor.quantization.scale, tensor.quantization.zero_point + 128)
    return replace(tensor, dtype=DType.UINT8, quantization=parameters)


def _convert_output(editor: Editor, tensor: Tensor, io_type: IoType) -> None:
    if io_type not in ("float32", "uint8") or tensor.name in editor.inputs:
        return
    inner = editor.detach(tensor.name, tensor.dtype)
    editor.redirect(tensor.name, inner)
    if io_type == "uint8":
        editor.update_tensor(_unsigned(tensor))
    else:
        editor.update_tensor(replace(tensor, dtype=DType.FLOAT32, quantization=None))
    editor.add_node(Node("output", Op.QUANTIZE if io_type == "uint8" else Op.DEQUANTIZE, (inner,), (tensor.name,)))


def _convert_input(editor: Editor, tensor: Tensor) -> None:
    inner = editor.add_like(tensor.name, tensor.dtype)
    editor.redirect(tensor.name, inner)
    editor.update_tensor(_unsigned(tensor))
    editor.add_node(Node("input", Op.QUANTIZE, (tensor.name,), (inner,)))


def _report(editor: Editor, graph: Graph, context: Context[LowerSettings]) -> None:
    io_type = context.settings.io_type
    for node in editor.nodes.values():
        if operator_of(node).converts:
            context.changed(
                f"Convert {editor.tensors[node.inputs[0]].dtype} to {editor.tensors[node.output].dtype}", node
            )
    if io_type == "auto":
        return
    for name in (*graph.inputs, *graph.outputs):
        if graph.tensors[name].is_float and editor.tensors[name].dtype is not DType(io_type):
            why = "it holds ids or indices, or no operator computes it or reads it alone"
            text = f"'{name}' stays {editor.tensors[name].dtype}: {why}"
            context.warn(Code.SETTING_NOT_HONOURED, text, subject=Subject.tensor(name))
