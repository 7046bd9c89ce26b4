"""Micro's `TFLM_DECODE` operator: weights stored as packed indices into tables of their values."""

from dataclasses import replace

import numpy as np

from qtquant.formats.tflite.file import TfliteFile
from qtquant.formats.tflite.memory_plan import without_plan
from qtquant.graph import Constant, Editor, Graph, Model, Tensor
from qtquant.numerics.arrays import Array

DECODE = "TFLM_DECODE"

_HEADER_BYTES = 16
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
    header = bytes([0, 1, 0, 0, 1, (_ONE_TABLE if axis is None else axis) << 4 | bits, entries]).ljust(
        _HEADER_BYTES, b"\0"
    )
    table_bytes = b"".join(np.pad(table, (0, entries - len(table))).tobytes() for table in tables)
    return packed, np.frombuffer(header + table_bytes, np.uint8)


def decode(packed: Array, ancillary: Array, like: Tensor) -> Array:
    axis, bits, entries = int(ancillary[5]) >> 4, int(ancillary[5]) & 7, int(ancillary[6])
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
    nodes = [
        node for node in graph.nodes if node.custom_code == DECODE and len(node.inputs) == 2 * len(node.outputs) == 2
    ]
    if not nodes:
        return graph
    editor = Editor(graph)
    for node in nodes:
        packed, ancillary = (graph.tensors[name] for name in node.inputs)
        # Byte 0 tells the kind of compression; others than lookup tables stay as they are.
        if packed.data and ancillary.data and ancillary.size > _HEADER_BYTES and ancillary.array.flat[0] == 0:
            result = graph.tensors[node.output]
            editor.remove_node(node)
            editor.update_tensor(
                replace(result, data=Constant(decode(packed.array.ravel(), ancillary.array.ravel(), result)))
            )
    return editor.finish()
