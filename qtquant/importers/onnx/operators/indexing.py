"""Reading and writing single elements by their indices."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from qtquant.graph import DType, Op
from qtquant.importers.building.builder import Builder, check_size
from qtquant.importers.building.errors import Unsupported
from qtquant.importers.building.moving import Span, axis_of, concatenated, counting, sliced, taken
from qtquant.importers.building.sizes import Dim, Shape, Size, fixed, product
from qtquant.importers.building.value import Operand, Value, as_value, elementwise
from qtquant.importers.onnx.call import Call, Translator
from qtquant.importers.onnx.operators.movement import joined, never_negative
from qtquant.numerics.arrays import Array


def _flat_indices(shape: Sequence[int]) -> Array:
    """Each element's index in the flattened tensor."""
    check_size(4 * math.prod(shape))
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def _times(builder: Builder, indices: Operand, step: Dim) -> Operand:
    if isinstance(step, Size):
        return as_value(builder, indices) * np.array(step)
    return indices if step == 1 else indices * step


def _element_places(builder: Builder, shape: Shape, indices: Operand, axis: int) -> Operand:
    """Where the indices of a GatherElements point in the flattened data."""
    if not isinstance(indices, Value) and np.any(indices < 0):
        indices = np.arange(int(shape[axis]))[indices]
    terms = []
    for other, count in enumerate(indices.shape):
        if other != axis and count != 1:
            own = counting(builder, count).reshape((count, *[1] * (indices.ndim - other - 1)))
            terms.append(_times(builder, own, product(shape[other + 1 :])))
    terms.append(_times(builder, never_negative(indices, shape[axis]), product(shape[axis + 1 :])))
    return reduce(operator.add, terms)


def _gather_elements(call: Call) -> Value:
    data, indices = call.value(0), call.operand(1)
    places = _element_places(call.builder, data.shape, indices, call.axis(data.ndim))
    return taken(call.builder, data.reshape((product(data.shape),)), places, 0)


def _gather_nd(call: Call) -> Value:
    data, indices, batch_axes = call.value(0), call.operand(1), call.get("batch_dims", 0)
    depth = batch_axes + int(indices.shape[-1])
    if not isinstance(indices, Value) and np.any(indices < 0):
        indices = np.where(indices < 0, indices + fixed(data.shape[batch_axes:depth]), indices)
    elif isinstance(indices, Value):
        indices = indices + elementwise(Op.LESS, indices, 0).cast(DType.INT32) * np.array(data.shape[batch_axes:depth])
    if batch_axes:
        # TFLite's has no batch axes, so each index gets its batch's ahead of it.
        grid = np.moveaxis(np.indices(fixed(indices.shape[:-1]))[:batch_axes], 0, -1)
        indices = joined([grid, indices], indices.ndim - 1)
    builder, shape = call.builder, (*indices.shape[:-1], *data.shape[depth:])
    return Value.of(builder, builder.add(Op.GATHER_ND, [data.stored(), as_value(builder, indices).stored()], shape))


def _scatter_nd(call: Call) -> Operand:
    places = _flat_indices(fixed(call.operand().shape))
    return _overwritten(call, places[tuple(np.moveaxis(call.constant(1), -1, 0))])


def _scatter_elements(call: Call) -> Operand:
    shape = fixed(call.operand().shape)
    return _overwritten(call, np.asarray(_element_places(call.builder, shape, call.constant(1), call.axis(len(shape)))))


def _overwritten(call: Call, places: Array) -> Operand:
    """The data, with the updates at those places. PyTorch writes an assignment to a slice this way."""
    if call.get("reduction", "none") != "none":
        raise Unsupported("combines values as it writes them")
    data, updates = call.operand(0), call.operand(2)
    shape = fixed(data.shape)
    if not places.size:
        return data
    first, last = (np.unravel_index(place, shape) for place in (places.flat[0], places.flat[-1]))
    box = tuple(slice(int(start), int(end) + 1) for start, end in zip(first, last, strict=True))
    if np.array_equal((covered := _flat_indices(shape)[box]).ravel(), places.ravel()):
        return _with_box(as_value(call.builder, data), as_value(call.builder, updates.reshape(covered.shape)), box)
    sources = _flat_indices(shape)
    sources.flat[places.ravel()] = sources.size + np.arange(places.size)
    both = concatenated([data.reshape((sources.size,)), updates.reshape((places.size,))], 0)
    return taken(call.builder, both, sources, 0)


def _with_box(data: Value, updates: Value, box: Sequence[slice]) -> Value:
    axis = next((axis for axis, size in enumerate(data.shape) if size != updates.shape[axis]), None)
    if axis is None:
        return updates
    start, stop = box[axis].start, box[axis].stop
    middle = _with_box(sliced(data, {axis: Span(start, stop - start)}), updates, box)
    before = [sliced(data, {axis: Span(0, start)})] if start else []
    after = [sliced(data, {axis: Span(stop, data.shape[axis] - stop)})] if stop < data.shape[axis] else []
    return concatenated([*before, middle, *after], axis)


def _one_hot(call: Call) -> Value:
    depth, (off, on) = int(call.constant(1).item()), call.constant(2)
    indices = as_value(call.builder, never_negative(call.value().cast(DType.INT32), depth))
    axis = axis_of(call["axis"], indices.ndim + 1)
    classes = _flat_indices((depth, *[1] * (indices.ndim - axis)))
    is_on = elementwise(Op.EQUAL, indices.reshape((*indices.shape[:axis], 1, *indices.shape[axis:])), classes)
    return elementwise(Op.SELECT_V2, is_on, np.asarray(on), np.asarray(off))


def _triangle(call: Call) -> Value:
    value, diagonal = call.value(), int(np.ravel(call.get("k", 0))[0])
    rows, columns = fixed(value.shape[-2:])
    check_size(rows * columns)
    kept = ~np.tri(rows, columns, diagonal - 1, bool) if call["upper"] else np.tri(rows, columns, diagonal, bool)
    return elementwise(Op.SELECT_V2, kept, value, np.zeros((), value.dtype))


TRANSLATORS: dict[str, Translator] = {
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
    "Trilu": _triangle,
}
