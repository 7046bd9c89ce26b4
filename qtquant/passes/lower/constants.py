"""Weights, biases and other constants, in the types that the kernels read."""

from dataclasses import replace

import numpy as np

from qtquant.errors import ConversionError
from qtquant.findings import Code
from qtquant.graph import Compute, DType, Editor, Node, Op, Tensor
from qtquant.graph.activations import unfuse_activation
from qtquant.graph.integer_weights import integer_bias, integer_weights
from qtquant.graph.layers import data_input
from qtquant.graph.lstm import is_lstm
from qtquant.graph.operators import data_indices, operator_of
from qtquant.graph.scaling import bias_values
from qtquant.numerics.affine import QuantizationParameters, quantize
from qtquant.numerics.arrays import Array
from qtquant.numerics.fake_quantize import FakeQuantize
from qtquant.passes.base import Context
from qtquant.passes.lower.lstm import lower_lstm
from qtquant.passes.lower.settings import LowerSettings
from qtquant.passes.lower.widening import behind_dequantize, gather_before_widening
from qtquant.passes.quantize.tables import LARGE_TABLE
from qtquant.recipe.quantize import Mode
from qtquant.wording import listed

_LARGEST_INT4 = 7
# Just within float16's range. Beside such a value, one 8-bit scale would leave nothing of the others either.
_LARGEST_IN_TABLE = 6e4


def lower_constants(editor: Editor, context: Context[LowerSettings]) -> None:
    mode = context.settings.mode
    for name in list(editor.nodes):
        node = editor.nodes[name]
        layout = operator_of(node).weights
        weights = editor.tensors.get(node.input(layout.index)) if layout else None
        if layout and weights and weights.constraints and weights.constraints.met and weights.is_float:
            _lower_weights(editor, node, layout.index, weights, context)
        if is_lstm(node) and mode != "none" and not node.float_reason:
            lower_lstm(editor, node, mode)
            context.changed(f"Store the weights as {'float16' if mode == 'float16' else 'int8'}", node)
        elif node.compute.is_integer:
            _lower_operands(editor, editor.nodes[name])
        elif node.op is Op.GATHER and mode not in ("integer", "none") and not node.float_reason:
            _narrow_table(editor, node, mode, context)
    _report_unpacked(editor, context)


def _report_unpacked(editor: Editor, context: Context[LowerSettings]) -> None:
    """Narrow weights that save nothing as they are, and would under one scale."""
    target, nodes = context.settings.target, []
    for node in editor.nodes.values():
        layout = operator_of(node).weights
        if not layout or node.compute not in layout.int4:
            continue
        weights = editor.tensors[node.inputs[layout.index]]
        grid = weights.constraints and weights.constraints.grid
        is_unpacked = grid and grid.largest_code <= _LARGEST_INT4 and weights.dtype is DType.INT8
        if is_unpacked and target.packs_int4(node.op, node.compute, per_channel=False):
            nodes.append(node)
    if nodes:
        names = listed(f"'{node.name}'" for node in nodes)
        text = f"the weights of {names} still take 8 bits each: {target.title} packs them only if a layer has one scale"
        remedies = context.layer_remedy("Give each layer one scale", nodes, per_channel=False)
        context.warn(Code.UNPACKED, text, *nodes, remedies=remedies)


def _lower_weights(editor: Editor, node: Node, index: int, weights: Tensor, context: Context[LowerSettings]) -> None:
    assert weights.constraints is not None
    grid = weights.constraints.grid
    if grid is None:
        if weights.constraints.float16:
            behind_dequantize(editor, node, index, weights.holding(weights.array.astype(np.float16)))
            context.changed("Store the weights as float16", node)
        return
    stored = integer_weights(node, weights)
    parameters = stored.quantization
    assert parameters is not None
    target, layout = context.settings.target, operator_of(node).weights
    if grid.largest_code <= _LARGEST_INT4:
        sound = node.compute is Compute.FLOAT or (layout and node.compute in layout.int4)
        if sound and target.packs_int4(node.op, node.compute, per_channel=parameters.per_axis):
            stored = replace(stored, dtype=DType.INT4)
        else:
            context.declined(f"Stored as int8: {target.name} has no sound INT4 kernel for this {node.op}", node)
    context.changed(f"Store the weights as {stored.dtype}", node)
    if node.compute is Compute.FLOAT:
        behind_dequantize(editor, node, index, stored)
        return
    node = editor.set_input(node, index, stored)
    if node.compute is not Compute.DYNAMIC:
        _lower_bias(editor, node, parameters)
    elif node.op in (Op.FULLY_CONNECTED, Op.BATCH_MATMUL):
        node = editor.update_node(node.with_options(asymmetric_quantize_inputs=True))
        if grid.block_size:
            # Without XNNPACK, LiteRT 2.3 leaves a fused activation out.
            unfuse_activation(editor, node)


def _lower_bias(editor: Editor, node: Node, weights: QuantizationParameters) -> None:
    layout, source = operator_of(node).weights, editor.tensors[data_input(node)].quantization
    if layout is None or layout.bias is None or source is None or not node.input(layout.bias):
        return
    bias = integer_bias(node.input(layout.bias), bias_values(editor, node), node.compute, source, weights)
    if bias is None:
        dtype = "int32" if node.compute is Compute.INT8 else "int64"
        raise ConversionError(f"the bias of '{node.name}' does not fit {dtype}; keep the layer in float")
    editor.set_input(node, layout.bias, bias)


def _lower_operands(editor: Editor, node: Node) -> None:
    dtype = DType.signed(node.compute.bits)
    for index in data_indices(node):
        tensor = editor.tensors[node.inputs[index]]
        if not (tensor.data and tensor.is_float):
            continue
        values = np.nan_to_num(tensor.array) if operator_of(node).tied else _reaching(editor, node, index)
        parameters = editor.tensors[node.output].quantization if operator_of(node).tied else None
        parameters = parameters or _parameters_for(values, dtype.bits)
        stored = tensor.holding(quantize(values, parameters, dtype.numpy))
        node = editor.set_input(node, index, replace(stored, quantization=parameters, constraints=None))
    if node.op in (Op.ADD, Op.SUB) and node.compute is Compute.INT16:
        editor.update_node(node.with_options(pot_scale_int16=False))


def _reaching(editor: Editor, node: Node, index: int) -> Array:
    """A constant operand, cut to where the result saturates: a mask's −1e9 would leave no step for the rest."""
    values = np.nan_to_num(editor.tensors[node.inputs[index]].array)
    if node.op not in (Op.ADD, Op.SUB):
        return values
    others = (editor.tensors[name] for name in (node.inputs[1 - index], node.output))
    reach = sum(tensor.quantization.scale * 2**tensor.dtype.bits for tensor in others if tensor.quantization)
    return np.asarray(np.clip(values, -reach, reach), np.float32)


def _parameters_for(values: Array, bits: int) -> QuantizationParameters:
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    parameters = FakeQuantize.covering(low, high, bits, symmetric=bits > 8).parameters()
    assert parameters is not None
    return parameters


def _narrow_table(editor: Editor, node: Node, mode: Mode, context: Context[LowerSettings]) -> None:
    """For a table that did not become a lookup."""
    table = editor.tensors[node.inputs[0]]
    if not (table.data and table.is_float and table.size >= LARGE_TABLE):
        return
    if not np.all(np.abs(table.array) < _LARGEST_IN_TABLE):
        context.declined("The table stays in float32: its values are too large to be stored narrower", node)
        return
    if mode == "float16":
        stored = table.holding(table.array.astype(np.float16))
    else:
        parameters = _parameters_for(table.array, 8)
        stored = replace(table.holding(quantize(table.array, parameters)), quantization=parameters)
    gather_before_widening(editor, node, stored)
    context.changed(f"Store the table as {stored.dtype}", node)
