"""TensorFlow operations that TFLite lacks, written with ones that it has integer kernels for."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from qtquant.importers.tf.errors import UnsupportedOperation

_RESIZES = ("ResizeBicubic", "ResizeArea", "ScaleAndTranslate")


def lacks_kernel(node: Any) -> bool:
    """Whether a graph with this node needs `substitute`."""
    if node.op == "Conv2DBackpropInput":
        return _is_dilated(node)
    if node.op == "BiasAdd":
        return bool(node.attr["data_format"].s == b"NCHW")
    # The last is part of Keras's argmax.
    return node.op in (*_RESIZES, "Softplus", "MaxPool3D", "AvgPool3D", "BitwiseAnd")


def substitute(node: Any, inputs: Sequence[Any]) -> Any:
    """What stands for the node's result; None if it is to stay."""
    return _SUBSTITUTES[node.op](node, *inputs) if node.op in _SUBSTITUTES else None


def _softplus(node: Any, x: Any) -> Any:
    """The converter's log(exp(x) + 1) overflows beyond 88, and spans more than any one scale can hold."""
    return tf.nn.relu(x) + tf.math.log(tf.exp(-tf.abs(x)) + 1)


def _bias_add(node: Any, values: Any, bias: Any) -> Any:
    """Keras spells some plain sums as a bias on axis 1, which the converter takes only for images."""
    if node.attr["data_format"].s != b"NCHW" or values.shape.rank in (None, 2, 4):
        return None
    return values + tf.reshape(bias, [-1] + [1] * (values.shape.rank - 2))


def _pool_3d(node: Any, volume: Any) -> Any:
    """Pools each plane, and then the depth. Padding does not count in an average, so the two steps are exact."""
    channels_first = node.attr["data_format"].s == b"NCDHW"
    axes = slice(2, 5) if channels_first else slice(1, 4)
    window, strides = (list(node.attr[key].list.i)[axes] for key in ("ksize", "strides"))
    if channels_first:
        volume = tf.transpose(volume, [0, 2, 3, 4, 1])

    def pool(images: Any, window: Sequence[int], strides: Sequence[int]) -> Any:
        if max(window) == 1:
            return images[:, :: strides[0], :: strides[1]]
        function = tf.nn.max_pool2d if node.op == "MaxPool3D" else tf.nn.avg_pool2d
        return function(images, window, strides, node.attr["padding"].s.decode())

    _, depth, height, width, channels = _sizes(volume)
    planes = pool(tf.reshape(volume, [-1, height, width, channels]), window[1:], strides[1:])
    _, height, width, _ = _sizes(planes)
    columns = pool(tf.reshape(planes, [-1, depth, height * width, channels]), [window[0], 1], [strides[0], 1])
    result = tf.reshape(columns, [-1, _sizes(columns)[1], height, width, channels])
    return tf.transpose(result, [0, 4, 1, 2, 3]) if channels_first else result


def _sizes(value: Any) -> list[Any]:
    """Numbers where they are known, and else tensors."""
    return [tf.shape(value)[axis] if size is None else size for axis, size in enumerate(value.shape)]


def _is_dilated(node: Any) -> bool:
    return "dilations" in node.attr and max(node.attr["dilations"].list.i) > 1


def _transposed_convolution(node: Any, shape: Any, kernel: Any, images: Any) -> Any:
    """Without strides, it is a plain convolution by the mirrored kernel."""
    if not _is_dilated(node):
        return None
    padding = node.attr["padding"].s
    if max(node.attr["strides"].list.i) > 1 or padding == b"EXPLICIT":
        raise UnsupportedOperation(node.name, "is a transposed convolution with both strides and dilation; use one")
    channels_first = node.attr["data_format"].s == b"NCHW"
    dilations = list(node.attr["dilations"].list.i)[slice(2, 4) if channels_first else slice(1, 3)]
    if channels_first:
        images = tf.transpose(images, [0, 2, 3, 1])
    reaches = [(size - 1) * dilation for size, dilation in zip(kernel.shape[:2], dilations, strict=True)]
    margins = [[reach - reach // 2, reach // 2] if padding == b"SAME" else [reach, reach] for reach in reaches]
    mirrored = tf.transpose(tf.reverse(kernel, [0, 1]), [0, 1, 3, 2])
    result = tf.nn.conv2d(tf.pad(images, [[0, 0], *margins, [0, 0]]), mirrored, 1, "VALID", dilations=dilations)
    return tf.transpose(result, [0, 3, 1, 2]) if channels_first else result


def _resize(node: Any, images: Any, *settings: Any) -> Any:
    """Every filter is linear and treats the two axes apart, so it is one matrix for each."""
    known = [_constant(setting) for setting in settings]
    if None in images.shape[1:] or any(value is None for value in known):
        advice = "fix the input's size with data.shapes, or resize with 'bilinear' or 'nearest'"
        raise UnsupportedOperation(node.name, f"resizes at open sizes with a filter that TFLite lacks; {advice}")
    _, height, width, _ = images.shape
    rows, columns = (_resize_matrix(node, axis, size, known) for axis, size in enumerate((height, width)))
    values = _times(tf.transpose(tf.cast(images, tf.float32), [0, 3, 1, 2]), columns)
    return tf.transpose(_times(tf.transpose(values, [0, 1, 3, 2]), rows), [0, 3, 2, 1])


def _times(values: Any, matrix: Any) -> Any:
    product = tf.matmul(tf.reshape(values, [-1, values.shape[-1]]), matrix, transpose_b=True)
    return tf.reshape(product, [-1, *values.shape[1:-1], len(matrix)])


def _resize_matrix(node: Any, axis: int, size: int, settings: Sequence[Any]) -> Any:
    """What the operation itself makes of each single pixel, in an image one pixel wide."""
    # The new size and, for ScaleAndTranslate, the scale and the shift. The other axis stays as it is.
    along = [np.array([pair[axis], same], pair.dtype) for pair, same in zip(settings, (1, 1, 0), strict=False)]
    with tf.init_scope():
        return _run(node, [np.eye(size, dtype=np.float32).reshape(1, size, 1, size), *along])[0].numpy()[0, :, 0]


def _constant(value: Any) -> Any:
    """The tensor's values, if they follow from constants and from sizes beyond the batch; else None."""
    if (known := tf.get_static_value(value)) is not None:
        return known
    operation = value.op
    if operation.type == "Shape":
        shape = operation.inputs[0].shape
        if not shape.rank or None in shape[1:]:
            return None
        return np.array([shape[0] or 1, *shape[1:]], value.dtype.as_numpy_dtype)
    operands = [_constant(operand) for operand in operation.inputs]
    if not operands or operation.op_def.is_stateful or any(operand is None for operand in operands):
        return None
    with tf.init_scope():
        return _run(operation.node_def, operands)[value.value_index].numpy()


def _run(node: Any, operands: Sequence[Any]) -> Any:
    attributes = {key: value for key, value in node.attr.items() if not key.startswith("_")}
    if node.op in _RESIZES:
        attributes["T"] = tf.compat.v1.AttrValue(type=tf.float32.as_datatype_enum)

    def call() -> Any:
        inputs = [tf.constant(operand) for operand in operands]
        return tf.compat.v1.get_default_graph().create_op(node.op, inputs, attrs=attributes).outputs

    return tf.compat.v1.wrap_function(call, [])()


def _without_negative_zero(node: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """Before an argmax, Keras moves −0 to just below 0. That only breaks ties, and takes bitwise operations."""
    if condition.op.type != "LogicalAnd" or chosen.shape.rank != 0:
        return None
    return other if _constant(chosen) == -np.finfo(np.float32).tiny else None


_SUBSTITUTES: Mapping[str, Callable[..., Any]] = {
    "Softplus": _softplus,
    "BiasAdd": _bias_add,
    "MaxPool3D": _pool_3d,
    "AvgPool3D": _pool_3d,
    "Conv2DBackpropInput": _transposed_convolution,
    "SelectV2": _without_negative_zero,
    **dict.fromkeys(_RESIZES, _resize),
}
