"""Fused limits, put into a form that a file can hold: one scale and zero point for writer and reader."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qtquant.data import Samples
from qtquant.findings import Code
from qtquant.graph import Activation, Editor, Graph, Node, Op
from qtquant.graph.fake_quantize import with_rounding
from qtquant.graph.layers import data_input, sole_reader
from qtquant.graph.scaling import is_linear_layer, output_channels, scale_inputs, scale_outputs
from qtquant.graph.windows import pads_with_zeros
from qtquant.numerics.fake_quantize import FakeQuantize, nudged
from qtquant.passes.base import Context, Pass, on_each_entry
from qtquant.passes.forms import Form
from qtquant.passes.fuse.affine import Affine, emit
from qtquant.passes.fuse.fake_quantize import grid_of
from qtquant.passes.fuse.rewrite import origins_of
from qtquant.passes.identifiers import PassId, Stage
from qtquant.recipe import Recipe


@dataclass(frozen=True)
class LimitSettings:
    is_integer: bool

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            is_integer=recipe.quantize.mode == "integer",
        )


def _resolve(graph: Graph, context: Context[LimitSettings]) -> Graph:
    editor = Editor(graph)
    for name in [node.name for node in graph.nodes if node.op is Op.FAKE_QUANTIZE]:
        node = editor.nodes[name]
        if not (split := _split(node)):
            continue
        affine, plain = split
        if layer := _into_layer_before(editor, node, affine):
            editor.update_node(with_rounding(node, grid=plain))
            context.changed("Fold the fused limits into the layer before", node, layer)
        elif not (obstacle := _obstacle_after(editor, node, affine, context)):
            context.changed(
                "Fold the fused limits into the layer after", node, *_into_layers_after(editor, node, affine)
            )
        else:
            source = emit(editor, affine, node.name, node.origins)
            editor.update_node(with_rounding(replace(node, inputs=(source,)), grid=plain))
            operators = " and ".join(op.name for op, _ in affine.steps)
            text = f"the {operators} fused into '{node.name}' had to be written again: {obstacle}"
            context.warn(Code.FUSION_INCOMPLETE, text, node)
    return editor.finish()


def _split(node: Node) -> tuple[Affine, FakeQuantize] | None:
    """The node as constant arithmetic before a FakeQuantize whose input and output limits agree."""
    grid = grid_of(node)
    low, high, output_low, output_high = grid.limits
    bottom, top = np.minimum(output_low, output_high), np.maximum(output_low, output_high)
    if np.any(low >= high) or np.any(bottom == top) or np.ptp(bottom) or np.ptp(top):
        return None
    factor = np.asarray((output_high - output_low) / (high - low))
    offset = output_low - factor * low
    affine = Affine(node.inputs[0], factor, np.where(np.abs(offset) > 1e-7 * (top - bottom), offset, 0))
    return (affine, FakeQuantize(bottom, top, bottom, top, grid.levels)) if affine.steps else None


def _into_layer_before(editor: Editor, node: Node, affine: Affine) -> Node | None:
    layer, terms = editor.producer(affine.source), affine.per_channel()
    if not (layer and terms and is_linear_layer(editor, layer) and sole_reader(editor, affine.source)):
        return None
    passes_relu = layer.activation is Activation.RELU and np.all(terms[0] > 0) and not terms[1].any()
    if any(term.size not in (1, output_channels(editor, layer)) for term in terms):
        return None
    return scale_outputs(editor, layer, *terms) if layer.activation is Activation.NONE or passes_relu else None


def _obstacle_after(editor: Editor, node: Node, affine: Affine, context: Context[LimitSettings]) -> str:
    grid, readers = grid_of(node), editor.consumers(node.output)
    if node.output in editor.outputs or not all(
        is_linear_layer(editor, reader) and data_input(reader) == node.output for reader in readers
    ):
        return "no layer beside it can take the difference into its weights"
    if affine.factor.size > 1 or affine.offset.size > 1:
        return "its limits vary by channel, and an activation has one scale"
    if affine.offset.any() and (padded := [reader for reader in readers if pads_with_zeros(editor, reader)]):
        return f"'{padded[0].name}' pads its input with zeros, which the offset would not reach"
    if not grid.input_low <= 0 <= grid.input_high:
        return "its input range excludes zero"
    on_input = FakeQuantize(grid.input_low, grid.input_high, grid.input_low, grid.input_high, grid.levels)
    if on_input.parameters() is None and not context.settings.is_integer:
        return "zero is not one of its levels, and a float result must be exact"
    return ""


def _into_layers_after(editor: Editor, node: Node, affine: Affine) -> list[Node]:
    """Zero must be a level, which moves the grid by half a step at most."""
    grid, readers = grid_of(node), editor.consumers(node.output)
    result = editor.add_like(node.output, "unscaled")
    moved = nudged(float(grid.input_low), float(grid.input_high), grid.levels)
    editor.update_node(with_rounding(replace(node, outputs=(result,)), grid=moved))
    editor.redirect(node.output, result)
    layers = [
        scale_inputs(editor, editor.nodes[reader.name], affine.factor.ravel(), affine.offset.ravel())
        for reader in readers
    ]
    return [editor.update_node(replace(layer, origins=origins_of([layer, node]))) for layer in layers]


LOWER_LIMITS = Pass(
    id=PassId.LOWER_LIMITS,
    stage=Stage.FUSE,
    run=on_each_entry(_resolve),
    settings=LimitSettings.of,
    needs=Form.FLOAT,
    leaves=Form.FLOAT,
    applies=lambda recipe: recipe.fuse.fake_quantize,
)
