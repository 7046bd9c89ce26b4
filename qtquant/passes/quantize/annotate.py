"""The pass that marks what will be quantized, and says what will not."""

from collections import defaultdict
from collections.abc import Mapping

from qtquant.errors import RecipeError
from qtquant.findings import Code, Remedy, Subject
from qtquant.graph import Compute, Editor, Graph, Model, Node
from qtquant.graph.lstm import is_lstm
from qtquant.graph.operators import operator_of
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.quantize.activations import annotate_activations
from qtquant.passes.quantize.exact import exact_tensors
from qtquant.passes.quantize.grids import attach_grids
from qtquant.passes.quantize.plan import Choice, Reason, plan, planned
from qtquant.passes.quantize.settings import AnnotateSettings
from qtquant.passes.quantize.tables import as_lookup, is_embedding
from qtquant.passes.records import widths_so_far
from qtquant.wording import counted, listed, suggestion

_IO_BITS = {"int8": 8, "uint8": 8, "int16": 16}


def _annotate(model: Model, context: Context[AnnotateSettings]) -> Model:
    settings = context.settings
    _check_rules_by_operator(model, context)
    if settings.mode == "none":
        return model
    _warn_of_rules_without_weights(model, context)
    for index in model.entries:
        model = annotated(model, index, context, widened={})
    return model


def annotated(model: Model, index: int, context: Context[AnnotateSettings], widened: Mapping[str, Compute]) -> Model:
    settings = context.settings
    model = model.with_graph(index, _with_lookups(model.graphs[index], context, widened))
    choices = plan(model, index, settings, {**widths_so_far(context.history), **widened})
    graph = attach_grids(planned(model.graphs[index], choices), context)
    _report(graph, choices, context)
    if settings.mode == "integer":
        graph = annotate_activations(graph, _IO_BITS.get(settings.io_type), exact_tensors(graph))
    return model.with_graph(index, graph)


def _with_lookups(graph: Graph, context: Context[AnnotateSettings], widened: Mapping[str, Compute]) -> Graph:
    settings, editor, exact = context.settings, Editor(graph), exact_tensors(graph)
    for node in graph.nodes:
        if settings.mode == "float16" or settings.layer_precision.of(node) == "float" or exact & {*node.outputs}:
            continue
        into_floats = settings.mode != "integer" or widened.get(node.name) is Compute.DYNAMIC
        if is_embedding(graph, node) and (into_floats or settings.packs_table(node)):
            as_lookup(editor, node)
            context.changed("Look the rows up in a narrow table", node)
        elif is_embedding(graph, node) or is_lstm(node):
            _warn_of_unmet_width(node, context)
    return editor.finish()


def _warn_of_unmet_width(node: Node, context: Context[AnnotateSettings]) -> None:
    settings = context.settings
    if (settings.layer_weight_bits.of(node) or settings.weight_bits) == 8 and not settings.layer_quantizer.of(node):
        return
    if is_lstm(node):
        why = "the fused LSTM has no narrower kernel"
        remedies = [Remedy("Unroll it", {"quantize.unroll": True})] if context.source.is_traced else []
    else:
        why, remedies = "a table gets smaller only at 4 bits or fewer, and only on LiteRT", []
    text = f"the weights of '{node.name}' keep 8 bits: {why}"
    context.warn(Code.SETTING_NOT_HONOURED, text, node, remedies=remedies)


def _check_rules_by_operator(model: Model, context: Context[AnnotateSettings]) -> None:
    """A rule may name an operator as it was opened, or as fusion left it."""
    nodes = [node for form in (model, context.model_before(Stage.FUSE)) for _, node in form.nodes()]
    for index, selector in enumerate(context.settings.selectors):
        if selector.op and not any(map(selector.selects, nodes)):
            kinds = listed(sorted({node.kind for node in nodes}), 12)
            raise RecipeError(
                f"layers[{index}]: matches no layer; the model's operators are {kinds}",
                subject=Subject.setting("layers"),
            )


def _warn_of_rules_without_weights(model: Model, context: Context[AnnotateSettings]) -> None:
    """A layer may have become several nodes, and its plain name may have gone to one without weights."""
    settings = context.settings
    layers = [node for _, node in model.nodes() if operator_of(node).weights or is_lstm(node)]
    layers += [node for graph, node in model.nodes() if is_embedding(graph, node)]
    rules = (*settings.layer_weight_bits.values, *settings.layer_per_channel.values, *settings.layer_quantizer.values)
    for selector in dict.fromkeys(selector for selector, _ in rules):
        if not any(map(selector.selects, layers)):
            hint = suggestion(selector.match, (node.name for node in layers))
            text = f"the rule for '{selector.op or selector.match}' sets how weights are stored, and selects none{hint}"
            context.warn(Code.SETTING_NOT_HONOURED, text, subject=Subject.setting("layers"))


def _report(graph: Graph, choices: Mapping[str, Choice], context: Context[object]) -> None:
    in_float: defaultdict[Reason, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if reason := choices[node.name].reason:
            in_float[reason].append(node)
        elif node.compute is not Compute.FLOAT:
            context.changed(f"Compute in {node.compute}", node)
    for reason, nodes in in_float.items():
        if reason.chosen:
            for node in nodes:
                context.declined(f"Stays in float: {reason.text}", node)
            continue
        names = listed(f"'{node.name}'" for node in nodes)
        context.warn(
            Code.LEFT_IN_FLOAT,
            f"{counted(len(nodes), 'operator')} left in float ({names}): {reason.text}",
            *nodes,
            remedies=context.layer_remedy("Use int8 there", nodes, precision="int8") if reason.runs_in_int8 else (),
        )


ANNOTATE = Pass(
    id=PassId.ANNOTATE,
    stage=Stage.QUANTIZE,
    run=_annotate,
    settings=AnnotateSettings.of,
    needs=Form.FLOAT,
    leaves=Form.ANNOTATED,
)
