"""The order in which to narrow layers: by the bytes that each step saves for what it costs at the outputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from qtquant.data import Samples
from qtquant.graph import Compute, Editor, Model, Node, Op, Tensor
from qtquant.graph.layers import weighted_layers, weights_of
from qtquant.graph.scaling import layout_of
from qtquant.numerics.constraints import Constraints, Grid
from qtquant.numerics.solver import fit_nearest
from qtquant.passes.conversion import Conversion
from qtquant.passes.identifiers import Stage
from qtquant.passes.quantize.blocks import obstacle_to_blocks
from qtquant.passes.quantize.tables import is_embedding
from qtquant.passes.records import model_before
from qtquant.passes.weights.matrix import LayerMatrix
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.recipe.layers import rule_for, rule_name
from qtquant.search.sensitivity import sensitivities
from qtquant.tasks import Job

# Each layer's cost is measured at this width, and scaled to the others.
_PROBED_BITS = 4
# For each channel, of the weights and of the bias. Their zero points are stored once.
_SCALE_BYTES = 8
_BLOCK_SCALE_BYTES = 2
# One scale for a layer is only measured where it saves this share of the layer's bytes, or lets it be packed.
_WORTHWHILE_SHARE = 0.02


@dataclass(frozen=True)
class Rung:
    # The name by which a rule finds the layer.
    layer: str
    # Of the layer's rule, from this rung on.
    effects: Mapping[str, Any]
    saved_bytes: float
    # Noise in what the task takes its answers from, as a share of the signal.
    cost: float


class _Form(NamedTuple):
    """One way to store a layer's weights."""

    bits: int
    has_one_scale: bool
    bytes: float


def build_ladder(
    source: Model,
    widest: Conversion,
    samples: Samples,
    job: Job,
    progress: Progress,
    *,
    can_unpack: Callable[[Node, Tensor], bool],
) -> list[Rung]:
    """`widest` has 8-bit weights wherever the recipe's own rules give no width.

    `can_unpack` says whether there is RAM for a layer's weights, which Micro widens to 8 bits before it uses them.
    """
    choices = list(_choices(widest, can_unpack))
    noises = {}
    for has_one_scale in (False, True):
        probed = [node for node, forms in choices if len(forms) > 1 and has_one_scale in _scalings(forms)]
        progress.begin("Rank the layers by their scales" if has_one_scale else "Rank the layers")
        noises[has_one_scale] = _noises(widest, probed, samples, job, progress, has_one_scale=has_one_scale)
    rungs = [rung for node, forms in choices for rung in _rungs_of(rule_name(node, source), node, forms, noises)]
    return sorted(rungs, key=lambda rung: rung.cost / rung.saved_bytes)


def _choices(widest: Conversion, can_unpack: Callable[[Node, Tensor], bool]) -> Iterator[tuple[Node, list[_Form]]]:
    """Each layer of the float model whose width is tuning's to choose, with the forms that it may take."""
    graph, recipe = widest.float_model.main, widest.recipe
    fitted = model_before(widest.steps, Stage.LOWER).main
    fitted_nodes = {node.name: node for node in fitted.nodes}
    tables = [(node, graph.tensors[node.inputs[0]]) for node in graph.nodes if is_embedding(graph, node)]
    for node, weights in [*weighted_layers(graph), *tables]:
        rule, fitted_node = rule_for(recipe.layers, node), fitted_nodes.get(node.name)
        if fitted_node is None or fitted_node.float_reason or rule.weight_bits or rule.quantizer:
            continue
        stored = weights_of(fitted, fitted_node)
        if stored and stored.constraints and (grid := stored.constraints.grid):
            forms = _forms(fitted_node, weights, grid, recipe, may_share_scale=rule.per_channel is None)
            forms = [form for form in forms if form.bits == 8 or can_unpack(node, weights)]
            yield node, _worthwhile(forms)


def _forms(node: Node, weights: Tensor, grid: Grid, recipe: Recipe, *, may_share_scale: bool) -> list[_Form]:
    """The layer's present one first, and then those that take less flash on the target."""
    target = recipe.profile
    # The bytes of its scales, by whether it has only one.
    scalings = {not grid.per_channel: _SCALE_BYTES * len(grid.scales or ())}
    runs_with_one_scale = node.compute is Compute.FLOAT or node.compute in layout_of(node).per_tensor
    # An NPU stores a multiplier for each channel in any case, and a table's rows have a rule of their own.
    if may_share_scale and runs_with_one_scale and not target.accelerator and node.op is not Op.EMBEDDING_LOOKUP:
        scalings.setdefault(True, _SCALE_BYTES)
    forms = []
    for has_one_scale, scale_bytes in scalings.items():
        widths = [8]
        if target.encodes_weights or recipe.compress.lookup_tables:
            widths += [6, 5, 4, 3, 2]
        elif target.packs_int4(node.op, node.compute, per_channel=not has_one_scale):
            widths.append(4)
        for bits in widths:
            block_size = _block_size(node, weights, recipe) if bits <= 4 and not has_one_scale else 0
            scales = _BLOCK_SCALE_BYTES * weights.size / block_size if block_size else scale_bytes
            forms.append(_Form(bits, has_one_scale, weights.size * bits / 8 + scales))
    return forms


def _block_size(node: Node, weights: Tensor, recipe: Recipe) -> int:
    """The size of the blocks that the layer would have at 4 bits; 0 for none."""
    block_size = recipe.quantize.block_size
    return block_size if block_size and not obstacle_to_blocks(node, weights, block_size) else 0


def _worthwhile(forms: Sequence[_Form]) -> list[_Form]:
    """Without the forms that have one scale, unless they save enough to be worth measuring."""
    own = [form for form in forms if form.has_one_scale == forms[0].has_one_scale]
    saved = min(form.bytes for form in own) - min(form.bytes for form in forms)
    return list(forms) if saved >= _WORTHWHILE_SHARE * forms[0].bytes else own


def _scalings(forms: Sequence[_Form]) -> set[bool]:
    return {form.has_one_scale for form in forms}


def _noises(
    widest: Conversion, nodes: Sequence[Node], samples: Samples, job: Job, progress: Progress, *, has_one_scale: bool
) -> dict[str, float]:
    """For each node, the noise at the outputs when its weights alone have `_PROBED_BITS`."""
    if not nodes:
        return {}
    float_model = widest.float_model
    editor = Editor(float_model.main)
    for node in nodes:
        if node.op is Op.GATHER:
            table = editor.tensors[node.inputs[0]]
            fit = fit_nearest(table.array.T[None], Constraints(Grid(_PROBED_BITS)), floor=np.zeros(1))
            editor.set_input(node, 0, table.holding(fit.values[0].T))
            continue
        index = layout_of(node).index
        weights = editor.tensors[node.inputs[index]]
        block_size = 0 if has_one_scale else _block_size(node, weights, widest.recipe)
        constraints = Constraints(Grid(_PROBED_BITS, per_channel=not has_one_scale, block_size=block_size))
        marked = editor.set_input(node, index, replace(weights, constraints=constraints))
        matrix = LayerMatrix(editor, marked)
        editor.set_input(marked, index, matrix.fitted(fit_nearest(matrix.weights(), constraints, matrix.scale_floor())))
    rounded = float_model.with_graph(0, editor.finish())
    found = sensitivities(float_model, rounded, samples, job, progress, centred=True)
    return {name: 10 ** (-sensitivity.sqnr_db / 10) for name, sensitivity in found.items()}


def _rungs_of(
    layer: str, node: Node, forms: Sequence[_Form], noises: Mapping[bool, Mapping[str, float]]
) -> Iterator[Rung]:
    """From the first form, always to the smaller one that costs least for each byte. So each rung is dearer."""

    def noise(form: _Form) -> float:
        probed = noises[form.has_one_scale].get(node.name, 1.0)
        if form.has_one_scale:
            # One scale is never the better, whatever a few samples say.
            probed = max(probed, noises[False].get(node.name, 0.0))
        # Each bit less quadruples the error.
        return float(probed * 4.0 ** (_PROBED_BITS - form.bits))

    here = forms[0]
    while smaller := [form for form in forms if form.bytes < here.bytes]:
        cost_a_byte = {form: (noise(form) - noise(here)) / (here.bytes - form.bytes) for form in smaller}
        before, here = here, min(smaller, key=cost_a_byte.__getitem__)
        effects: dict[str, Any] = {"weight_bits": here.bits} if here.bits < 8 else {}
        if here.has_one_scale != forms[0].has_one_scale:
            effects["per_channel"] = False
        yield Rung(layer, effects, before.bytes - here.bytes, noise(here) - noise(before))
