"""Convolutions, pools and padding."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qtquant.graph import Op
from qtquant.importers.building.errors import Misfit, Unsupported
from qtquant.importers.building.moving import padded, padded_with_itself
from qtquant.importers.building.sizes import Dim, fixed
from qtquant.importers.building.value import Value, elementwise
from qtquant.importers.building.windows import Side, average_pooled, convolved, deconvolved, max_pooled
from qtquant.importers.onnx.call import Call, Translator


def _given_sides(call: Call, kernel: Sequence[int]) -> list[Side]:
    """With the padding that the node lists, if any."""
    count = len(kernel)
    if call.operand().ndim != count + 2:
        raise Misfit(f"slides a window of {count} sides over a tensor of {call.operand().ndim} axes")
    pads = call.integers("pads") if call.get("auto_pad") != "VALID" else ()
    strides, dilations = (call.integers(name) or [1] * count for name in ("strides", "dilations"))
    pads = pads or (0,) * (2 * count)
    if min(*kernel, *strides, *dilations) < 1:
        raise Misfit("has a size, stride or dilation below 1")
    return [Side(*terms) for terms in zip(kernel, strides, dilations, pads[:count], pads[count:], strict=True)]


def _halved(side: Side, total: int, *, more_after: bool) -> Side:
    before = total // 2 if more_after else total - total // 2
    return replace(side, before=before, after=total - before)


def _sides(call: Call, kernel: Sequence[int]) -> list[Side]:
    sides, mode = _given_sides(call, kernel), call["auto_pad"]
    if not mode.startswith("SAME"):
        return sides

    def same(side: Side, length: Dim) -> Side:
        # At a stride of 1, the length may stay open.
        remainder = 0 if side.stride == 1 else int(length) % side.stride
        overhang = remainder or side.stride
        return _halved(side, max(side.reach - overhang, 0), more_after=mode == "SAME_UPPER")

    return list(map(same, sides, call.operand().shape[2:]))


def convolution(call: Call) -> Value:
    weights = call.operand(1)
    return convolved(call.value(), weights, call.optional(2), _sides(call, fixed(weights.shape[2:])), call["group"])


def _transposed_convolution(call: Call) -> Value:
    value, weights, mode = call.value(), call.constant(1), call["auto_pad"]
    sides = _given_sides(call, weights.shape[2:])
    extras = call.integers("output_padding") or [0] * len(sides)
    wanted = call.integers("output_shape")[-len(sides) :]
    for axis, (side, extra) in enumerate(zip(sides, extras, strict=True)):
        # What the result has beyond the stride times the input, before anything is cropped.
        excess = side.reach + extra - side.stride
        if wanted:
            total = int(value.shape[axis + 2]) * side.stride + excess - wanted[axis]
            if total > 0:
                side = _halved(side, total, more_after=mode == "SAME_UPPER")
            else:
                side = replace(side, before=0, after=total)
        elif mode.startswith("SAME"):
            side = _halved(side, max(excess, 0), more_after=mode == "SAME_UPPER")
        sides[axis] = replace(side, after=side.after - extra)
    return deconvolved(value, weights, call.optional(2), sides, call["group"])


def _rounded_up(call: Call, sides: Sequence[Side]) -> list[Side]:
    """`ceil_mode` adds a last window where one would start within the input, and so pads further."""
    if not call.get("ceil_mode") or call["auto_pad"].startswith("SAME"):
        return list(sides)

    def extended(side: Side, length: Dim) -> Side:
        if side.stride == 1:
            return side
        start = math.ceil((int(length) + side.before + side.after - side.reach) / side.stride) * side.stride
        if start >= int(length) + side.before:
            start -= side.stride
        return replace(side, after=max(start + side.reach - int(length) - side.before, side.after))

    return list(map(extended, sides, call.operand().shape[2:]))


def _max_pool(call: Call) -> Value:
    if call.reads_output(1):
        raise Unsupported("also gives the places of its maxima, which TFLite's does not")
    return max_pooled(call.value(), _rounded_up(call, _sides(call, call.integers("kernel_shape"))))


def average_pool(call: Call) -> Value:
    sides = _sides(call, call.integers("kernel_shape"))
    counted = [(side.before, side.after) if call.get("count_include_pad") else (0, 0) for side in sides]
    rounded = _rounded_up(call, sides)
    # A last window's overhang counts in the standard's cases, and not in onnxruntime or PyTorch, which we follow.
    # PyTorch has no dilated average, so of one of those it is unknown which its author meant.
    if call.get("count_include_pad") and rounded != sides and any(side.dilation > 1 for side in sides):
        raise Unsupported("is dilated and counts its padding in ceil_mode, on which ONNX's runtimes disagree")
    return average_pooled(call.value(), rounded, counted)


def _lp_pool(call: Call) -> Value:
    kernel, power = call.integers("kernel_shape"), call["p"]
    sides = _rounded_up(call, _sides(call, kernel))
    powers = elementwise(Op.POW, call.value().apply(Op.ABS), power)
    means = average_pooled(powers, sides, [(side.before, side.after) for side in sides])
    return elementwise(Op.POW, means * math.prod(kernel), 1 / power)


def _pad(call: Call) -> Value:
    value, pads, mode = call.value(), call.integers("pads"), call["mode"]
    axes = call.axes(value.ndim) or range(value.ndim)
    given = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))
    amounts = [given.get(axis, (0, 0)) for axis in range(value.ndim)]
    if mode in ("edge", "reflect", "wrap"):
        return padded_with_itself(value, amounts, mode)
    if mode != "constant":
        raise Unsupported(f"pads in the mode '{mode}'")
    fill = np.ravel(call.get("constant_value", call.get("value", 0)))
    return padded(value, amounts, fill[0] if fill.size else 0)


TRANSLATORS: dict[str, Translator] = {
    "AveragePool": average_pool,
    "Conv": convolution,
    "ConvTranspose": _transposed_convolution,
    "LpPool": _lp_pool,
    "MaxPool": _max_pool,
    "Pad": _pad,
}
