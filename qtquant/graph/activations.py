"""A fused activation, as an operator of its own."""

from dataclasses import replace

from qtquant.graph.editor import Editor
from qtquant.graph.identifiers import Activation
from qtquant.graph.node import Node


def unfuse_activation(editor: Editor, layer: Node) -> Node:
    """Returns the layer, whose result is then the one ahead of its activation."""
    if not (activation := layer.activation.op):
        return layer
    linear = editor.add_like(layer.output, "linear")
    unfused = editor.update_node(replace(layer.with_activation(Activation.NONE), outputs=(linear,)))
    editor.add_node(Node(f"{layer.name}/activation", activation, (linear,), layer.outputs, origins=layer.origins))
    return unfused
