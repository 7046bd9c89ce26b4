"""Short titles for operators."""

from qtquant.graph import Activation, Graph, Node, Op
from qtquant.graph.operators import operator_of
from qtquant.wording import shape_text

_TITLES = {
    Op.FULLY_CONNECTED: "Dense",
    Op.DEPTHWISE_CONV_2D: "DWConv",
    Op.BATCH_MATMUL: "MatMul",
    Op.CONCATENATION: "Concat",
}
_WORDS = {"RELU": "ReLU", "RELU6": "ReLU6", "GELU": "GELU", "2D": "2D", "ND": "ND", "LSTM": "LSTM", "AVERAGE": "Avg"}


def _camel_case(name: str) -> str:
    return "".join(_WORDS.get(word, word.title()) for word in name.split("_"))


def title_of(graph: Graph, node: Node) -> str:
    """The operator with its kernel size and fused activation, such as "Conv2D 3×3 + ReLU"."""
    parts = [node.custom_code or _TITLES.get(node.op) or _camel_case(node.op.name)]
    if operator_of(node).convolves and node.input(1):
        kernel = graph.tensors[node.inputs[1]].shape[1:3]
        if kernel:
            parts.append(shape_text(kernel))
    if node.activation is not Activation.NONE:
        parts.append(f"+ {_camel_case(node.activation.name)}")
    return " ".join(parts)
