"""From a float graph that simulates quantization to the integer graph that a runtime loads."""

from dataclasses import replace

from qtquant.graph import Compute, Editor, Graph, Model
from qtquant.graph.expand import expand
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.lower.activations import lower_activations
from qtquant.passes.lower.constants import lower_constants
from qtquant.passes.lower.settings import LowerSettings
from qtquant.passes.lower.simulation import simulate


def _lower(model: Model, context: Context[LowerSettings]) -> Model:
    for index in model.entries:
        graph = model.graphs[index]
        if context.settings.simulates:
            graph = simulate(graph, context.model_before(Stage.QUANTIZE).graphs[index], context)
        else:
            graph = _lower_graph(graph, context)
        model = model.with_graph(index, expand(graph))
    return model


def _lower_graph(graph: Graph, context: Context[LowerSettings]) -> Graph:
    editor = Editor(graph)
    if context.settings.mode == "integer":
        lower_activations(editor, graph, context)
    lower_constants(editor, context)
    for node in list(editor.nodes.values()):
        # The writer works out the version of a node that we quantized.
        if node.compute is not Compute.FLOAT:
            editor.update_node(replace(node, version=1))
    return editor.finish()


LOWER = Pass(
    id=PassId.LOWER,
    stage=Stage.LOWER,
    run=_lower,
    settings=LowerSettings.of,
    needs=Form.ROUNDED,
    leaves=Form.LOWERED,
)
