"""Slicing, joining, padding and indexing, on values in any order and on constants alike."""

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from qtquant.graph import DType, Op
from qtquant.importers.building.builder import Builder, check_size
from qtquant.importers.building.errors import Misfit
from qtquant.importers.building.sizes import Dim, Shape, Size, common_size, fixed, is_fixed, product, with_rank
from qtquant.importers.building.value import Operand, Value, as_value, leader_of, stored
from qtquant.importers.building.view import CHANNELS_LAST, Order, inverse
from qtquant.numerics.arrays import Array

# The kernels that slice and pad take no more.
_MOST_AXES = 5
Repeat: TypeAlias = Literal["edge", "reflect", "wrap"]


class Mirror(Enum):
    """MIRROR_PAD's modes. The symmetric one repeats the edge too."""

    REFLECT = 0
    SYMMETRIC = 1


class Span(NamedTuple):
    """Indices along one axis. A negative start counts from the end."""

    start: Dim
    length: Dim
    step: int = 1


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Misfit(f"has no axis {axis} in a tensor of {rank}")
    return axis % rank


def with_size(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    """With one axis replaced by none, one or several."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def order_without(order: Order, axes: Collection[int]) -> Order:
    left = sorted(set(order) - set(axes))
    return tuple(left.index(axis) for axis in order if axis in left)


def sliced(value: Value, spans: Mapping[int, Span]) -> Value:
    spans = {axis: span for axis, span in spans.items() if span != Span(0, value.shape[axis])}
    if not spans:
        return value
    if value.ndim > _MOST_AXES:
        for axis, span in spans.items():
            value = _along(value, axis, partial(sliced, spans={1: span}))
        return value
    builder, order = value.builder, value.order
    limits, to_the_end = [], 0
    for position, axis in enumerate(order):
        size = value.shape[axis]
        start, length, step = spans.get(axis, Span(0, size))
        end = start + (length - 1) * step + (1 if step > 0 else -1)
        if isinstance(size, Size) and end == size:
            end = 0
        # An end of 0 or −1 would count from the other side.
        if end == (0 if step > 0 else -1):
            to_the_end |= 1 << position
        limits.append((start, end, step))
    arguments = [builder.sizes(column) for column in zip(*limits, strict=True)]
    shape = tuple(spans[axis].length if axis in spans else value.shape[axis] for axis in order)
    result = builder.add(Op.STRIDED_SLICE, [value.stored(order), *arguments], shape, end_mask=to_the_end)
    return Value.of(builder, result, order)


def picked(value: Value, axis: int, index: int) -> Value:
    """The slice at one index along an axis, without that axis."""
    return sliced(value, {axis: Span(index, 1)}).reshape(with_size(value.shape, axis))


def split(value: Value, axis: int, sizes: Sequence[Dim]) -> list[Value]:
    if len(sizes) == 1 or len(set(sizes)) > 1 or not is_fixed(sizes):
        return [sliced(value, {axis: Span(sum(sizes[:index]), size)}) for index, size in enumerate(sizes)]
    builder, order = value.builder, value.order
    result = tuple(with_size(value.shape, axis, sizes[0])[other] for other in order), DType.of(value.dtype)
    inputs = builder.constant(order.index(axis)), value.stored(order)
    pieces = builder.add_several(Op.SPLIT, inputs, [result] * len(sizes), {"num_splits": len(sizes)})
    return [Value.of(builder, piece, order) for piece in pieces]


def concatenated(operands: Sequence[Operand], axis: int, *, are_channels: bool = False) -> Value:
    """At least one must be a value. `are_channels` says that convolutions will read the result."""
    leader = leader_of(operands)
    if any(operand.ndim != leader.ndim for operand in operands):
        raise Misfit("joins tensors that differ in their number of axes")
    builder, order = leader.builder, leader.order
    operands = [operand for operand in operands if operand.shape[axis] != 0]
    if len(operands) == 1:
        return as_value(builder, operands[0])
    values = [operand for operand in operands if isinstance(operand, Value)]
    if are_channels and leader.ndim == 4 and all(value.view.lies_in(CHANNELS_LAST) for value in values):
        order = CHANNELS_LAST
    columns = zip(*(operand.shape for operand in operands), strict=True)
    shape = [sum(sizes) if index == axis else common_size(sizes) for index, sizes in enumerate(columns)]
    inputs = [stored(builder, operand, order) for operand in operands]
    joined = builder.add(Op.CONCATENATION, inputs, tuple(shape[other] for other in order), axis=order.index(axis))
    return Value.of(builder, joined, order)


def stacked(values: Sequence[Value], axis: int) -> Value:
    """Along a new axis. In memory it comes just before the last, as a recurrent layer's steps and directions do."""
    builder, order, count = values[0].builder, values[0].order, len(values)
    shape = (*values[0].shape[:axis], count, *values[0].shape[axis:])
    if count == 1:
        return values[0].reshape(shape)
    *outer, last = (other + (other >= axis) for other in order)
    new_order = (*outer, axis, last)
    inputs, stored_shape = [value.stored(order) for value in values], tuple(shape[other] for other in new_order)
    return Value.of(builder, builder.add(Op.PACK, inputs, stored_shape, values_count=count, axis=len(outer)), new_order)


def unstacked(value: Value, axis: int) -> list[Value]:
    """The slices at each index along an axis, without that axis."""
    count = int(value.shape[axis])
    if count == 1:
        return [value.reshape(with_size(value.shape, axis))]
    builder, order = value.builder, value.order
    result = tuple(value.shape[other] for other in order if other != axis), DType.of(value.dtype)
    options = {"num": count, "axis": order.index(axis)}
    pieces = builder.add_several(Op.UNPACK, [value.stored(order)], [result] * count, options)
    return [Value.of(builder, piece, order_without(order, [axis])) for piece in pieces]


def padded(
    value: Value,
    amounts: Sequence[tuple[int, int]],
    fill: float = 0,
    mirror: Mirror | None = None,
    order: Order | None = None,
) -> Value:
    """`amounts` has one pair an axis, and a negative one crops."""
    crops = {
        axis: Span(max(-before, 0), size + min(before, 0) + min(after, 0))
        for axis, (size, (before, after)) in enumerate(zip(value.shape, amounts, strict=True))
    }
    value, amounts = sliced(value, crops), [(max(before, 0), max(after, 0)) for before, after in amounts]
    if not any(map(any, amounts)):
        return value
    if value.ndim > _MOST_AXES:
        for axis, pair in enumerate(amounts):
            value = _along(value, axis, partial(padded, amounts=[(0, 0), pair, (0, 0)], fill=fill, mirror=mirror))
        return value
    builder, order = value.builder, order or value.order
    shape = tuple(value.shape[axis] + sum(amounts[axis]) for axis in order)
    inputs = [value.stored(order), builder.constant([amounts[axis] for axis in order])]
    if mirror:
        result = builder.add(Op.MIRROR_PAD, inputs, shape, mode=mirror.value)
    elif fill:
        result = builder.add(Op.PADV2, [*inputs, builder.constant(np.array(fill, value.dtype))], shape)
    else:
        result = builder.add(Op.PAD, inputs, shape)
    return Value.of(builder, result, order)


def padded_with_itself(value: Value, amounts: Sequence[tuple[int, int]], mode: Repeat) -> Value:
    """As `numpy.pad` in that mode."""
    longest = [max(pair) for pair in amounts]
    if mode == "edge" and max(longest) <= 1:
        return padded(value, amounts, mirror=Mirror.SYMMETRIC)
    sizes = zip(longest, value.shape, strict=True)
    if mode == "reflect" and all(isinstance(size, Size) or amount < size for amount, size in sizes):
        return padded(value, amounts, mirror=Mirror.REFLECT)
    value = padded(value, [(min(before, 0), min(after, 0)) for before, after in amounts])
    for axis, pair in enumerate(amounts):
        if max(pair) > 0:
            indices = np.pad(np.arange(int(value.shape[axis])), np.maximum(pair, 0), mode)
            value = taken(value.builder, value, indices, axis)
    return value


def taken(builder: Builder, data: Operand, indices: Operand, axis: int) -> Value:
    """As `numpy.take`. Indices that are computed must not be negative."""
    data = as_value(builder, data)
    if not isinstance(indices, Value) and indices.dtype != object:
        if span := _as_span(indices.ravel(), data.shape[axis]):
            return sliced(data, {axis: span}).reshape(with_size(data.shape, axis, *indices.shape))
        indices = _from_the_start(indices, data.shape[axis])
    order, count = data.order, indices.ndim
    position = order.index(axis)
    # The indices' axes take the place of the one that they index, in the value and in memory.
    new_order = [other if other < axis else other + count - 1 for other in order]
    new_order[position : position + 1] = range(axis, axis + count)
    shape = with_size(data.shape, axis, *indices.shape)
    inputs = [data.stored(order), as_value(builder, indices).stored()]
    result = builder.add(Op.GATHER, inputs, tuple(shape[other] for other in new_order), axis=position)
    return Value.of(builder, result, tuple(new_order))


def _from_the_start(indices: Array, size: Dim) -> Array:
    if isinstance(size, int) and indices.size and not -size <= indices.min() <= indices.max() < size:
        raise Misfit(f"has an index beyond an axis of {size}")
    return np.where(indices < 0, indices + int(size), indices) if np.any(indices < 0) else indices


def _as_span(indices: Array, size: Dim) -> Span | None:
    """Evenly spaced indices are a slice, which every runtime does better than a GATHER."""
    if indices.size == 1 and isinstance(size, Size):
        return Span(int(indices[0]), 1)
    indices = _from_the_start(indices, size)
    steps = np.unique(np.diff(indices)) if indices.size > 1 else np.ones(1, int)
    return Span(int(indices[0]), indices.size, int(steps[0])) if indices.size and steps.size == 1 and steps[0] else None


def counting(builder: Builder, count: Dim) -> Operand:
    """As `numpy.arange`, for a count that may be open."""
    if not isinstance(count, Size):
        check_size(4 * count)
        return np.arange(count)
    bounds = [builder.constant(np.array(bound)) for bound in (0, count, 1)]
    return Value.of(builder, builder.add(Op.RANGE, bounds, (count,)))


def expanded(builder: Builder, operand: Operand, shape: Shape) -> Operand:
    """Broadcast to the shape."""
    operand = operand.reshape(with_rank(operand.shape, len(shape)))
    if operand.shape == shape:
        return operand
    if not isinstance(operand, Value) and is_fixed(shape):
        return np.broadcast_to(operand, fixed(shape))
    value = as_value(builder, operand)
    order = value.order
    wanted = tuple(shape[axis] for axis in order)
    return Value.of(builder, builder.add(Op.BROADCAST_TO, [value.stored(order), builder.sizes(wanted)], wanted), order)


def _along(value: Value, axis: int, change: Callable[[Value], Value]) -> Value:
    """Does to the axis what `change` does to the middle one of three."""
    order = value.order
    position, shape = order.index(axis), tuple(value.shape[other] for other in order)
    flat_shape = product(shape[:position]), shape[position], product(shape[position + 1 :])
    result = change(Value.of(value.builder, value.builder.reshaped(value.stored(order), flat_shape)))
    return result.reshape(with_size(shape, position, result.shape[1])).transpose(inverse(order))
