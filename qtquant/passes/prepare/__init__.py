"""The first pass: whatever was opened becomes a float32 model of known shapes."""

from qtquant.errors import ModelError
from qtquant.graph import Editor, Graph, Model
from qtquant.graph.operators import operator_of
from qtquant.graph.scaling import bias_values, set_bias
from qtquant.passes.base import Context, Pass
from qtquant.passes.prepare.shapes import settle_shapes
from qtquant.passes.prepare.widen import widen


def _prepare(model: Model, context: Context) -> Model:
    if model.is_compiled:
        raise ModelError(
            f"{model.path or 'the model'}: already compiled by Vela, which cannot be undone; "
            "convert the model that it was compiled from"
        )
    model = model.map_entries(lambda graph: _with_biases(widen(_without_dead_nodes(graph, context), context), context))
    return settle_shapes(model, context)


def _without_dead_nodes(graph: Graph, context: Context) -> Graph:
    live = Editor(graph).finish()
    names = {node.name for node in live.nodes}
    for node in graph.nodes:
        if node.name not in names:
            context.changed("Remove the node that no output needs", node)
    return live


def _with_biases(graph: Graph, context: Context) -> Graph:
    """LiteRT refuses, or crashes on, a convolution without one."""
    editor = Editor(graph)
    for node in graph.nodes:
        if (layout := operator_of(node).weights) and layout.needs_bias and not node.input(layout.bias):
            set_bias(editor, node, bias_values(graph, node))
            context.changed("Add a bias of zeros", node)
    return editor.finish()


PREPARE = Pass("Prepare", _prepare, ("data.shapes", "target", "samples.shapes"))
