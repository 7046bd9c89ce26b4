"""Weights with a scale for each block. A file keeps the scales in a tensor of their own, which no operator reads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from qtquant.formats.tflite.int4 import unpack_int4
from qtquant.graph import Constant, DType, Tensor
from qtquant.numerics.affine import QuantizationParameters
from qtquant.numerics.block_scales import SMALLEST_BLOCK_SCALE

_NO_TENSOR = -1


def scales_tensor(weights: Tensor) -> Tensor:
    assert weights.quantization is not None
    scales = weights.quantization.scales.astype(np.float16).reshape(*weights.shape[:-1], -1)
    return Tensor.constant(f"{weights.file_name}/scales", scales)


def blocks_table(block_size: int, scales_index: int) -> Any:
    return schema.QuantizationParametersT(
        # Empty and not absent, for readers that count the scales of every integer tensor.
        scale=np.zeros(0, np.float32),
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales_index, _NO_TENSOR, block_size),
    )


def with_blocks_read(tensors: Sequence[Tensor], used: set[int]) -> list[Tensor]:
    """A graph's tensors with the scales moved into their weights. `used` are those that operators or callers touch.

    Any other form of quantization refers to tensors by position too, so beside one, all stay as they are.
    """
    details = {
        tensor.name: tensor.foreign["quantization"].details for tensor in tensors if "quantization" in tensor.foreign
    }
    if not all(_is_plain(tensor, details[tensor.name], tensors) for tensor in tensors if tensor.name in details):
        return list(tensors)
    absorbed = {blocks.scales for blocks in details.values()} - used
    return [
        _read(tensor, details[tensor.name], tensors) if tensor.name in details else tensor
        for index, tensor in enumerate(tensors)
        if index not in absorbed
    ]


def _is_plain(weights: Tensor, details: Any, tensors: Sequence[Tensor]) -> bool:
    """Whether they are 4-bit codes with float16 scales, and nothing more."""
    if not isinstance(details, schema.BlockwiseQuantizationT) or details.zeroPoints != _NO_TENSOR:
        return False
    scales = tensors[details.scales]
    has_scales = scales.dtype is DType.FLOAT16 and scales.data is not None and bool((scales.array >= 0).all())
    has_codes = weights.dtype is DType.INT4 and len(weights.foreign) == 1 and 2 * weights.nbytes >= weights.size
    return has_scales and has_codes and weights.is_constant and scales.size * details.blockSize == weights.size


def _read(weights: Tensor, details: Any, tensors: Sequence[Tensor]) -> Tensor:
    assert weights.opaque is not None
    scales = tensors[details.scales].array.reshape(-1, 1)
    codes = unpack_int4(weights.opaque.array, weights.size).reshape(len(scales), -1)
    # Other tools give a block of zeros a scale of zero.
    codes *= scales > 0
    parameters = QuantizationParameters(np.maximum(scales, SMALLEST_BLOCK_SCALE), block_size=details.blockSize)
    data = Constant(codes.reshape(weights.shape))
    return replace(weights, quantization=parameters, data=data, opaque=None, foreign={})
