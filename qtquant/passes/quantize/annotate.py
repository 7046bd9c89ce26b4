"""The pass that marks what will be quantized, and says what will not."""

from collections import defaultdict

from qtquant.errors import RecipeError
from qtquant.graph import Model, Node
from qtquant.passes.base import Context, Pass
from qtquant.passes.conversion import FIRST_LOSSY_PASS
from qtquant.passes.quantize.activations import annotate_activations
from qtquant.passes.quantize.grids import attach_grids
from qtquant.passes.quantize.legalize import legalize
from qtquant.passes.quantize.plan import CHOSEN, plan
from qtquant.recipe import Recipe
from qtquant.wording import counted, listed

_IO_BITS = {"int8": 8, "uint8": 8, "int16": 16}


def _annotate(model: Model, context: Context) -> Model:
    settings = context.recipe.quantize
    _check_rules_by_operator(model, context)
    if settings.mode == "none":
        return model
    for index in model.entries:
        graph = attach_grids(plan(model, index, context), context)
        _report(graph.nodes, context)
        if settings.mode == "integer":
            graph = annotate_activations(graph, _IO_BITS.get(settings.io_type))
        model = model.with_graph(index, graph)
    return model


def _check_rules_by_operator(model: Model, context: Context) -> None:
    nodes = [node for earlier in (model, *(step.model for step in context.history[:1])) for _, node in earlier.nodes()]
    for index, rule in enumerate(context.recipe.layers):
        if rule.op and not any(map(rule.selects, nodes)):
            kinds = listed(sorted({node.kind for node in nodes}), 12)
            raise RecipeError(f"layers[{index}]: matches no layer; the model's operators are {kinds}")


def _report(nodes: tuple[Node, ...], context: Context) -> None:
    in_float: defaultdict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.float_reason:
            in_float[node.float_reason].append(node)
        elif node.compute != "float":
            context.changed(f"Compute in {node.compute}", node)
    for reason, group in in_float.items():
        if reason in CHOSEN:
            for node in group:
                context.declined(f"Stays in float: {reason}", node)
        else:
            names = listed(f"'{node.name}'" for node in group)
            context.warn(f"{counted(len(group), 'operator')} left in float ({names}): {reason}", *group)


def is_integer(recipe: Recipe) -> bool:
    return recipe.quantize.mode == "integer"


LEGALIZE = Pass(
    "Choose integer forms",
    lambda model, context: model.map_entries(lambda graph: legalize(graph, context)),
    ("layers.precision", "quantize.calibrate_mode"),
    applies=is_integer,
)
_SETTINGS = (
    *("mode", "weight_bits", "activation_bits", "per_channel", "per_channel_dense", "spare_sensitive_layers"),
    *("io_type", "calibrate_mode", "weight_scale", "skip_dense_layer", "skip_conv_layers"),
)
ANNOTATE = Pass(FIRST_LOSSY_PASS, _annotate, ("target", "samples", "layers", *(f"quantize.{key}" for key in _SETTINGS)))
