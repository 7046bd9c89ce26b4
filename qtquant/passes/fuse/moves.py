"""Where operators put values, worked out on arrays of indices."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qtquant.graph import GraphView, Node, Op
from qtquant.graph.operators import RESHAPES
from qtquant.numerics.arrays import Array

MOVERS = (*RESHAPES, Op.TRANSPOSE, Op.GATHER, Op.SLICE, Op.STRIDED_SLICE)
# The kernels of slices and transposes take no more.
_MOST_AXES = 5


class Move(NamedTuple):
    # None where nothing moves.
    op: Op | None
    arguments: Sequence[Any]
    options: Mapping[str, Any] = {}


def moved(graph: GraphView, node: Node, values: Array) -> Array | None:
    """What one of `MOVERS` makes of an array, if that is known ahead of time."""
    result = graph.tensors[node.output]
    if node.op in RESHAPES:
        return values.reshape(result.shape) if values.size == result.size else None
    operands = [graph.tensors[name] for name in node.inputs[1:]]
    unusual = ("batch_dims", "ellipsis_mask", "new_axis_mask", "offset")
    if not all(tensor.data for tensor in operands) or any(map(node.options.get, unusual)):
        return None
    arguments = [tensor.array for tensor in operands]
    if node.op is Op.TRANSPOSE:
        return values.transpose(arguments[0])
    if node.op is Op.GATHER:
        return np.asarray(values.take(arguments[0], node.options.get("axis", 0), mode="clip"))
    if node.op is Op.SLICE:
        return values[tuple(slice(at, None if size < 0 else at + size) for at, size in zip(*arguments, strict=True))]
    return np.asarray(
        values[tuple(_strided(node, axis, *limits) for axis, limits in enumerate(np.transpose(arguments)))]
    )


def _strided(node: Node, axis: int, begin: int, end: int, stride: int) -> slice | int:
    free_begin, free_end, shrink = (
        node.options.get(f"{mask}_mask", 0) >> axis & 1 for mask in ("begin", "end", "shrink_axis")
    )
    if shrink:
        return 0 if free_begin else begin
    return slice(None if free_begin else begin, None if free_end else end, stride)


def one_move(shape: tuple[int, ...], places: Array) -> Move | None:
    """The one operator that arranges the indices of an array of that shape as `places`, if there is one."""
    indices = np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)
    if np.array_equal(places.ravel(), indices.ravel()):
        return Move(None, []) if places.shape == shape else Move(Op.RESHAPE, [places.shape])
    if places.ndim != len(shape) or places.ndim > _MOST_AXES or not places.size:
        return None
    # One step along each axis of the result, as a step in the source.
    begin = np.array(np.unravel_index(places.flat[0], shape))
    neighbours = [places[tuple(np.minimum(unit, np.array(places.shape) - 1))] for unit in np.eye(len(shape), dtype=int)]
    steps = np.transpose(np.unravel_index(neighbours, shape)) - begin
    strides = np.maximum(np.diagonal(steps), 1)
    end = begin + (np.array(places.shape) - 1) * strides + 1
    if np.array_equal(indices[tuple(map(slice, begin, end, strides))], places):
        return Move(Op.STRIDED_SLICE, [begin, end, strides])
    units = iter([axis for axis, size in enumerate(shape) if size == 1])
    order = [int(step.argmax()) if step.any() else next(units, -1) for step in steps]
    if sorted(order) == list(range(len(shape))) and np.array_equal(indices.transpose(order), places):
        return Move(Op.TRANSPOSE, [order])
    return None


def one_gather(shape: tuple[int, ...], places: Array, axis: int) -> Move | None:
    """As `one_move`, by a GATHER along that axis."""
    if places.ndim != len(shape) or not places.size:
        return None
    first_line = np.moveaxis(places, axis, -1)[(0,) * (len(shape) - 1)]
    chosen = np.unravel_index(first_line, shape)[axis]
    indices = np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)
    return Move(Op.GATHER, [chosen], {"axis": axis}) if np.array_equal(indices.take(chosen, axis), places) else None
