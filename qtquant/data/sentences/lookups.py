"""The tables that a model looks its inputs up in, which bound the ids and the length that it takes."""

from collections.abc import Iterator

from qtquant.graph import Graph, Node, Op, Tensor

# Which operands' values these hand on. Importers wrap negative indices around with an ADD or a SELECT.
_HANDED_ON = {
    **dict.fromkeys((Op.CAST, Op.RESHAPE, Op.SQUEEZE, Op.EXPAND_DIMS, Op.TRANSPOSE), slice(0, 1)),
    **dict.fromkeys((Op.SLICE, Op.STRIDED_SLICE), slice(0, 1)),
    **dict.fromkeys((Op.SELECT, Op.SELECT_V2), slice(1, 3)),
    Op.ADD: slice(0, 2),
}
# A table of token types has no more rows than this, and one of words or positions has more.
MOST_TYPES = 4


def table_rows(graph: Graph, input_name: str) -> int | None:
    """Of the smallest table that the input's values index. None if they index none."""
    return min((table.shape[0] for table in _tables_indexed_by(graph, input_name)), default=None)


def most_positions(graph: Graph, ids_name: str) -> int | None:
    """The rows of the table of positions, which is taken to be the longest other one as wide as that of words."""
    words = list(_tables_indexed_by(graph, ids_name))
    rows = []
    for node in graph.nodes:
        if node.op not in (Op.GATHER, Op.EMBEDDING_LOOKUP, Op.SLICE, Op.STRIDED_SLICE):
            continue
        table = graph.tensors[node.inputs[1 if node.op is Op.EMBEDDING_LOOKUP else 0]]
        if not (_is_table(graph, table) and words) or any(table.name == own.name for own in words):
            continue
        if table.shape[-1] == words[0].shape[-1] and table.shape[-2] > MOST_TYPES:
            rows.append(table.shape[-2])
    return max(rows, default=None)


def _tables_indexed_by(graph: Graph, input_name: str) -> Iterator[Tensor]:
    carriers = {input_name}
    for node in graph.nodes:
        if node.op in _HANDED_ON and carriers.intersection(node.inputs[_HANDED_ON[node.op]]):
            carriers.update(node.outputs)
        elif (lookup := _table_and_indices(node)) and lookup[1] in carriers:
            table = graph.tensors[lookup[0]]
            if _is_table(graph, table):
                yield table


def _table_and_indices(node: Node) -> tuple[str, str] | None:
    if node.op is Op.EMBEDDING_LOOKUP:
        return node.inputs[1], node.inputs[0]
    if node.op is Op.GATHER and not node.options.get("axis"):
        return node.inputs[0], node.inputs[1]
    return None


def _is_table(graph: Graph, tensor: Tensor) -> bool:
    producer = graph.producer(tensor.name)
    stored = graph.tensors[producer.inputs[0]] if producer and producer.op is Op.DEQUANTIZE else tensor
    return stored.is_constant and len(tensor.shape) >= 2
