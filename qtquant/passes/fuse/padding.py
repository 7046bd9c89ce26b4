"""Explicit padding, moved into the convolution or pool that reads it."""

from dataclasses import replace

import numpy as np

from qtquant.graph import GraphView, Node, Op
from qtquant.graph.pattern import Const, NodeOf, Value
from qtquant.graph.windows import windows_of
from qtquant.passes.fuse.rewrite import Site, rewrite

_PAD = NodeOf("pad", (Op.PAD, Op.PADV2), Value("x"), Const("amounts"))


def _is_rectified(graph: GraphView, tensor: str) -> bool:
    producer = graph.producer(tensor)
    return bool(producer and {producer.op, producer.activation.op} & {Op.RELU, Op.RELU6})


def _require_neutral_fill(site: Site, pad: Node, node: Node) -> None:
    site.require(node.op is not Op.AVERAGE_POOL_2D, "an average leaves its own padding out, and counts this")
    fill = site.editor.tensors.get(pad.input(2))
    site.require(fill is None or fill.data, "the padding's value is not constant")
    value = fill.array.item() if fill else 0
    if node.op is Op.MAX_POOL_2D:
        lowest = 0 if _is_rectified(site.editor, pad.inputs[0]) else float(np.finfo(np.float32).min)
        site.require(value <= lowest, "the padding's value could be the maximum")
    else:
        site.require(value == 0, "a convolution pads only with zeros")


@rewrite(
    lambda fuse: fuse.padding,
    "Fold the padding",
    NodeOf("node", (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.MAX_POOL_2D, Op.AVERAGE_POOL_2D), _PAD),
)
def into_window(site: Site) -> None:
    node, pad, source, amounts = site.node("node"), site.node("pad"), site.tensor("x"), site.tensor("amounts").array
    site.require_fusable()
    site.require(not amounts[[0, 3]].any(), "it pads the batch or the channels")
    site.require(-1 not in (source.open_shape or ())[1:3], "the height or width is open")
    _require_neutral_fill(site, pad, node)
    for window, size, (before, after) in zip(
        windows_of(site.editor, node), source.shape[1:], amounts[1:], strict=False
    ):
        same, padded = replace(window, same=True), size + before + after
        site.require(not window.padding(padded), f"'{node.name}' pads its input again")
        fits = before == same.padding(size) // 2 and window.outputs(padded) == same.outputs(size)
        site.require(fits, "SAME padding would put the window elsewhere")
    site.credit(site.editor.update_node(node.with_input(0, source.name).with_options(padding="SAME")), [pad])
