"""The order in which to narrow layers: by the bytes that each step saves for what it costs at the outputs."""

from dataclasses import dataclass, replace

from qtquant.data import Samples
from qtquant.graph import Editor, Model, Node, Op
from qtquant.graph.layers import weighted_layers
from qtquant.graph.scaling import layout_of
from qtquant.numerics.constraints import Constraints, Grid
from qtquant.numerics.solver import fit_nearest
from qtquant.passes.conversion import Conversion
from qtquant.passes.weights.matrix import LayerMatrix
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.recipe.layers import rule_for, rule_name
from qtquant.search.sensitivity import sensitivities
from qtquant.tasks import Job

# Each layer's cost is measured at this width, and scaled to the others.
_PROBED_BITS = 4


@dataclass(frozen=True)
class Rung:
    # The name by which a rule finds the layer.
    layer: str
    bits: int
    saved_bytes: float
    # Noise in what the task takes its answers from, as a share of the signal.
    cost: float


def build_ladder(source: Model, widest: Conversion, samples: Samples, job: Job, progress: Progress) -> list[Rung]:
    """`widest` has 8-bit weights wherever the recipe's own rules give no width."""
    float_model, recipe = widest.float_model, widest.recipe
    lowered = {node.name: node for node in widest.model.main.nodes}
    editor, layers = Editor(float_model.main), []
    for node, weights in weighted_layers(float_model.main):
        rule = rule_for(recipe.layers, node)
        if node.name not in lowered or lowered[node.name].float_reason or rule.weight_bits or rule.quantizer:
            continue
        if widths := _smaller_widths(lowered[node.name], recipe):
            _round_weights(editor, node, Constraints(Grid(_PROBED_BITS, recipe.quantize.per_channel)))
            layers.append((node, weights.size, widths))
    rounded = float_model.with_graph(0, editor.finish())
    found = sensitivities(float_model, rounded, samples, job, progress, centred=True)
    rungs = []
    for node, size, widths in layers:
        noise = 10 ** (-found[node.name].sqnr_db / 10) if node.name in found else 1.0
        for wider, bits in zip((8, *widths), widths, strict=False):
            # Each bit less quadruples the error.
            cost = noise * (4.0 ** (_PROBED_BITS - bits) - 4.0 ** (_PROBED_BITS - wider))
            rungs.append(Rung(rule_name(node, source), bits, size * (wider - bits) / 8, cost))
    return sorted(rungs, key=lambda rung: rung.cost / rung.saved_bytes)


def _round_weights(editor: Editor, node: Node, constraints: Constraints) -> None:
    index = layout_of(node).index
    node = editor.set_input(node, index, replace(editor.tensors[node.inputs[index]], constraints=constraints))
    matrix = LayerMatrix(editor, node)
    editor.set_input(node, index, matrix.fitted(fit_nearest(matrix.weights(), constraints, matrix.scale_floor())))


def _smaller_widths(node: Node, recipe: Recipe) -> tuple[int, ...]:
    """The widths at which the layer takes less flash on the target."""
    target, settings = recipe.profile, recipe.quantize
    if target.encodes_weights or recipe.compress.lookup_tables:
        return 6, 5, 4, 3, 2
    per_channel = settings.per_channel and (settings.per_channel_dense or node.op is not Op.FULLY_CONNECTED)
    return (4,) if target.packs_int4(node.op, node.compute, per_channel=per_channel) else ()
