"""Quantizers whose weights need no multiplier: powers of two, and two or three levels."""

import math
from abc import abstractmethod
from typing import Any

from qtquant.numerics.quantizers.base import (
    EPSILON,
    FITTING_ROUNDS,
    Alpha,
    Quantizer,
    channel_axes,
    checked_alpha,
    checked_bits,
    fitted_scale,
    nearest_power_of_two,
    nonzero_sign,
)

_MOST_UNROLLS = 1000


class PowerOfTwo(Quantizer):
    """A sign and an exponent. Zero becomes the smallest positive level."""

    def __init__(self, bits: int = 8, max_value: float | None = None, **noise: Any) -> None:
        super().__init__(**noise)
        if max_value is not None and not 0 < max_value < math.inf:
            raise ValueError(f"max_value must be positive and finite, not {max_value}")
        self.bits = checked_bits(bits, least=2)
        self.max_value = max_value
        # One bit is the value's sign. Another is the exponent's, unless no exponent can be positive.
        sign_bits = 1 if max_value and max_value <= 1 else 2
        # float32 has no exponents beyond 7 bits and a sign.
        reach = 2 ** min(bits - sign_bits, 7)
        self._lowest_exponent = -reach
        self._highest_exponent = reach - 1
        if max_value:
            self._highest_exponent = max(min(reach - 1, round(math.log2(max_value))), -reach)

    def codes(self) -> list[int]:
        positive = [2**exponent for exponent in range(self._highest_exponent - self._lowest_exponent + 1)]
        return [-code for code in reversed(positive)] + positive

    def scale(self, xp: Any, values: Any) -> Any:
        return 2.0**self._lowest_exponent

    def quantized(self, xp: Any, values: Any) -> Any:
        magnitudes = xp.abs(values)
        exponents = xp.round(xp.log2(xp.maximum(magnitudes, EPSILON)))
        exponents = xp.clip(exponents, float(self._lowest_exponent), float(self._highest_exponent))
        # An array and not a number, so that `where` keeps the exponents' type.
        lowest = xp.zeros_like(exponents) + self._lowest_exponent
        return nonzero_sign(xp, values) * 2.0 ** xp.where(magnitudes < EPSILON, lowest, exponents)


class _FewLevels(Quantizer):
    def __init__(self, alpha: Alpha, **noise: Any) -> None:
        super().__init__(**noise)
        self.alpha = checked_alpha(alpha)

    def surrogate(self, xp: Any, values: Any) -> Any:
        return xp.tanh(values) if self.alpha is None else values

    def scale(self, xp: Any, values: Any) -> Any:
        if isinstance(self.alpha, str):
            return fitted_scale(xp, values, self._levels(xp, values), self.alpha)
        return self.alpha or 1.0

    def quantized(self, xp: Any, values: Any) -> Any:
        return self._levels(xp, values) * self.scale(xp, values)

    @abstractmethod
    def _levels(self, xp: Any, values: Any) -> Any:
        """The result before scaling."""


class Binary(_FewLevels):
    def __init__(self, use_01: bool = False, alpha: Alpha = None, **noise: Any) -> None:
        super().__init__(alpha, **noise)
        self.use_01 = bool(use_01)

    def codes(self) -> list[int]:
        return [0, 1] if self.use_01 else [-1, 1]

    def _levels(self, xp: Any, values: Any) -> Any:
        signs = nonzero_sign(xp, values)
        return (signs + 1) / 2 if self.use_01 else signs


class Ternary(_FewLevels):
    """`number_of_unrolls` is QKeras's name for the rounds in which a fitted scale and its threshold are refined."""

    def __init__(
        self,
        alpha: Alpha = None,
        threshold: float | None = None,
        *,
        number_of_unrolls: int = FITTING_ROUNDS,
        **noise: Any,
    ) -> None:
        super().__init__(alpha, **noise)
        if isinstance(alpha, str) and number_of_unrolls not in range(1, _MOST_UNROLLS + 1):
            raise ValueError(f"number_of_unrolls must be from 1 to {_MOST_UNROLLS}, not {number_of_unrolls!r}")
        self.number_of_unrolls = int(number_of_unrolls)
        if threshold is not None and isinstance(alpha, str):
            raise ValueError(f"alpha='{alpha}' finds its own threshold")
        self.threshold = 0.33 if threshold is None else float(threshold)

    def codes(self) -> list[int]:
        return [-1, 0, 1]

    def _levels(self, xp: Any, values: Any) -> Any:
        if not isinstance(self.alpha, str):
            return _sign_beyond(xp, values, self.threshold)
        scale = 2 / 3 * xp.max(xp.abs(values), axis=channel_axes(values), keepdims=True)
        if self.alpha == "auto_po2":
            scale = nearest_power_of_two(xp, scale)
        for _ in range(self.number_of_unrolls):
            levels = _sign_beyond(xp, values, scale / 2)
            scale = fitted_scale(xp, values, levels, self.alpha)
        return levels


def _sign_beyond(xp: Any, values: Any, threshold: Any) -> Any:
    """The sign of each value whose magnitude reaches the threshold, and zero for the others."""
    return xp.where(xp.abs(values) >= threshold, xp.sign(values), xp.zeros_like(values))
