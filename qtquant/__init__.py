"""Turn a trained model into the smallest accurate `.tflite` that its target can run."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

from qtquant.version import __version__ as __version__

if TYPE_CHECKING:
    from qtquant.api import compare, convert, load
    from qtquant.errors import QtquantError
    from qtquant.numerics.affine import QuantizationParameters, dequantize, is_quantized, quantize
    from qtquant.recipe import Recipe

__all__ = [
    "QtquantError",
    "QuantizationParameters",
    "Recipe",
    "compare",
    "convert",
    "dequantize",
    "is_quantized",
    "load",
    "quantize",
]

# Without a handler, Python would print the package's warnings on standard error.
logging.getLogger(__name__).addHandler(logging.NullHandler())

# Imported on first use, so that the command and the window start without NumPy and LiteRT.
_HOMES = {
    "QtquantError": "errors",
    "Recipe": "recipe",
    **dict.fromkeys(("load", "convert", "compare"), "api"),
    **dict.fromkeys(("QuantizationParameters", "is_quantized", "quantize", "dequantize"), "numerics.affine"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qtquant' has no attribute '{name}'")
    return getattr(import_module(f"qtquant.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
