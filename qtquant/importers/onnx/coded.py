"""Integer codes of a quantized file, held as the real numbers that they stand for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qtquant.graph import DType, Op
from qtquant.graph.fake_quantize import learned, rounding_of
from qtquant.importers.building.value import Value
from qtquant.numerics.affine import QuantizationParameters
from qtquant.numerics.fake_quantize import FakeQuantize


@dataclass(frozen=True)
class Coded:
    real: Value
    scale: float
    zero_point: int
    dtype: np.dtype[Any]

    @classmethod
    def rounding(cls, value: Value, scale: float, zero_point: int, dtype: np.dtype[Any]) -> Coded:
        """The value on that grid, which the conversion then keeps."""
        codes = np.iinfo(dtype)
        grid = FakeQuantize.of(QuantizationParameters(scale, zero_point), int(codes.min), int(codes.max))
        if not _lies_on(value, grid):
            value.builder.join_layer_of(value.tensor)
            value = value.apply(Op.FAKE_QUANTIZE, rounding=learned(grid))
        return cls(value, scale, zero_point, dtype)

    def moved(self, real: Value) -> Coded:
        return replace(self, real=real)

    def codes(self) -> Value:
        """For whatever reads them as plain integers."""
        return (self.real / self.scale + self.zero_point).apply(Op.ROUND).cast(DType.INT32)


def _lies_on(value: Value, grid: FakeQuantize) -> bool:
    """Quantizers repeat a grid after each operator that only moves values."""
    node = value.builder.producer(value.tensor)
    while node and node.op in (Op.RESHAPE, Op.TRANSPOSE, Op.MAX_POOL_2D):
        node = value.builder.producer(node.inputs[0])
    own = rounding_of(node).grid if node and node.op is Op.FAKE_QUANTIZE else None
    return own is not None and (own.levels, own.input_low, own.input_high) == (grid.levels, *grid.limits[:2])
