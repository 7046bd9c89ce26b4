"""Which kernel runs a node, and how often each of that kernel's loops turns."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from qtquant.graph import DType, Graph, Node, Op, Tensor
from qtquant.graph.layers import data_input, multiply_accumulates
from qtquant.graph.operators import data_indices, operator_of
from qtquant.graph.windows import windows_of

# With more input channels than this, CMSIS-NN runs a transposed convolution as a plain one.
REVERSED_CHANNELS = 16
_TYPES = {DType.INT8: "int8", DType.INT16: "int16"}


class Work(NamedTuple):
    # Its own first, and then those that may stand in for it.
    kernels: tuple[str, ...]
    amounts: Mapping[str, float]


def work_of(graph: Graph, node: Node) -> Work:
    if not node.outputs or not data_input(node):
        return Work(("other float",), {"calls": 1})
    source, result = graph.tensors[data_input(node)], graph.tensors[node.output]
    dtype = _TYPES.get(source.dtype, "float")
    if node.op in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.TRANSPOSE_CONV, Op.FULLY_CONNECTED, Op.BATCH_MATMUL):
        variant, amounts = _of_layer(graph, node, source, result)
        is_packed = graph.tensors[node.inputs[1]].dtype is DType.INT4
        own = f"{node.kind} {variant}{'int4' if is_packed else dtype}"
        return Work((own, f"{node.kind} {variant}{dtype}", f"{node.kind} {dtype}", f"CONV_2D {dtype}"), amounts)
    variant, amounts = _of_other(graph, node, source, result)
    return Work((f"{node.kind} {variant}{dtype}", f"{node.kind} {dtype}", f"other {dtype}"), amounts)


def _of_layer(graph: Graph, node: Node, source: Tensor, result: Tensor) -> tuple[str, dict[str, float]]:
    weights, macs = graph.tensors[node.inputs[1]], multiply_accumulates(graph, node)
    channels = max(result.shape[-1], 1)
    pixels = result.size // channels
    depth = macs // max(result.size, 1)
    taps, inside, variant = 1, 1.0, ""
    windows = result.size
    if node.op is Op.TRANSPOSE_CONV:
        taps = math.prod(weights.shape[1:3])
        # Its window moves over the input's pixels, and not the result's.
        windows = source.size // source.shape[-1] * channels
        strides = node.options["stride_h"], node.options["stride_w"]
        is_reversed = source.dtype is DType.INT8 and max(strides) <= 2 and source.shape[-1] > REVERSED_CHANNELS
        variant, depth = ("reversed ", taps * source.shape[-1]) if is_reversed else ("", source.shape[-1])
    elif operator_of(node).convolves:
        taps, inside = math.prod(weights.shape[1:3]), _share_inside(graph, node, source, result)
        variant = "" if source.is_float else _convolution_variant(graph, node, source, weights)
    elif weights.quantization and weights.quantization.per_axis:
        variant = "by channel "
    return variant, {
        "calls": 1,
        "weights": weights.size,
        "pixels": pixels,
        "results": result.size,
        "taps": pixels * taps,
        "gathered": pixels * depth,
        "multiplications": result.size * depth if variant == "reversed " else macs,
        # Some kernels skip the padding.
        "inside": macs * inside,
        "channel_taps": windows * taps,
        # Vector loops take 4, 8 or 16 values a turn, and the rest one by one or in a turn of their own.
        "odd_depth": result.size * (depth % 4),
        "turns_of_16": result.size * math.ceil(depth / 16),
        "odd_channels": pixels * depth * (channels % 4),
        "odd_pixels": pixels % 4 * depth * channels,
    }


def _convolution_variant(graph: Graph, node: Node, source: Tensor, weights: Tensor) -> str:
    windows = windows_of(graph, node)
    is_dilated = any(window.dilation > 1 for window in windows)
    if node.op is Op.CONV_2D:
        is_pointwise = weights.shape[1:] == (1, 1, source.shape[-1]) and not is_dilated
        return "1x1 " if is_pointwise and source.dtype is DType.INT8 else ""
    if weights.shape[-1] != source.shape[-1] or is_dilated or source.shape[0] > 1:
        return ""
    return "3x3 " if weights.shape[1:3] == (3, 3) and source.dtype is DType.INT8 else "fast "


def _share_inside(graph: Graph, node: Node, source: Tensor, result: Tensor) -> float:
    """Of the window's taps, those that do not fall on padding."""
    share = 1.0
    for window, size, count in zip(windows_of(graph, node), source.shape[1:3], result.shape[1:3], strict=True):
        starts = np.arange(count) * window.stride - window.padding(size) // 2
        places = starts[:, None] + np.arange(window.size) * window.dilation
        share *= float(np.mean((places >= 0) & (places < size)))
    return share


def _of_other(graph: Graph, node: Node, source: Tensor, result: Tensor) -> tuple[str, dict[str, float]]:
    operator, variant = operator_of(node), ""
    results = sum(graph.tensors[name].size for name in node.outputs)
    rows = results // max(result.shape[-1] if result.shape else 1, 1)
    amounts: dict[str, float] = {"calls": 1, "read": source.size, "results": results, "rows": rows}
    amounts["axes"] = max(source.size, results) * len(source.shape)
    if operator.has_window:
        taps = math.prod(window.size for window in windows_of(graph, node)) * _share_inside(graph, node, source, result)
        amounts |= {"taps": rows * taps, "inside": results * taps}
    elif operator.elementwise and len({graph.tensors[node.inputs[at]].shape for at in data_indices(node)}) > 1:
        variant = "broadcast "
    elif node.op is Op.QUANTIZE or node.op is Op.SOFTMAX:
        variant = "" if result.dtype is source.dtype else f"to {result.dtype} from "
    elif node.op in (Op.CONCATENATION, Op.PACK):
        amounts["runs"] = math.prod(result.shape[: node.options.get("axis", 0)]) * len(node.inputs)
    elif node.op is Op.MEAN and len(source.shape) == 4 and result.shape[1:] == (1, 1, source.shape[3]):
        variant = "of maps "
    elif node.op is Op.UNIDIRECTIONAL_SEQUENCE_LSTM:
        amounts["multiplications"] = multiply_accumulates(graph, node)
    return variant, amounts
