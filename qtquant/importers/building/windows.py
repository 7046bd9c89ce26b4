"""Convolutions and pools over values of N × C × one to three sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from qtquant.graph import DType, Op
from qtquant.graph.fake_quantize import rounding_of
from qtquant.importers.building.errors import Misfit, Unsupported
from qtquant.importers.building.layers import require_float
from qtquant.importers.building.moving import Span, padded, padded_with_itself, sliced, with_size
from qtquant.importers.building.sizes import Dim, Shape, common_size, fixed
from qtquant.importers.building.value import Operand, Value, elementwise, stored
from qtquant.importers.building.view import CHANNELS_LAST, Order, inverse
from qtquant.numerics.arrays import Array

_LOWEST = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class Side:
    """A window along one side of its input, and the padding at both ends of that."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def outputs(self, length: Dim) -> Dim:
        count = (length + (self.before + self.after - self.reach)) // self.stride + 1
        if isinstance(count, int) and count < 1:
            raise Misfit(f"has a window of {self.reach} over a side of {length}")
        return count

    def is_same(self, length: Dim) -> bool:
        """Whether TFLite's SAME padding puts each window where this does."""
        if self.stride == 1:
            return self.before + self.after == self.reach - 1 and self.before == (self.reach - 1) // 2
        if not isinstance(length, int):
            return False
        count = -(-length // self.stride)
        total = max((count - 1) * self.stride + self.reach - length, 0)
        return count == self.outputs(length) and self.before == total // 2

    def taps_inside(self, length: int) -> Array:
        """For each window, how many of its taps lie on the input and not on its padding."""
        starts = np.arange(int(self.outputs(length))) * self.stride - self.before
        taps = starts[:, None] + np.arange(self.size) * self.dilation
        return np.asarray(((taps >= 0) & (taps < length)).sum(axis=1))


def _channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def _with_height(shape: Shape) -> Shape:
    """TFLite has no 1-D kernels."""
    return (*shape[:2], 1, shape[2])


def _result_shape(value: Value, sides: Sequence[Side], channels: Dim) -> Shape:
    lengths = (side.outputs(length) for side, length in zip(sides, value.shape[2:], strict=True))
    return (value.shape[0], *lengths, channels)


def _input_of(value: Value, sides: Sequence[Side], fill: float = 0) -> tuple[str, str]:
    """The kernel's input and its padding option. Padding that the kernel cannot add is an operator before it."""
    order = _channels_last(value.ndim)
    if not any(side.before or side.after for side in sides):
        return value.stored(order), "VALID"
    if all(side.is_same(length) for side, length in zip(sides, value.shape[2:], strict=True)):
        return value.stored(order), "SAME"
    amounts = [(0, 0), (0, 0), *((side.before, side.after) for side in sides)]
    return padded(value, amounts, fill, order=order).stored(order), "VALID"


def convolved(value: Value, weights: Operand, bias: Operand | None, sides: Sequence[Side], groups: int = 1) -> Value:
    """`weights` is outputs × inputs of a group × sides."""
    require_float(value)
    common_size([value.shape[1], weights.shape[1] * groups])
    if value.ndim == 3:
        tall, kernel = value.reshape(_with_height(value.shape)), weights.reshape(_with_height(weights.shape))
        result = convolved(tall, kernel, bias, [Side(), *sides], groups)
        return result.reshape(with_size(result.shape, 2))
    if value.ndim > 5 or (value.ndim == 5 and groups > 1):
        raise Unsupported("is a convolution over more than two sides in groups, or over more than three")
    if groups == 1 and not isinstance(weights, Value):
        value, channels = value.unshuffled(1)
        weights = weights if channels is None else weights[:, channels]
    builder, outputs = value.builder, int(weights.shape[0])
    source, padding = _input_of(value, sides)
    options: dict[str, Any] = {"padding": padding}
    for letter, side in zip("dhw"[-len(sides) :], sides, strict=True):
        options |= {f"stride_{letter}": side.stride, f"dilation_{letter}_factor": side.dilation}
    op, kernel_order = Op.CONV_2D, CHANNELS_LAST
    if value.ndim == 5:
        op, kernel_order = Op.CONV_3D, (2, 3, 4, 1, 0)
    elif groups > 1 and weights.shape[1] == 1:
        op, kernel_order = Op.DEPTHWISE_CONV_2D, (1, 2, 3, 0)
        options["depth_multiplier"] = outputs // groups
    inputs = source, stored(builder, weights, kernel_order, "weights"), _bias(value, bias, outputs)
    return Value.of(
        builder, builder.add(op, inputs, _result_shape(value, sides, outputs), **options), _channels_last(value.ndim)
    )


def _bias(value: Value, bias: Operand | None, outputs: int) -> str:
    """LiteRT crashes on some convolutions without one."""
    if isinstance(bias, Value):
        return bias.stored()
    return value.builder.constant(np.zeros(outputs) if bias is None else bias.reshape(outputs), "bias")


def deconvolved(value: Value, weights: Array, bias: Operand | None, sides: Sequence[Side], groups: int = 1) -> Value:
    """A transposed convolution. `weights` is inputs × outputs of a group × sides, and the sides' padding is cropped."""
    require_float(value)
    common_size([value.shape[1], weights.shape[0]])
    if value.ndim == 3:
        result = deconvolved(
            value.reshape(_with_height(value.shape)), weights[:, :, None], bias, [Side(), *sides], groups
        )
        return result.reshape(with_size(result.shape, 2))
    has_kernel = (
        value.ndim == 4 and groups == 1 and all(side.dilation == 1 and -side.after < side.stride for side in sides)
    )
    if not has_kernel or all(side.stride == 1 for side in sides) or any(side.before < 0 for side in sides):
        return _as_convolution(value, weights, bias, sides, groups)
    builder, outputs = value.builder, weights.shape[1]
    # SAME crops as much as leaves the stride times the input, with the smaller half first.
    is_same = all(
        side.before + side.after == side.size - side.stride >= 0 and side.before == (side.size - side.stride) // 2
        for side in sides
    )
    lengths, crops = [], [(0, 0), (0, 0)]
    for side, length in zip(sides, value.shape[2:], strict=True):
        lengths.append(length * side.stride + (0 if is_same else side.size - side.stride + max(-side.after, 0)))
        crops.append((0, 0) if is_same else (-side.before, -max(side.after, 0)))
    shape = (value.shape[0], *lengths, outputs)
    inputs = (
        builder.sizes(shape),
        stored(builder, weights, (1, 2, 3, 0), "weights"),
        value.stored(CHANNELS_LAST),
        _bias(value, bias, outputs),
    )
    options = {"padding": "SAME" if is_same else "VALID", "stride_h": sides[0].stride, "stride_w": sides[1].stride}
    tensor = builder.add(Op.TRANSPOSE_CONV, inputs, shape, DType.FLOAT32, **options)
    return padded(Value.of(builder, tensor, CHANNELS_LAST), crops)


def _as_convolution(value: Value, weights: Array, bias: Operand | None, sides: Sequence[Side], groups: int) -> Value:
    """Zeros between the inputs, and a plain convolution by the mirrored kernel."""
    by_group = weights.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)
    kernel = np.flip(by_group.reshape(-1, *by_group.shape[2:]), tuple(range(2, weights.ndim)))
    plain = []
    for axis, side in enumerate(sides, 2):
        value = _spaced(value, axis, side.stride)
        edge = side.reach - 1
        plain.append(Side(side.size, 1, side.dilation, edge - side.before, edge - side.after - (side.stride - 1)))
    return convolved(value, kernel, bias, plain, groups)


def _spaced(value: Value, axis: int, stride: int) -> Value:
    """With `stride` − 1 zeros after each index along the axis."""
    if stride == 1:
        return value
    builder, order = value.builder, _channels_last(value.ndim)
    length = value.shape[axis]
    value = Value.of(builder, value.stored(order), order).transpose(order)
    position = order.index(axis)
    rows = value.reshape(with_size(value.shape, position, length, 1))
    amounts = [(0, stride - 1 if other == position + 1 else 0) for other in range(rows.ndim)]
    spaced = padded(rows, amounts).reshape(with_size(value.shape, position, length * stride))
    return spaced.transpose(inverse(order))


def max_pooled(value: Value, sides: Sequence[Side]) -> Value:
    if _is_rectified(value):
        return _pooled(Op.MAX_POOL_2D, value, sides, 0)[0]
    is_same = all(side.is_same(length) for side, length in zip(sides, value.shape[2:], strict=True))
    if not (is_same and value.ndim <= 4) and all(side.dilation == 1 for side in sides):
        # A repeated edge changes no maximum, and unlike the lowest float it can be quantized.
        value = Value.of(value.builder, value.stored(_channels_last(value.ndim)), _channels_last(value.ndim))
        value = padded_with_itself(value, [(0, 0), (0, 0), *((side.before, side.after) for side in sides)], "edge")
        sides = [replace(side, before=0, after=0) for side in sides]
    return _pooled(Op.MAX_POOL_2D, value, sides, _LOWEST)[0]


def _is_rectified(value: Value) -> bool:
    """Whether it is never negative. A max pool can then pad with zeros, and every runtime has a fast PAD."""
    producer = value.builder.producer(value.tensor)
    if producer and producer.op is Op.FAKE_QUANTIZE and (grid := rounding_of(producer).grid):
        return bool(grid.output_low >= 0)
    return bool(producer and producer.op in (Op.RELU, Op.RELU6))


def average_pooled(value: Value, sides: Sequence[Side], counted: Sequence[tuple[int, int]]) -> Value:
    """`counted` is how much of each side's padding counts as zeros in the average. The rest is left out of it."""
    amounts = [(0, 0), (0, 0), *counted]
    value = padded(value, amounts, order=_channels_last(value.ndim))
    sides = [
        replace(side, before=side.before - before, after=side.after - after)
        for side, (before, after) in zip(sides, counted, strict=True)
    ]
    result, counts_padding = _pooled(Op.AVERAGE_POOL_2D, value, sides, 0)
    if not counts_padding:
        return result
    shares = [side.taps_inside(length) / side.size for side, length in zip(sides, fixed(value.shape[2:]), strict=True)]
    return result * (1 / np.maximum(reduce(np.multiply.outer, shares), 1e-30))


def _pooled(op: Op, value: Value, sides: Sequence[Side], fill: float) -> tuple[Value, bool]:
    """The result, and whether the padding was written out and so took part in it."""
    require_float(value)
    pads = any(side.before or side.after for side in sides)
    if value.ndim > 4 or any(side.dilation > 1 for side in sides):
        amounts = [(0, 0), (0, 0), *((side.before, side.after) for side in sides)]
        return _pooled_by_slices(op, padded(value, amounts, fill), sides), pads
    if value.ndim == 3:
        result, counts_padding = _pooled(op, value.reshape(_with_height(value.shape)), [Side(), *sides], fill)
        return result.reshape(with_size(result.shape, 2)), counts_padding
    height, width = sides
    source, padding = _input_of(value, sides, fill)
    options = {
        "stride_h": height.stride,
        "stride_w": width.stride,
        "filter_height": height.size,
        "filter_width": width.size,
    }
    pooled = value.builder.add(
        op, [source], _result_shape(value, sides, value.shape[1]), None, padding=padding, **options
    )
    return Value.of(value.builder, pooled, CHANNELS_LAST), pads and padding == "VALID"


def _pooled_by_slices(op: Op, value: Value, sides: Sequence[Side]) -> Value:
    """One side after the other, since a maximum or a mean over a box separates."""
    combine = partial(elementwise, Op.MAXIMUM if op is Op.MAX_POOL_2D else Op.ADD)
    for axis, side in enumerate(sides, 2):
        count = replace(side, before=0, after=0).outputs(value.shape[axis])
        taps = [sliced(value, {axis: Span(tap * side.dilation, count, side.stride)}) for tap in range(side.size)]
        value = reduce(combine, taps)
    return value if op is Op.MAX_POOL_2D else value * (1 / np.prod([side.size for side in sides]))
