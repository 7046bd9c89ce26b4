"""A float model that rounds and clips as the integer one would."""

from dataclasses import replace

from qtquant.graph import Compute, Editor, Graph, Op
from qtquant.graph.fake_quantize import with_rounding
from qtquant.graph.layers import weighted_layers
from qtquant.graph.scaling import LINEAR_LAYERS, bias_values, layout_of, set_bias
from qtquant.passes.base import Context
from qtquant.passes.lower.settings import LowerSettings


def simulate(graph: Graph, float_graph: Graph, context: Context[LowerSettings]) -> Graph:
    noise, editor = context.settings.noise, Editor(graph)
    if noise < 1:
        _blend_weights(editor, graph, float_graph, noise)
    for node in list(editor.nodes.values()):
        if node.op is Op.FAKE_QUANTIZE:
            editor.update_node(with_rounding(node, noise=noise))
        elif node.compute is not Compute.FLOAT:
            editor.update_node(replace(node, compute=Compute.FLOAT, float_reason="it is simulated"))
            context.changed(f"Simulate {node.compute} in float", node)
    return editor.finish()


def _blend_weights(editor: Editor, graph: Graph, float_graph: Graph, noise: float) -> None:
    originals = {node.name: (node, weights) for node, weights in weighted_layers(float_graph)}
    for node, weights in weighted_layers(graph):
        original, before = originals[node.name]
        blended = weights.holding(before.array + noise * (weights.array - before.array))
        editor.set_input(node, layout_of(node).index, replace(blended, constraints=None))
        if node.op in LINEAR_LAYERS and weights.constraints:
            bias = bias_values(float_graph, original)
            set_bias(editor, node, bias + noise * (bias_values(graph, node) - bias))
