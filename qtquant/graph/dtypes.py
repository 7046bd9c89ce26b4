"""Element types, named as in the TFLite schema."""

from __future__ import annotations

from enum import StrEnum, auto
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


class DType(StrEnum):
    FLOAT32 = auto()
    FLOAT16 = auto()
    FLOAT64 = auto()
    INT4 = auto()
    INT8 = auto()
    INT16 = auto()
    INT32 = auto()
    INT64 = auto()
    UINT8 = auto()
    UINT16 = auto()
    UINT32 = auto()
    UINT64 = auto()
    BOOL = auto()
    COMPLEX64 = auto()
    COMPLEX128 = auto()
    # NumPy has none of the rest; constants of these types are carried as bytes.
    STRING = auto()
    RESOURCE = auto()
    VARIANT = auto()
    BFLOAT16 = auto()
    INT2 = auto()
    UINT4 = auto()
    FLOAT8_E4M3FN = auto()
    FLOAT8_E5M2 = auto()

    @classmethod
    def of(cls, dtype: DTypeLike) -> DType:
        return cls(np.dtype(dtype).name)

    @classmethod
    def signed(cls, bits: int) -> DType:
        return cls(f"int{bits}")

    @property
    def is_numeric(self) -> bool:
        """Whether NumPy can hold the values."""
        return self not in _OPAQUE_BITS

    @property
    def is_integer(self) -> bool:
        return self.startswith(("int", "uint"))

    @property
    def is_floating(self) -> bool:
        """Of any width, unlike `Tensor.is_float`."""
        return self.startswith("float")

    @property
    def numpy(self) -> np.dtype[Any]:
        """The type of the values in memory. INT4 is held one value a byte and packed only in a file."""
        if not self.is_numeric:
            raise TypeError(f"NumPy has no {self} type")
        return np.dtype("int8" if self is DType.INT4 else self.value)

    @property
    def bits(self) -> int:
        """The width in a file; 0 where it varies."""
        if self is DType.INT4:
            return 4
        return 8 * self.numpy.itemsize if self.is_numeric else _OPAQUE_BITS[self]


_OPAQUE_BITS = {
    DType.STRING: 0,
    DType.RESOURCE: 0,
    DType.VARIANT: 0,
    DType.BFLOAT16: 16,
    DType.INT2: 2,
    DType.UINT4: 4,
    DType.FLOAT8_E4M3FN: 8,
    DType.FLOAT8_E5M2: 8,
}
