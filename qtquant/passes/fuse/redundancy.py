"""Work that need not be done at run time: on constants, twice, or to no effect."""

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.errors import RunError
from qtquant.graph import Activation, Graph, GraphView, Model, Node, Op
from qtquant.graph.expand import OWN_OPERATORS
from qtquant.graph.operators import OPERATORS, operator_of
from qtquant.graph.pattern import Const, NodeOf, Value
from qtquant.passes.fuse.affine import ARITHMETIC, affine_of, arithmetic
from qtquant.passes.fuse.rewrite import Declined, Site, rewrite

# Operators that have no row in the table may have state or effects, except for these.
_PURE = (
    *OPERATORS,
    *(Op.RANGE, Op.FLOOR_DIV, Op.FLOOR_MOD, Op.ZEROS_LIKE, Op.BROADCAST_ARGS, Op.ADD_N, Op.CUMSUM, Op.SIGN, Op.ONE_HOT),
    *(Op.LOGICAL_NOT, Op.LOGICAL_AND, Op.LOGICAL_OR, Op.REDUCE_ANY, Op.REDUCE_ALL, Op.SCATTER_ND, Op.SPARSE_TO_DENSE),
    *(Op.UNSORTED_SEGMENT_PROD, Op.UNSORTED_SEGMENT_SUM, Op.MATRIX_DIAG),
)
_SMALL_BYTES = 16384


@rewrite(lambda fuse: fuse.constants, "Fold the constant", NodeOf("node", _PURE, Const("first")))
def fold_constant(site: Site) -> None:
    editor, node = site.editor, site.node("node")
    inputs = [editor.tensors[name] for name in node.inputs if name]
    results = [editor.tensors[name] for name in node.outputs]
    site.require(all(tensor.data for tensor in inputs))
    site.require(all(tensor.dtype.is_numeric and not (tensor.quantization or tensor.variable) for tensor in results))
    site.require_fusable()
    site.require(not set(node.outputs) & set(editor.outputs), "an output of the model needs a node of its own")
    allowed = max(_SMALL_BYTES, 2 * sum(tensor.nbytes for tensor in inputs))
    site.require(sum(tensor.nbytes for tensor in results) <= allowed, "the result would make the file larger")
    graph = Graph("", {tensor.name: tensor for tensor in (*inputs, *results)}, (node,), (), node.outputs)
    try:
        values = Slice(Model((graph,)), kernels="builtin").run({})
    except RunError as error:
        raise Declined(str(error)) from error
    editor.remove_node(node)
    for tensor in results:
        editor.update_tensor(tensor.holding(values[tensor.name][0]))


@rewrite(lambda fuse: fuse.constants, "Fold the shape", NodeOf("node", Op.SHAPE, Value("x")))
def fold_shape(site: Site) -> None:
    node, result = site.node("node"), site.result(site.node("node"))
    site.require_fusable()
    site.require(not site.tensor("x").open_shape, "the shape is open")
    site.require(result.name not in site.editor.outputs, "an output of the model needs a node of its own")
    site.editor.remove_node(node)
    site.editor.update_tensor(result.holding(np.array(site.tensor("x").shape, result.dtype.numpy)))


@rewrite(lambda fuse: fuse.constants, "Fold the shape", NodeOf("node", Op.RESHAPE, Value("x"), Value("shape")))
def fold_open_shape(site: Site) -> None:
    """A reshape works out one open size by itself, so it needs none of the arithmetic that computed that."""
    node, shape = site.node("node"), site.result(site.node("node")).open_shape or ()
    site.require(not site.tensor("shape").is_constant and shape.count(-1) == 1 and 0 not in shape)
    site.require_fusable()
    constant = site.editor.add_constant(f"{node.name}/shape", np.array(shape, np.int32))
    site.editor.update_node(node.with_input(1, constant))
    site.editor.remove_unused(node.inputs[1:])


def _unchanged_input(graph: GraphView, node: Node) -> str | None:
    if node.activation is not Activation.NONE:
        return None
    if affine := affine_of(graph, node):
        return None if affine.steps else affine.source
    source, result = graph.tensors[node.inputs[0]], graph.tensors[node.output]
    same = (source.shape, source.open_shape, source.dtype) == (result.shape, result.open_shape, result.dtype)
    if operator_of(node).has_window:
        # Where sizes are open, the shapes do not show a stride.
        same &= all(node.options[key] == 1 for key in ("filter_height", "filter_width", "stride_h", "stride_w"))
    return source.name if same and node.op not in ARITHMETIC else None


# Each of these changes a shape or a type whenever it does anything.
_GROWING = (
    Op.PAD,
    Op.PADV2,
    Op.MIRROR_PAD,
    Op.TILE,
    Op.BROADCAST_TO,
    Op.CAST,
    Op.RESIZE_BILINEAR,
    Op.RESIZE_NEAREST_NEIGHBOR,
)


@rewrite(
    lambda fuse: fuse.no_ops,
    "Remove the node that changes nothing",
    arithmetic("node", Value("x")),
    NodeOf("node", (*_GROWING, Op.MAX_POOL_2D, Op.AVERAGE_POOL_2D)),
)
def remove_no_op(site: Site) -> None:
    node = site.node("node")
    source = _unchanged_input(site.editor, node)
    if source is None or (node.op in _GROWING and node.op is not Op.CAST and site.result(node).open_shape):
        raise Declined
    site.require_fusable()
    site.bypass(node, source)


def _operands(graph: GraphView, node: Node) -> list[object]:
    return [(graph.tensors[name].data or name) if name else "" for name in node.inputs]


@rewrite(
    lambda fuse: fuse.duplicates, "Merge the duplicate", NodeOf("node", [op for op in _PURE if op not in OWN_OPERATORS])
)
def merge_duplicates(site: Site) -> None:
    editor, node = site.editor, site.node("node")
    varying = next((name for name in node.inputs if name and not editor.tensors[name].data), "")
    for twin in editor.consumers(varying):
        alike = twin is not node and (twin.op, twin.options) == (node.op, node.options) and len(node.outputs) == 1
        if not alike or node.output in editor.outputs or _operands(editor, twin) != _operands(editor, node):
            continue
        first, second = site.result(twin), site.result(node)
        if (first.dtype, first.shape, first.quantization) == (second.dtype, second.shape, second.quantization):
            site.require_fusable(twin)
            site.bypass(node, twin.output)
            site.credit(twin, [node])
            return
    raise Declined
