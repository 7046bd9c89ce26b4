"""Integer codes of a quantized file, held as the real numbers that they stand for."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qtquant.graph import DType, Op
from qtquant.graph.fake_quantize import learned, rounding_of
from qtquant.importers.building.errors import Unsupported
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
        if dtype.itemsize > 1 and (zero_point or dtype.kind == "u"):
            raise Unsupported(
                "rounds to 16 bits with a zero point, which TFLite's kernels do not take; "
                "convert the float source with the preset 'int16x8'"
            )
        return cls(value, scale, zero_point, dtype)._within(value, -math.inf, math.inf)

    def clipped(self, low: float, high: float) -> Coded:
        """The codes from `low` to `high` only. PyTorch exports a grid of fewer levels as a Clip of the codes."""
        real = self.real
        node = real.builder.producer(real.tensor)
        if node and node.op is Op.FAKE_QUANTIZE and _lies_on(real, self._grid(-math.inf, math.inf)):
            real = replace(real, tensor=node.inputs[0])
        return self._within(real, low, high)

    def _grid(self, low: float, high: float) -> FakeQuantize:
        codes, parameters = np.iinfo(self.dtype), QuantizationParameters(self.scale, self.zero_point)
        return FakeQuantize.of(parameters, int(max(low, codes.min)), int(min(high, codes.max)))

    def _within(self, value: Value, low: float, high: float) -> Coded:
        if not _lies_on(value, grid := self._grid(low, high)):
            value.builder.join_layer_of(value.tensor)
            value = value.apply(Op.FAKE_QUANTIZE, rounding=learned(grid))
        return self.moved(value)

    def moved(self, real: Value) -> Coded:
        return replace(self, real=real)

    def codes(self) -> Value:
        """The codes as int32 values, for an operator that reads them as plain integers."""
        return (self.real / self.scale + self.zero_point).apply(Op.ROUND).cast(DType.INT32)


def _lies_on(value: Value, grid: FakeQuantize) -> bool:
    """Whether it is on that grid already. Quantizers repeat a grid after each operator that only moves values."""
    node = value.builder.producer(value.tensor)
    while node and node.op in (Op.RESHAPE, Op.TRANSPOSE, Op.MAX_POOL_2D):
        node = value.builder.producer(node.inputs[0])
    own = rounding_of(node).grid if node and node.op is Op.FAKE_QUANTIZE else None
    return own is not None and (own.levels, own.input_low, own.input_high) == (grid.levels, *grid.limits[:2])
