"""Embedding tables, as the one operator that widens only the rows that it looks up."""

from dataclasses import replace

import numpy as np

from qtquant.graph import DType, Editor, GraphView, Node, Op, Tensor

# Narrowing a smaller table saves less than the operators around it cost.
LARGE_TABLE = 1024


def is_embedding(graph: GraphView, node: Node) -> bool:
    """Whether it is a GATHER of whole rows from a large constant matrix."""
    if node.op is not Op.GATHER or node.options.get("batch_dims") or node.options.get("axis", 0) not in (0, -2):
        return False
    table, result = graph.tensors[node.inputs[0]], graph.tensors[node.output]
    is_table = bool(table.data) and table.is_float and len(table.shape) == 2 and table.size >= LARGE_TABLE
    return is_table and (result.open_shape or ()).count(-1) <= 1


def as_lookup(editor: Editor, node: Node) -> None:
    """EMBEDDING_LOOKUP takes only a vector of int32 ids."""
    table, ids = (editor.tensors[name] for name in node.inputs)
    result, width = editor.tensors[node.output], table.shape[1]
    is_open = bool(ids.open_shape)

    def add(op: Op, title: str, inputs: tuple[str, ...], tensor: Tensor) -> str:
        output = editor.add_tensor(replace(tensor, name=f"{node.name}/{title}", data=None))
        editor.add_node(Node(output, op, inputs, (output,), origins=node.origins))
        return output

    def shape(sizes: tuple[int, ...]) -> str:
        return editor.add_constant(f"{node.name}/shape", np.array(sizes, np.int32))

    narrow = replace(ids, dtype=DType.INT32)
    source = ids.name if ids.dtype is DType.INT32 else add(Op.CAST, "int32", (ids.name,), narrow)
    flat = replace(narrow, shape=(ids.size,), open_shape=(-1,) if is_open else None)
    source = add(Op.RESHAPE, "ids", (source, shape((-1,))), flat)
    rows = editor.add_like(result.name, "rows", shape=(ids.size, width), open_shape=(-1, width) if is_open else None)
    editor.update_node(Node(node.name, Op.EMBEDDING_LOOKUP, (source, table.name), (rows,), origins=node.origins))
    inputs = rows, shape(result.open_shape or result.shape)
    editor.add_node(Node(f"{node.name}/reshape", Op.RESHAPE, inputs, (result.name,), origins=node.origins))
