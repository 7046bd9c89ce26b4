"""Putting a value's elements in the order that a kernel needs, with the cheapest operators that do it."""

from collections.abc import Sequence

import numpy as np

from qtquant.graph import Op
from qtquant.importers.building.builder import Builder
from qtquant.importers.building.errors import Unsupported
from qtquant.importers.building.sizes import Dim, Shape, fixed, is_fixed, product
from qtquant.importers.building.view import CHANNELS_LAST, Order, View
from qtquant.numerics.arrays import Array

_MOST_TRANSPOSED_AXES = 6
# A GATHER stores an index for each channel.
_MOST_GATHERED = 4096


def cheapest_order(view: View) -> Order:
    """The order of axes that takes the least moving, for an operator that works in any."""
    if len(view.axes) == 4 and not view.lies_in(view.order) and _block_to_spread(view, CHANNELS_LAST):
        return CHANNELS_LAST
    return view.order


def arranged(builder: Builder, tensor: str, view: View, order: Order) -> str:
    """A tensor that has the value's axes in that order."""
    shape = tuple(view.shape[axis] for axis in order)
    if view.lies_in(order):
        return builder.reshaped(tensor, shape)
    if view.unshuffled(order[-1]).lies_in(order) and _is_channel_shuffle(builder.shapes[tensor], shape):
        return _with_channels(builder, tensor, places(view, view.parts_of(order[-1:])))
    if block := _block_to_spread(view, order):
        return _depth_to_space(builder, tensor, view, order, block)
    if block := _block_to_collect(view, order):
        return _space_to_depth(builder, tensor, view, order, block)
    if view.lies_in(view.order) and len(order) < _MOST_TRANSPOSED_AXES:
        source = arranged(builder, tensor, view, view.order)
        return builder.add(Op.TRANSPOSE, [source, builder.constant([view.order.index(axis) for axis in order])], shape)
    return builder.reshaped(_transposed_runs(builder, tensor, view, order), shape)


def places(view: View, parts: Sequence[int]) -> Array:
    """For each index along an axis of these parts, the index that it has when they lie as in memory."""
    in_memory = sorted(parts)
    sizes = fixed(view.parts[part] for part in in_memory)
    return np.arange(np.prod(sizes, dtype=int)).reshape(sizes).transpose([in_memory.index(p) for p in parts]).ravel()


def _is_channel_shuffle(stored: Shape, wanted: Shape) -> bool:
    return stored == wanted and len(wanted) > 2 and is_fixed(wanted[-1:]) and wanted[-1] <= _MOST_GATHERED


def _with_channels(builder: Builder, tensor: str, indices: Array) -> str:
    if np.all(np.diff(indices) == 1):
        return tensor
    shape = builder.shapes[tensor]
    return builder.add(Op.GATHER, [tensor, builder.constant(indices)], shape, axis=len(shape) - 1)


def _block_to_spread(view: View, order: Order) -> int:
    """The side of the blocks, if the move is a pixel shuffle; else 0."""
    if len(order) != 4:
        return 0
    batch, rows, columns, channels = (view.parts_of([axis]) for axis in order)
    if len(rows) < 2 or len(columns) < 2:
        return 0
    outer, inner = [*batch, *rows[:-1], *columns[:-1]], [rows[-1], columns[-1], *channels]
    return _side(view, inner) if outer == sorted(outer) and outer[-1] < min(inner) else 0


def _depth_to_space(builder: Builder, tensor: str, view: View, order: Order, block: int) -> str:
    batch, height, width, depth = (view.shape[axis] for axis in order)
    _, rows, columns, channels = (view.parts_of([axis]) for axis in order)
    source = builder.reshaped(tensor, (batch, height // block, width // block, depth * block * block))
    source = _with_channels(builder, source, places(view, [rows[-1], columns[-1], *channels]))
    return builder.add(Op.DEPTH_TO_SPACE, [source], (batch, height, width, depth), block_size=block)


def _block_to_collect(view: View, order: Order) -> int:
    """The side of the blocks, if the move undoes a pixel shuffle; else 0."""
    if len(order) != 4:
        return 0
    batch, rows, columns, channels = (view.parts_of([axis]) for axis in order)
    inner = sorted(channels)
    if len(inner) < 2 or not rows or not columns:
        return 0
    in_memory = [*batch, *rows, inner[0], *columns, *inner[1:]]
    return _side(view, inner) if in_memory == sorted(in_memory) else 0


def _space_to_depth(builder: Builder, tensor: str, view: View, order: Order, block: int) -> str:
    batch, height, width, depth = (view.shape[axis] for axis in order)
    source = builder.reshaped(tensor, (batch, height * block, width * block, depth // (block * block)))
    result = builder.add(Op.SPACE_TO_DEPTH, [source], (batch, height, width, depth), block_size=block)
    return _with_channels(builder, result, places(view, view.parts_of(order[-1:])))


def _side(view: View, parts: Sequence[int]) -> int:
    """The side of the square that the first two parts make; 0 if they make none."""
    sizes = [view.parts[part] for part in parts]
    return int(sizes[0]) if is_fixed(sizes) and sizes[0] == sizes[1] else 0


def _transposed_runs(builder: Builder, tensor: str, view: View, order: Order) -> str:
    """Parts that stay side by side move as one axis."""
    wanted = view.parts_of(order)
    in_memory = sorted(wanted)
    runs: list[list[int]] = []
    for part in wanted:
        if runs and in_memory.index(part) == in_memory.index(runs[-1][-1]) + 1:
            runs[-1].append(part)
        else:
            runs.append([part])
    if len(runs) > _MOST_TRANSPOSED_AXES:
        raise Unsupported(f"needs a transpose of {len(runs)} axes, and TFLite takes {_MOST_TRANSPOSED_AXES}")

    def size(run: list[int]) -> Dim:
        return product(view.parts[part] for part in run)

    source = builder.reshaped(tensor, tuple(map(size, sorted(runs))))
    permutation = builder.constant([sorted(runs).index(run) for run in runs])
    return builder.add(Op.TRANSPOSE, [source, permutation], tuple(map(size, runs)))
