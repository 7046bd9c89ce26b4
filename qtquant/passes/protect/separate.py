"""The pass that keeps scores, and other small values, from sharing one scale with boxes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from qtquant.findings import Code, Remedy
from qtquant.graph import Compute, Graph, Model, Op
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.protect.head import carriers_of, outputs_written_by
from qtquant.passes.protect.joins import Join
from qtquant.passes.protect.separator import Separation, Separator
from qtquant.passes.protect.settings import SeparateSettings
from qtquant.passes.quantize.settings import is_calibrated
from qtquant.passes.records import Widened
from qtquant.wording import counted, listed


def _separate(model: Model, context: Context[SeparateSettings]) -> Model:
    settings, widths = context.settings, dict[str, Compute]()
    for index in model.entries:
        if not settings.samples or not settings.samples.feeds(model.graphs[index]):
            continue
        separator = Separator(model, index, settings.samples, context)
        best = separator.best()
        if _is_undone_by_recipe(separator, best or Separation(separator.graph, {}, 1, separator.in_head), context):
            continue
        if best and _is_allowed(best, settings):
            _report_mended(separator, best, context)
            model = model.with_graph(index, best.graph)
            widths |= best.widths
        elif best:
            _report_unmended(separator, best, context)
    context.product = Widened(widths) if widths else None
    return model


def _is_allowed(separation: Separation, settings: SeparateSettings) -> bool:
    return settings.mends and separation.slowdown <= settings.limit.most_slowdown


def _is_undone_by_recipe(separator: Separator, separation: Separation, context: Context[SeparateSettings]) -> bool:
    """Whether a rule or the outputs' type would round the small values away in any case. If so, the user is told."""
    settings, graph = context.settings, separation.graph
    carriers = carriers_of(graph, [join.node for join in separation.last_joins])
    pinned = [node for node in carriers if settings.layer_precision.of(node) == "int8"]
    cramped = []
    if settings.io_type not in ("auto", "float32"):
        bits = 16 if settings.io_type == "int16" else 8
        too_unlike = [join.node for join in separation.last_joins if join.is_ruined_at(bits)]
        cramped = outputs_written_by(graph, carriers_of(graph, too_unlike))
    if not pinned and not cramped:
        return False
    text = f"{_problem(separator.in_head)}, which rounds the small ones away"
    is_allowed = _is_allowed(separation, settings)
    remedy = Remedy("Let the output be wider", {} if is_allowed else settings.limit.remedy(separation.slowdown).values)
    if cramped:
        text += f"; quantize.io_type keeps {_quoted(cramped)} at {settings.io_type}"
        text += ", which would do if the model gave them as separate outputs, or its boxes in fractions"
        remedy = replace(remedy, values={**remedy.values, "quantize.io_type": "auto"})
    if pinned:
        text += f"; a layer rule keeps {_quoted(node.name for node in pinned)} at int8"
    for by_rule in context.layer_remedy("Keep it in float", pinned, precision="float"):
        remedy = replace(by_rule, values=remedy.values)
    context.warn(Code.UNLIKE_RANGES, text, *(join.node for join in separator.in_head), remedies=[remedy])
    # A 16-bit output still holds a few levels of each score, if the way there is mended.
    return bool(pinned) or settings.io_type != "int16" or not is_allowed


def _report_unmended(separator: Separator, separation: Separation, context: Context[SeparateSettings]) -> None:
    joins, limit = [*separator.in_head, *separator.rescaled], context.settings.limit
    text = f"{_problem(joins)}, which rounds the small ones away"
    if context.settings.mends:
        text += f"; they can be kept apart, but {limit.exceeded_by(separation.slowdown)}"
    remedies = [limit.remedy(separation.slowdown)]
    if not separator.rescaled:
        remedies += context.layer_remedy("Keep it in float", separator.unruled_carriers(), precision="float")
    context.warn(Code.UNLIKE_RANGES, text, *(join.node for join in joins), remedies=remedies)


def _report_mended(separator: Separator, separation: Separation, context: Context[SeparateSettings]) -> None:
    graph, widths, deeds = separation.graph, separation.widths, []
    if separator.rescaled:
        deeds.append("scaling the small ones up for the layers that read them")
        context.changed("Scale the small branches up", *(join.node for join in separator.rescaled))
    kept = _kept_names(separator.graph, graph)
    rescaled = {join.node.name for join in separator.rescaled}
    if rewritten := [node.name for node in separator.graph.nodes if node.name not in kept | rescaled]:
        deeds.append(f"rewriting {counted(len(rewritten), 'operator')} to keep them apart")
        context.changed("Treat the large and the small values apart", *rewritten)
    ports = []
    for width in (Compute.INT16, Compute.FLOAT):
        if widened := [node for node in graph.nodes if widths.get(node.name) is width]:
            deeds.append(f"widening {counted(len(widened), 'operator')} to {width}")
            context.changed(f"Compute in {width}", *widened)
            read = {name for node in widened for name in node.inputs}
            ports += [f"the input '{name}' is read in {width}" for name in graph.inputs if name in read]
            ports += [f"the output '{name}' is {width}" for name in outputs_written_by(graph, widened)]
    if not deeds:
        return
    text = f"{_problem([*separator.in_head, *separator.rescaled])}; mended by {listed(deeds)}"
    if ports and context.settings.io_type == "auto":
        text += f", so {listed(ports)}"
    changed = [node for node in graph.nodes if node.name in widths or node.name not in kept]
    remedy = Remedy(
        f"Keep to {context.settings.activation_bits} bits, and lose the small values", {"quantize.mend": False}
    )
    context.warn(Code.MENDED, text, *changed, remedies=[remedy])


def _kept_names(before: Graph, after: Graph) -> set[str]:
    """Of the nodes that still do what they did. One that reads an equal tensor in another's place is among them."""
    originals, names = {node.name: node for node in before.nodes}, set()
    for node in after.nodes:
        original = originals.get(node.name)
        if original and original.op is node.op and (node.op is not Op.CONCATENATION or original.inputs == node.inputs):
            names.add(node.name)
    return names


def _problem(joins: Sequence[Join]) -> str:
    worst = max(joins, key=lambda join: join.ratio)
    names = _quoted(join.node.name for join in joins)
    return f"in {names}, values that span {worst.smallest:.3g} share a scale with ones that span {max(worst.spans):.3g}"


def _quoted(names: Iterable[str]) -> str:
    return listed(f"'{name}'" for name in names)


SEPARATE = Pass(
    id=PassId.SEPARATE,
    stage=Stage.PROTECT,
    run=_separate,
    settings=SeparateSettings.of,
    needs=Form.FLOAT,
    leaves=Form.FLOAT,
    applies=is_calibrated,
)
