"""TFLite's affine quantization: real = (code − zero point) × scale."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qtquant.numerics.arrays import Array, along, is_tensorflow, round_away


@dataclass(frozen=True, init=False, eq=False)
class QuantizationParameters:
    """One scale and zero point for a tensor, or one for each index along `quantized_dimension`.

    With a `block_size`, there is a scale for each run of that many values along the last axis, and no zero point.
    The arguments are the keys of an interpreter's `quantization_parameters` dictionary.
    """

    scales: Array
    zero_points: Array
    quantized_dimension: int
    block_size: int

    def __init__(
        self, scales: ArrayLike, zero_points: ArrayLike = 0, quantized_dimension: int = 0, block_size: int = 0
    ) -> None:
        scales = np.array(scales, np.float32).ravel()
        zero_points = np.array(zero_points).ravel()
        if np.any(zero_points != np.rint(zero_points)):
            raise ValueError("zero points must be whole numbers")
        if block_size and zero_points.any():
            raise ValueError("blocks have no zero points")
        if zero_points.size not in (1, scales.size):
            raise ValueError(f"{scales.size} scales need as many zero points, not {zero_points.size}")
        zero_points = np.broadcast_to(zero_points, scales.shape).astype(np.int64)
        scales.flags.writeable = False
        zero_points.flags.writeable = False
        object.__setattr__(self, "scales", scales)
        object.__setattr__(self, "zero_points", zero_points)
        object.__setattr__(self, "quantized_dimension", int(quantized_dimension))
        object.__setattr__(self, "block_size", int(block_size))

    @classmethod
    def from_details(cls, details: Mapping[str, Any]) -> QuantizationParameters:
        """From an entry of `Interpreter.get_input_details()` or its like."""
        return cls(**details.get("quantization_parameters", details))

    @property
    def per_axis(self) -> bool:
        return self.scales.size > 1

    @property
    def scale(self) -> float:
        """The scale of a tensor that has only one."""
        return float(self.scales.item())

    @property
    def zero_point(self) -> int:
        return int(self.zero_points.item())

    def limits(self, dtype: DTypeLike) -> tuple[float, float]:
        """The lowest and highest real value that codes of that type stand for, under one scale."""
        codes = np.iinfo(np.dtype(dtype).name)
        return (codes.min - self.zero_point) * self.scale, (codes.max - self.zero_point) * self.scale

    def check(self, shape: tuple[int | None, ...]) -> None:
        """Raises if they do not suit a tensor of that shape."""
        if not self.scales.size:
            raise ValueError("the tensor is not quantized: it has no scale")
        if not np.all(np.isfinite(self.scales) & (self.scales > 0)):
            raise ValueError("every scale must be positive and finite")
        axis, rank, count = self.quantized_dimension, len(shape), self.scales.size
        if self.block_size:
            sizes = [size or 0 for size in shape]
            if not sizes or sizes[-1] % self.block_size or math.prod(sizes) != count * self.block_size:
                raise ValueError(f"{count} blocks of {self.block_size} do not fit shape {tuple(shape)}")
        elif self.per_axis and not (-rank <= axis < rank and shape[axis] in (count, None)):
            raise ValueError(f"{count} scales do not fit dimension {axis} of shape {tuple(shape)}")

    def broadcast(self, shape: tuple[int | None, ...]) -> tuple[Array, Array]:
        """Scales and zero points shaped to broadcast against a tensor. Raises if they do not suit it."""
        self.check(shape)
        if self.block_size:
            return self.scales.repeat(self.block_size).reshape([size or 0 for size in shape]), np.zeros((), np.int64)
        axis, rank = self.quantized_dimension, len(shape)
        return along(self.scales, axis, rank), along(self.zero_points, axis, rank)

    @property
    def identity(self) -> tuple[bytes, bytes, int, int]:
        # Under one scale the dimension means nothing, so it must not tell equal parameters apart.
        axis = self.quantized_dimension if self.per_axis else 0
        return self.scales.tobytes(), self.zero_points.tobytes(), axis, self.block_size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QuantizationParameters) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)


def is_quantized(parameters: QuantizationParameters) -> bool:
    """Whether there is any scale. The tensor's type plays no part."""
    return parameters.scales.size > 0


def quantize(values: Any, parameters: QuantizationParameters, dtype: DTypeLike = np.int8) -> Any:
    """Codes of `dtype` for real values: divided in float32, ties away from zero, saturated.

    A TensorFlow tensor gives a TensorFlow tensor; anything else gives a NumPy array.
    """
    target: np.dtype[Any] = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    if target.kind not in "iu":
        raise TypeError(f"quantize needs an integer type to quantize to, not {target}")
    if is_tensorflow(values):
        return _quantize_tensorflow(values, parameters, target)
    values = np.asarray(values)
    if values.dtype.kind != "f":
        raise TypeError(f"quantize takes floating-point values, not {values.dtype}")
    if np.isnan(values).any():
        raise ValueError("NaN cannot be quantized")
    scales, zero_points = parameters.broadcast(values.shape)
    with np.errstate(over="ignore"):
        steps = round_away(values.astype(np.float32, copy=False) / scales)
    # The narrowest type in which every code, and its sum with a zero point, is exact.
    exact_type = np.float32 if target.itemsize <= 2 else np.float64
    codes = steps.astype(exact_type, copy=False) + zero_points.astype(exact_type)
    return np.clip(codes, *_saturation_limits(target)).astype(target)


def dequantize(codes: Any, parameters: QuantizationParameters) -> Any:
    """The float32 values that integer codes stand for, as the same kind of array."""
    if is_tensorflow(codes):
        return _dequantize_tensorflow(codes, parameters)
    codes = np.asarray(codes)
    if codes.dtype.kind not in "iu":
        raise TypeError(f"dequantize takes integer codes, not {codes.dtype}")
    scales, zero_points = parameters.broadcast(codes.shape)
    exact_type = np.float32 if codes.itemsize <= 2 else np.int64
    steps = codes.astype(exact_type)
    steps -= zero_points.astype(exact_type)
    values = steps.astype(np.float32, copy=False)
    values *= scales
    return values[()]


def _saturation_limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The lowest and highest code of an integer type, as floats that convert back to it."""
    limits = np.iinfo(dtype)
    if limits.bits < 64:
        return float(limits.min), float(limits.max)
    # The largest int64 has no float64, and the nearest one would wrap.
    return float(limits.min), float(np.nextafter(limits.max, 0))


def _quantize_tensorflow(values: Any, parameters: QuantizationParameters, target: np.dtype[Any]) -> Any:
    tf = sys.modules["tensorflow"]
    if not values.dtype.is_floating:
        raise TypeError(f"quantize takes floating-point values, not {values.dtype.name}")
    has_nan = tf.reduce_any(tf.math.is_nan(values))
    if tf.executing_eagerly() and has_nan:
        raise ValueError("NaN cannot be quantized")
    tf.debugging.assert_equal(has_nan, False, "NaN cannot be quantized")
    scales, zero_points = parameters.broadcast(tuple(values.shape))
    # A float64 quotient rounds to the float32 one, and the graph optimizer cannot swap it for a reciprocal's.
    wide = tf.cast(tf.cast(values, tf.float32), tf.float64)
    steps = tf.cast(tf.cast(wide / scales.astype(np.float64), tf.float32), tf.float64)
    rounded = tf.sign(steps) * tf.floor(tf.abs(steps) + 0.5)
    codes = rounded + zero_points.astype(np.float64)
    return tf.cast(tf.clip_by_value(codes, *_saturation_limits(target)), target)


def _dequantize_tensorflow(codes: Any, parameters: QuantizationParameters) -> Any:
    tf = sys.modules["tensorflow"]
    if not codes.dtype.is_integer:
        raise TypeError(f"dequantize takes integer codes, not {codes.dtype.name}")
    scales, zero_points = parameters.broadcast(tuple(codes.shape))
    return tf.cast(tf.cast(codes, tf.int64) - zero_points, tf.float32) * scales
