"""The geometry of the window that a convolution or pool slides over its input."""

from dataclasses import dataclass

from qtquant.graph.graph import GraphView
from qtquant.graph.identifiers import Op
from qtquant.graph.node import Node
from qtquant.graph.operators import operator_of


@dataclass(frozen=True)
class Window:
    """Along one side."""

    size: int
    stride: int
    dilation: int
    same: bool

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def outputs(self, inputs: int) -> int:
        return (inputs - (1 if self.same else self.reach)) // self.stride + 1

    def padding(self, inputs: int) -> int:
        """The zeros that the operator adds, at both ends together. The smaller half comes first."""
        return max((self.outputs(inputs) - 1) * self.stride + self.reach - inputs, 0)


def windows_of(graph: GraphView, node: Node) -> tuple[Window, Window]:
    """The window along the height and along the width."""
    options = node.options
    if operator_of(node).weights:
        sizes = graph.tensors[node.inputs[1]].shape[1:3]
    else:
        sizes = options["filter_height"], options["filter_width"]
    same = options.get("padding", "SAME") == "SAME"
    height, width = (
        Window(size, options[f"stride_{side}"], options.get(f"dilation_{side}_factor", 1), same)
        for side, size in zip("hw", sizes, strict=True)
    )
    return height, width


def pads_with_zeros(graph: GraphView, node: Node) -> bool:
    """Whether some outputs of a layer see fewer real inputs than others."""
    if node.op is Op.TRANSPOSE_CONV:
        return True
    return operator_of(node).convolves and any(window.same and window.size > 1 for window in windows_of(graph, node))
