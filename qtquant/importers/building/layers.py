"""Products, reductions and normalization."""

from collections.abc import Collection
from typing import Any

import numpy as np

from qtquant.graph import DType, Op
from qtquant.importers.building.builder import Builder
from qtquant.importers.building.errors import Misfit, Unsupported
from qtquant.importers.building.moving import expanded, order_without
from qtquant.importers.building.sizes import broadcast, common_size, product, with_rank
from qtquant.importers.building.value import Operand, Value, stored
from qtquant.importers.building.view import Order
from qtquant.numerics.arrays import Array, along

_MOST_MATMUL_AXES = 5


def dense(value: Value, weights: Array, bias: Array | None = None) -> Value:
    """Over the last axis. `weights` has a row for each output."""
    value, columns = value.unshuffled(value.ndim - 1)
    return Dense(value.builder, weights if columns is None else weights[:, columns], bias)(value)


class Dense:
    """A layer whose constants are stored once, however often it is applied."""

    def __init__(self, builder: Builder, weights: Array, bias: Array | None = None) -> None:
        self._builder = builder
        self._outputs, self._inputs = weights.shape
        self._constants = builder.constant(weights, "weights"), "" if bias is None else builder.constant(bias, "bias")

    def __call__(self, value: Value) -> Value:
        builder = self._builder
        common_size([value.shape[-1], self._inputs])
        require_float(value)
        if value.ndim == 1:
            return self(value.reshape((1, self._inputs))).reshape((self._outputs,))
        order = value.order_ending_in(value.ndim - 1)
        shape = (*(value.shape[axis] for axis in order[:-1]), self._outputs)
        # The kernel takes its input as rows, whatever axes lie before them.
        has_rows = (
            value.ndim == 2 and value.view.lies_in(order) and builder.shapes[value.tensor][-1:] == (self._inputs,)
        )
        inputs = value.tensor if has_rows else value.stored(order), *self._constants
        return Value.of(builder, builder.add(Op.FULLY_CONNECTED, inputs, shape, keep_num_dims=value.ndim > 2), order)


def require_float(*operands: Operand) -> None:
    if any(operand.dtype.kind != "f" for operand in operands):
        raise Unsupported("computes on integers, for which TFLite has no such kernel")


def swapped(operand: Operand) -> Operand:
    """With its last two axes exchanged."""
    return operand.transpose([*range(operand.ndim - 2), operand.ndim - 1, operand.ndim - 2])


def matmul(builder: Builder, left: Operand, right: Operand) -> Operand:
    """As `numpy.matmul`."""
    require_float(left, right)
    if not left.ndim or not right.ndim:
        raise Misfit("multiplies a scalar as a matrix")
    if right.ndim == 1:
        result = matmul(builder, left, right.reshape((*right.shape, 1)))
        return result.reshape(result.shape[:-1])
    if isinstance(left, Value) and not isinstance(right, Value) and right.ndim == 2:
        return dense(left, right.T)
    if left.ndim == 1:
        result = matmul(builder, left.reshape((1, *left.shape)), right)
        return result.reshape((*result.shape[:-2], result.shape[-1]))
    if isinstance(right, Value) and not isinstance(left, Value) and left.ndim == 2:
        return swapped(matmul(builder, swapped(right), left.T))
    return _batch_matmul(builder, left, right)


def _batch_matmul(builder: Builder, left: Operand, right: Operand) -> Value:
    common_size([left.shape[-1], right.shape[-2]])
    batch = broadcast(left.shape[:-2], right.shape[:-2])
    shape, rank = (*batch, left.shape[-2], right.shape[-1]), len(batch) + 2
    if rank > _MOST_MATMUL_AXES:
        whole = [expanded(builder, one, (*batch, *one.shape[-2:])) for one in (left, right)]
        return _batch_matmul(builder, *(one.reshape((product(batch), *one.shape[-2:])) for one in whole)).reshape(shape)
    left, right = (one.reshape(with_rank(one.shape, rank)) for one in (left, right))
    rows, columns = rank - 2, rank - 1
    order: Order = left.order_ending_in(rows, columns) if isinstance(left, Value) else tuple(range(rank))
    # The kernel can read its second operand transposed, as the keys of an attention lie.
    transposes = isinstance(right, Value) and right.order.index(rows) > right.order.index(columns)
    inputs = stored(builder, left, order), stored(builder, swapped(right) if transposes else right, order)
    return Value.of(
        builder, builder.add(Op.BATCH_MATMUL, inputs, tuple(shape[a] for a in order), adj_y=transposes), order
    )


def reduced(op: Op, value: Value, axes: Collection[int], *, keep: bool = True) -> Value:
    """`keep` leaves each of the axes with a size of 1."""
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(value.shape) if keep or axis not in axes)
    if all(value.shape[axis] == 1 for axis in axes):
        return value.reshape(shape)
    # The order within an axis does not matter to its sum.
    for axis in axes:
        value, _ = value.unshuffled(axis)
    builder, order = value.builder, value.order
    inputs = value.stored(order), builder.constant(sorted(order.index(axis) for axis in axes))
    left = order if keep else order_without(order, axes)
    return Value.of(builder, builder.add(op, inputs, tuple(shape[axis] for axis in left), keep_dims=keep), left)


def along_last(op: Op, value: Value, axis: int, **options: Any) -> Value:
    """For an operator that keeps the shape, and works along the last axis of its tensor."""
    order = value.order_ending_in(axis)
    source = value.stored(order)
    return Value.of(value.builder, value.builder.add(op, [source], value.builder.shapes[source], **options), order)


def index_of(op: Op, value: Value, axis: int) -> Value:
    """ARG_MAX or ARG_MIN along an axis, which the result lacks."""
    builder, order = value.builder, value.order
    left = order_without(order, [axis])
    shape = tuple(value.shape[other] for other in order if other != axis)
    inputs = value.stored(order), builder.constant(order.index(axis))
    return Value.of(builder, builder.add(op, inputs, shape, DType.INT32, output_type="INT32"), left)


def standardized(value: Value, axes: Collection[int], epsilon: float) -> tuple[Value, Value, Value]:
    """To a mean of 0 and a variance of 1 over the axes. Also the mean, and the reciprocal of the deviation."""
    mean = reduced(Op.MEAN, value, axes)
    centred = value - mean
    variance = reduced(Op.MEAN, centred * centred, axes)
    scale = (variance + epsilon).apply(Op.RSQRT)
    return centred * scale, mean, scale


def batch_normalized(value: Value, gamma: Array, beta: Array, mean: Array, variance: Array, epsilon: float) -> Value:
    """Along axis 1."""
    builder, channels = value.builder, value.shape[1]
    if value.view.lies_in(value.order_ending_in(1)) and builder.shapes[value.tensor][-1:] == (channels,):
        terms = {"gamma": gamma, "beta": beta, "mean": mean, "variance": variance}
        inputs = [value.tensor, *(builder.constant(term.reshape(channels), role) for role, term in terms.items())]
        result = builder.add(Op.BATCH_NORM, inputs, builder.shapes[value.tensor], epsilon=epsilon)
        return Value(builder, result, value.view)
    factor = gamma / np.sqrt(variance.astype(np.float64) + epsilon)
    return value * along(factor, 1, value.ndim) + along(beta - mean * factor, 1, value.ndim)
