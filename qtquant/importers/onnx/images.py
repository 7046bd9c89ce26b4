"""Which inputs are images, and which outputs are feature maps. Those get their channels last."""

from collections import defaultdict
from collections.abc import Iterator

from onnx import ModelProto, NodeProto

from qtquant.graph import Op
from qtquant.importers.building.value import Value
from qtquant.importers.building.view import CHANNELS_LAST
from qtquant.importers.onnx.graphs import nodes_of_model, stored_constants

IMAGE_CHANNELS = (1, 3, 4)
# For each convolution, the input that holds its weights.
_CONVOLUTIONS = {"Conv": 1, "ConvTranspose": 1, "QLinearConv": 3}
# Behind these, axis 1 of a tensor is no longer what axis 1 of the input was.
_ENDS_OF_IMAGES = ("Shape", "Size", "MatMul", "Gemm", "Einsum", "Flatten", "LSTM", "GRU", "RNN", "GridSample")
# Before a convolution, these keep the number of channels.
_PIXEL_WISE = ("Add", "Sub", "Mul", "Div", "Cast", "Identity", "Pad", "QuantizeLinear", "DequantizeLinear", "Resize")


class Images:
    """It goes by the file's structure alone, since an input's layout must be chosen before any node is written."""

    def __init__(self, model: ModelProto) -> None:
        self._weights = stored_constants(model.graph)
        self._functions = {(function.domain, function.name): function for function in model.functions}
        self._readers: defaultdict[str, list[NodeProto]] = defaultdict(list)
        for node in nodes_of_model(model):
            for name in node.input:
                self._readers[name].append(node)

    def feeds_convolutions(self, name: str) -> bool:
        """Whether the input reaches one with its axes as they were."""
        return any(self._convolutions_reached(name, through=None))

    def channels_of(self, name: str) -> int | None:
        """The number that its first convolution takes, for an input that leaves it open."""
        for node in self._convolutions_reached(name, through=_PIXEL_WISE):
            weights = self._weights.get(node.input[_CONVOLUTIONS[node.op_type]])
            if node.op_type == "Conv" and weights and len(weights.dims) == 4:
                return int(weights.dims[1]) * next((one.i for one in node.attribute if one.name == "group"), 1)
        return None

    def _convolutions_reached(self, name: str, through: tuple[str, ...] | None) -> Iterator[NodeProto]:
        seen, pending = {name}, [name]
        while pending:
            current = pending.pop()
            for node in self._readers[current]:
                if node.op_type in _CONVOLUTIONS:
                    if node.input[0] == current and len(_integers(node, "kernel_shape")) in (0, 2):
                        yield node
                elif node.op_type in through if through else _keeps_images(node):
                    following = set(self._following(node, current)) - seen
                    seen |= following
                    pending += following

    def _following(self, node: NodeProto, name: str) -> list[str]:
        if function := self._functions.get((node.domain, node.op_type)):
            inner = [formal for formal, actual in zip(function.input, node.input, strict=False) if actual == name]
            return [*inner, *node.output]
        return list(node.output)


def _integers(node: NodeProto, attribute: str) -> list[int]:
    return next((list(one.ints) for one in node.attribute if one.name == attribute), [])


def _keeps_images(node: NodeProto) -> bool:
    """A model from TensorFlow transposes its input first. One of more axes is part of a pixel shuffle."""
    if node.op_type == "Transpose":
        return len(_integers(node, "perm")) > 4
    return node.op_type not in _ENDS_OF_IMAGES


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
