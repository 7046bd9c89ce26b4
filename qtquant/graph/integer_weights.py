"""A layer's weights and bias as the integers that its kernel reads."""

from dataclasses import replace

import numpy as np

from qtquant.graph.identifiers import Compute
from qtquant.graph.layers import channel_axis
from qtquant.graph.node import Node
from qtquant.graph.tensor import Tensor
from qtquant.numerics.affine import QuantizationParameters
from qtquant.numerics.arrays import Array


def integer_weights(node: Node, weights: Tensor) -> Tensor:
    """Of float weights that lie on their grid."""
    assert weights.constraints is not None
    assert weights.constraints.grid is not None
    parameters = weights.constraints.grid.parameters(channel_axis(node, len(weights.shape)))
    scales, _ = parameters.broadcast(weights.shape)
    codes = np.rint(weights.array / scales).astype(np.int8)
    return replace(weights.holding(codes), quantization=parameters)


def integer_bias(
    name: str, values: Array, compute: Compute, source: QuantizationParameters, weights: QuantizationParameters
) -> Tensor | None:
    """None if it does not fit its type."""
    # With 16-bit activations only an int64 bias is right on every kernel set.
    dtype = np.int32 if compute is Compute.INT8 else np.int64
    parameters = QuantizationParameters(weights.scales.astype(np.float64) * source.scale)
    codes = np.rint(values.astype(np.float64) / parameters.scales)
    if not np.abs(codes).max() <= np.iinfo(dtype).max:
        return None
    return replace(Tensor.constant(name, codes.astype(dtype)), quantization=parameters)
