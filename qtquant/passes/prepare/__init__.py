"""The first pass: whatever was opened becomes a float32 model of known shapes."""

from qtquant.errors import ModelError
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.graph import Editor, Graph, Model, lstm
from qtquant.graph.layers import lacks_bias
from qtquant.graph.scaling import bias_values, set_bias
from qtquant.graph.state import is_stateful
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

    if is_stateful(model):
        text = "the model carries its state from call to call; its samples count as calls in a row, in their order"
        context.findings.append(Finding(Code.KEEPS_STATE, text, severity=Severity.NOTE))

    def in_float32(graph: Graph) -> Graph:
        graph = _without_dead_nodes(graph, context)
        _refuse_unknown_quantization(graph)
        graph = _with_resets_absorbed(widen(graph, context), model, context)
        return _with_biases(graph, context)

    return settle_shapes(model.map_entries(in_float32), context)


def _without_dead_nodes(graph: Graph, context: Context[object]) -> Graph:
    live = Editor(graph).finish()
    names = {node.name for node in live.nodes}
    for node in graph.nodes:
        if node.name not in names:
            context.changed("Remove the node that no output needs", node)
    return live


def _refuse_unknown_quantization(graph: Graph) -> None:
    for node in graph.nodes:
        if any("quantization" in graph.tensors[name].foreign for name in node.inputs if name):
            raise ModelError(
                f"the weights of '{node.name}' are already quantized in a form that qtquant cannot take back to "
                "float, such as blocks with zero points; convert the float model that it came from",
                code=Code.ALREADY_QUANTIZED,
                subject=Subject.layers([node.name]),
            )


def _with_resets_absorbed(graph: Graph, model: Model, context: Context[object]) -> Graph:
    editor = Editor(graph)
    for node in filter(lstm.is_lstm, graph.nodes):
        lstm.absorb_reset(editor, node)
        if not (editor.nodes[node.name].options.get(lstm.RESETS) or is_stateful(model)):
            text = (
                f"'{node.name}' keeps its state from call to call, as it does in the source; "
                "the figures hold if the caller resets the interpreter before each sequence"
            )
            context.findings.append(
                Finding(Code.KEEPS_STATE, text, Subject.layers([node.name]), severity=Severity.NOTE)
            )
    return editor.finish()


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
