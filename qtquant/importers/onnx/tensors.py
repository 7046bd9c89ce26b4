"""ONNX's stored tensors and attributes, as arrays and plain values."""

from typing import Any

import numpy as np
from onnx import AttributeProto, SparseTensorProto, TensorProto, helper, numpy_helper

from qtquant.graph import DType
from qtquant.importers.building.builder import check_size
from qtquant.importers.building.errors import Unsupported
from qtquant.numerics.arrays import Array

NARROW_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, *NARROW_FLOATS)
# Weights may be stored so, on their way into a DequantizeLinear.
_NIBBLES = (TensorProto.INT4, TensorProto.UINT4)


def dtype_of(element_type: int) -> DType:
    """Floats of every width are float32."""
    if element_type in _FLOATS:
        return DType.FLOAT32
    is_known = element_type in TensorProto.DataType.values()
    name = TensorProto.DataType.Name(element_type).lower() if is_known else f"number {element_type}"
    if name == DType.BOOL or (name.startswith(("int", "uint")) and name.endswith(("8", "16", "32", "64"))):
        return DType(name)
    raise Unsupported(f"has values of type {name}, which TFLite does not compute with")


def array_of(tensor: TensorProto | SparseTensorProto) -> Array:
    if isinstance(tensor, SparseTensorProto):
        return _dense(tensor)
    if tensor.data_type in _NIBBLES:
        return numpy_helper.to_array(tensor)
    dtype = dtype_of(tensor.data_type)
    with np.errstate(over="ignore"):
        return numpy_helper.to_array(tensor).astype(dtype.numpy, copy=False)


def _dense(tensor: SparseTensorProto) -> Array:
    values, indices = array_of(tensor.values), array_of(tensor.indices)
    check_size(int(np.prod(tensor.dims, dtype=float)) * values.itemsize)
    dense = np.zeros(tuple(tensor.dims), values.dtype)
    dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
    return dense


def attribute_value(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    match attribute.type:
        case AttributeProto.STRING:
            return value.decode(errors="replace")
        case AttributeProto.STRINGS:
            return [text.decode(errors="replace") for text in value]
        case AttributeProto.TENSOR | AttributeProto.SPARSE_TENSOR:
            return array_of(value)
    return value
