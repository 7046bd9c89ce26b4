"""The grid that each layer's weights must lie on."""

from dataclasses import replace

from qtquant.graph import Editor, Graph, Node, Tensor
from qtquant.graph.layers import channel_axis, is_depthwise, outer_layers, weighted_layers
from qtquant.graph.scaling import layout_of
from qtquant.numerics.constraints import Constraints, Grid
from qtquant.numerics.quantizers import parse_quantizer
from qtquant.passes.base import Context
from qtquant.recipe.layers import rule_for

# An NPU stores small codes in fewer bits, and near halfway the choice between two costs next to nothing.
_DEAD_ZONE = 0.05


def attach_grids(graph: Graph, context: Context) -> Graph:
    editor, outer = Editor(graph), outer_layers(graph)
    for node, weights in weighted_layers(graph):
        if node.float_reason or (node.op == "EMBEDDING_LOOKUP" and node.compute.startswith("int")):
            constraints = None
        elif context.recipe.quantize.mode == "float16":
            constraints = Constraints(float16=True)
        else:
            constraints = _constraints(graph, node, weights, node.name in outer, context)
        editor.set_input(node, layout_of(node).index, replace(weights, constraints=constraints))
    return editor.finish()


def _constraints(graph: Graph, node: Node, weights: Tensor, outer: bool, context: Context) -> Constraints:
    settings, rule = context.recipe.quantize, rule_for(context.recipe.layers, node)
    per_channel = _per_channel(node, context)
    if settings.mode == "dynamic" and node.compute == "float":
        context.warn(f"'{node.name}' computes in float: its dynamic kernel is wrong with a batch of matrices", node)
    if rule.quantizer:
        channels = weights.array.swapaxes(channel_axis(node, len(weights.shape)), -1)
        return Constraints(parse_quantizer(rule.quantizer).grid(channels, per_channel))
    bits = rule.weight_bits or settings.weight_bits
    if not rule.weight_bits and settings.spare_sensitive_layers and bits < 8:
        if is_depthwise(graph, node):
            bits = 8
            context.declined("Depthwise weights stay at 8 bits: they are few and sensitive", node)
        elif outer and bits < 4:
            bits = 8
            context.declined("The first and last layers stay at 8 bits: they are sensitive", node)
    if weights.constraints and weights.constraints.learned and (own := weights.constraints.grid):
        count = len(own.scales or ())
        along_outputs = count in (1, weights.shape[channel_axis(node, len(weights.shape))])
        if own.bits <= bits and along_outputs and (per_channel or count == 1):
            context.declined("The weights keep the grid that they came with", node)
            forced = node.compute != "float" and node.compute not in layout_of(node).per_tensor
            return replace(weights.constraints, grid=replace(own, per_channel=count > 1 or forced))
        context.warn(f"the weights of '{node.name}' leave the grid that they came with, to meet the recipe", node)
    dead_zone = _DEAD_ZONE if context.recipe.profile.accelerator and bits <= 4 else 0.0
    return Constraints(Grid(bits, per_channel, settings.weight_scale, dead_zone=dead_zone))


def _per_channel(node: Node, context: Context) -> bool:
    settings, layout = context.recipe.quantize, layout_of(node)
    wanted = settings.per_channel and (settings.per_channel_dense or node.op != "FULLY_CONNECTED")
    if node.compute == "float" or node.compute in (layout.per_channel if wanted else layout.per_tensor):
        return wanted
    if wanted:
        context.declined(f"The weights get one scale: {node.op} computes wrongly with more", node)
    else:
        context.warn(f"'{node.name}' keeps a scale for each channel: its kernel computes wrongly with one", node)
    return not wanted
