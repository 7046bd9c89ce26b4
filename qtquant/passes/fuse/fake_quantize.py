"""Add, multiply and ReLU, absorbed by the limits of the FakeQuantize that reads them."""

from dataclasses import replace

import numpy as np

from qtquant.graph import Node, Op
from qtquant.graph.fake_quantize import rounding_of, with_rounding
from qtquant.graph.pattern import NodeOf, Value
from qtquant.graph.scaling import LINEAR_LAYERS
from qtquant.numerics.fake_quantize import FakeQuantize
from qtquant.passes.fuse.affine import Affine, affine_of
from qtquant.passes.fuse.rewrite import Declined, Site, rewrite


def grid_of(node: Node) -> FakeQuantize:
    grid = rounding_of(node).grid
    assert grid is not None, "fusion runs before anything uncalibrated is added"
    return grid


def _constant_operand(site: Site) -> Affine:
    node = site.node("node")
    site.require_fusable()
    site.require(site.tensor("left").data or site.tensor("right").data, "both operands vary")
    site.require_no_activation(node)
    if (affine := affine_of(site.editor, node)) is None:
        raise Declined("the constant enlarges the other operand, or is not finite")
    return affine


def _reconnect(site: Site, reader: Node, source: str, grid: FakeQuantize) -> None:
    """The grid is new, so whatever shared the old limits keeps them, and other readers keep the node."""
    node = site.editor.update_node(with_rounding(replace(reader, inputs=(source,)), grid=grid))
    site.credit(node, [site.node("node")])


def _before_fake_quantize(op: Op) -> NodeOf:
    return NodeOf("reader", Op.FAKE_QUANTIZE, NodeOf("node", op, Value("left"), Value("right")))


@rewrite(lambda fuse: fuse.add_into_fake_quantize, "Fuse the Add into FakeQuantize", _before_fake_quantize(Op.ADD))
def add_into_limits(site: Site) -> None:
    affine, reader = _constant_operand(site), site.node("reader")
    producer = site.editor.producer(affine.source)
    is_bias = producer and producer.op in (*LINEAR_LAYERS, Op.BATCH_MATMUL)
    site.require(not is_bias, "it follows a convolution or matrix product, where it is a bias")
    low, high, output_low, output_high = grid_of(reader).limits
    grid = FakeQuantize(low - affine.offset, high - affine.offset, output_low, output_high, grid_of(reader).levels)
    _reconnect(site, reader, affine.source, grid)


@rewrite(
    lambda fuse: fuse.multiply_into_fake_quantize, "Fuse the Multiply into FakeQuantize", _before_fake_quantize(Op.MUL)
)
def multiply_into_limits(site: Site) -> None:
    affine, reader = _constant_operand(site), site.node("reader")
    site.require(affine.factor.all(), "a factor is zero")
    low, high, output_low, output_high = grid_of(reader).limits
    flips = affine.factor < 0
    site.require(not np.any(flips & (low == high)), "a negative factor would move the threshold's own value across it")
    grid = FakeQuantize(
        np.where(flips, high, low) / affine.factor,
        np.where(flips, low, high) / affine.factor,
        np.where(flips, output_high, output_low),
        np.where(flips, output_low, output_high),
        grid_of(reader).levels,
    )
    _reconnect(site, reader, affine.source, grid)


def _absorbs_relu(node: Node) -> bool:
    if node.op is not Op.FAKE_QUANTIZE:
        return False
    low, high, *_ = grid_of(node).limits
    return bool(np.all((np.minimum(low, high) >= 0) | (low == high)))


@rewrite(
    lambda fuse: fuse.relu_into_fake_quantize,
    "Fuse the ReLU into FakeQuantize",
    NodeOf("reader", Op.FAKE_QUANTIZE, NodeOf("node", Op.RELU)),
)
def relu_into_limits(site: Site) -> None:
    editor, relu = site.editor, site.node("node")
    readers = editor.consumers(relu.output)
    site.require_fusable(*readers)
    site.require(_absorbs_relu(site.node("reader")), "the FakeQuantize lets negative values through")
    site.require(
        relu.output not in editor.outputs and all(map(_absorbs_relu, readers)), "another reader needs the ReLU"
    )
    for reader in readers:
        low, high, output_low, output_high = grid_of(reader).limits
        # Whatever a ReLU gives lies above a negative threshold.
        low, high = (np.where(low < 0, -np.inf, limit) for limit in (low, high))
        _reconnect(
            site, reader, relu.inputs[0], FakeQuantize(low, high, output_low, output_high, grid_of(reader).levels)
        )
