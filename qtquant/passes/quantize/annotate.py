"""The pass that marks what will be quantized, and says what will not."""

from collections import defaultdict
from collections.abc import Mapping

from qtquant.errors import RecipeError
from qtquant.findings import Code, Subject
from qtquant.graph import Compute, Graph, Model, Node
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.quantize.activations import annotate_activations
from qtquant.passes.quantize.grids import attach_grids
from qtquant.passes.quantize.plan import Choice, Reason, plan, planned
from qtquant.passes.quantize.settings import AnnotateSettings
from qtquant.wording import counted, listed

_IO_BITS = {"int8": 8, "uint8": 8, "int16": 16}


def _annotate(model: Model, context: Context[AnnotateSettings]) -> Model:
    settings = context.settings
    _check_rules_by_operator(model, context)
    if settings.mode == "none":
        return model
    for index in model.entries:
        choices = plan(model, index, settings)
        graph = attach_grids(planned(model.graphs[index], choices), context)
        _report(graph, choices, context)
        if settings.mode == "integer":
            graph = annotate_activations(graph, _IO_BITS.get(settings.io_type))
        model = model.with_graph(index, graph)
    return model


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
