"""Activations. Those that are missing here have a definition in the standard, in terms of these."""

import math

import numpy as np

from qtquant.graph import DType, Op
from qtquant.importers.building.layers import along_last, index_of
from qtquant.importers.building.moving import with_size
from qtquant.importers.building.sizes import product
from qtquant.importers.building.value import Value, elementwise
from qtquant.importers.onnx.call import Call, Translator
from qtquant.importers.onnx.operators.arithmetic import maximum, minimum

_MOST_PRELU_AXES = 4


def _relu(call: Call) -> Value:
    value = call.value()
    return value.apply(Op.RELU) if value.dtype.kind == "f" else maximum(value, 0)


def _prelu(call: Call) -> Value:
    value, slopes = call.value(), call.operand(1)
    if not isinstance(slopes, Value) and slopes.size == 1:
        return value.apply(Op.LEAKY_RELU, alpha=float(slopes.item()))
    if value.ndim > _MOST_PRELU_AXES:
        return maximum(value, 0) + minimum(value, 0) * slopes
    return elementwise(Op.PRELU, value, slopes)


def elu(value: Value, alpha: float) -> Value:
    return value.apply(Op.ELU) if alpha == 1 else value.apply(Op.RELU) + minimum(value, 0).apply(Op.ELU) * alpha


def hard_sigmoid(value: Value, alpha: float, beta: float) -> Value:
    """Through RELU6, which every runtime fuses. With PyTorch's constants that is relu6(x + 3) / 6."""
    stretched = value if math.isclose(6 * alpha, 1, rel_tol=3e-6) else value * (6 * alpha)
    return (stretched + 6 * beta).apply(Op.RELU6) * (1 / 6)


def softplus(value: Value) -> Value:
    """In a form that does not overflow."""
    return value.apply(Op.RELU) + ((-value.apply(Op.ABS)).apply(Op.EXP) + 1).apply(Op.LOG)


def _over_classes(call: Call) -> tuple[Value, int]:
    """The input, and the axis of its classes. Before opset 13 they lie along all axes from the given one."""
    value = call.value()
    axis = call.axis(value.ndim)
    if call.version >= 13:
        return value, axis
    return value.reshape((*value.shape[:axis], product(value.shape[axis:]))), axis


def _softmax(call: Call) -> Value:
    return along_last(Op.SOFTMAX, *_over_classes(call), beta=1.0).reshape(call.operand().shape)


def _log_softmax(call: Call) -> Value:
    return along_last(Op.LOG_SOFTMAX, *_over_classes(call)).reshape(call.operand().shape)


def _hardmax(call: Call) -> Value:
    value, axis = _over_classes(call)
    largest = index_of(Op.ARG_MAX, value, axis).reshape(with_size(value.shape, axis, 1))
    classes = np.arange(int(value.shape[axis])).reshape(-1, *[1] * (value.ndim - axis - 1))
    return elementwise(Op.EQUAL, largest, classes).cast(DType.FLOAT32).reshape(call.operand().shape)


TRANSLATORS: dict[str, Translator] = {
    "Elu": lambda call: elu(call.value(), call["alpha"]),
    "Gelu": lambda call: call.value().apply(Op.GELU, approximate=call["approximate"] == "tanh"),
    "HardSigmoid": lambda call: hard_sigmoid(call.value(), call["alpha"], call["beta"]),
    "HardSwish": lambda call: call.value().apply(Op.HARD_SWISH),
    "Hardmax": _hardmax,
    "LeakyRelu": lambda call: call.value().apply(Op.LEAKY_RELU, alpha=call["alpha"]),
    "LogSoftmax": _log_softmax,
    "PRelu": _prelu,
    "Relu": _relu,
    "Selu": lambda call: elu(call.value(), call["alpha"]) * call["gamma"],
    "Sigmoid": lambda call: call.value().apply(Op.LOGISTIC),
    "Softmax": _softmax,
    "Softplus": lambda call: softplus(call.value()),
    "Tanh": lambda call: call.value().apply(Op.TANH),
}
