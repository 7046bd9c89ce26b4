"""Constants that are stored narrow, and widened to float as the model runs."""

from dataclasses import replace

from qtquant.graph import DType, Editor, Node, Op, Tensor


def behind_dequantize(editor: Editor, node: Node, index: int, stored: Tensor) -> None:
    name = editor.add_tensor(replace(stored, name=f"{stored.name}/{stored.dtype}"))
    widened = editor.add_tensor(Tensor(f"{node.name}/widened", DType.FLOAT32, stored.shape))
    editor.add_node(Node(f"{node.name}/dequantize", Op.DEQUANTIZE, (name,), (widened,)))
    editor.update_node(editor.nodes[node.name].with_input(index, widened))


def gather_before_widening(editor: Editor, node: Node, stored: Tensor) -> None:
    """The GATHER picks narrow values, so that only those are widened and not the whole table."""
    result = node.output
    editor.set_input(node, 0, stored)
    narrow = editor.detach(result, str(stored.dtype), dtype=stored.dtype, quantization=stored.quantization)
    editor.add_node(Node(f"{node.name}/dequantize", Op.DEQUANTIZE, (narrow,), (result,)))
