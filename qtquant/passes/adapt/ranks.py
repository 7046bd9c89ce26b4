"""Operators on tensors of more than four axes, written on fewer. Values only move, so these suit any type."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from qtquant.graph import Node, Op
from qtquant.graph.operators import REDUCTIONS, operator_of
from qtquant.passes.adapt.writer import Writer

# CMSIS-NN's limit, and that of several reference kernels.
MOST_AXES = 4
# The input that holds the axis, where the options do not.
_AXIS_INPUTS = {Op.SPLIT: 0, Op.SPLIT_V: 2, Op.ARG_MAX: 1, Op.ARG_MIN: 1, Op.CUMSUM: 1}
_BY_ROW = (Op.SOFTMAX, Op.LOG_SOFTMAX, Op.L2_NORMALIZATION, Op.FULLY_CONNECTED)


def around(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """The shape on three axes: all before that axis merged, the axis itself, and all after it merged."""
    axis %= len(shape)
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def sliced(writer: Writer, name: str, axis: int, kept: range) -> str:
    shape = writer.shape(name)
    if kept == range(shape[axis]):
        return name

    def at_axis(value: int, elsewhere: Sequence[int]) -> list[int]:
        return [*elsewhere[:axis], value, *elsewhere[axis + 1 :]]

    sizes, begin = at_axis(len(kept), shape), writer.constant(at_axis(kept.start, [0] * len(shape)))
    if kept.step == 1:
        return writer.op(Op.SLICE, name, begin, writer.constant(sizes), shape=sizes)
    end, strides = writer.constant(at_axis(kept.stop, shape)), writer.constant(at_axis(kept.step, [1] * len(shape)))
    # Going down through the first place, there is no index to end at.
    return writer.op(Op.STRIDED_SLICE, name, begin, end, strides, shape=sizes, end_mask=(kept.stop < 0) << axis)


def on_fewer_axes(writer: Writer) -> list[str] | None:
    """The node's results, or None if it cannot be written so."""
    node, operator = writer.node, operator_of(writer.node)
    if node.op in (Op.CONCATENATION, Op.PACK):
        return [_joined(writer)]
    if node.op in (Op.UNPACK, *_AXIS_INPUTS):
        return _along_one_axis(writer)
    rewrites = {
        Op.TRANSPOSE: _transposed,
        Op.SLICE: slice_by_axes,
        Op.STRIDED_SLICE: slice_by_axes,
        Op.BATCH_MATMUL: _batched,
        Op.BROADCAST_TO: _broadcast,
        Op.GATHER: _gathered,
        **dict.fromkeys((Op.PAD, Op.PADV2, Op.MIRROR_PAD), _padded),
        **dict.fromkeys(REDUCTIONS, _reduced),
        **dict.fromkeys(_BY_ROW, _by_row),
    }
    is_elementwise = operator.elementwise or node.op is Op.SELECT_V2
    rewrite = _elementwise if is_elementwise else rewrites.get(node.op)
    result = rewrite(writer) if rewrite else None
    return [result] if result else None


def _merged(shapes: Sequence[Sequence[int]], whole: Sequence[int]) -> list[tuple[int, ...]]:
    """Shapes that broadcast to `whole` and then that, with neighbouring axes merged where they all behave alike."""
    table = np.array([*([1] * (len(whole) - len(shape)) + list(shape) for shape in shapes), whole])
    columns = [column for column in table.T if column[-1] != 1] or [table.T[0]]
    groups = groupby(columns, key=lambda column: (column == 1).tolist())
    return [tuple(row) for row in np.array([np.prod(list(group), 0) for _, group in groups]).T.tolist()]


def _elementwise(writer: Writer) -> str | None:
    node = writer.node
    *shapes, whole = _merged(list(map(writer.shape, node.inputs)), writer.shape(node.output))
    if len(whole) > MOST_AXES:
        return None
    return writer.again(*map(writer.reshape, node.inputs, shapes), shape=whole)


def _broadcast(writer: Writer) -> str | None:
    source = writer.node.inputs[0]
    shape, whole = _merged([writer.shape(source)], writer.shape(writer.node.output))
    if len(whole) > MOST_AXES:
        return None
    return writer.again(writer.reshape(source, shape), writer.constant(whole), shape=whole)


def _by_row(writer: Writer) -> str:
    source, *constants = writer.node.inputs
    rows, columns, _ = around(writer.shape(writer.node.output), -1)
    options = {"keep_num_dims": False} if writer.node.op is Op.FULLY_CONNECTED else {}
    flat = writer.reshape(source, (rows, writer.tensor(source).size // rows))
    return writer.again(flat, *constants, shape=(rows, columns), **options)


def _batched(writer: Writer) -> str | None:
    node, shape = writer.node, writer.shape(writer.node.output)
    *batches, whole = _merged([writer.shape(name)[:-2] for name in node.inputs], shape[:-2])
    if len(whole) > MOST_AXES - 2:
        return None
    inputs = [
        writer.reshape(name, (*batch, *writer.shape(name)[-2:]))
        for name, batch in zip(node.inputs, batches, strict=True)
    ]
    return writer.again(*inputs, shape=(*whole, *shape[-2:]))


def _joined(writer: Writer) -> str:
    outer, _, _ = around(writer.shape(writer.node.output), writer.node.options.get("axis", 0))
    return writer.join(
        [writer.reshape(name, (outer, writer.tensor(name).size // outer)) for name in writer.node.inputs], 1
    )


def _along_one_axis(writer: Writer) -> list[str] | None:
    node, inputs = writer.node, list(writer.node.inputs)
    at = _AXIS_INPUTS.get(node.op)
    axis = node.options.get("axis", 0) if at is None else writer.values(at)
    if axis is None:
        return None
    source = 1 if node.op is Op.SPLIT else 0
    outer, size, inner = around(writer.shape(inputs[source]), int(np.ravel(axis)[0]))
    inputs[source] = writer.reshape(inputs[source], (outer, size, inner))
    if at is not None:
        inputs[at] = writer.constant(1)
    drops_axis = node.op in (Op.UNPACK, Op.ARG_MAX, Op.ARG_MIN)
    shapes = [
        (outer, inner) if drops_axis else (outer, writer.tensor(name).size // (outer * inner), inner)
        for name in node.outputs
    ]
    results = list(map(writer.new_tensor, node.outputs, shapes))
    copy = replace(node, inputs=tuple(inputs), outputs=tuple(results))
    writer.add(copy.with_options(axis=1) if at is None else copy)
    return results


def _gathered(writer: Writer) -> str | None:
    (table, indices), options = writer.node.inputs, writer.node.options
    if options.get("batch_dims"):
        return None
    outer, size, inner = around(writer.shape(table), options.get("axis", 0))
    count = writer.tensor(indices).size
    inputs = writer.reshape(table, (outer, size, inner)), writer.reshape(indices, (count,))
    return writer.again(*inputs, shape=(outer, count, inner), axis=1)


def _reduced(writer: Writer) -> str | None:
    source, axes = writer.node.inputs[0], writer.values(1)
    if axes is None:
        return None
    whole = writer.shape(source)
    kept = [1 if axis in axes % len(whole) else size for axis, size in enumerate(whole)]
    shape, merged = _merged([kept], whole)
    if len(merged) > MOST_AXES:
        return None
    reduced = [axis for axis, size in enumerate(shape) if size == 1]
    if not reduced:
        shape, merged, reduced = (*shape, 1)[-2:], (*merged, 1)[-2:], [1]
    return writer.again(writer.reshape(source, merged), writer.constant(reduced), shape=shape, keep_dims=True)


def _padded(writer: Writer) -> str | None:
    (result, _, *value), amounts = writer.node.inputs, writer.values(1)
    if amounts is None:
        return None
    shape = list(writer.shape(result))
    for axis in np.flatnonzero(amounts.any(1)).tolist():
        outer, size, inner = around(shape, axis)
        shape[axis] += int(amounts[axis].sum())
        only = writer.constant([[0, 0], amounts[axis], [0, 0]])
        result = writer.again(
            writer.reshape(result, (outer, size, inner)), only, *value, shape=(outer, shape[axis], inner)
        )
    return result


def _transposed(writer: Writer) -> str | None:
    result, order = writer.node.inputs[0], writer.values(1)
    if order is None:
        return None
    sizes = writer.shape(result)
    wanted = [axis for axis in (order % len(sizes)).tolist() if sizes[axis] != 1]
    present = sorted(wanted)
    # Each step swaps two neighbouring runs of axes, which brings at least one more to its place.
    while present != wanted:
        start = next(at for at, axis in enumerate(present) if axis != wanted[at])
        middle = end = present.index(wanted[start])
        while end < len(present) and present[end] == wanted[start + end - middle]:
            end += 1
        runs = present[:start], present[start:middle], present[middle:end], present[end:]
        first, passed, moved, last = (math.prod(sizes[axis] for axis in run) for run in runs)
        source = writer.reshape(result, (first, passed, moved, last))
        result = writer.again(source, writer.constant([0, 2, 1, 3]), shape=(first, moved, passed, last))
        present = [*runs[0], *runs[2], *runs[1], *runs[3]]
    return result


def slice_by_axes(writer: Writer) -> str | None:
    """A slice for each axis that loses anything, with none of the masks that Micro refuses."""
    result, ranges = writer.node.inputs[0], _kept_ranges(writer)
    if ranges is None or not all(ranges):
        return None
    shape = list(writer.shape(result))
    for axis, kept in enumerate(ranges):
        if kept != range(shape[axis]):
            result = sliced(writer, writer.reshape(result, around(shape, axis)), 1, kept)
            shape[axis] = len(kept)
    return result


def _kept_ranges(writer: Writer) -> list[range] | None:
    node, shape = writer.node, writer.shape(writer.node.inputs[0])
    bounds = [writer.values(index) for index in range(1, len(node.inputs))]
    if any(values is None for values in bounds):
        return None
    if node.op is Op.SLICE:
        sizes = writer.shape(node.output)
        return [range(begin, begin + size) for begin, size in zip(bounds[0].tolist(), sizes, strict=True)]
    cuts = _cuts(node, [values.tolist() for values in bounds], len(shape))
    return [range(size)[cut] for size, cut in zip(shape, cuts, strict=True)]


def _cuts(node: Node, bounds: Sequence[list[int]], rank: int) -> list[slice]:
    """A strided slice's, for each axis of its input."""
    cuts: list[slice] = []
    ellipsis = None
    for at, (begin, end, stride) in enumerate(zip(*bounds, strict=True)):
        masks = {
            name
            for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
            if node.options.get(f"{name}_mask", 0) >> at & 1
        }
        if "ellipsis" in masks:
            ellipsis = len(cuts)
        elif "shrink_axis" in masks and "new_axis" not in masks:
            cuts.append(slice(begin, begin + 1 or None))
        elif "new_axis" not in masks:
            if node.options.get("offset"):
                end += begin
            cuts.append(slice(None if "begin" in masks else begin, None if "end" in masks else end, stride))
    at = len(cuts) if ellipsis is None else ellipsis
    return [*cuts[:at], *[slice(None)] * (rank - len(cuts)), *cuts[at:]]
