"""A value in a graph: an activation, or a constant with its data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qtquant.graph.constant import Constant
from qtquant.graph.dtypes import DType
from qtquant.numerics.affine import QuantizationParameters, dequantize
from qtquant.numerics.arrays import Array
from qtquant.numerics.constraints import Constraints


@dataclass(frozen=True)
class Tensor:
    # Unique in the model. A value keeps its name through the passes, which is how runs are matched.
    name: str
    dtype: DType
    shape: tuple[int, ...]
    # The shape with -1 where a size is open; None when none is.
    open_shape: tuple[int, ...] | None = None
    quantization: QuantizationParameters | None = None
    data: Constant | None = None
    constraints: Constraints | None = None
    # State that an operator keeps between invocations.
    variable: bool = False
    # The name in the file, where that differs: files may repeat names, and inner ones can be shortened.
    stored_name: str | None = None
    # The bytes of a constant that we carry but do not interpret: strings, sparse weights or an unknown quantization.
    opaque: Constant | None = None
    # Schema fields that mean nothing to us, kept for the writer.
    foreign: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def constant(cls, name: str, values: ArrayLike) -> Tensor:
        data = Constant(values)
        return cls(name, DType.of(data.array.dtype), data.array.shape, data=data)

    @property
    def is_constant(self) -> bool:
        return self.data is not None or self.opaque is not None

    @property
    def is_float(self) -> bool:
        return self.dtype is DType.FLOAT32

    @property
    def file_name(self) -> str:
        return self.name if self.stored_name is None else self.stored_name

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size in a file or an arena."""
        return self.opaque.array.nbytes if self.opaque else (self.size * self.dtype.bits + 7) // 8

    @property
    def array(self) -> Array:
        """A constant's stored values."""
        if self.data is None:
            raise ValueError(f"tensor '{self.name}' holds no values")
        return self.data.array

    def real_values(self) -> Array:
        """What a constant's stored values stand for, in float32."""
        if self.quantization and self.array.dtype.kind in "iu":
            return np.asarray(dequantize(self.array, self.quantization))
        return self.array.astype(np.float32, copy=False)

    def holding(self, values: ArrayLike) -> Tensor:
        """This tensor as a constant with other values, and with their type and shape."""
        data = Constant(values)
        dtype = DType.of(data.array.dtype)
        return replace(self, dtype=dtype, shape=data.array.shape, open_shape=None, data=data)
