"""Layers that CMSIS-NN or Micro would refuse or get wrong, in forms with the same integer arithmetic."""

from dataclasses import replace
from typing import Any

import numpy as np

from qtquant.graph import Activation, DType, Op, Tensor
from qtquant.graph.identifiers import ACTIVATION_RANGES
from qtquant.numerics.affine import QuantizationParameters
from qtquant.numerics.arrays import Array
from qtquant.passes.adapt.ranks import sliced
from qtquant.passes.adapt.writer import POINTWISE, Writer

# With this many scores about equal, their sum overflows the shift of Micro's 8-bit softmax.
WIDEST_SOFTMAX = 511
_SOFTMAX_16_BITS = QuantizationParameters(1 / 65536, -32768)


def dense_as_convolution(writer: Writer) -> str:
    """At 16 bits, only a convolution takes a scale for each channel."""
    node = writer.node
    source, weights = node.inputs[0], writer.tensor(node.inputs[1])
    units, depth = weights.shape
    rows = writer.tensor(source).size // depth
    kernel = _with_values(writer, weights, weights.array.reshape(units, 1, 1, depth))
    bias = node.input(2) or _zero_bias(writer, weights, writer.tensor(source))
    image = writer.reshape(source, (1, 1, rows, depth))
    options: dict[str, Any] = POINTWISE | {"fused_activation_function": node.activation.name}
    return writer.op(Op.CONV_2D, image, kernel, bias, shape=(1, 1, rows, units), like=node.output, **options)


def by_groups(writer: Writer) -> str:
    """A plain convolution for each group. CMSIS-NN knows groups only with 8-bit activations and weights."""
    source, weights, bias = map(writer.tensor, writer.node.inputs)
    depth, (*sides, filters) = weights.shape[-1], writer.shape(writer.node.output)
    groups = source.shape[-1] // depth
    results = []
    for group, channels in enumerate(np.split(np.arange(filters), groups)):
        part = sliced(writer, source.name, 3, range(group * depth, (group + 1) * depth))
        constants = (_of_channels(writer, tensor, channels) for tensor in (weights, bias))
        results.append(writer.again(part, *constants, shape=(*sides, len(channels))))
    return writer.join(results, 3)


def without_fused_activation(writer: Writer) -> str:
    """CMSIS-NN drops that of a transposed convolution. Where the result's range ends at its limits, none is needed."""
    node, result = writer.node, writer.tensor(writer.node.output)
    plain = writer.again(*node.inputs, shape=result.shape, fused_activation_function=Activation.NONE.name)
    grid, (low, high) = result.quantization, ACTIVATION_RANGES[node.activation]
    lowest, highest = grid.limits(result.dtype.numpy) if grid else (-np.inf, np.inf)
    for op, limit, is_beyond in ((Op.MAXIMUM, low, lowest < low), (Op.MINIMUM, high, highest > high)):
        if is_beyond:
            code = round(limit / grid.scale) + grid.zero_point if grid else limit
            bound = Tensor.constant(f"{node.name}/limit", np.array(code, result.dtype.numpy))
            plain = writer.op(op, plain, writer.editor.add_tensor(replace(bound, quantization=grid)))
    return plain


def with_16_bit_matrix(writer: Writer) -> str:
    """Both operands of a matrix product must have one type."""
    operands = [
        _with_values(writer, tensor, tensor.array.astype(np.int16), DType.INT16) if tensor.data else tensor.name
        for tensor in map(writer.tensor, writer.node.inputs)
    ]
    return writer.again(*operands, shape=writer.shape(writer.node.output))


def softmax_through_16_bits(writer: Writer) -> str:
    node, result = writer.node, writer.tensor(writer.node.output)
    wide = writer.editor.add_tensor(
        Tensor(f"{result.name}/wide", DType.INT16, result.shape, quantization=_SOFTMAX_16_BITS)
    )
    writer.add(replace(node, outputs=(wide,)))
    return writer.op(Op.QUANTIZE, wide, like=result.name)


def _with_values(writer: Writer, tensor: Tensor, values: Array, dtype: DType | None = None) -> str:
    return writer.editor.add_tensor(
        replace(tensor.holding(values), dtype=dtype or tensor.dtype, quantization=tensor.quantization)
    )


def _of_channels(writer: Writer, tensor: Tensor, channels: Array) -> str:
    grid = tensor.quantization
    if grid and grid.per_axis:
        grid = QuantizationParameters(grid.scales[channels], grid.zero_points[channels], grid.quantized_dimension)
    return _with_values(writer, replace(tensor, quantization=grid), tensor.array[channels])


def _zero_bias(writer: Writer, weights: Tensor, source: Tensor) -> str:
    assert weights.quantization is not None
    assert source.quantization is not None
    grid = QuantizationParameters(weights.quantization.scales * source.quantization.scale, 0)
    zeros = Tensor.constant(f"{writer.node.name}/bias", np.zeros(weights.shape[0], np.int64))
    return writer.editor.add_tensor(replace(zeros, quantization=grid))
