"""Operators that have no sound integer kernel, written as ones that do."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qtquant.data import Samples
from qtquant.findings import Code
from qtquant.graph import Activation, Editor, Graph, Node, Op
from qtquant.graph.expand import expand_node
from qtquant.graph.fake_quantize import rounding_of, with_rounding
from qtquant.numerics.fake_quantize import FakeQuantize, nudged
from qtquant.passes.base import Context, Pass, on_each_entry
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.quantize.settings import is_integer
from qtquant.recipe import Recipe
from qtquant.recipe.layers import PerLayer, Precision
from qtquant.wording import listed


@dataclass(frozen=True)
class LegalizeSettings:
    layer_precision: PerLayer[Precision]
    global_scale: bool

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            layer_precision=recipe.per_layer(lambda rule: rule.precision),
            global_scale=recipe.quantize.calibrate_mode == "global_scale",
        )


def _legalize(graph: Graph, context: Context[LegalizeSettings]) -> Graph:
    editor = Editor(graph)
    for node in graph.nodes:
        if node.op is Op.FAKE_QUANTIZE:
            _fill_type(editor, node, context)
        elif node.op is Op.BATCH_NORM:
            expand_node(editor, node)
        elif not node.outputs or context.settings.layer_precision.of(node) == "float":
            continue
        elif node.op is Op.SUM and context.settings.global_scale:
            # Without a scale of its own, a mean would lose a bit for each doubling of the count.
            continue
        elif _is_global_average(graph, node):
            axes = editor.add_constant(f"{node.name}/axes", np.array([1, 2], np.int32))
            editor.update_node(
                Node(node.name, Op.MEAN, (node.inputs[0], axes), node.outputs, {"keep_dims": True}, node.origins)
            )
            context.changed("Write the global average as MEAN, whose small results get a scale of their own", node)
        elif graph.tensors[node.output].is_float and (ops := _substitute(editor, node)):
            context.changed(f"Write {node.op} as {listed(map(str, ops))}, which has a sound integer kernel", node)
    return editor.finish()


def _is_global_average(graph: Graph, node: Node) -> bool:
    if node.op is not Op.AVERAGE_POOL_2D or node.activation is not Activation.NONE:
        return False
    source, producer = graph.tensors[node.inputs[0]], graph.producer(node.inputs[0])
    whole = (node.options["filter_height"], node.options["filter_width"]) == (source.open_shape or source.shape)[1:3]
    # Behind a learned grid, a scale of its own would take samples that the model can otherwise do without.
    return (
        whole and graph.tensors[node.output].shape[1:3] == (1, 1) and not (producer and producer.op is Op.FAKE_QUANTIZE)
    )


def _substitute(editor: Editor, node: Node) -> list[Op]:
    """Returns the operators that took the node's place, if any did."""

    def multiply(left: str, right: str | float, name: str = node.name) -> Node:
        operand = right if isinstance(right, str) else editor.add_constant(f"{name}/factor", np.float32(right))
        return Node(name, Op.MUL, (left, operand), node.outputs, origins=node.origins).with_activation(node.activation)

    operand = editor.tensors.get(node.input(1))
    values = operand.array if operand and operand.data else None
    if node.op in (Op.NEG, Op.ZEROS_LIKE):
        editor.update_node(multiply(node.inputs[0], -1.0 if node.op is Op.NEG else 0.0))
    elif node.op is Op.SQUARE or (node.op is Op.POW and values is not None and values.size == 1 and values == 2):
        editor.update_node(multiply(node.inputs[0], node.inputs[0]))
    elif node.op is Op.DIV and values is not None and values.all():
        editor.update_node(multiply(node.inputs[0], editor.add_constant(f"{node.name}/reciprocal", 1 / values)))
    elif node.op is Op.SUM and values is not None:
        source = editor.tensors[node.inputs[0]]
        sizes = [(source.open_shape or source.shape)[axis] for axis in np.unique(values % len(source.shape))]
        if min(sizes, default=0) < 1:
            return []
        editor.update_node(replace(node, op=Op.MEAN))
        editor.add_node(multiply(editor.detach(node.output, "mean"), math.prod(sizes), f"{node.name}/count"))
        return [Op.MEAN, Op.MUL]
    else:
        return []
    return [Op.MUL]


def _fill_type(editor: Editor, node: Node, context: Context[object]) -> None:
    """Gives a learned FakeQuantize a grid that fills an integer type, and a clamp for what it did not fill."""
    grid = rounding_of(node).grid
    assert grid is not None
    low, high, output_low, output_high = grid.limits
    plain = not any(limit.ndim for limit in grid.limits) and np.allclose([low, high], [output_low, output_high])
    if not plain or low >= high or grid.levels > 2**16:
        text = f"'{node.name}' rounds to levels that no integer tensor has, so it is plain arithmetic"
        context.warn(Code.GRID_CHANGED, text, node)
        expand_node(editor, node)
        return
    if grid.parameters() is None and low <= 0 <= high:
        grid = nudged(float(low), float(high), grid.levels)
        text = f"the levels of '{node.name}' moved by under half a step, so that zero is one of them"
        context.warn(Code.GRID_CHANGED, text, node)
    if parameters := grid.parameters():
        half = 2 ** (grid.bits - 1)
        # Starting at the type's lowest code saves the lower clamp.
        below = half if grid.bits > 8 else round(-float(grid.input_low) / parameters.scale)
        full = FakeQuantize.filling(parameters.scale, below - half, grid.bits)
    else:
        full = FakeQuantize.covering(float(low), float(high), grid.bits, grid.bits > 8)
        text = f"the range of '{node.name}' excludes zero, so it is widened to zero and clamped"
        context.warn(Code.GRID_CHANGED, text, node)
    editor.update_node(with_rounding(node, grid=full))
    step = float(full.input_high - full.input_low) / full.levels
    for op, own, outer in (
        (Op.MAXIMUM, grid.input_low, full.input_low),
        (Op.MINIMUM, grid.input_high, full.input_high),
    ):
        if abs(own - outer) > step / 2:
            inputs = editor.detach(node.output, "unclamped"), editor.add_constant(f"{node.name}/limit", np.float32(own))
            editor.add_node(Node(f"{node.name}/clamp", op, inputs, node.outputs, origins=node.origins))


LEGALIZE = Pass(
    id=PassId.LEGALIZE,
    stage=Stage.CONDITION,
    run=on_each_entry(_legalize),
    settings=LegalizeSettings.of,
    needs=Form.FLOAT,
    leaves=Form.FLOAT,
    applies=is_integer,
)
