"""Micro's `TFLM_DECODE` operator: weights stored as packed indices into tables of their values."""

from dataclasses import replace

import numpy as np

from qtquant.formats.tflite.file import TfliteFile
from qtquant.formats.tflite.memory_plan import without_plan
from qtquant.graph import Constant, Editor, Graph, Model, Node, Tensor
from qtquant.numerics.arrays import Array

DECODE = "TFLM_DECODE"

# The operator's second input is a header of this size, and then the tables.
_HEADER_BYTES = 16
# Positions in the header: the kind of compression; the axis and an index's bits, a nibble each; a table's length.
_KIND_AT, _AXIS_AND_BITS_AT, _ENTRIES_AT = 0, 5, 6
_LOOKUP_KIND = 0
# Stands for the axis where all values share a table.
_ONE_TABLE = 15
_MOST_BITS = 7


def encode(values: Array, axis: int | None) -> tuple[Array, Array] | None:
    """The operator's two inputs, with one table or one for each index along `axis`; None if the values are too many."""
    rows = values.reshape(1, -1) if axis is None else np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
    tables, places = zip(*(np.unique(row, return_inverse=True) for row in rows), strict=True)
    entries = max(map(len, tables))
    if (bits := max((entries - 1).bit_length(), 1)) > _MOST_BITS:
        return None
    indices = np.array(places, np.uint8)
    if axis is not None:
        indices = np.moveaxis(indices.reshape(np.moveaxis(values, axis, 0).shape), 0, axis)
    packed = np.packbits(np.unpackbits(indices.reshape(-1, 1), axis=1)[:, -bits:])
    axis_and_bits = (_ONE_TABLE if axis is None else axis) << 4 | bits
    header = bytes([_LOOKUP_KIND, 1, 0, 0, 1, axis_and_bits, entries]).ljust(_HEADER_BYTES, b"\0")
    table_bytes = b"".join(np.pad(table, (0, entries - len(table))).tobytes() for table in tables)
    return packed, np.frombuffer(header + table_bytes, np.uint8)


def decode(packed: Array, ancillary: Array, like: Tensor) -> Array:
    """The values that `encode` was given. `like` has their shape and type."""
    axis_and_bits, entries = int(ancillary[_AXIS_AND_BITS_AT]), int(ancillary[_ENTRIES_AT])
    axis, bits = axis_and_bits >> 4, axis_and_bits & _MOST_BITS
    digits = np.unpackbits(packed)[: like.size * bits].reshape(-1, bits)
    indices = (np.packbits(digits, axis=1) >> (8 - bits)).reshape(like.shape).astype(np.int64)
    if axis != _ONE_TABLE:
        indices += np.indices(like.shape, sparse=True)[axis] * entries
    return np.asarray(ancillary[_HEADER_BYTES:].view(like.dtype.numpy)[indices])


def has_lookup_tables(model: Model) -> bool:
    return any(node.custom_code == DECODE for _, node in model.nodes())


def with_plain_weights(file: TfliteFile) -> TfliteFile:
    """The file itself or, if it has lookup tables, one with them written out."""
    if not has_lookup_tables(file.model):
        return file
    return TfliteFile.write(without_plan(file.model).map_graphs(decoded))


def decoded(graph: Graph) -> Graph:
    """The graph with its lookup tables written out, which is one that LiteRT loads."""
    nodes = [node for node in graph.nodes if _is_lookup(graph, node)]
    if not nodes:
        return graph
    editor = Editor(graph)
    for node in nodes:
        packed, ancillary = (graph.tensors[name].array.ravel() for name in node.inputs)
        result = graph.tensors[node.output]
        editor.remove_node(node)
        editor.update_tensor(replace(result, data=Constant(decode(packed, ancillary, result))))
    return editor.finish()


def _is_lookup(graph: Graph, node: Node) -> bool:
    """Whether it decodes one constant by lookup tables. The operator has other kinds of compression too."""
    if node.custom_code != DECODE or len(node.inputs) != 2 or len(node.outputs) != 1:
        return False
    packed, ancillary = (graph.tensors[name] for name in node.inputs)
    if not (packed.data and ancillary.data) or ancillary.size <= _HEADER_BYTES:
        return False
    return bool(ancillary.array.flat[_KIND_AT] == _LOOKUP_KIND)
