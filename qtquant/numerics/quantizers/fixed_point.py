"""Quantizers with evenly spaced levels. On a fixed scale, ties go to the even level."""

import math
from typing import Any

from qtquant.numerics.quantizers.base import (
    EPSILON,
    FITTING_ROUNDS,
    Alpha,
    Quantizer,
    channel_axes,
    checked_alpha,
    checked_bits,
    checked_integer_bits,
    fitted_scale,
    nearest_power_of_two,
    nonzero_sign,
)


class QuantizedBits(Quantizer):
    """`bits` in all, of which `integer` stand before the binary point."""

    def __init__(
        self,
        bits: int = 8,
        integer: int = 0,
        symmetric: bool = False,
        keep_negative: bool = True,
        alpha: Alpha = None,
        **noise: Any,
    ) -> None:
        super().__init__(**noise)
        self.alpha = checked_alpha(alpha)
        self._fits_scale = isinstance(alpha, str)
        self.bits = checked_bits(bits, least=2 if self._fits_scale else 1)
        self.integer = checked_integer_bits(integer)
        self.symmetric = bool(symmetric)
        self.keep_negative = bool(keep_negative)
        is_signed = self.keep_negative or self._fits_scale
        self._magnitude_bits = bits - 1 if is_signed else bits

    def codes(self) -> list[int]:
        if not self._magnitude_bits:
            return [-1, 1]
        lowest, highest = self._code_limits()
        return list(range(lowest, highest + 1))

    def scale(self, xp: Any, values: Any) -> Any:
        if isinstance(self.alpha, str):
            _, scale = self._fit(xp, values)
            return scale
        step = 2.0 ** (self.integer - self._magnitude_bits) if self._magnitude_bits else 1
        return (self.alpha or 1.0) * step

    def quantized(self, xp: Any, values: Any) -> Any:
        if self._fits_scale:
            codes, scale = self._fit(xp, values)
            return codes * scale
        if not self._magnitude_bits:
            return nonzero_sign(xp, values) * self.scale(xp, values)
        lowest, highest = self._code_limits()
        # A numeric alpha multiplies the result, and does not divide the input.
        steps = xp.round(values * 2.0 ** (self._magnitude_bits - self.integer))
        return xp.clip(steps, float(lowest), float(highest)) * self.scale(xp, values)

    def _code_limits(self) -> tuple[int, int]:
        highest = 2**self._magnitude_bits - 1
        # A fitted scale always has symmetric codes, whatever the other settings say.
        if self._fits_scale:
            return -highest, highest
        if not self.keep_negative:
            return 0, highest
        lowest = -highest if self.symmetric else -highest - 1
        return lowest, highest

    def _fit(self, xp: Any, values: Any) -> tuple[Any, Any]:
        """The codes, and each channel's scale."""
        highest = 2.0**self._magnitude_bits - 1

        def nearest_codes(scale: Any) -> Any:
            return xp.sign(values) * xp.minimum(xp.floor(xp.abs(values) / scale + 0.5), highest)

        scale = xp.max(xp.abs(values), axis=channel_axes(values), keepdims=True) / highest
        if self.alpha == "auto":
            # A channel of zeros would be divided by zero.
            scale = xp.maximum(scale, EPSILON**4)
            return nearest_codes(scale), scale
        scale = nearest_power_of_two(xp, scale)
        for _ in range(FITTING_ROUNDS):
            codes = nearest_codes(scale)
            scale = fitted_scale(xp, values, codes, self.alpha)
        return codes, scale


class QuantizedRelu(Quantizer):
    """A `negative_slope`, which must be a power of two, costs one of the bits."""

    def __init__(
        self, bits: int = 8, integer: int = 0, use_sigmoid: bool = False, negative_slope: float = 0.0, **noise: Any
    ) -> None:
        super().__init__(**noise)
        if use_sigmoid:
            raise ValueError("quantized_relu with use_sigmoid is not supported")
        if negative_slope and not (negative_slope <= 1 and math.frexp(negative_slope)[0] == 0.5):
            raise ValueError(f"negative_slope must be a power of two up to 1, not {negative_slope}")
        self.bits = checked_bits(bits)
        self.integer = checked_integer_bits(integer)
        self.negative_slope = float(negative_slope)
        magnitude_bits = bits - 1 if negative_slope else bits
        # How many codes are not negative.
        self._count = 2**magnitude_bits
        self._step = 2.0**self.integer / self._count

    def codes(self) -> list[int]:
        return list(range(-int(self.negative_slope * self._count), self._count))

    def scale(self, xp: Any, values: Any) -> Any:
        return self._step

    def unquantized(self, xp: Any, values: Any) -> Any:
        leaky = xp.where(values > 0, values, self.negative_slope * values)
        return xp.minimum(leaky, (self._count - 1) * self._step)

    def quantized(self, xp: Any, values: Any) -> Any:
        steps = xp.round(self.unquantized(xp, values) / self._step)
        return xp.maximum(steps, -self.negative_slope * self._count) * self._step


class QuantizedTanh(Quantizer):
    """By default it clips to ±1 in place of taking the real tanh."""

    def __init__(
        self,
        bits: int = 8,
        use_stochastic_rounding: bool = False,
        symmetric: bool = False,
        use_real_tanh: bool = False,
        **noise: Any,
    ) -> None:
        super().__init__(**noise)
        # `use_stochastic_rounding` keeps QKeras's order of arguments; outside training it does nothing there either.
        self.bits = checked_bits(bits)
        self.symmetric = bool(symmetric)
        self.use_real_tanh = bool(use_real_tanh)
        self._half = 2 ** (bits - 1)
        self._lowest_code = -self._half + 1 if symmetric else -self._half

    def codes(self) -> list[int]:
        return list(range(self._lowest_code, self._half))

    def scale(self, xp: Any, values: Any) -> Any:
        return 1 / self._half

    def unquantized(self, xp: Any, values: Any) -> Any:
        return xp.tanh(values) if self.use_real_tanh else xp.clip(values, -1.0, 1.0)

    def surrogate(self, xp: Any, values: Any) -> Any:
        unquantized = self.unquantized(xp, values)
        # No gradient flows where the codes saturate.
        unsaturated = xp.round(unquantized * self._half) / self._half == self.quantized(xp, values)
        return xp.where(unsaturated, unquantized, 0 * unquantized)

    def quantized(self, xp: Any, values: Any) -> Any:
        steps = xp.round(self.unquantized(xp, values) * self._half)
        return xp.clip(steps, float(self._lowest_code), self._half - 1.0) / self._half
