"""Narrow and quantized tensors, as float32 ones with the rounding that they had made explicit."""

from dataclasses import replace

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.errors import ModelError
from qtquant.findings import Code, Subject
from qtquant.graph import DType, Editor, Graph, Model, Node, Op, Tensor
from qtquant.graph.fake_quantize import fake_quantize_node, learned, rounding_of
from qtquant.graph.lstm import is_lstm
from qtquant.graph.operators import OPERATORS, operator_of
from qtquant.numerics.affine import quantize
from qtquant.numerics.constraints import Constraints, Grid
from qtquant.numerics.fake_quantize import FakeQuantize, nudged
from qtquant.passes.base import Context
from qtquant.passes.forms import holds_codes


def widen(graph: Graph, context: Context[object]) -> Graph:
    editor = Editor(graph)
    for node in graph.nodes:
        if node.op is Op.FAKE_QUANT:
            levels = 2 ** node.options.get("num_bits", 8) - bool(node.options.get("narrow_range"))
            _as_fake_quantize(editor, node, nudged(node.options["min"], node.options["max"], levels))
            context.changed("Keep the learned range", node)
        _fold_conversion(editor, editor.nodes[node.name], context)
    integer = [node for node in editor.nodes.values() if _computes_on_codes(editor, node)]
    if stuck := next((node for node in integer if _is_opaque(node) and _reads_codes(editor, node)), None):
        raise ModelError(
            f"the model is already quantized, and its {stuck.kind} '{stuck.name}' cannot be taken back to float; "
            "convert the float model that it came from, or package this file as it is with 'qtquant export'",
            code=Code.ALREADY_QUANTIZED,
            subject=Subject.layers([stuck.name]),
        )
    known = [node for node in integer if node.op in OPERATORS]
    if layers := [node for node in known if not operator_of(node).converts]:
        has_blocks = any(tensor.quantization and tensor.quantization.block_size for tensor in graph.tensors.values())
        ranges = "Weights in blocks get new scales" if has_blocks else "Their ranges are kept"
        context.warn(
            Code.ALREADY_QUANTIZED,
            f"{len(layers)} of the model's operators were already quantized. {ranges}, and the accuracy "
            "that they lost cannot be won back: convert the float model if you have it",
            *layers,
        )
    for name in dict.fromkeys(name for node in known for name in (*node.inputs, *node.outputs) if name):
        if holds_codes(editor.tensors[name]):
            _widen_tensor(editor, editor.tensors[name])
    for node in known:
        _finish_node(editor, editor.nodes[node.name], graph, context)
    return editor.finish()


def _is_opaque(node: Node) -> bool:
    """Whether its integer form rounds inside, or is unknown, so that no float graph computes the same."""
    return node.op not in OPERATORS or is_lstm(node)


def _computes_on_codes(editor: Editor, node: Node) -> bool:
    return any(holds_codes(editor.tensors[name]) for name in (*node.inputs, *node.outputs) if name)


def _reads_codes(editor: Editor, node: Node) -> bool:
    tensors = [editor.tensors[name] for name in (*node.inputs, *node.outputs) if name]
    return any(holds_codes(tensor) and not tensor.data for tensor in tensors)


def _fold_conversion(editor: Editor, node: Node, context: Context[object]) -> None:
    """A constant that is only widened, rounded or made dense becomes the result."""
    if node.op not in (Op.QUANTIZE, Op.DEQUANTIZE, Op.DENSIFY, Op.FAKE_QUANTIZE) or node.output in editor.outputs:
        return
    source, result = editor.tensors[node.inputs[0]], editor.tensors[node.output]
    if node.op is Op.DENSIFY:
        graph = Graph("", {source.name: source, result.name: result}, (node,), (), node.outputs)
        folded = result.holding(Slice(Model((graph,)), kernels="builtin").run_stored({})[result.name][0])
    elif not source.data:
        return
    elif node.op is Op.QUANTIZE and result.quantization:
        folded = result.holding(quantize(source.real_values(), result.quantization, result.dtype.numpy))
    elif node.op is Op.FAKE_QUANTIZE and (grid := rounding_of(node).grid):
        folded = replace(result.holding(grid(source.array)), constraints=_learned_by(grid))
    else:
        folded = replace(result.holding(source.real_values()), constraints=_learned_grid(source))
        context.changed(f"Widen the {source.dtype} constant", node)
    editor.remove_node(node)
    editor.update_tensor(folded)


def _learned_by(grid: FakeQuantize) -> Constraints | None:
    parameters = grid.parameters()
    if parameters is None or parameters.zero_point or grid.bits > 8:
        return None
    bits = max(int(np.abs(grid.input_low / parameters.scale).round()).bit_length() + 1, 2)
    return Constraints(Grid(min(bits, 8), False, scales=(parameters.scale,)), learned=True)


def _learned_grid(tensor: Tensor) -> Constraints | None:
    parameters = tensor.quantization
    if parameters is None or parameters.zero_points.any() or tensor.dtype not in (DType.INT8, DType.INT4):
        return None
    if parameters.block_size:
        return None
    bits = 4 if tensor.size and -7 <= tensor.array.min() <= tensor.array.max() <= 7 else 8
    return Constraints(Grid(bits, parameters.per_axis, scales=tuple(parameters.scales.tolist())), learned=True)


def _grid_of(tensor: Tensor) -> FakeQuantize:
    parameters = tensor.quantization
    assert parameters is not None
    if parameters.per_axis:
        raise ModelError(f"the activation '{tensor.name}' has a scale for each channel, which no kernel supports")
    limits = np.iinfo(tensor.dtype.numpy)
    return FakeQuantize.of(parameters, int(limits.min), int(limits.max))


def _as_fake_quantize(editor: Editor, node: Node, grid: FakeQuantize) -> None:
    editor.update_node(fake_quantize_node(node.name, node.inputs[0], node.output, learned(grid), origins=node.origins))


def _widen_tensor(editor: Editor, tensor: Tensor) -> None:
    if tensor.data:
        editor.update_tensor(
            replace(tensor.holding(tensor.real_values()), quantization=None, constraints=_learned_grid(tensor))
        )
        return
    editor.update_tensor(replace(tensor, dtype=DType.FLOAT32, quantization=None))
    producer, rounding = editor.producer(tensor.name), learned(_grid_of(tensor))
    if producer is None:
        source, result = tensor.name, editor.add_like(tensor.name, "rounded")
        editor.redirect(source, result)
    elif producer.op is not Op.QUANTIZE:
        source, result = editor.detach(tensor.name, "unquantized"), tensor.name
    else:
        return
    editor.add_node(fake_quantize_node(f"{producer.name if producer else source}/range", source, result, rounding))


def _finish_node(editor: Editor, node: Node, original: Graph, context: Context[object]) -> None:
    if node.op is Op.QUANTIZE:
        _as_fake_quantize(editor, node, _grid_of(original.tensors[node.output]))
        context.changed("Keep the learned range", node)
    elif node.op is not Op.DEQUANTIZE:
        stale = ("quantized_bias_type", "asymmetric_quantize_inputs")
        options = {name: value for name, value in node.options.items() if name not in stale}
        editor.update_node(replace(node, options=options, version=1))
    elif node.output not in editor.outputs:
        editor.redirect(node.output, node.inputs[0])
        editor.remove_node(node)
    elif (producer := editor.producer(node.inputs[0])) and node.inputs[0] not in editor.outputs:
        editor.remove_node(node)
        editor.update_node(replace(producer, outputs=node.outputs))
        editor.redirect(node.inputs[0], node.output)
    else:
        shape = editor.add_constant("shape", np.array(editor.tensors[node.output].shape, np.int32))
        editor.update_node(Node(node.name, Op.RESHAPE, (node.inputs[0], shape), node.outputs, origins=node.origins))
