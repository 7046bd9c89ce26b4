"""The grid that each layer's weights must lie on."""

from dataclasses import replace

from qtquant.findings import Code
from qtquant.graph import Compute, Editor, Graph, Node, Op, Tensor
from qtquant.graph.layers import channel_axis, is_depthwise, outer_layers, weighted_layers
from qtquant.graph.scaling import layout_of
from qtquant.numerics.constraints import Constraints, Grid
from qtquant.numerics.quantizers import parse_quantizer
from qtquant.passes.base import Context
from qtquant.passes.quantize.blocks import asks_for_blocks, obstacle_to_blocks, report_blocks
from qtquant.passes.quantize.settings import AnnotateSettings

# An NPU stores small codes in fewer bits, and near halfway the choice between two costs next to nothing.
_DEAD_ZONE = 0.05
# A row's scale and zero point take 12 bytes, which would add more than a quarter to a shorter row.
_LONG_ROW_BYTES = 48
# Such as the 0 to 15 by which a YOLOv8 takes the mean of a distribution.
_FEW_WEIGHTS = 32
# Of all the weights. A table this small saves little by being narrow.
_MINOR_SHARE = 0.02


def attach_grids(graph: Graph, context: Context[AnnotateSettings]) -> Graph:
    editor, outer = Editor(graph), outer_layers(graph)
    for node, weights in weighted_layers(graph):
        if node.float_reason or (node.op is Op.EMBEDDING_LOOKUP and node.compute.is_integer):
            constraints = None
        elif context.settings.mode == "float16":
            constraints = Constraints(float16=True)
        else:
            constraints = _constraints(graph, node, weights, context, is_outer=node.name in outer)
        editor.set_input(node, layout_of(node).index, replace(weights, constraints=constraints))
    gridded = editor.finish()
    if context.settings.block_size:
        report_blocks(gridded, context)
    return gridded


def _constraints(
    graph: Graph, node: Node, weights: Tensor, context: Context[AnnotateSettings], *, is_outer: bool
) -> Constraints:
    settings, per_channel = context.settings, _per_channel(node, weights, context)
    axis = channel_axis(node, len(weights.shape))
    if settings.mode == "dynamic" and node.compute is Compute.FLOAT:
        text = f"'{node.name}' computes in float: its dynamic kernel is wrong with a batch of matrices"
        context.warn(Code.LEFT_IN_FLOAT, text, node)
    if quantizer := settings.layer_quantizer.of(node):
        return Constraints(parse_quantizer(quantizer).grid(weights.array.swapaxes(axis, -1), per_channel))
    bits = _bits(graph, node, weights, context, is_outer=is_outer)
    if weights.constraints and weights.constraints.learned and (learned := weights.constraints.grid):
        scales = len(learned.scales or ())
        if learned.bits <= bits and (scales == 1 or (per_channel and scales == weights.shape[axis])):
            context.declined("The weights keep the grid that they came with", node)
            forced = node.compute is not Compute.FLOAT and node.compute not in layout_of(node).per_tensor
            return replace(weights.constraints, grid=replace(learned, per_channel=scales > 1 or forced))
        text = f"the weights of '{node.name}' leave the grid that they came with, to meet the recipe"
        context.warn(Code.GRID_CHANGED, text, node)
    dead_zone = _DEAD_ZONE if settings.target.accelerator and bits <= 4 else 0.0
    if bits <= 4 and asks_for_blocks(node, settings) and not obstacle_to_blocks(node, weights, settings.block_size):
        return Constraints(Grid(bits, scale_rule=settings.weight_scale, block_size=settings.block_size))
    return Constraints(Grid(bits, per_channel, settings.weight_scale, dead_zone=dead_zone))


def _bits(graph: Graph, node: Node, weights: Tensor, context: Context[AnnotateSettings], *, is_outer: bool) -> int:
    settings = context.settings
    if bits := settings.layer_weight_bits.of(node):
        return bits
    if settings.spare_sensitive_layers and (note := _why_spared(graph, node, weights, settings, is_outer=is_outer)):
        context.declined(note, node)
        return 8
    return settings.weight_bits


def _why_spared(graph: Graph, node: Node, weights: Tensor, settings: AnnotateSettings, *, is_outer: bool) -> str:
    """Empty if the layer is to be as narrow as the recipe says."""
    if settings.weight_bits >= 8:
        return ""
    if is_depthwise(graph, node):
        return "Depthwise weights stay at 8 bits: they are few and sensitive"
    if weights.size <= _FEW_WEIGHTS:
        return "So few weights stay at 8 bits: they save nothing, and are often exact constants"
    if _is_minor_table(graph, node, weights):
        return "So small a table stays at 8 bits: it saves little, and may add to every token"
    if asks_for_blocks(node, settings) and obstacle_to_blocks(node, weights, settings.block_size):
        return "The weights stay at 8 bits: they cannot take blocks"
    if settings.weight_bits < 4 and is_outer:
        return "The first and last layers stay at 8 bits: they are sensitive"
    return ""


def _is_minor_table(graph: Graph, node: Node, weights: Tensor) -> bool:
    """Such as a transformer's positions or token types."""
    if node.op is not Op.EMBEDDING_LOOKUP:
        return False
    return weights.size < _MINOR_SHARE * sum(other.size for _, other in weighted_layers(graph))


def _per_channel(node: Node, weights: Tensor, context: Context[AnnotateSettings]) -> bool:
    settings, layout = context.settings, layout_of(node)
    wanted = settings.wants_per_channel(node)
    if node.op is Op.EMBEDDING_LOOKUP:
        row_bytes = weights.shape[-1] // 2 if settings.packs_table(node) else weights.shape[-1]
        return wanted and row_bytes >= _LONG_ROW_BYTES
    if node.compute is Compute.FLOAT or node.compute in (layout.per_channel if wanted else layout.per_tensor):
        return wanted
    if wanted:
        context.declined(f"The weights get one scale: {node.op} computes wrongly with more", node)
    else:
        text = f"'{node.name}' keeps a scale for each channel: its kernel computes wrongly with one"
        context.warn(Code.SETTING_NOT_HONOURED, text, node)
    return not wanted
