"""The fused LSTM's weights and state, in the types that its kernels read."""

import math
from dataclasses import replace

import numpy as np

from qtquant.errors import ConversionError
from qtquant.graph import Compute, DType, Editor, Node, Tensor, lstm
from qtquant.numerics.affine import QuantizationParameters, quantize
from qtquant.numerics.fake_quantize import SMALLEST_SCALE
from qtquant.passes.lower.widening import behind_dequantize
from qtquant.recipe.quantize import Mode

# The cell state's range is a power of two. The kernels' tanh takes no wider one than the last.
_NARROWEST_CELL_BITS, _WIDEST_CELL_BITS = 1, 6
_CELL_HEADROOM = 2.0
# Without samples.
_USUAL_CELL_PEAK = 8.0


def lower_lstm(editor: Editor, node: Node, mode: Mode) -> None:
    if node.compute is Compute.INT8:
        _in_integers(editor, node)
        return
    for index in (*lstm.KERNELS, *lstm.RECURRENT_KERNELS):
        weights = editor.tensors[node.inputs[index]]
        stored = weights.holding(weights.array.astype(np.float16)) if mode == "float16" else _as_int8(weights)
        if node.compute is Compute.DYNAMIC:
            editor.set_input(node, index, stored)
        else:
            behind_dequantize(editor, node, index, stored)
    if node.compute is Compute.DYNAMIC:
        editor.update_node(editor.nodes[node.name].with_options(asymmetric_quantize_inputs=True))


def _as_int8(weights: Tensor, least_scale: float = SMALLEST_SCALE) -> Tensor:
    """The kernels take one scale for each gate."""
    parameters = QuantizationParameters(max(float(np.abs(weights.array).max()) / 127, least_scale))
    return replace(weights.holding(quantize(weights.array, parameters)), quantization=parameters)


def _in_integers(editor: Editor, node: Node) -> None:
    source, result = editor.tensors[node.inputs[0]].quantization, editor.tensors[node.output].quantization
    if source is None or result is None:
        raise ConversionError(f"'{node.name}' computes in int8, and its input or output has no range")
    for kernel_index, bias_index in zip(lstm.KERNELS, lstm.BIASES, strict=True):
        bias = editor.tensors[node.inputs[bias_index]]
        fitting_scale = float(np.abs(bias.array).max()) / 2**30 / source.scale
        kernel = _as_int8(editor.tensors[node.inputs[kernel_index]], max(fitting_scale, SMALLEST_SCALE))
        assert kernel.quantization is not None
        parameters = QuantizationParameters(kernel.quantization.scale * source.scale)
        codes = np.rint(bias.array / parameters.scale).astype(np.int32)
        editor.set_input(node, kernel_index, kernel)
        editor.set_input(node, bias_index, replace(bias.holding(codes), quantization=parameters))
    for index in lstm.RECURRENT_KERNELS:
        editor.set_input(node, index, _as_int8(editor.tensors[node.inputs[index]]))

    hidden, cell = (editor.tensors[node.inputs[index]] for index in (lstm.HIDDEN_STATE, lstm.CELL_STATE))
    editor.update_tensor(replace(hidden, dtype=DType.INT8, quantization=result))
    editor.update_tensor(replace(cell, dtype=DType.INT16, quantization=_cell_parameters(node)))
    # The kernels read the hidden state's scale from the fifth of these, and the others only with layer norm.
    empty = Tensor.constant(f"{node.name}/intermediate", np.zeros(0, np.float32))
    last = replace(empty.holding(np.zeros(0, np.int8)), quantization=result)
    intermediates = tuple(editor.add_tensor(tensor) for tensor in (empty, empty, empty, empty, last))
    editor.update_node(replace(editor.nodes[node.name], intermediates=intermediates))


def _cell_parameters(node: Node) -> QuantizationParameters:
    peak = max(node.options.get(lstm.CELL_PEAK, _USUAL_CELL_PEAK), 1e-3)
    bits = min(max(math.ceil(math.log2(peak * _CELL_HEADROOM)), _NARROWEST_CELL_BITS), _WIDEST_CELL_BITS)
    return QuantizationParameters(2.0 ** (bits - 15))
