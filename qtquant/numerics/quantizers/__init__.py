"""QKeras's quantizers, for NumPy arrays and TensorFlow tensors. Only the second kind imports TensorFlow."""

import ast
import inspect
from collections.abc import Mapping
from typing import Any

from qtquant.numerics.quantizers.base import Quantizer, noise_at
from qtquant.numerics.quantizers.coarse import Binary, PowerOfTwo, Ternary
from qtquant.numerics.quantizers.fixed_point import QuantizedBits, QuantizedRelu, QuantizedTanh

__all__ = [
    "Binary",
    "PowerOfTwo",
    "QuantizedBits",
    "QuantizedRelu",
    "QuantizedTanh",
    "Quantizer",
    "Ternary",
    "noise_at",
    "parse_quantizer",
    "quantizer_from_config",
]

_BY_NAME: Mapping[str, type[Quantizer]] = {
    "quantized_bits": QuantizedBits,
    "quantized_relu": QuantizedRelu,
    "quantized_tanh": QuantizedTanh,
    "quantized_po2": PowerOfTwo,
    "binary": Binary,
    "ternary": Ternary,
}
# Settings of QKeras that act only while training, or not at all.
_WITHOUT_EFFECT = ("use_stochastic_rounding", "use_variables", "var_name", "is_quantized_clip")
# Those that act only on a scale that is fitted, as under alpha="auto".
_OF_FITTED_SCALES = ("scale_axis", "elements_per_scale", "min_po2_exponent", "max_po2_exponent")
# Settings that we lack, with the value under which they change nothing.
_NEUTRAL = {"log2_rounding": "rnd", "quadratic_approximation": False}


def _class_of(name: str) -> type[Quantizer]:
    if name not in _BY_NAME:
        raise ValueError(f"the quantizer '{name}' is unknown; choose from {', '.join(_BY_NAME)}")
    return _BY_NAME[name]


def parse_quantizer(text: str) -> Quantizer:
    """From QKeras's spelling, such as "quantized_bits(4, 0, alpha='auto')". Nothing in it is run."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        call = tree if isinstance(tree, ast.Call) else ast.Call(tree, [], [])
        arguments = [ast.literal_eval(argument) for argument in call.args]
        keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError) as error:
        raise ValueError(
            f"'{text}' is not a quantizer with plain arguments, such as \"ternary(alpha='auto')\""
        ) from error
    try:
        return _class_of(ast.unparse(call.func))(*arguments, **keywords)
    except TypeError as error:
        # Python's message starts with the name of `__init__`, which the user never wrote.
        reason = str(error).rpartition("() ")[2]
        raise ValueError(f"'{text}' has wrong arguments: {reason}") from error


def quantizer_from_config(name: str, config: Mapping[str, Any]) -> Quantizer:
    """From what QKeras stores in a model. A setting that would change the values and that we lack is an error."""
    quantizer_class = _class_of(name)
    known = {*inspect.signature(quantizer_class).parameters, "qnoise_factor", "use_ste"}
    fits_scale = isinstance(config.get("alpha"), str)
    for key, value in config.items():
        if key in known or key in _WITHOUT_EFFECT or (key in _OF_FITTED_SCALES and not fits_scale):
            continue
        # Zero is a value like any other, as in `scale_axis=0`.
        is_unset = value is None or value is False
        if not is_unset and value != _NEUTRAL.get(key):
            raise ValueError(f"{name} with {key}={value!r} is not supported")
    return quantizer_class(**{key: value for key, value in config.items() if key in known and value is not None})
