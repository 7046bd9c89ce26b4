"""Names, texts and numbers as C spells them."""

import re

import numpy as np

from qtquant.graph import DType

_TYPES = {DType.FLOAT32: "float", DType.FLOAT64: "double", DType.BOOL: "uint8_t"}


def identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_").lower()
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def c_string(text: str) -> str:
    """Octal escapes cannot run on into the next character, and no `?` can start a trigraph."""
    characters = (
        chr(byte) if re.fullmatch(rb"[\w :;/.,#-]", bytes([byte])) else f"\\{byte:03o}" for byte in text.encode()
    )
    return f'"{"".join(characters)}"'


def c_float(value: float) -> str:
    if np.isnan(value):
        return "NAN"
    if np.isinf(value):
        return "-INFINITY" if value < 0 else "INFINITY"
    return f"{value:.9e}f"


def c_type(dtype: DType) -> str:
    """Empty where C has none."""
    return _TYPES.get(dtype, f"{dtype}_t" if dtype.is_integer and dtype.bits >= 8 else "")
