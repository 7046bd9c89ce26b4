"""From a float graph that simulates quantization to the integer graph that a runtime loads."""

from dataclasses import replace

from qtquant.graph import Editor, Graph, Model
from qtquant.graph.expand import expand
from qtquant.passes.base import Context, Pass
from qtquant.passes.conversion import reference_model
from qtquant.passes.lower.activations import lower_activations
from qtquant.passes.lower.constants import lower_constants
from qtquant.passes.lower.simulation import simulate


def _lower(model: Model, context: Context) -> Model:
    for index in model.entries:
        graph = model.graphs[index]
        if context.recipe.quantize.do_simulation:
            graph = simulate(graph, reference_model([*context.history]).graphs[index], context)
        else:
            graph = lower_graph(graph, context)
        model = model.with_graph(index, expand(graph))
    return model


def lower_graph(graph: Graph, context: Context) -> Graph:
    editor = Editor(graph)
    if context.recipe.quantize.mode == "integer":
        lower_activations(editor, graph, context)
    lower_constants(editor, context)
    for node in list(editor.nodes.values()):
        # The writer works out the version of a node that we quantized.
        editor.update_node(replace(node, mean_error=None, version=node.version if node.compute == "float" else 1))
    return editor.finish()


LOWER = Pass(
    "Lower",
    _lower,
    ("target", *(f"quantize.{key}" for key in ("mode", "io_type", "do_simulation", "qnoise_factor"))),
)
