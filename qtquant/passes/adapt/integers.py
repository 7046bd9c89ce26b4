"""Ids, indices and flags, in the types that Micro's kernels take."""

from dataclasses import replace

import numpy as np

from qtquant.graph import DType, Editor, Graph, Model, Node, Op, Tensor
from qtquant.graph.operators import data_indices
from qtquant.passes.adapt.writer import Writer

_WITHOUT_INT32 = frozenset(
    {
        *(Op.ABS, Op.NEG, Op.FLOOR_DIV, Op.FLOOR_MOD, Op.ADD_N, Op.CUMSUM, Op.SELECT_V2, Op.EMBEDDING_LOOKUP),
        *(Op.MEAN, Op.SUM, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.ARG_MAX, Op.ARG_MIN, Op.GATHER, Op.GATHER_ND),
        *(Op.TRANSPOSE, Op.MIRROR_PAD, Op.SPACE_TO_DEPTH, Op.DEPTH_TO_SPACE, Op.RESIZE_NEAREST_NEIGHBOR),
        *(Op.SPACE_TO_BATCH_ND, Op.BATCH_TO_SPACE_ND),
    }
)
_WITHOUT_BOOL = _WITHOUT_INT32 | {
    Op.PAD,
    Op.PADV2,
    Op.PACK,
    Op.UNPACK,
    Op.FILL,
    Op.SPLIT,
    Op.SPLIT_V,
    Op.DYNAMIC_UPDATE_SLICE,
}
# Those without a row in the table of operators, all of whose inputs are values.
_ALL_DATA = (Op.FLOOR_DIV, Op.FLOOR_MOD, Op.ADD_N)
_TYPE_OPTIONS = ("output_type", "out_type", "in_data_type", "out_data_type")
# float32 holds every whole number up to this.
_LARGEST_EXACT = 1 << 24


def narrowed(model: Model) -> Model:
    """With int32 for int64, which few of Micro's kernels take. Bounds that stand for "no end" stay beyond any size.

    A model that computes with larger numbers stays as it is, in all its graphs, since they pass values to each other.
    """
    if any(_needs_64_bits(graph, tensor) for graph in model.graphs for tensor in _wide_tensors(graph)):
        return model
    return model.map_graphs(_narrowed_graph)


def _wide_tensors(graph: Graph) -> list[Tensor]:
    return [tensor for tensor in graph.tensors.values() if tensor.dtype is DType.INT64 and not tensor.quantization]


def _narrowed_graph(graph: Graph) -> Graph:
    if not (wide := _wide_tensors(graph)):
        return graph
    editor, limits = Editor(graph), np.iinfo(np.int32)
    for tensor in wide:
        values = tensor.array.clip(limits.min, limits.max).astype(np.int32) if tensor.data else None
        editor.update_tensor(replace(tensor, dtype=DType.INT32) if values is None else tensor.holding(values))
    for node in graph.nodes:
        if options := {key: "INT32" for key in _TYPE_OPTIONS if node.options.get(key) == "INT64"}:
            editor.update_node(node.with_options(**options))
    return editor.finish()


def _needs_64_bits(graph: Graph, tensor: Tensor) -> bool:
    if not tensor.data or np.array_equal(tensor.array, tensor.array.astype(np.int32)):
        return False
    readers = graph.consumers(tensor.name)
    return any(node.op not in (Op.SLICE, Op.STRIDED_SLICE) or node.inputs[0] == tensor.name for node in readers)


def floored(writer: Writer) -> str | None:
    """FLOOR_DIV or FLOOR_MOD by positive constants, from DIV, which rounds towards zero. Hashes are beyond a float."""
    (dividend, divisor), divisors = writer.node.inputs, writer.values(1)
    if divisors is None or not (divisors > 0).all():
        return None
    quotient = writer.op(Op.DIV, dividend, divisor)
    rest = writer.op(Op.SUB, dividend, writer.op(Op.MUL, quotient, divisor))
    borrow = writer.cast(writer.op(Op.LESS, rest, 0, dtype=DType.BOOL), DType.INT32)
    if writer.node.op is Op.FLOOR_DIV:
        return writer.op(Op.SUB, quotient, borrow)
    return writer.op(Op.ADD, rest, writer.op(Op.MUL, borrow, divisor))


def lacks_type(writer: Writer) -> bool:
    node, places = writer.node, _value_places(writer.node)
    dtype = writer.tensor(node.inputs[places[0]]).dtype if places else None
    if dtype is DType.INT32:
        return node.op in _WITHOUT_INT32
    return dtype is DType.BOOL and node.op in _WITHOUT_BOOL


def through_floats(writer: Writer) -> list[str] | None:
    """The node on floats, between casts. None if a constant is too large for that to be exact."""
    node, places = writer.node, _value_places(writer.node)
    constants = [values for values in map(writer.values, places) if values is not None]
    if any(np.abs(values.astype(float)).max(initial=0) > _LARGEST_EXACT for values in constants):
        return None
    inputs = [writer.cast(name, DType.FLOAT32) if at in places else name for at, name in enumerate(node.inputs)]
    dtype = None if node.op in (Op.ARG_MAX, Op.ARG_MIN) else DType.FLOAT32
    results = [writer.new_tensor(name, writer.shape(name), dtype) for name in node.outputs]
    writer.add(replace(node, inputs=tuple(inputs), outputs=tuple(results)))
    return [
        _cast_back(writer, result, writer.tensor(name).dtype)
        for result, name in zip(results, node.outputs, strict=True)
    ]


def _cast_back(writer: Writer, name: str, dtype: DType) -> str:
    return writer.op(Op.GREATER, name, 0.5, dtype=DType.BOOL) if dtype is DType.BOOL else writer.cast(name, dtype)


def _value_places(node: Node) -> tuple[int, ...]:
    return tuple(range(len(node.inputs))) if node.op in _ALL_DATA else data_indices(node)
