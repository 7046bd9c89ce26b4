"""Operators that the standard defines in terms of others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import FunctionProto, NodeProto, TypeProto, defs, helper

from qtquant.importers.building.value import Value
from qtquant.importers.onnx.call import Entry


def has_standard_body(op_type: str) -> bool:
    return _has_body(defs.get_schema(op_type))


def _has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def standard_body(node: NodeProto, opset: int, entries: Sequence[Entry | None]) -> FunctionProto:
    """With the defaults of its attributes. Some operators got their definition only in a later opset than their own."""
    own = defs.get_schema(node.op_type, opset)
    # The type stubs of `onnx` lack all that concerns functions.
    schema: Any = own if _has_body(own) else defs.get_schema(node.op_type)
    if schema.has_function:
        content = schema.get_function_with_opset_version(min(schema.function_opset_versions))
    else:
        version = min(schema.context_dependent_function_opset_versions)
        types = [_type_of(entry).SerializeToString() for entry in entries]
        content = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
    body: FunctionProto = FunctionProto.FromString(content)
    body.attribute_proto.extend(one.default_value for one in own.attributes.values() if one.default_value.type)
    return body


def _type_of(entry: Entry | None) -> TypeProto:
    if not isinstance(entry, Value | np.ndarray):
        return TypeProto()
    dtype = np.dtype(np.int64) if entry.dtype == object else entry.dtype
    shape = [size if isinstance(size, int) else None for size in entry.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)
