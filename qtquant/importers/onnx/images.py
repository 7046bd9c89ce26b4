"""Which inputs are images, and which outputs are feature maps. Those get their channels last."""

from onnx import ModelProto, NodeProto

from qtquant.graph import Op
from qtquant.importers.building.value import Value
from qtquant.importers.building.view import CHANNELS_LAST
from qtquant.importers.onnx.graphs import Readers, stored_constants

_CONVOLUTIONS = ("Conv", "ConvTranspose", "QLinearConv")
# Behind these, axis 1 of a tensor is no longer what axis 1 of the input was.
_ENDS_OF_IMAGES = ("Shape", "Size", "MatMul", "Gemm", "Einsum", "Flatten", "LSTM", "GRU", "RNN", "GridSample")
# Before a convolution, these keep the number of channels.
_PIXEL_WISE = ("Add", "Sub", "Mul", "Div", "Cast", "Identity", "Pad", "QuantizeLinear", "DequantizeLinear", "Resize")


class Images:
    """It goes by the file's structure alone, since an input's layout must be chosen before any node is written."""

    def __init__(self, model: ModelProto) -> None:
        self._weights, self._readers = stored_constants(model.graph), Readers(model)

    def feeds_convolutions(self, name: str) -> bool:
        """Whether the input reaches one with its axes as they were."""
        return any(_convolves(node, position) for node, position in self._readers.reached(name, _keeps_images))

    def channels_of(self, name: str) -> int | None:
        """The number that its first convolution takes, for an input that leaves it open."""
        for node, position in self._readers.reached(name, lambda node, _: node.op_type in _PIXEL_WISE):
            if node.op_type == "Conv" and position == 0 and len(node.input) > 1:
                weights = self._weights.get(node.input[1])
                if weights and len(weights.dims) == 4:
                    return int(weights.dims[1]) * next((one.i for one in node.attribute if one.name == "group"), 1)
        return None


def _integers(node: NodeProto, attribute: str) -> list[int]:
    return next((list(one.ints) for one in node.attribute if one.name == attribute), [])


def _convolves(node: NodeProto, position: int) -> bool:
    return node.op_type in _CONVOLUTIONS and position == 0 and len(_integers(node, "kernel_shape")) in (0, 2)


def _keeps_images(node: NodeProto, position: int) -> bool:
    """A model from TensorFlow transposes its input first. A transpose of more axes is part of a pixel shuffle."""
    if node.op_type == "Transpose":
        return len(_integers(node, "perm")) > 4
    return node.op_type not in (*_CONVOLUTIONS, *_ENDS_OF_IMAGES)


def is_feature_map(value: Value) -> bool:
    """Whether it comes from a convolution, and still has that one's channels on axis 1."""
    if value.order != CHANNELS_LAST:
        return False
    seen, pending = set[str](), [value.tensor]
    while pending:
        if node := value.builder.producer(pending.pop()):
            if node.op in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.TRANSPOSE_CONV):
                return True
            pending += set(node.inputs) - seen
            seen.update(node.inputs)
    return False
