"""FakeQuantize: rounding to evenly spaced levels, described by four limits and a level count."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from qtquant.numerics.affine import QuantizationParameters
from qtquant.numerics.arrays import Array, round_away

# Below this a product of two scales leaves float32's normal range.
SMALLEST_SCALE = 1e-12


@dataclass(frozen=True, init=False, eq=False)
class FakeQuantize:
    """Maps the input range onto `levels` values across the output range. Limits broadcast against the input.

    The limits are private copies, so changing one node's never changes another's.
    """

    input_low: Array
    input_high: Array
    output_low: Array
    output_high: Array
    levels: int

    def __init__(
        self,
        input_low: ArrayLike,
        input_high: ArrayLike,
        output_low: ArrayLike,
        output_high: ArrayLike,
        levels: int,
    ) -> None:
        if levels < 2:
            raise ValueError(f"a FakeQuantize needs at least two levels, not {levels}")
        object.__setattr__(self, "input_low", _frozen_limit(input_low))
        object.__setattr__(self, "input_high", _frozen_limit(input_high))
        object.__setattr__(self, "output_low", _frozen_limit(output_low))
        object.__setattr__(self, "output_high", _frozen_limit(output_high))
        object.__setattr__(self, "levels", levels)

    @classmethod
    def of(cls, parameters: QuantizationParameters, low_code: int, high_code: int) -> FakeQuantize:
        """What quantizing to the codes `low_code`…`high_code` and back does."""
        low = (low_code - parameters.zero_point) * parameters.scale
        high = (high_code - parameters.zero_point) * parameters.scale
        return cls(low, high, low, high, high_code - low_code + 1)

    @classmethod
    def filling(cls, scale: float, zero_point: int, bits: int) -> FakeQuantize:
        """What quantizing to a signed type of that width and back does."""
        half = 2 ** (bits - 1)
        return cls.of(QuantizationParameters(scale, zero_point), -half, half - 1)

    @classmethod
    def covering(cls, low: float, high: float, bits: int, symmetric: bool = False) -> FakeQuantize:
        """The grid that fills an integer type, has zero as a level, and spans about `low`…`high`."""
        half = 2 ** (bits - 1)
        low, high = min(low, 0.0), max(high, 0.0)
        scale = max(-low / half, high / (half - 1)) if symmetric else (high - low) / (2 * half - 1)
        # An all-zero tensor is exact on any grid; a tiny step would only overflow the next layer's bias.
        scale = max(scale, SMALLEST_SCALE) if scale else 1 / half
        zero_point = 0 if symmetric else int(round_away(np.array(-low / scale))) - half
        return cls.filling(scale, zero_point, bits)

    @property
    def limits(self) -> tuple[Array, Array, Array, Array]:
        return self.input_low, self.input_high, self.output_low, self.output_high

    @property
    def bits(self) -> int:
        """The width of the narrowest activation type that holds the levels."""
        return 8 if self.levels <= 256 else 16

    @property
    def fills_type(self) -> bool:
        """Whether the type's own saturation does the clamping."""
        return bool(self.levels == 2**self.bits)

    def parameters(self) -> QuantizationParameters | None:
        """The scale and zero point of a signed tensor with exactly these levels, if there is one."""
        if any(limit.ndim for limit in self.limits) or self.levels > 2**16:
            return None
        low, high, output_low, output_high = map(float, self.limits)
        scale = (high - low) / (self.levels - 1)
        if not 0 < scale < np.inf:
            return None
        levels_below_zero = round(-low / scale)
        # The output range must be the input range, and zero must be a level.
        misfit = max(abs(output_low - low), abs(output_high - high), abs(low + levels_below_zero * scale))
        tolerance = 1e-3 * scale + 1e-6 * (high - low)
        if misfit > tolerance or not 0 <= levels_below_zero < self.levels:
            return None
        half = 2 ** (self.bits - 1)
        # A zero point of 0 is preferred where it fits: 16-bit kernels accept no other.
        if levels_below_zero <= half and self.levels - levels_below_zero <= half:
            return QuantizationParameters(scale, 0)
        # A narrow range, which is one level short of the type, leaves out the lowest code.
        lowest_code = -half + 1 if self.levels == 2 * half - 1 else -half
        return QuantizationParameters(scale, lowest_code + levels_below_zero)

    def __call__(self, values: Array) -> Array:
        """Each value's output level, as float32. Ties go to the even level, as in OpenVINO."""
        low, high, output_low, output_high = self.limits
        steps = self.levels - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            level = np.rint((values - low) / (high - low) * steps)
            above_output_low = level / steps * (output_high - output_low)
        result = np.where(values > np.maximum(low, high), output_high, above_output_low + output_low)
        return np.where(values <= np.minimum(low, high), output_low, result).astype(np.float32)


def nudged(low: float, high: float, levels: int) -> FakeQuantize:
    """TensorFlow's FAKE_QUANT: the range slides until zero is a level."""
    scale = (high - low) / (levels - 1)
    levels_below_zero = int(np.clip(round_away(np.array(-low / scale, np.float32)), 0, levels - 1))
    return FakeQuantize.of(QuantizationParameters(scale, 0), -levels_below_zero, levels - 1 - levels_below_zero)


def _frozen_limit(given: ArrayLike) -> Array:
    """A read-only float64 copy, which is a scalar if all its values are equal."""
    limit = np.array(given, np.float64)
    if limit.size and np.all(limit == limit.flat[0]):
        limit = np.array(limit.flat[0])
    limit.flags.writeable = False
    return limit
