"""What all quantizers share: the blend with the float value, and its gradient."""

import itertools
import sys
from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

from qtquant.numerics.arrays import Array, is_tensorflow
from qtquant.numerics.constraints import Grid

# None or a number fixes the scale. "auto" fits one to each channel of the last axis, and "auto_po2" snaps it.
Alpha: TypeAlias = float | str | None

EPSILON = 1e-7
# Rounds of choosing codes under a scale and fitting the scale to the codes, as in QKeras.
FITTING_ROUNDS = 5
# Beyond 2 to the power of ± this, a quantizer's levels would near the ends of float32.
_MOST_EXPONENT = 100
_VARIABLE_NUMBERS = itertools.count()


class Quantizer(ABC):
    """Gives `x + f·(Q(x) − x)`, where `f` is `qnoise_factor`. No gradient flows through the second term.

    It is no Keras layer or `tf.Module`, so no model collects `f` among its variables or saves it.
    """

    variables = trainable_variables = non_trainable_variables = ()

    def __init__(self, qnoise_factor: float = 1.0, use_ste: bool = True) -> None:
        self.qnoise_factor: Any = _checked_factor(qnoise_factor)
        self.use_ste = use_ste

    def build(self, var_name: str | None = None, use_variables: bool = False) -> None:
        """With `use_variables`, the factor becomes a variable, which a traced function sees change."""
        if use_variables and not is_tensorflow(self.qnoise_factor):
            import tensorflow as tf

            name = f"{var_name}/qnoise_factor" if var_name else f"qnoise_factor_{next(_VARIABLE_NUMBERS)}"
            with tf.init_scope():
                self.qnoise_factor = tf.Variable(self.qnoise_factor, trainable=False, dtype=tf.float32, name=name)

    def update_qnoise_factor(self, qnoise_factor: Any) -> None:
        """From a number or a variable, before or after `build`."""
        if not is_tensorflow(self.qnoise_factor):
            self.qnoise_factor = _checked_factor(qnoise_factor)
        elif is_tensorflow(qnoise_factor):
            self.qnoise_factor.assign(qnoise_factor)
        else:
            self.qnoise_factor.assign(_checked_factor(qnoise_factor))

    def __call__(self, values: Any) -> Any:
        if is_tensorflow(values):
            return self._blend_tensorflow(values)
        values = np.asarray(values, np.float32)
        unquantized = self.unquantized(np, values)
        noise = self.quantized(np, values) - unquantized
        return np.asarray(unquantized + float(self.qnoise_factor) * noise, np.float32)

    def _blend_tensorflow(self, values: Any) -> Any:
        tf = sys.modules["tensorflow"]
        xp = tf.experimental.numpy
        values = tf.convert_to_tensor(values)
        unquantized = self.unquantized(xp, values)
        factor = tf.cast(self.qnoise_factor, values.dtype)
        quantized = tf.stop_gradient(tf.cast(self.quantized(xp, values), values.dtype))
        if not self.use_ste:
            return (1 - factor) * unquantized + factor * quantized
        surrogate = self.surrogate(xp, values)
        blend = tf.stop_gradient(unquantized + factor * (quantized - unquantized))
        # The second term is zero, and has the surrogate's gradient.
        return blend + (surrogate - tf.stop_gradient(surrogate))

    @abstractmethod
    def quantized(self, xp: Any, values: Any) -> Any:
        """`Q(x)`, written with the functions of `xp`, which is NumPy or TensorFlow's likeness of it."""

    def unquantized(self, xp: Any, values: Any) -> Any:
        """What a factor of 0 gives."""
        return values

    def surrogate(self, xp: Any, values: Any) -> Any:
        """The function whose gradient stands in for that of `Q`."""
        return self.unquantized(xp, values)

    @abstractmethod
    def codes(self) -> list[int]:
        """The results, ascending, as multiples of the scale."""

    @abstractmethod
    def scale(self, xp: Any, values: Any) -> Any:
        """One number, or one for each channel of the last axis."""

    def grid(self, weights: Array, per_channel: bool) -> Grid:
        """The values that it allows these weights, whose last axis holds the output channels."""
        # TFLite's weights stop at −127.
        codes = [code for code in self.codes() if code != -128]
        largest_code = max(abs(code) for code in codes)
        if largest_code > 127:
            raise ValueError("this quantizer's values do not fit an int8 tensor; give it fewer bits")
        channels = weights.shape[-1] if per_channel else 1
        scales = np.ravel(self.scale(np, weights.reshape(-1, channels)))
        # A channel of zeros is exact under any scale, so it takes one like the others'.
        scales = np.where(scales > 0, scales, scales.max() or 1)
        return Grid(
            bits=largest_code.bit_length() + 1,
            per_channel=per_channel,
            codes=tuple(codes),
            scales=tuple(scales.tolist()),
        )


def _checked_factor(factor: Any) -> float:
    if not 0 <= float(factor) <= 1:
        raise ValueError(f"qnoise_factor must lie between 0 and 1, not {float(factor)}")
    return float(factor)


def checked_alpha(alpha: Alpha) -> Alpha:
    is_positive = isinstance(alpha, int | float) and 0 < alpha <= 2.0**_MOST_EXPONENT
    if not is_positive and alpha not in (None, "auto", "auto_po2"):
        raise ValueError(f"alpha must be a positive number, 'auto' or 'auto_po2', not {alpha!r}")
    return alpha


def checked_bits(bits: int, least: int = 1) -> int:
    if not isinstance(bits, int) or not least <= bits <= 16:
        raise ValueError(f"bits must be a whole number from {least} to 16, not {bits!r}")
    return bits


def checked_integer_bits(integer: int) -> int:
    if not abs(integer) <= _MOST_EXPONENT:
        raise ValueError(f"integer must lie between -{_MOST_EXPONENT} and {_MOST_EXPONENT}, not {integer!r}")
    return int(integer)


def channel_axes(values: Any) -> tuple[int, ...]:
    """All axes but the last. A vector is one channel."""
    return tuple(range(max(len(values.shape) - 1, 1)))


def nonzero_sign(xp: Any, values: Any) -> Any:
    """−1 or 1. Zero counts as positive."""
    return xp.sign(values) + 1 - xp.abs(xp.sign(values))


def nearest_power_of_two(xp: Any, scale: Any) -> Any:
    return 2.0 ** xp.round(xp.log2(scale + EPSILON))


def fitted_scale(xp: Any, values: Any, codes: Any, alpha: Alpha) -> Any:
    """The scale of least squared error for each channel. As in QKeras, each value of a vector gets its own."""
    overlap, norm = values * codes, codes * codes
    if len(values.shape) > 1:
        overlap, norm = (xp.mean(terms, axis=channel_axes(values), keepdims=True) for terms in (overlap, norm))
    scale = overlap / (norm + EPSILON)
    return nearest_power_of_two(xp, scale) if alpha == "auto_po2" else scale


def noise_at(step: float, start: float, finish: float, exponent: float = 3.0) -> float:
    """QKeras's schedule: 0 until `start`, 1 from `finish`, and rising fast and then slowly between."""
    if start > finish:
        raise ValueError(f"the schedule starts at {start}, after its finish at {finish}")
    if step >= finish:
        return 1.0
    if step < start:
        return 0.0
    return float(1 - ((finish - step) / (finish - start)) ** exponent)
