"""Arithmetic on shapes that hold open sizes. What is not here is worked out as the model runs."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from qtquant.importers.building.errors import SizeNeeded
from qtquant.importers.building.sizes import Dim, Size, product
from qtquant.importers.onnx.call import Call
from qtquant.numerics.arrays import Array


def _are_equal(left: Dim, right: Dim) -> bool:
    """Exporters compare a shape with −1 to spell out `expand`."""
    numbers = [size for size in (left, right) if not isinstance(size, Size)]
    if left == right or len(numbers) == 2 or any(number < 0 for number in numbers):
        return left == right
    raise SizeNeeded


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.floordiv,
}


def _may_turn_negative(op_type: str, left: Dim, right: Dim) -> bool:
    """An open size is taken to be larger than the few rows that are cut off it, and any formula to be positive."""
    if op_type == "Sub":
        return isinstance(right, Size)
    if op_type == "Add":
        return False
    has_negative = any(not isinstance(size, Size) and size < 0 for size in (left, right))
    return has_negative and (op_type == "Div" or isinstance(left, Size) or isinstance(right, Size))


def worked_out(call: Call) -> Array | None:
    """For a node whose inputs are all known ahead of time."""
    arrays = [call.constant(index) for index, entry in enumerate(call.entries) if entry is not None]
    if call.op_type in _BINARY:
        if any(_may_turn_negative(call.op_type, left, right) for left, right in np.broadcast(*arrays)):
            return None
        return np.asarray(np.frompyfunc(_BINARY[call.op_type], 2, 1)(*arrays), object)
    match call.op_type:
        case "Equal":
            return np.asarray(np.frompyfunc(_are_equal, 2, 1)(*arrays), bool)
        case "Where":
            return np.where(arrays[0], arrays[1], arrays[2])
        case "ReduceProd" if arrays[0].ndim == 1:
            return np.array(product(arrays[0]), object).reshape((1,) if call["keepdims"] else ())
    return None
