"""A float model that rounds and clips as the integer one would."""

from dataclasses import replace

from qtquant.graph import FAKE_QUANTIZE, Editor, Graph
from qtquant.graph.fake_quantize import with_rounding
from qtquant.graph.layers import weighted_layers
from qtquant.graph.scaling import LINEAR_LAYERS, bias_values, layout_of, set_bias
from qtquant.passes.base import Context


def simulate(graph: Graph, reference: Graph, context: Context) -> Graph:
    noise, editor = context.recipe.quantize.qnoise_factor, Editor(graph)
    originals = {node.name: (node, weights) for node, weights in weighted_layers(reference)}
    for node, weights in weighted_layers(graph) if noise < 1 else ():
        original, before = originals[node.name]
        blended = weights.holding(before.array + noise * (weights.array - before.array))
        editor.set_input(node, layout_of(node).index, replace(blended, constraints=None))
        if node.op in LINEAR_LAYERS and weights.constraints:
            bias = bias_values(reference, original)
            set_bias(editor, node, bias + noise * (bias_values(graph, node) - bias))
    for node in list(editor.nodes.values()):
        if node.op == FAKE_QUANTIZE:
            editor.update_node(with_rounding(node, noise=noise))
        elif node.compute != "float":
            editor.update_node(replace(node, compute="float", float_reason="it is simulated", mean_error=None))
            context.changed(f"Simulate {node.compute} in float", node)
    return editor.finish()
