"""Sums, extremes and running totals along axes."""

from collections.abc import Callable, Collection
from functools import partial

from qtquant.graph import DType, Op
from qtquant.importers.building.errors import Misfit
from qtquant.importers.building.layers import index_of, reduced
from qtquant.importers.building.moving import Span, sliced, with_size
from qtquant.importers.building.value import Value
from qtquant.importers.onnx.call import Call, Translator


def _sum(value: Value, axes: Collection[int], *, keep: bool) -> Value:
    return reduced(Op.SUM, value, axes, keep=keep)


def _extreme(on_numbers: Op, on_booleans: Op, value: Value, axes: Collection[int], *, keep: bool) -> Value:
    if value.dtype != bool:
        return reduced(on_numbers, value, axes, keep=keep)
    return reduced(on_booleans, value, axes, keep=keep)


def _log_sum_exp(value: Value, axes: Collection[int], *, keep: bool) -> Value:
    """The largest value is taken out first, so that nothing overflows."""
    largest = reduced(Op.REDUCE_MAX, value, axes)
    total = _sum((value - largest).apply(Op.EXP), axes, keep=keep)
    return total.apply(Op.LOG) + largest.reshape(total.shape)


def _reduction(function: Callable[..., Value]) -> Translator:
    def translate(call: Call) -> Value:
        value = call.value()
        axes = call.axes(value.ndim) or ([] if call.get("noop_with_empty_axes") else range(value.ndim))
        return function(value, set(axes), keep=bool(call["keepdims"]))

    return translate


def _over_sides(op: Op) -> Translator:
    return lambda call: reduced(op, call.value(), range(2, call.operand().ndim))


def _index(op: Op, call: Call) -> Value:
    value = call.value()
    axis = call.axis(value.ndim)
    if value.dtype == bool:
        value = value.cast(DType.INT32)
    if call.get("select_last_index"):
        last = int(value.shape[axis]) - 1
        indices = last - index_of(op, sliced(value, {axis: Span(last, last + 1, -1)}), axis)
    else:
        indices = index_of(op, value, axis)
    return indices.reshape(with_size(value.shape, axis, 1)) if call["keepdims"] else indices


def _top_k(call: Call) -> tuple[Value, Value]:
    value, builder = call.value(), call.builder
    axis, (count,) = call.axis(value.ndim), call.integers("K") or call.integers("k")
    if not 0 < count <= int(value.shape[axis]):
        raise Misfit(f"takes the top {count} of {value.shape[axis]} values")
    wants_largest = call.get("largest", 1)
    order = value.order_ending_in(axis)
    inputs = (value if wants_largest else -value).stored(order), builder.constant(count)
    shape = (*(value.shape[other] for other in order[:-1]), count)
    tensors = builder.add_several(Op.TOPK_V2, inputs, [(shape, DType.of(value.dtype)), (shape, DType.INT32)], {})
    values, indices = (Value.of(builder, tensor, order) for tensor in tensors)
    return values if wants_largest else -values, indices


def _running_total(call: Call) -> Value:
    value, builder = call.value(), call.builder
    order = value.order
    inputs = value.stored(order), builder.constant(order.index(call.axis(value.ndim)))
    options = {"exclusive": bool(call["exclusive"]), "reverse": bool(call["reverse"])}
    return Value.of(builder, builder.add(Op.CUMSUM, inputs, builder.shapes[inputs[0]], None, **options), order)


TRANSLATORS: dict[str, Translator] = {
    "ArgMax": partial(_index, Op.ARG_MAX),
    "ArgMin": partial(_index, Op.ARG_MIN),
    "CumSum": _running_total,
    "GlobalAveragePool": _over_sides(Op.MEAN),
    "GlobalMaxPool": _over_sides(Op.REDUCE_MAX),
    "ReduceL1": _reduction(lambda x, axes, keep: _sum(x.apply(Op.ABS), axes, keep=keep)),
    "ReduceL2": _reduction(lambda x, axes, keep: _sum(x * x, axes, keep=keep).apply(Op.SQRT)),
    "ReduceLogSum": _reduction(lambda x, axes, keep: _sum(x, axes, keep=keep).apply(Op.LOG)),
    "ReduceLogSumExp": _reduction(_log_sum_exp),
    "ReduceMax": _reduction(partial(_extreme, Op.REDUCE_MAX, Op.REDUCE_ANY)),
    "ReduceMean": _reduction(partial(reduced, Op.MEAN)),
    "ReduceMin": _reduction(partial(_extreme, Op.REDUCE_MIN, Op.REDUCE_ALL)),
    "ReduceProd": _reduction(partial(reduced, Op.REDUCE_PROD)),
    "ReduceSum": _reduction(_sum),
    "ReduceSumSquare": _reduction(lambda x, axes, keep: _sum(x * x, axes, keep=keep)),
    "TopK": _top_k,
}
