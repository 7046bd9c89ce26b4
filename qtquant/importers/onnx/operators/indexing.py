"""Reading and writing single elements by their indices."""

import math
from collections.abc import Sequence

import numpy as np

from qtquant.graph import DType, Op
from qtquant.importers.building.builder import check_size
from qtquant.importers.building.errors import Unsupported
from qtquant.importers.building.layers import reduced
from qtquant.importers.building.moving import Span, axis_of, concatenated, sliced, taken
from qtquant.importers.building.sizes import fixed
from qtquant.importers.building.value import Operand, Value, as_value, elementwise
from qtquant.importers.onnx.call import Call, Translator
from qtquant.importers.onnx.operators.movement import from_the_start
from qtquant.numerics.arrays import Array


def _places(shape: Sequence[int]) -> Array:
    """Each element's index in the flattened tensor."""
    check_size(4 * math.prod(shape))
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def _element_places(shape: Sequence[int], indices: Operand, axis: int) -> Operand:
    """Where the indices of a GatherElements point in the flattened data."""
    within = [slice(1 if other == axis else size) for other, size in enumerate(fixed(indices.shape))]
    indices = from_the_start(indices, shape[axis]) if isinstance(indices, Value) else np.arange(shape[axis])[indices]
    return indices * math.prod(shape[axis + 1 :]) + _places(shape)[tuple(within)]


def _gather_elements(call: Call) -> Value:
    data, indices = call.operands
    shape = fixed(data.shape)
    places = _element_places(shape, indices, call.axis(data.ndim))
    return taken(call.builder, data.reshape((math.prod(shape),)), places, 0)


def _gather_nd(call: Call) -> Value:
    (data, indices), batch_axes = call.operands, call.get("batch_dims", 0)
    depth = batch_axes + int(indices.shape[-1])
    shape = fixed(data.shape[:depth])
    sizes = np.array(shape[batch_axes:])
    steps = np.array([math.prod(shape[axis + 1 :]) for axis in range(batch_axes, depth)])
    if isinstance(indices, Value):
        indices = indices + elementwise(Op.LESS, indices, 0).cast(DType.INT32) * sizes
        places: Operand = reduced(Op.SUM, indices * steps, [indices.ndim - 1], keep=False)
    else:
        places = np.asarray(np.where(indices < 0, indices + sizes, indices) @ steps)
    if batch_axes:
        starts = _places(shape[:batch_axes]) * math.prod(sizes)
        places = places + starts.reshape(starts.shape + (1,) * (places.ndim - batch_axes))
    return taken(call.builder, data.reshape((math.prod(shape), *data.shape[depth:])), places, 0)


def _scatter_nd(call: Call) -> Operand:
    places = _places(fixed(call.operand().shape))
    return _overwritten(call, places[tuple(np.moveaxis(call.constant(1), -1, 0))])


def _scatter_elements(call: Call) -> Operand:
    shape = fixed(call.operand().shape)
    return _overwritten(call, np.asarray(_element_places(shape, call.constant(1), call.axis(len(shape)))))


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
    if np.array_equal((covered := _places(shape)[box]).ravel(), places.ravel()):
        return _with_box(as_value(call.builder, data), as_value(call.builder, updates.reshape(covered.shape)), box)
    sources = _places(shape)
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
    indices = as_value(call.builder, from_the_start(call.value().cast(DType.INT32), depth))
    axis = axis_of(call["axis"], indices.ndim + 1)
    classes = _places((depth, *[1] * (indices.ndim - axis)))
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
