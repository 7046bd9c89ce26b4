"""Quantizers with evenly spaced levels. On a fixed scale, ties go to the even level."""

from typing import Any

from qtquant.numerics.quantizers.base import (
    EPSILON,
    Alpha,
    Quantizer,
    channel_axes,
    checked_alpha,
    checked_bits,
    fitted_scale,
    power_of_two,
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
        self.alpha, self._fits = checked_alpha(alpha), isinstance(alpha, str)
        self.bits, self.integer = checked_bits(bits, 1 + self._fits), int(integer)
        self.symmetric, self.keep_negative = bool(symmetric), bool(keep_negative)
        self._magnitude_bits = bits - (self.keep_negative or self._fits)

    def codes(self) -> list[int]:
        top = 2**self._magnitude_bits - 1
        if not top:
            return [-1, 1]
        return list(range(-top if self._fits else (-top - 1 + self.symmetric) * self.keep_negative, top + 1))

    def scale(self, xp: Any, values: Any) -> Any:
        if not isinstance(self.alpha, str):
            return (self.alpha or 1.0) * (2.0 ** (self.integer - self._magnitude_bits) if self._magnitude_bits else 1)
        return self._fit(xp, values)[1]

    def quantized(self, xp: Any, values: Any) -> Any:
        if self._fits:
            codes, scale = self._fit(xp, values)
            return codes * scale
        if not self._magnitude_bits:
            return (xp.sign(values) + 1 - xp.abs(xp.sign(values))) * self.scale(xp, values)
        low, *_, high = self.codes()
        # A numeric alpha multiplies the result, and does not divide the input.
        steps = xp.round(values * 2.0 ** (self._magnitude_bits - self.integer))
        return xp.clip(steps, float(low), float(high)) * self.scale(xp, values)

    def _fit(self, xp: Any, values: Any) -> tuple[Any, Any]:
        top = 2.0**self._magnitude_bits - 1
        scale = xp.max(xp.abs(values), axis=channel_axes(values), keepdims=True) / top
        scale = power_of_two(xp, scale) if self.alpha == "auto_po2" else xp.maximum(scale, EPSILON**4)
        for _ in range(5 if self.alpha == "auto_po2" else 1):
            codes = xp.sign(values) * xp.minimum(xp.floor(xp.abs(values) / scale + 0.5), top)
            if self.alpha == "auto_po2":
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
        if negative_slope and float(negative_slope).as_integer_ratio()[0] != 1:
            raise ValueError(f"negative_slope must be a power of two up to 1, not {negative_slope}")
        self.bits, self.integer, self.negative_slope = checked_bits(bits), int(integer), float(negative_slope)
        self._count = 2 ** (bits - bool(negative_slope))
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
        self.bits, self.symmetric, self.use_real_tanh = checked_bits(bits), bool(symmetric), bool(use_real_tanh)
        self._half = 2 ** (bits - 1)

    def codes(self) -> list[int]:
        return list(range(-self._half + self.symmetric, self._half))

    def scale(self, xp: Any, values: Any) -> Any:
        return 1 / self._half

    def unquantized(self, xp: Any, values: Any) -> Any:
        return xp.tanh(values) if self.use_real_tanh else xp.clip(values, -1.0, 1.0)

    def surrogate(self, xp: Any, values: Any) -> Any:
        inner = self.unquantized(xp, values)
        return xp.where(xp.round(inner * self._half) / self._half == self.quantized(xp, values), inner, 0 * inner)

    def quantized(self, xp: Any, values: Any) -> Any:
        steps = xp.round(self.unquantized(xp, values) * self._half)
        return xp.clip(steps, float(-self._half + self.symmetric), self._half - 1.0) / self._half
