"""Operators that reshape, slice and join. They work on constants and shapes too."""

from collections.abc import Sequence

import numpy as np

from qtquant.graph import Op
from qtquant.importers.building.builder import check_size
from qtquant.importers.building.errors import Misfit, SizeNeeded, Unsupported
from qtquant.importers.building.moving import Span, axis_of, concatenated, expanded, sliced, split, taken, with_size
from qtquant.importers.building.sizes import Dim, Formula, Shape, Size, broadcast, fixed, is_fixed, least_count, product
from qtquant.importers.building.value import Operand, Value, elementwise
from qtquant.importers.onnx.call import Call, Translator

# Exporters spell "to the end" as the largest number of some integer type, or as a billion.
_ENDLESS = 10**9


def _reshaped(operand: Operand, shape: Shape) -> Operand:
    if isinstance(operand, Value):
        return operand.reshape(shape)
    check_size(operand.nbytes)
    return operand.reshape(fixed(shape))


def _reshape(call: Call) -> Operand:
    data, shape = call.operand(), list(call.sizes("shape"))
    if not call.get("allowzero"):
        shape = [data.shape[axis] if size == 0 else size for axis, size in enumerate(shape)]
    if -1 in shape:
        shape[shape.index(-1)] = product(data.shape) // product(size for size in shape if size != -1)
    # The sizes that it was exported at are written into the file.
    if is_fixed(shape) and not is_fixed(data.shape):
        raise SizeNeeded
    return _reshaped(data, tuple(shape))


def _flatten(call: Call) -> Operand:
    data, axis = call.operand(), call["axis"]
    return _reshaped(data, (product(data.shape[:axis]), product(data.shape[axis:])))


def _squeeze(call: Call) -> Operand:
    data = call.operand()
    axes = call.axes(data.ndim) or [axis for axis, size in enumerate(fixed(data.shape)) if size == 1]
    if any(int(data.shape[axis]) != 1 for axis in axes):
        raise Misfit("squeezes an axis whose size is not 1")
    return _reshaped(data, tuple(size for axis, size in enumerate(data.shape) if axis not in axes))


def _unsqueeze(call: Call) -> Operand:
    data = call.operand()
    shape: list[Dim] = list(data.shape)
    for axis in sorted(call.axes(data.ndim + len(call.integers("axes")))):
        shape.insert(axis, 1)
    return _reshaped(data, tuple(shape))


def _transpose(call: Call) -> Operand:
    data = call.operand()
    return data.transpose(call.integers("perm", range(data.ndim)[::-1]))


def joined(operands: Sequence[Operand], axis: int) -> Operand:
    arrays = [operand for operand in operands if not isinstance(operand, Value)]
    if len(arrays) < len(operands):
        return concatenated(operands, axis, are_channels=axis == 1)
    check_size(sum(array.nbytes for array in arrays))
    return np.concatenate(arrays, axis)


def _concat(call: Call) -> Operand:
    return joined(call.operands, call.axis(call.operand().ndim, 1))


def _pieces(data: Operand, axis: int, sizes: Sequence[Dim]) -> list[Operand]:
    if is_fixed([*sizes, data.shape[axis]]) and sum(sizes) != data.shape[axis]:
        raise Misfit(f"splits an axis of {data.shape[axis]} into {sum(sizes)}")
    if not isinstance(data, Value):
        return list(np.split(data, np.cumsum(fixed(sizes))[:-1], axis))
    pieces = iter(split(data, axis, [size for size in sizes if size != 0]))
    return [_empty(data, with_size(data.shape, axis, 0)) if size == 0 else next(pieces) for size in sizes]


def _empty(like: Value, shape: Shape) -> Operand:
    """TFLite's kernels do not take such tensors, and as a constant it drops out of whatever joins it."""
    return np.zeros(fixed(shape), like.dtype)


def _chunks(length: int, size: int) -> list[int]:
    return [min(size, length - start) for start in range(0, length, size)]


def _split(call: Call) -> tuple[Operand, ...]:
    data, count = call.operand(), len(call.is_read)
    axis = call.axis(data.ndim)
    sizes = call.sizes("split") or _chunks(int(data.shape[axis]), -(-int(data.shape[axis]) // count))
    return tuple(_pieces(data, axis, sizes))


def _slice(call: Call) -> Operand:
    data, starts = call.operand(), call.sizes("starts")
    axes = call.axes(data.ndim) or range(len(starts))
    bounds = zip(axes, starts, call.sizes("ends"), call.integers("steps", [1] * len(starts)), strict=True)
    spans = {axis: _span(data.shape[axis], start, end, step) for axis, start, end, step in bounds}
    if not isinstance(data, Value) and all(is_fixed(span) for span in spans.values()):
        for axis, (start, length, step) in spans.items():
            data = data.take(int(start) + np.arange(int(length)) * step, axis)
        return data
    if any(span.length == 0 for span in spans.values()):
        shape = tuple(spans[axis].length if axis in spans else size for axis, size in enumerate(data.shape))
        return _empty(call.value(), shape)
    return sliced(call.value(), spans)


def _span(size: Dim, start: Dim, end: Dim, step: int) -> Span:
    if is_fixed([size, start, end]):
        # Going backwards from before the first index, ONNX still takes that one.
        indices = range(int(size))[max(int(start), -int(size)) : int(end) : step]
        return Span(indices.start, len(indices), step)
    is_endless = isinstance(end, int) and end >= _ENDLESS
    if step < 0 or (isinstance(start, int) and start < 0) or (isinstance(end, int) and 0 <= end < _ENDLESS):
        # Whether it runs over the end depends on the size.
        raise SizeNeeded
    if is_endless or end == size:
        stop = size
    elif isinstance(end, Size):
        stop = Size.of(Formula(Op.MINIMUM, end, size))
    else:
        stop = size + end
    return Span(start, (stop - start + (step - 1)) // step, step)


def _gather(call: Call) -> Operand:
    data, indices = call.operands
    axis = call.axis(data.ndim)
    if not isinstance(data, Value) and not isinstance(indices, Value) and indices.dtype != object:
        check_size(least_count(with_size(data.shape, axis, indices.size)) * data.itemsize)
        return np.asarray(data.take(indices, axis), data.dtype)
    return taken(call.builder, data, never_negative(indices, data.shape[axis]), axis)


def never_negative(indices: Operand, size: Dim) -> Operand:
    """Computed indices may count from the end, which TFLite's may not."""
    if not isinstance(indices, Value):
        return indices
    producer = indices.builder.producer(indices.tensor)
    if producer and producer.op in (Op.ARG_MAX, Op.ARG_MIN, Op.TOPK_V2, Op.RANGE):
        return indices
    # Micro cannot select int32 values.
    is_negative = elementwise(Op.LESS, indices, 0).cast(indices.builder.tensors[indices.tensor].dtype)
    return indices + is_negative * np.array(size)


def _expand(call: Call) -> Operand:
    data = call.operand()
    return expanded(call.builder, data, broadcast(data.shape, call.sizes("shape")))


def _tile(call: Call) -> Operand:
    data, repeats = call.operand(), call.sizes("repeats")
    shape = tuple(size * count for size, count in zip(data.shape, repeats, strict=True))
    if all(1 in (size, count) for size, count in zip(data.shape, repeats, strict=True)):
        return expanded(call.builder, data, shape)
    if not isinstance(data, Value) and is_fixed(repeats):
        check_size(least_count(shape) * data.itemsize)
        return np.tile(data, fixed(repeats))
    value = call.value()
    order = value.order
    inputs = value.stored(order), call.builder.sizes([repeats[axis] for axis in order])
    return Value.of(call.builder, call.builder.add(Op.TILE, inputs, tuple(shape[axis] for axis in order)), order)


def _depth_to_space(call: Call) -> Operand:
    data, block = call.operand(), call["blocksize"]
    batch, channels, height, width = data.shape
    depth = channels // block**2
    if call.get("mode") == "CRD":
        blocks = _reshaped(data, (batch, depth, block, block, height, width)).transpose([0, 1, 4, 2, 5, 3])
    else:
        blocks = _reshaped(data, (batch, block, block, depth, height, width)).transpose([0, 3, 4, 1, 5, 2])
    return _reshaped(blocks, (batch, depth, height * block, width * block))


def _space_to_depth(call: Call) -> Operand:
    data, block = call.operand(), call["blocksize"]
    batch, channels, height, width = data.shape
    blocks = _reshaped(data, (batch, channels, height // block, block, width // block, block))
    order = [0, 1, 3, 5, 2, 4] if call.get("mode") == "CRD" else [0, 3, 5, 1, 2, 4]
    return _reshaped(blocks.transpose(order), (batch, channels * block**2, height // block, width // block))


def _sequence(call: Call) -> list[Operand]:
    if not isinstance(entry := call.entries[0], list):
        raise Unsupported("reads a sequence that is not made in the graph")
    return entry


def _split_to_sequence(call: Call) -> list[Operand]:
    data, given = call.operand(), call.get("split")
    axis = call.axis(data.ndim)
    if given is not None:
        return _pieces(data, axis, call.sizes("split") if given.ndim else _chunks(int(data.shape[axis]), int(given)))
    pieces = _pieces(data, axis, [1] * int(data.shape[axis]))
    return pieces if call["keepdims"] else [_reshaped(piece, with_size(data.shape, axis)) for piece in pieces]


def _concat_from_sequence(call: Call) -> Operand:
    operands = _sequence(call)
    axis = axis_of(call["axis"], operands[0].ndim + call["new_axis"])
    if call["new_axis"]:
        operands = [_reshaped(one, (*one.shape[:axis], 1, *one.shape[axis:])) for one in operands]
    return joined(operands, axis)


TRANSLATORS: dict[str, Translator] = {
    "Concat": _concat,
    "ConcatFromSequence": _concat_from_sequence,
    "DepthToSpace": _depth_to_space,
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "Reshape": _reshape,
    "SequenceAt": lambda call: _sequence(call)[int(call.constant(1).item())],
    "SequenceConstruct": lambda call: call.operands,
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "SplitToSequence": _split_to_sequence,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
