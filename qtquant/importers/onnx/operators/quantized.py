"""Files that are already quantized. They become float graphs that round where the file does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qtquant.graph import DType, Op
from qtquant.importers.building.errors import Misfit, Unsupported
from qtquant.importers.building.value import Operand, Value
from qtquant.importers.onnx.call import Call, Translator, definition_of
from qtquant.importers.onnx.coded import Coded
from qtquant.importers.onnx.operators import activations, arithmetic, movement, products, reductions, windows
from qtquant.importers.onnx.tensors import dtype_of
from qtquant.numerics.arrays import Array

# What onnxruntime's own integer operators take their defaults from.
_PLAIN_OPSET = 13


def _along(call: Call, terms: Array, like: Operand, axis: int) -> Array:
    """Scales or zero points, shaped to meet their tensor."""
    if block := call.get("block_size"):
        return np.repeat(terms, block, axis).take(np.arange(int(like.shape[axis])), axis)
    return terms.reshape(()) if terms.size == 1 else terms.reshape(-1, *[1] * (like.ndim - axis % like.ndim - 1))


def _real(call: Call, first: int, axis: int = 1) -> Operand:
    """What the codes at that input stand for. Their scale and zero point follow them."""
    entry, scale = call.entries[first], call.constant(first + 1)
    zero = np.zeros(scale.shape, int) if call.optional(first + 2) is None else call.constant(first + 2)
    if isinstance(entry, Coded) and scale.size == 1 and (entry.scale, entry.zero_point) == (scale.item(), zero.item()):
        return entry.real
    codes = call.operand(first)
    scales, zeros = _along(call, scale, codes, axis), _along(call, zero, codes, axis)
    if isinstance(codes, Value):
        return (codes.cast(DType.FLOAT32) - zeros) * scales
    # A bias is not rounded by a scale of its own.
    if codes.ndim > 1:
        call.learned_scales.add(call.input_names[first], scale, codes.size)
    return np.asarray((codes.astype(np.float32) - zeros.astype(np.float32)) * scales, np.float32)


def _rounded(call: Call, real: Operand, first: int) -> Coded | Operand:
    """On the grid whose scale and zero point are the inputs from `first`."""
    scale = call.constant(first)
    if call.optional(first + 1) is None:
        zero = np.zeros(scale.shape, dtype_of(call["output_dtype"]).numpy if call.get("output_dtype") else np.uint8)
    else:
        zero = call.constant(first + 1)
    if zero.dtype.kind not in "iu" or zero.itemsize > 2:
        raise Unsupported(f"rounds to {zero.dtype}")
    if not np.all(scale > 0):
        raise Misfit("has a scale that is not positive")
    if isinstance(real, Value) and scale.size == 1:
        return Coded.rounding(real, float(scale.item()), int(zero.item()), zero.dtype)
    axis, codes = call.get("axis", 1), np.iinfo(zero.dtype)
    steps, zeros = real / _along(call, scale, real, axis), _along(call, zero, real, axis)
    if isinstance(steps, Value):
        return arithmetic.clipped(steps.apply(Op.ROUND) + zeros, codes.min, codes.max).cast(DType.INT32)
    return np.asarray(np.clip(np.rint(steps) + zeros, codes.min, codes.max), zero.dtype)


def _plain(call: Call, op_type: str, operands: Sequence[Operand | None]) -> Call:
    """The float operator that an integer one stands for."""
    if call.get("channels_last"):
        raise Unsupported("has been laid out for onnxruntime; convert the file from before its optimizer")
    definition = definition_of(op_type, call.get("opset", _PLAIN_OPSET))
    return replace(call, op_type=op_type, definition=definition, entries=operands)


def _bias(call: Call, index: int) -> Array | None:
    """Its scale is the input's times the weights'."""
    return None if call.optional(index) is None else call.constant(index) * call.constant(1) * call.constant(4).ravel()


def _convolution(call: Call) -> Coded | Operand:
    plain = _plain(call, "Conv", [_real(call, 0), _real(call, 3, axis=0), _bias(call, 8)])
    return _rounded(call, windows.convolution(plain), 6)


def _matrix_product(call: Call) -> Coded | Operand:
    plain = _plain(call, "MatMul", [_real(call, 0, axis=-2), _real(call, 3, axis=-1)])
    return _rounded(call, products.matrix_product(plain), 6)


def _general_product(call: Call) -> Coded | Operand:
    bias = _bias(call, 6)
    operands = _real(call, 0), _real(call, 3, axis=0 if call.get("transB") else 1)
    result = products.general_product(
        _plain(call, "Gemm", [*operands, None if bias is None else bias * call.get("alpha", 1)])
    )
    return result if call.optional(7) is None else _rounded(call, result, 7)


def _like(op_type: str, translate: Translator, inputs: int = 1) -> Translator:
    """Translates an integer operator that lists each input's codes, scale and zero point, and then the output's."""

    def translate_codes(call: Call) -> Coded | Operand:
        result = translate(_plain(call, op_type, [_real(call, 3 * index) for index in range(inputs)]))
        assert isinstance(result, Value)
        return _rounded(call, result, 3 * inputs)

    return translate_codes


def _concatenation(call: Call) -> Coded | Operand:
    operands = [_real(call, first) for first in range(2, len(call.entries), 3)]
    return _rounded(call, movement.joined(operands, call.axis(operands[0].ndim)), 0)


TRANSLATORS: dict[str, Translator] = {
    "DequantizeLinear": lambda call: _real(call, 0, call.get("axis", 1)),
    "QLinearConv": _convolution,
    "QLinearMatMul": _matrix_product,
    "QuantizeLinear": lambda call: _rounded(call, call.operand(), 1),
}
# What onnxruntime's quantizer writes, in its own domain.
MICROSOFT_TRANSLATORS: dict[str, Translator] = {
    "DequantizeLinear": TRANSLATORS["DequantizeLinear"],
    "QGemm": _general_product,
    "QLinearAdd": _like("Add", arithmetic.TRANSLATORS["Add"], inputs=2),
    "QLinearAveragePool": _like("AveragePool", windows.average_pool),
    "QLinearConcat": _concatenation,
    "QLinearGlobalAveragePool": _like("GlobalAveragePool", reductions.TRANSLATORS["GlobalAveragePool"]),
    "QLinearLeakyRelu": _like("LeakyRelu", activations.TRANSLATORS["LeakyRelu"]),
    "QLinearMul": _like("Mul", arithmetic.TRANSLATORS["Mul"], inputs=2),
    "QLinearSigmoid": _like("Sigmoid", activations.TRANSLATORS["Sigmoid"]),
    "QLinearSoftmax": _like("Softmax", activations.TRANSLATORS["Softmax"]),
    "QuantizeLinear": TRANSLATORS["QuantizeLinear"],
}
