"""The first pass: whatever was opened becomes a float32 model of known shapes."""

from qtquant.errors import ModelError
from qtquant.findings import Code
from qtquant.graph import Editor, Graph, Model
from qtquant.graph.layers import lacks_bias
from qtquant.graph.scaling import bias_values, set_bias
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.prepare.shapes import ShapeSettings, settle_shapes
from qtquant.passes.prepare.widen import widen


def _prepare(model: Model, context: Context[ShapeSettings]) -> Model:
    if model.is_compiled:
        raise ModelError(
            f"{context.source.name}: already compiled by Vela, which cannot be undone; "
            "convert the model that it was compiled from",
            code=Code.ALREADY_COMPILED,
        )

    def in_float32(graph: Graph) -> Graph:
        graph = _without_dead_nodes(graph, context)
        graph = widen(graph, context)
        return _with_biases(graph, context)

    return settle_shapes(model.map_entries(in_float32), context)


def _without_dead_nodes(graph: Graph, context: Context[object]) -> Graph:
    live = Editor(graph).finish()
    names = {node.name for node in live.nodes}
    for node in graph.nodes:
        if node.name not in names:
            context.changed("Remove the node that no output needs", node)
    return live


def _with_biases(graph: Graph, context: Context[object]) -> Graph:
    """LiteRT refuses, or crashes on, a convolution without one."""
    editor = Editor(graph)
    for node in graph.nodes:
        if lacks_bias(node):
            set_bias(editor, node, bias_values(graph, node))
            context.changed("Add a bias of zeros", node)
    return editor.finish()


PREPARE = Pass(
    id=PassId.PREPARE,
    stage=Stage.PREPARE,
    run=_prepare,
    settings=ShapeSettings.of,
    needs=Form.OPENED,
    leaves=Form.FLOAT,
)
