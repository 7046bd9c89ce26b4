"""Where operators put values, worked out on arrays of indices."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from qtquant.graph.graph import GraphView
from qtquant.graph.identifiers import Op
from qtquant.graph.layers import data_input
from qtquant.graph.node import Node
from qtquant.graph.operators import RESHAPES, data_indices
from qtquant.numerics.arrays import Array

MOVERS = (*RESHAPES, Op.TRANSPOSE, Op.GATHER, Op.SLICE, Op.STRIDED_SLICE)
# The kernels of slices and transposes take no more.
MOST_AXES = 5

# What NumPy would index an array with, an entry an axis.
Selection: TypeAlias = tuple[slice | int, ...]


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
    if (arguments := _arguments(graph, node)) is None:
        return None
    if node.op is Op.TRANSPOSE:
        return values.transpose(arguments[0])
    if node.op is Op.GATHER:
        return np.asarray(values.take(arguments[0], node.options.get("axis", 0), mode="clip"))
    return np.asarray(values[_sliced(node, arguments)])


def selections_of(graph: GraphView, node: Node) -> list[Selection]:
    """What each result of a slice or split takes from its input. Empty for any other node."""
    if (arguments := _arguments(graph, node)) is None:
        return []
    rank = len(graph.tensors[data_input(node)].shape)
    entries: Sequence[slice | int]
    if node.op in (Op.SLICE, Op.STRIDED_SLICE):
        selection = _sliced(node, arguments)
        return [selection + (slice(None),) * (rank - len(selection))]
    if node.op in (Op.SPLIT, Op.SPLIT_V):
        axis = arguments[-1].item() % rank
        ends = np.cumsum([graph.tensors[name].shape[axis] for name in node.outputs]).tolist()
        entries = [slice(start, stop) for start, stop in pairwise([0, *ends])]
    elif node.op is Op.UNPACK:
        axis, entries = node.options.get("axis", 0) % rank, range(len(node.outputs))
    elif node.op is Op.GATHER and not arguments[0].ndim:
        axis, entries = node.options.get("axis", 0) % rank, [arguments[0].item()]
    else:
        return []
    return [tuple(entry if own == axis else slice(None) for own in range(rank)) for entry in entries]


def _arguments(graph: GraphView, node: Node) -> list[Array] | None:
    """The inputs that say how to move the values, if they are constant and mean what they usually do."""
    data = data_indices(node)
    operands = [graph.tensors[name] for index, name in enumerate(node.inputs) if name and index not in data]
    unusual = ("batch_dims", "ellipsis_mask", "new_axis_mask", "offset")
    if not all(tensor.data for tensor in operands) or any(map(node.options.get, unusual)):
        return None
    return [tensor.array for tensor in operands]


def _sliced(node: Node, arguments: Sequence[Array]) -> Selection:
    limits = np.transpose(arguments).tolist()
    if node.op is Op.SLICE:
        return tuple(slice(at, None if size < 0 else at + size) for at, size in limits)
    return tuple(_strided(node, axis, *own) for axis, own in enumerate(limits))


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
    if places.ndim != len(shape) or places.ndim > MOST_AXES or not places.size:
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
