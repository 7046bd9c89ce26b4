"""Graphs of 16-bit or 64-bit floats, as float32 ones. TFLite has no kernels for the others."""

import secrets
from typing import Any

import numpy as np
import tensorflow as tf

from qtquant.importers.tf.replay import all_nodes

NARROW = (tf.float16, tf.bfloat16)
OTHER_FLOATS = (*NARROW, tf.float64)
_OTHER_ENUMS = [dtype.as_datatype_enum for dtype in OTHER_FLOATS]
_FLOAT32 = tf.float32.as_datatype_enum
_NO_ARITHMETIC = ("Cast", "Identity")


def computes_in(definition: Any, dtypes: tuple[Any, ...]) -> bool:
    """Whether an operation of the GraphDef does more with one of these types than to hold or cast it."""
    enums = [dtype.as_datatype_enum for dtype in dtypes]
    return any(
        "T" in node.attr and node.attr["T"].type in enums and node.op not in _NO_ARITHMETIC
        for node in all_nodes(definition)
    )


def float32_spec(spec: Any) -> Any:
    return tf.TensorSpec(spec.shape, tf.float32, spec.name) if spec.dtype in OTHER_FLOATS else spec


def as_float32(value: Any) -> Any:
    """A tensor of another type than floats stays as it is."""
    return tf.cast(value, tf.float32) if value.dtype in OTHER_FLOATS else value


def retype(definition: Any) -> None:
    """Changes every float of the GraphDef to float32."""
    # TensorFlow knows functions by name, and still has the old ones.
    suffix = f"_{secrets.token_hex(4)}"
    for function in definition.library.function:
        function.signature.name += suffix
        for argument in (*function.signature.input_arg, *function.signature.output_arg):
            argument.type = _retyped(argument.type)
            del argument.handle_data[:]
    for node in all_nodes(definition):
        node.ClearField("experimental_type")
        for value in node.attr.values():
            _retype_attribute(value, suffix)


def _retype_attribute(value: Any, suffix: str) -> None:
    match value.WhichOneof("value"):
        case "type":
            value.type = _retyped(value.type)
        case "tensor" if value.tensor.dtype in _OTHER_ENUMS:
            value.tensor.CopyFrom(tf.make_tensor_proto(tf.make_ndarray(value.tensor).astype(np.float32)))
        case "func":
            value.func.name += suffix
        case "list":
            value.list.type[:] = [_retyped(enum) for enum in value.list.type]
            for function in value.list.func:
                function.name += suffix


def _retyped(enum: int) -> int:
    return int(_FLOAT32) if enum in _OTHER_ENUMS else enum
