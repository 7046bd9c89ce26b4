"""Quantizers whose weights need no multiplier: powers of two, and two or three levels."""

import math
from abc import abstractmethod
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


def _sign(xp: Any, values: Any) -> Any:
    """Zero counts as positive."""
    return xp.sign(values) + 1 - xp.abs(xp.sign(values))


class PowerOfTwo(Quantizer):
    """A sign and an exponent. Zero becomes the smallest positive level."""

    def __init__(self, bits: int = 8, max_value: float | None = None, **noise: Any) -> None:
        super().__init__(**noise)
        if max_value is not None and not max_value > 0:
            raise ValueError(f"max_value must be positive, not {max_value}")
        self.bits, self.max_value = checked_bits(bits, 2), max_value
        reach = 2 ** min(bits - (1 if max_value and max_value <= 1 else 2), 7)
        self._lowest = -reach
        self._highest = max(min(reach - 1, round(math.log2(max_value))), -reach) if max_value else reach - 1

    def codes(self) -> list[int]:
        return sorted(sign * 2**exponent for exponent in range(self._highest - self._lowest + 1) for sign in (-1, 1))

    def scale(self, xp: Any, values: Any) -> Any:
        return 2.0**self._lowest

    def quantized(self, xp: Any, values: Any) -> Any:
        exponents = xp.clip(
            xp.round(xp.log2(xp.maximum(xp.abs(values), EPSILON))), float(self._lowest), float(self._highest)
        )
        return _sign(xp, values) * 2.0 ** xp.where(xp.abs(values) < EPSILON, exponents * 0 + self._lowest, exponents)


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
        return [0 if self.use_01 else -1, 1]

    def _levels(self, xp: Any, values: Any) -> Any:
        return (_sign(xp, values) + 1) / 2 if self.use_01 else _sign(xp, values)


class Ternary(_FewLevels):
    def __init__(self, alpha: Alpha = None, threshold: float | None = None, **noise: Any) -> None:
        super().__init__(alpha, **noise)
        if threshold is not None and isinstance(alpha, str):
            raise ValueError(f"alpha='{alpha}' finds its own threshold")
        self.threshold = 0.33 if threshold is None else float(threshold)

    def codes(self) -> list[int]:
        return [-1, 0, 1]

    def _levels(self, xp: Any, values: Any) -> Any:
        if not isinstance(self.alpha, str):
            return xp.where(xp.abs(values) >= self.threshold, xp.sign(values), values * 0)
        scale = 2 / 3 * xp.max(xp.abs(values), axis=channel_axes(values), keepdims=True)
        scale = power_of_two(xp, scale) if self.alpha == "auto_po2" else scale
        for _ in range(5):
            levels = xp.where(xp.abs(values) >= scale / 2, xp.sign(values), values * 0)
            scale = fitted_scale(xp, values, levels, self.alpha)
        return levels
