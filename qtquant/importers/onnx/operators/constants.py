"""Constants, shapes and types. These work on whatever they are given, known ahead of time or not."""

import numpy as np
from onnx import TensorProto

from qtquant.graph import DType, Op
from qtquant.importers.building.builder import check_size
from qtquant.importers.building.errors import Misfit, SizeNeeded, Unsupported
from qtquant.importers.building.moving import counting, expanded
from qtquant.importers.building.sizes import as_dim, product
from qtquant.importers.building.value import Operand, Value, as_value, elementwise
from qtquant.importers.onnx.call import Call, Entry, Translator
from qtquant.importers.onnx.coded import Coded
from qtquant.importers.onnx.tensors import dtype_of
from qtquant.numerics.arrays import Array


def _constant(call: Call) -> Array:
    for name, value in call.attributes.items():
        if "string" in name:
            raise Unsupported("holds text")
        return np.asarray(value, np.float32 if "float" in name else None)
    raise Misfit("has no value")


def _identity(call: Call) -> Entry:
    entry = call.entries[0]
    return call.operand() if entry is None else entry


def _dropout(call: Call) -> tuple[Operand, Operand]:
    if call.get("training_mode") and call.get("ratio", 0.5):
        raise Unsupported("drops values at random; export the model in evaluation mode")
    data = call.operand()
    return data, expanded(call.builder, np.array(True), data.shape if call.reads_output(1) else ())


def _shape(call: Call) -> Array:
    return np.array(call.operand().shape[call.get("start", 0) : call.get("end")], object)


def _filled(call: Call) -> Operand:
    fill = call.get("value", np.zeros(1, np.float32))
    return expanded(call.builder, fill.reshape(()), call.sizes("input"))


def _range(call: Call) -> Operand:
    start, limit, step = (call.constant(index).reshape(()) for index in range(3))
    if object not in (start.dtype, limit.dtype, step.dtype):
        count = max(int(np.ceil((float(limit) - float(start)) / float(step))), 0)
        check_size(count * start.itemsize)
        return np.asarray(start + np.arange(count) * step, start.dtype)
    first, end, stride = as_dim(start.item()), as_dim(limit.item()), int(step)
    if stride < 0:
        raise SizeNeeded
    steps = as_value(call.builder, counting(call.builder, (end - first + (stride - 1)) // stride))
    steps = steps if stride == 1 else steps * stride
    return steps if first == 0 else steps + start


def _cast(call: Call) -> Operand | Coded:
    target, entry = call["to"], call.entries[0]
    dtype = dtype_of(TensorProto.DataType.Value(target) if isinstance(target, str) else target)
    # PyTorch casts a quantized tensor's codes to the type that they have.
    return entry if isinstance(entry, Coded) and entry.dtype == dtype.numpy else _converted(call, dtype)


def _cast_like(call: Call) -> Operand:
    like = call.operand(1).dtype
    return _converted(call, DType.INT64 if like.kind == "O" else DType.of(like))


def _converted(call: Call, dtype: DType) -> Operand:
    """Integers that are computed are int32, whatever their type in the file."""
    operand = call.operand()
    if not isinstance(operand, Value) and operand.dtype != object:
        with np.errstate(invalid="ignore"):
            return operand.astype(dtype.numpy, copy=False)
    if not isinstance(operand, Value) and dtype.is_integer:
        return operand
    value = call.value()
    if dtype is DType.BOOL and value.dtype != bool:
        return elementwise(Op.NOT_EQUAL, value, 0)
    if not dtype.is_integer:
        return value.cast(dtype)
    integers = value.cast(DType.INT32)
    # A narrow type wraps around.
    return integers.cast(dtype).cast(DType.INT32) if dtype.bits < 32 else integers


TRANSLATORS: dict[str, Translator] = {
    "Cast": _cast,
    "CastLike": _cast_like,
    "Constant": _constant,
    "ConstantOfShape": _filled,
    "Dropout": _dropout,
    "Identity": _identity,
    "Range": _range,
    "Shape": _shape,
    "Size": lambda call: np.array(product(call.operand().shape), object),
}
