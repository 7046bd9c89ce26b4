"""Operators in TensorFlow, for their gradients.

Every varying value has one more leading axis than its tensor, which counts the samples, so that a model whose
batch is fixed at 1 still trains in batches.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from qtquant.graph import Activation, Graph, Node, Op
from qtquant.graph.fake_quantize import rounding_of
from qtquant.graph.moves import moved
from qtquant.graph.operators import RESHAPES, data_indices, operator_of
from qtquant.graph.windows import windows_of
from qtquant.numerics.arrays import Array


@dataclass(frozen=True)
class Call:
    graph: Graph
    node: Node
    # By input position; None for one that is left out.
    inputs: Sequence[Any]

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.graph.tensors[self.node.output].shape

    def constant(self, index: int) -> Array:
        return self.graph.tensors[self.node.inputs[index]].array

    def axis(self, axis: Any, rank: int | None = None) -> Any:
        """A tensor's axis or axes, counted with the samples' axis. The rank is the first input's unless given."""
        return (np.asarray(axis) % (rank or len(self.inputs[0].shape) - 1) + 1).tolist()

    def operands(self) -> list[Any]:
        """The data inputs, all with the leading axis and with as many axes as the result."""
        operands = []
        for index in data_indices(self.node):
            shape = self.graph.tensors[self.node.inputs[index]].shape
            operands.append(tf.reshape(self.inputs[index], [-1, *[1] * (len(self.result_shape) - len(shape)), *shape]))
        return operands

    def images(self, index: int = 0) -> Any:
        return tf.reshape(self.inputs[index], [-1, *self.inputs[index].shape[2:]])

    def window(self) -> dict[str, Any]:
        height, width = windows_of(self.graph, self.node)
        return {"strides": [1, height.stride, width.stride, 1], "padding": "SAME" if height.same else "VALID"}

    def dilations(self) -> list[int]:
        return [window.dilation for window in windows_of(self.graph, self.node)]


def _convolution(call: Call) -> Any:
    kernel = tf.transpose(call.inputs[1], [1, 2, 3, 0])
    groups = call.inputs[0].shape[-1] // kernel.shape[2]
    # The CPU has no gradient for a grouped convolution.
    parts = zip(tf.split(call.images(), groups, 3), tf.split(kernel, groups, 3), strict=True)
    return tf.concat([tf.nn.conv2d(*part, dilations=call.dilations(), **call.window()) for part in parts], 3)


def _depthwise(call: Call) -> Any:
    kernel = tf.reshape(call.inputs[1], [*call.inputs[1].shape[1:3], call.inputs[0].shape[-1], -1])
    height, width = windows_of(call.graph, call.node)
    if height.stride == width.stride and (height.stride == 1 or height.dilation == width.dilation == 1):
        return tf.nn.depthwise_conv2d(call.images(), kernel, dilations=call.dilations(), **call.window())
    # TensorFlow refuses unequal strides, and is wrong with a stride beside a dilation. So the padding is made
    # explicit, and the results are picked out.
    totals = height.padding(call.inputs[0].shape[2]), width.padding(call.inputs[0].shape[3])
    padded = tf.pad(call.images(), [[0, 0], *([total // 2, total - total // 2] for total in totals), [0, 0]])
    dense = tf.nn.depthwise_conv2d(padded, kernel, [1, 1, 1, 1], "VALID", dilations=call.dilations())
    return dense[:, :: height.stride, :: width.stride]


def _transposed(call: Call) -> Any:
    images = call.images(2)
    shape = tf.stack([tf.shape(images)[0], *call.result_shape[1:]])
    return tf.nn.conv2d_transpose(images, tf.transpose(call.inputs[1], [1, 2, 0, 3]), shape, **call.window())


def _dense(call: Call) -> Any:
    return tf.matmul(tf.reshape(call.inputs[0], [-1, call.inputs[1].shape[1]]), call.inputs[1], transpose_b=True)


def _pool(function: Any) -> Callable[[Call], Any]:
    return lambda call: function(
        call.images(), [window.size for window in windows_of(call.graph, call.node)], **call.window()
    )


def _resize(function: Any) -> Callable[[Call], Any]:
    flags = ("align_corners", "half_pixel_centers")
    return lambda call: function(
        call.images(), call.result_shape[1:3], **{flag: bool(call.node.options.get(flag)) for flag in flags}
    )


def _reduce(function: Any) -> Callable[[Call], Any]:
    return lambda call: function(call.inputs[0], np.unique(call.axis(call.constant(1))).tolist())


def _elementwise(function: Any) -> Callable[[Call], Any]:
    return lambda call: function(*call.operands())


def _pad(call: Call) -> Any:
    amounts = [[0, 0], *call.constant(1).tolist()]
    if call.node.op is Op.MIRROR_PAD:
        return tf.pad(call.inputs[0], amounts, "SYMMETRIC" if call.node.options.get("mode") else "REFLECT")
    return tf.pad(call.inputs[0], amounts, constant_values=call.constant(2).item() if call.node.input(2) else 0.0)


def _pick(call: Call) -> Any:
    source = call.graph.tensors[call.node.inputs[0]]
    places = moved(call.graph, call.node, np.arange(source.size).reshape(source.shape))
    assert places is not None
    return tf.gather(tf.reshape(call.inputs[0], [-1, source.size]), places.ravel(), axis=1)


def _join(call: Call) -> Any:
    rank, count = len(call.result_shape), tf.reduce_max([tf.shape(value)[0] for value in call.operands()])
    shapes = [call.graph.tensors[name].shape for name in call.node.inputs]
    parts = [
        tf.broadcast_to(tf.reshape(value, [-1, *shape]), [count, *shape])
        for value, shape in zip(call.inputs, shapes, strict=True)
    ]
    join = tf.stack if call.node.op is Op.PACK else tf.concat
    return join(parts, call.axis(call.node.options.get("axis", 0), rank))


def _split(call: Call) -> Any:
    (index,) = data_indices(call.node)
    axis = call.node.options.get("axis", 0) if call.node.op is Op.UNPACK else call.constant(0 if index else 2).item()
    axis = call.axis(axis, len(call.inputs[index].shape) - 1)
    sizes = [1 if call.node.op is Op.UNPACK else call.graph.tensors[name].shape[axis - 1] for name in call.node.outputs]
    return tf.split(call.inputs[index], sizes, axis)


def _fake_quantize(call: Call) -> Any:
    grid = rounding_of(call.node).grid
    assert grid is not None
    if grid.fills_type and grid.parameters():
        return tf.quantization.fake_quant_with_min_max_args(
            call.inputs[0], float(grid.input_low), float(grid.input_high), grid.bits
        )
    low, high, output_low, output_high = (limit.astype(np.float32) for limit in grid.limits)
    place = tf.clip_by_value((call.inputs[0] - low) / np.maximum(high - low, 1e-20), 0.0, 1.0) * (grid.levels - 1)
    # Straight through: the value is rounded, and the gradient is that of the unrounded one.
    rounded = place + tf.stop_gradient(tf.round(place) - place)
    return rounded / (grid.levels - 1) * (output_high - output_low) + output_low


_FUNCTIONS: Mapping[Op, Any] = {
    Op.RELU: tf.nn.relu,
    Op.RELU6: tf.nn.relu6,
    Op.RELU_N1_TO_1: lambda x: tf.clip_by_value(x, -1.0, 1.0),
    Op.TANH: tf.tanh,
    Op.RELU_0_TO_1: lambda x: tf.clip_by_value(x, 0.0, 1.0),
    Op.HARD_SWISH: lambda x: x * tf.nn.relu6(x + 3) / 6,
    Op.PRELU: lambda x, slope: tf.where(x > 0, x, slope * x),
    Op.LOGISTIC: tf.sigmoid,
    Op.ELU: tf.nn.elu,
    Op.LOG_SOFTMAX: tf.nn.log_softmax,
    Op.ABS: tf.abs,
    Op.NEG: tf.negative,
    Op.EXP: tf.exp,
    Op.LOG: tf.math.log,
    Op.SQRT: tf.sqrt,
    Op.RSQRT: tf.math.rsqrt,
    Op.SQUARE: tf.square,
    Op.ADD: tf.add,
    Op.SUB: tf.subtract,
    Op.MUL: tf.multiply,
    Op.DIV: tf.divide,
    Op.MAXIMUM: tf.maximum,
    Op.MINIMUM: tf.minimum,
    Op.SQUARED_DIFFERENCE: tf.math.squared_difference,
    Op.L2_NORMALIZATION: lambda x: tf.math.l2_normalize(x, -1),
}
_PICKERS = (Op.GATHER, Op.SLICE, Op.STRIDED_SLICE)
_KERNELS: Mapping[Op, Callable[[Call], Any]] = {
    **{op: _elementwise(function) for op, function in _FUNCTIONS.items()},
    Op.CONV_2D: _convolution,
    Op.DEPTHWISE_CONV_2D: _depthwise,
    Op.TRANSPOSE_CONV: _transposed,
    Op.FULLY_CONNECTED: _dense,
    Op.BATCH_MATMUL: lambda call: tf.matmul(
        *call.operands(), *(bool(call.node.options.get(f"adj_{side}")) for side in "xy")
    ),
    Op.AVERAGE_POOL_2D: _pool(tf.nn.avg_pool2d),
    Op.MAX_POOL_2D: _pool(tf.nn.max_pool2d),
    Op.RESIZE_BILINEAR: _resize(tf.compat.v1.image.resize_bilinear),
    Op.RESIZE_NEAREST_NEIGHBOR: _resize(tf.compat.v1.image.resize_nearest_neighbor),
    Op.MEAN: _reduce(tf.reduce_mean),
    Op.SUM: _reduce(tf.reduce_sum),
    Op.REDUCE_MAX: _reduce(tf.reduce_max),
    Op.REDUCE_MIN: _reduce(tf.reduce_min),
    Op.SOFTMAX: lambda call: tf.nn.softmax(call.inputs[0] * call.node.options.get("beta", 1.0)),
    Op.LEAKY_RELU: lambda call: tf.nn.leaky_relu(call.inputs[0], call.node.options.get("alpha", 0.0)),
    Op.GELU: lambda call: tf.nn.gelu(call.inputs[0], bool(call.node.options.get("approximate"))),
    Op.TRANSPOSE: lambda call: tf.transpose(call.inputs[0], [0, *call.axis(call.constant(1))]),
    **dict.fromkeys(RESHAPES, lambda call: call.inputs[0]),
    **dict.fromkeys((Op.PAD, Op.PADV2, Op.MIRROR_PAD), _pad),
    **dict.fromkeys(_PICKERS, _pick),
    **dict.fromkeys((Op.CONCATENATION, Op.PACK), _join),
    **dict.fromkeys((Op.SPLIT, Op.SPLIT_V, Op.UNPACK), _split),
    Op.FAKE_QUANTIZE: _fake_quantize,
}


def is_differentiable(graph: Graph, node: Node) -> bool:
    if node.op not in _KERNELS or node.activation is Activation.SIGN_BIT or not graph.tensors[node.output].is_float:
        return False
    # TensorFlow's resizes refuse the two together.
    if node.options.get("align_corners") and node.options.get("half_pixel_centers"):
        return False
    # Its padding takes only a constant value.
    data = (0,) if node.op is Op.PADV2 else data_indices(node)
    settings = [graph.tensors[name] for index, name in enumerate(node.inputs) if name and index not in data]
    if node.op in (Op.RESHAPE, Op.TRANSPOSE_CONV):
        # A shape that is computed at run time is known from the graph.
        settings = settings[1:]
    if not all(tensor.data for tensor in settings):
        return False
    source = graph.tensors[node.inputs[data[0]]]
    return not (node.op in _PICKERS and (source.data or moved(graph, node, np.zeros(source.shape, bool)) is None))


def evaluate(call: Call) -> list[Any]:
    node, layout = call.node, operator_of(call.node).weights
    results = _KERNELS[node.op](call)
    if layout and layout.bias and layout.bias < len(call.inputs) and call.inputs[layout.bias] is not None:
        results += call.inputs[layout.bias]
    if activation := node.activation.op:
        results = _FUNCTIONS[activation](results)
    if not isinstance(results, list):
        results = [results]
    return [
        tf.reshape(value, [-1, *call.graph.tensors[name].shape])
        for name, value in zip(node.outputs, results, strict=True)
    ]
