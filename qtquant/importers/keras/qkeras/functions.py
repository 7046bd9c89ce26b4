"""QKeras's activations, and those of its quantizers that no recipe offers. They take arrays or tensors."""

import ast
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import tensorflow as tf

from qtquant.numerics.quantizers import Binary, QuantizedBits, Ternary, parse_quantizer, quantizer_from_config
from qtquant.numerics.quantizers.base import EPSILON, FITTING_ROUNDS

Function: TypeAlias = Callable[[Any], Any]

# Settings that act only while training.
_TRAINING = ("use_stochastic_rounding", "use_variables", "var_name", "use_ste", "temperature")


def _hard_sigmoid(values: Any) -> Any:
    """Steeper than the function of that name in Keras."""
    return tf.clip_by_value(0.5 * values + 0.5, 0.0, 1.0)


def _smooth_sigmoid(values: Any) -> Any:
    return tf.clip_by_value(0.1875 * values + 0.5, 0.0, 1.0)


def _binary_sigmoid(values: Any) -> Any:
    return tf.round(_hard_sigmoid(values))


def _as_tanh(sigmoid: Function) -> Function:
    return lambda values: 2.0 * sigmoid(values) - 1.0


_ACTIVATIONS: Mapping[str, Function] = {
    "hard_sigmoid": _hard_sigmoid,
    "smooth_sigmoid": _smooth_sigmoid,
    "binary_sigmoid": _binary_sigmoid,
    "hard_tanh": _as_tanh(_hard_sigmoid),
    "smooth_tanh": _as_tanh(_smooth_sigmoid),
    "binary_tanh": _as_tanh(_binary_sigmoid),
}


def _sigmoid(bits: int = 8, symmetric: bool = False, use_real_sigmoid: bool = False) -> Function:
    levels, curve = 2.0**bits, tf.sigmoid if use_real_sigmoid else _hard_sigmoid
    return lambda values: tf.clip_by_value(tf.round(curve(values) * levels), float(symmetric), levels - 1) / levels


def _ulaw(bits: int = 8, integer: int = 0, symmetric: bool = False, u: float = 255.0) -> Function:
    levels, reach = 2.0 ** (bits - 1), 2.0**integer

    def quantize(values: Any) -> Any:
        even = 2 * tf.round(_hard_sigmoid(values / reach) * levels) / levels - 1
        bent = tf.sign(even) * tf.math.log(1 + u * tf.abs(even)) / math.log(1 + u)
        return reach * tf.clip_by_value(bent, symmetric / levels - 1, 1 - 1 / levels)

    return quantize


def _hswish(
    bits: int = 8,
    integer: int = 0,
    symmetric: bool = False,
    alpha: Any = None,
    *,
    keep_negative: bool = True,
    relu_shift: float = 3,
    relu_upper_bound: float = 6,
) -> Function:
    rounded = QuantizedBits(bits, integer, symmetric, keep_negative, alpha)
    return lambda values: rounded(
        values * tf.clip_by_value(values + relu_shift, 0, relu_upper_bound) / relu_upper_bound
    )


def _nearest_power(exponent_bits: int, max_value: float | None, quadratic: bool, log2_rounding: str) -> Function:
    """For magnitudes. A quadratic one has only the even powers, so that its square root is a power of two too."""
    # An exponent needs a sign unless none is positive.
    reach = 2.0 ** (exponent_bits - (max_value is None or max_value > 1))
    highest = 2 * ((reach - 1) // 2) if quadratic else reach - 1
    rounded = tf.floor if log2_rounding == "floor" else tf.round

    def quantize(magnitudes: Any) -> Any:
        limited = tf.maximum(magnitudes, EPSILON)
        if max_value is not None:
            limited = tf.minimum(limited, float(max_value))
        logarithms = tf.math.log(tf.sqrt(limited) if quadratic else limited) / math.log(2)
        exponents = tf.clip_by_value(rounded(logarithms), -reach, highest) * (2 if quadratic else 1)
        return tf.pow(2.0, tf.where(magnitudes < EPSILON, -reach, exponents))

    return quantize


def _po2(
    bits: int = 8, max_value: float | None = None, *, quadratic_approximation: bool = False, log2_rounding: str = "rnd"
) -> Function:
    power = _nearest_power(bits - 1, max_value, quadratic_approximation, log2_rounding)
    return lambda values: tf.where(values < 0, -1.0, 1.0) * power(tf.abs(values))


def _relu_po2(
    bits: int = 8,
    max_value: float | None = None,
    negative_slope: float = 0,
    *,
    quadratic_approximation: bool = False,
    log2_rounding: str = "rnd",
) -> Function:
    power = _nearest_power(bits, max_value, quadratic_approximation, log2_rounding)
    if not negative_slope:
        return lambda values: power(tf.nn.relu(values))
    return lambda values: tf.where(values < 0, -power(-values * negative_slope), power(values))


def _stochastic_binary(alpha: Any = None, *, use_real_sigmoid: bool = True) -> Function:
    """It is random only in training."""
    return Binary(alpha=alpha)


def _stochastic_ternary(
    alpha: Any = None, threshold: Any = None, *, use_real_sigmoid: bool = True, number_of_unrolls: int = FITTING_ROUNDS
) -> Function:
    return Ternary(alpha, threshold, number_of_unrolls=number_of_unrolls)


_QUANTIZERS: Mapping[str, Callable[..., Function]] = {
    "quantized_sigmoid": _sigmoid,
    "quantized_ulaw": _ulaw,
    "quantized_hswish": _hswish,
    "quantized_relu_po2": _relu_po2,
    "stochastic_binary": _stochastic_binary,
    "stochastic_ternary": _stochastic_ternary,
}


def is_own_activation(stored: Any) -> bool:
    """Whether QKeras, and not Keras, gives a stored activation its meaning."""
    own = ("quantized_", "binary", "ternary", "stochastic_", "bernoulli", *_ACTIVATIONS)
    return not isinstance(stored, str) or stored.startswith(own)


def function_from(stored: Any) -> Function | None:
    """From a name, a call written as text, or a serialized object. Raises `ValueError` for one that we lack."""
    if not stored:
        return None
    if isinstance(stored, str):
        name, arguments, settings = _parsed(stored)
    elif stored["class_name"] == "function":
        return function_from(stored["config"])
    else:
        name, arguments, settings = stored["class_name"].rpartition(">")[2], [], stored["config"]
    if name in _ACTIVATIONS:
        return _ACTIVATIONS[name]
    if name in _QUANTIZERS:
        return _made(_QUANTIZERS[name], name, arguments, settings)
    if name == "quantized_po2" and (
        settings.get("quadratic_approximation") or settings.get("log2_rounding") == "floor"
    ):
        return _made(_po2, name, arguments, settings)
    if arguments:
        return parse_quantizer(_without_training(stored))
    return quantizer_from_config(name, settings)


def _parsed(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        call = tree if isinstance(tree, ast.Call) else ast.Call(tree, [], [])
        settings = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        return ast.unparse(call.func), [ast.literal_eval(argument) for argument in call.args], settings
    except (SyntaxError, ValueError, RecursionError) as error:
        raise ValueError(f"'{text}' is not a quantizer with plain arguments") from error


def _without_training(text: str) -> str:
    name, arguments, settings = _parsed(text)
    keywords = [f"{key}={value!r}" for key, value in settings.items() if key not in _TRAINING]
    return f"{name}({', '.join([*map(repr, arguments), *keywords])})"


def _made(make: Callable[..., Function], name: str, arguments: list[Any], settings: Mapping[str, Any]) -> Function:
    known = inspect.signature(make).parameters
    for key, value in settings.items():
        is_neutral = value == 1 if key == "qnoise_factor" else not value
        if key not in known and key not in _TRAINING and not is_neutral:
            raise ValueError(f"{name} with {key}={value!r} is not supported")
    try:
        return make(*arguments, **{key: value for key, value in settings.items() if key in known})
    except TypeError as error:
        raise ValueError(f"{name} is not supported with these arguments") from error
