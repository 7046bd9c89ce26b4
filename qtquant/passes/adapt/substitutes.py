"""Operators that a target lacks, written with those that it has. They work on the float graph."""

import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from qtquant.graph import Activation, DType, Op
from qtquant.graph.windows import Window
from qtquant.passes.adapt.ranks import around, sliced
from qtquant.passes.adapt.writer import POINTWISE, Writer

# It returns the result, or None if it does not apply; then it has written nothing.
Substitute: TypeAlias = Callable[[Writer], str | None]

# GELU is x·Φ(x), and Φ(x) is within 3·10⁻⁴ of the sigmoid of x·(a + b·x²).
_GELU_LINEAR = math.sqrt(8 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR
# Beyond this, Φ(x) is within 2·10⁻⁵ of 0 or 1.
_GELU_REACH = 4
_HIGHEST_POWER, _MOST_FACTORS = 16, 64


def _tile(writer: Writer) -> str | None:
    result, multiples = writer.node.inputs[0], writer.values(1)
    if multiples is None or not multiples.all():
        return None
    shape = list(writer.shape(result))
    for axis, count in enumerate(multiples.tolist()):
        if count > 1:
            outer, size, inner = around(shape, axis)
            result = writer.join([writer.reshape(result, (outer, size * inner))] * count, 1)
            shape[axis] *= count
    return result


def _gelu(writer: Writer) -> str:
    # The gate sees only the values that matter to it, or one large value would take all the levels of x².
    x = writer.op(Op.MAXIMUM, writer.node.inputs[0], -_GELU_REACH)
    near = writer.op(Op.MINIMUM, x, _GELU_REACH)
    slope = writer.op(Op.ADD, writer.op(Op.MUL, writer.op(Op.MUL, near, near), _GELU_CUBIC), _GELU_LINEAR)
    return writer.op(Op.MUL, x, writer.op(Op.LOGISTIC, writer.op(Op.MUL, near, slope)))


def _clamp(low: float, high: float) -> Substitute:
    return lambda writer: writer.op(Op.MINIMUM, writer.op(Op.MAXIMUM, writer.node.inputs[0], low), high)


def _hard_swish(writer: Writer) -> str:
    x = writer.node.inputs[0]
    gate = writer.op(Op.ADD, x, 3, fused_activation_function=Activation.RELU6.name)
    return writer.op(Op.MUL, writer.op(Op.MUL, x, gate), 1 / 6)


def _leaky_relu(writer: Writer) -> str:
    x = writer.node.inputs[0]
    shape = writer.shape(x)
    # A slope for each channel, on three axes unless the input has fewer.
    leading = (1,) * (min(len(shape), 3) - 1)
    slopes = np.full((*leading, *shape[-1:]), writer.node.options.get("alpha", 0))
    return writer.op(Op.PRELU, x, writer.constant(slopes, DType.FLOAT32))


def _select(writer: Writer) -> str:
    condition, chosen, other = writer.node.inputs
    shape, flags = writer.shape(chosen), writer.shape(condition)
    # One flag may stand for a whole row of the first axis.
    condition = writer.reshape(condition, (*flags, *[1] * (len(shape) - len(flags))))
    return writer.op(Op.SELECT_V2, condition, chosen, other, like=chosen)


def _power(writer: Writer) -> str | None:
    (x, power), exponents = writer.node.inputs, writer.values(1)
    if not writer.tensor(x).is_float:
        return None
    if exponents is None:
        base = writer.values(0)
        if base is None or not (base > 0).all():
            return None
        return writer.op(Op.EXP, writer.op(Op.MUL, power, writer.constant(np.log(base), DType.FLOAT32)))
    if np.all(exponents % 1):
        if exponents.size == 1 and abs(exponents.item()) == 0.5:
            return writer.op(Op.SQRT if exponents.item() > 0 else Op.RSQRT, x)
        # A negative base has no such power anyway.
        return writer.op(Op.EXP, writer.op(Op.MUL, writer.op(Op.LOG, x), power))
    if exponents.size > 1 or not 0 < abs(exponents.item()) <= _HIGHEST_POWER:
        return None
    # Square and multiply, by the exponent's binary digits.
    result = x
    for digit in f"{abs(int(exponents.item())):b}"[1:]:
        result = writer.op(Op.MUL, result, result)
        if digit == "1":
            result = writer.op(Op.MUL, result, x)
    return result if exponents.item() > 0 else writer.op(Op.DIV, 1, result)


def _sign(writer: Writer) -> str:
    x = writer.node.inputs[0]
    above, below = (writer.op(op, x, 0, dtype=DType.BOOL) for op in (Op.GREATER, Op.LESS))
    return writer.op(Op.SUB, writer.cast(above, writer.tensor(x).dtype), writer.cast(below, writer.tensor(x).dtype))


def _any(writer: Writer) -> str:
    flags, axes = writer.node.inputs
    shape, options = writer.shape(writer.node.output), writer.node.options
    highest = writer.op(Op.REDUCE_MAX, writer.cast(flags, DType.FLOAT32), axes, shape=shape, **options)
    return writer.op(Op.GREATER, highest, 0.5, dtype=DType.BOOL)


def _product(writer: Writer) -> str | None:
    result, axes = writer.node.inputs[0], writer.values(1)
    shape = list(writer.shape(result))
    if axes is None or sum(shape[axis] for axis in axes.flat) > _MOST_FACTORS:
        return None
    for axis in np.unique(axes % len(shape)):
        outer, size, inner = around(shape, axis)
        whole = writer.reshape(result, (outer, size, inner))
        result, *factors = (sliced(writer, whole, 1, range(at, at + 1)) for at in range(size))
        for factor in factors:
            result = writer.op(Op.MUL, result, factor)
        shape[axis] = 1
    return result


def _one_hot(writer: Writer) -> str | None:
    indices, _, hot, cold = writer.node.inputs
    shape = writer.shape(writer.node.output)
    outer, depth, inner = around(shape, writer.node.options.get("axis", -1))
    column = writer.reshape(writer.cast(indices, DType.INT32), (outer, 1, inner))
    places = writer.constant(np.arange(depth).reshape(1, depth, 1))

    def where(test: Op, value: str) -> str:
        flags = writer.op(test, column, places, dtype=DType.BOOL)
        return writer.op(Op.MUL, writer.cast(flags, writer.tensor(value).dtype), value)

    if any(values is not None and not np.isfinite(values).all() for values in map(writer.values, (2, 3))):
        # Zero times a mask's infinity would be NaN.
        is_hot = writer.op(Op.EQUAL, column, places, dtype=DType.BOOL)
        return writer.op(Op.SELECT_V2, is_hot, hot, cold, like=hot)
    if writer.values(3) == 0:
        return where(Op.EQUAL, hot)
    return writer.op(Op.ADD, where(Op.EQUAL, hot), where(Op.NOT_EQUAL, cold))


def _response_normalization(writer: Writer) -> str:
    x, options = writer.node.inputs[0], writer.node.options
    channels = np.arange(writer.shape(x)[-1])
    band = (abs(channels[:, None] - channels) <= options["radius"]) * options["alpha"]
    weights, bias = band[:, None, None, :], np.full(len(channels), options["bias"])
    constants = (writer.constant(values, DType.FLOAT32) for values in (weights, bias))
    energy = writer.op(Op.CONV_2D, writer.op(Op.MUL, x, x), *constants, shape=writer.shape(x), **POINTWISE)
    return writer.op(Op.MUL, x, writer.op(Op.EXP, writer.op(Op.MUL, writer.op(Op.LOG, energy), -options["beta"])))


def _convolution_3d(writer: Writer) -> str | None:
    """The frames that a window spans go side by side in the channels, and the windows count as a batch."""
    node, kernel, options = writer.node, writer.values(1), writer.node.options
    if kernel is None or (node.input(2) and writer.values(2) is None):
        return None
    batch, frames, height, width, channels = writer.shape(node.inputs[0])
    _, steps, *sides, filters = writer.shape(node.output)
    window = Window(len(kernel), options["stride_d"], options.get("dilation_d_factor", 1), options["padding"] == "SAME")
    x = writer.reshape(node.inputs[0], (batch, frames, height * width, channels))
    if padding := window.padding(frames):
        amounts = writer.constant([[0, 0], [padding // 2, padding - padding // 2], [0, 0], [0, 0]])
        x = writer.op(Op.PAD, x, amounts, shape=(batch, frames + padding, height * width, channels))
    starts = range(0, window.reach, window.dilation)
    taps = [
        sliced(writer, x, 1, range(start, start + (steps - 1) * window.stride + 1, window.stride)) for start in starts
    ]
    stacked = writer.reshape(writer.join(taps, 3), (batch * steps, height, width, len(kernel) * channels))
    weights = kernel.transpose(4, 1, 2, 0, 3).reshape(filters, *kernel.shape[1:3], -1)
    bias = node.input(2) or writer.constant(np.zeros(filters), DType.FLOAT32)
    kept = {key: options[key] for key in POINTWISE if key in options}
    shape = (batch * steps, *sides, filters)
    return writer.op(
        Op.CONV_2D, stacked, writer.constant(weights, DType.FLOAT32), bias, shape=shape, **POINTWISE | kept
    )


SUBSTITUTES: Mapping[Op, Substitute] = {
    Op.TILE: _tile,
    Op.GELU: _gelu,
    Op.RELU_0_TO_1: _clamp(0, 1),
    Op.RELU_N1_TO_1: _clamp(-1, 1),
    Op.HARD_SWISH: _hard_swish,
    Op.LEAKY_RELU: _leaky_relu,
    Op.SELECT: _select,
    Op.POW: _power,
    Op.SIGN: _sign,
    Op.REDUCE_ANY: _any,
    Op.REDUCE_PROD: _product,
    Op.ONE_HOT: _one_hot,
    Op.LOCAL_RESPONSE_NORMALIZATION: _response_normalization,
    Op.CONV_3D: _convolution_3d,
}
