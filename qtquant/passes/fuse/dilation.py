"""A dilated convolution, which converters leave as a plain one between two shuffles when the batch is open."""

from dataclasses import replace

import numpy as np

from qtquant.graph import Editor, Node, Op, Tensor
from qtquant.graph.operators import RESHAPES
from qtquant.graph.pattern import Const, NodeOf, Value
from qtquant.graph.windows import windows_of
from qtquant.numerics.arrays import Array
from qtquant.passes.fuse.rewrite import Site, origins_of, rewrite

_SHUFFLE = NodeOf("shuffle", Op.SPACE_TO_BATCH_ND, Value("x"), Const("block"), Const("padding"))
_CONVOLUTIONS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D)
_PLANAR = NodeOf("layer", _CONVOLUTIONS, _SHUFFLE)
_LINEAR = NodeOf("flatten", RESHAPES, NodeOf("layer", _CONVOLUTIONS, NodeOf("lift", RESHAPES, _SHUFFLE)))


@rewrite(
    lambda fuse: fuse.dilation,
    "Make a dilated convolution",
    *(NodeOf("node", Op.BATCH_TO_SPACE_ND, inner, Const("unblock"), Const("crops")) for inner in (_PLANAR, _LINEAR)),
)
def into_convolution(site: Site) -> None:
    editor, layer = site.editor, site.node("layer")
    source, result = site.tensor("x"), site.result(site.node("node"))
    block = site.tensor("block").array
    amounts = site.tensor("padding").array - site.tensor("crops").array
    site.require_fusable()
    for node in site.nodes[1:]:
        site.require_private(node)
    windows = windows_of(editor, layer)
    plain = all((window.stride, window.dilation, window.same) == (1, 1, False) for window in windows)
    linear = len(source.shape) == 3 and windows[0].size == editor.tensors[layer.inputs[0]].shape[1] == 1
    undone = np.array_equal(block, site.tensor("unblock").array) and amounts.min() >= 0
    shaped = (linear and len(site.nodes) == 5) or (len(block) == 2 and len(site.nodes) == 3)
    site.require(plain and undone and shaped, "the shuffles do not amount to a dilation")
    site.require(-1 not in (source.open_shape or ())[1:], "the height or width is open")

    value, padding = source.name, np.array([[0, 0], *amounts, [0, 0]], np.int32)
    if amounts.any():
        value = _add(editor, Op.PAD, layer, value, padding, _resized(source, source.shape + padding.sum(1)))
    if linear:
        lifted = _lifted(editor.tensors[value])
        value = _add(editor, Op.RESHAPE, layer, value, np.array(lifted.open_shape or lifted.shape, np.int32), lifted)
    height, width = (1, *block.tolist())[-2:]
    output = editor.add_tensor(_lifted(result)) if linear else result.name
    editor.remove_node(site.node("node"))
    layer = layer.with_input(0, value).with_options(dilation_h_factor=height, dilation_w_factor=width)
    editor.update_node(replace(layer, outputs=(output,), origins=origins_of([layer, *site.nodes])))
    if linear:
        shape = editor.add_constant(f"{layer.name}/shape", np.array(result.open_shape or result.shape, np.int32))
        editor.add_node(
            Node(f"{layer.name}/reshape", Op.RESHAPE, (output, shape), (result.name,), origins=layer.origins)
        )


def _resized(tensor: Tensor, sizes: Array | tuple[int, ...]) -> Tensor:
    shape = tuple(map(int, sizes))
    return replace(tensor, name=f"{tensor.name}/spread", shape=shape, open_shape=tensor.open_shape and (-1, *shape[1:]))


def _lifted(tensor: Tensor) -> Tensor:
    return _resized(tensor, (tensor.shape[0], 1, *tensor.shape[1:]))


def _add(editor: Editor, op: Op, layer: Node, source: str, argument: Array, result: Tensor) -> str:
    inputs, name = (source, editor.add_constant(f"{layer.name}/argument", argument)), editor.add_tensor(result)
    editor.add_node(Node(f"{layer.name}/{op.label}", op, inputs, (name,), origins=layer.origins))
    return name
