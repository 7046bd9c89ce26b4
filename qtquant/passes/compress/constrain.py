"""Pruning and clustering, attached to weights as constraints for the solver to meet."""

from dataclasses import dataclass, replace
from typing import Self

from qtquant.data import Samples
from qtquant.findings import Code, Remedy
from qtquant.graph import Editor, Graph, Op
from qtquant.graph.layers import is_depthwise, outer_layers, weighted_layers
from qtquant.graph.scaling import layout_of
from qtquant.numerics.constraints import Constraints
from qtquant.passes.base import Context, Pass, on_each_entry
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.recipe import Recipe
from qtquant.recipe.layers import PerLayer, Precision
from qtquant.wording import counted, listed


@dataclass(frozen=True)
class ConstrainSettings:
    sparsity: float
    clusters: int
    spare_sensitive_layers: bool
    layer_sparsity: PerLayer[float]
    layer_clusters: PerLayer[int]
    layer_precision: PerLayer[Precision]

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            sparsity=recipe.compress.sparsity,
            clusters=recipe.compress.clusters,
            spare_sensitive_layers=recipe.compress.spare_sensitive_layers,
            layer_sparsity=recipe.per_layer(lambda rule: rule.sparsity),
            layer_clusters=recipe.per_layer(lambda rule: rule.clusters),
            layer_precision=recipe.per_layer(lambda rule: rule.precision),
        )


def _constrain(graph: Graph, context: Context[ConstrainSettings]) -> Graph:
    settings, editor = context.settings, Editor(graph)
    layers = [(node, weights) for node, weights in weighted_layers(graph) if node.op is not Op.EMBEDDING_LOOKUP]
    sensitive = outer_layers(graph) | {node.name for node, _ in layers if is_depthwise(graph, node)}
    # Sparing must leave something to compress.
    spares = settings.spare_sensitive_layers and any(node.name not in sensitive for node, _ in layers)
    spared = []
    for node, weights in layers:
        kept_in_float = node.float_reason and settings.layer_precision.of(node) == "float"
        exempt = kept_in_float or (spares and node.name in sensitive)
        sparsity, clusters = settings.layer_sparsity.of(node), settings.layer_clusters.of(node)
        if sparsity is None:
            sparsity = 0 if exempt else settings.sparsity
        if clusters is None:
            clusters = 0 if exempt else settings.clusters
        if sparsity or clusters:
            constraints = replace(
                weights.constraints or Constraints(), sparsity=sparsity, clusters=clusters, learned=False
            )
            editor.set_input(node, layout_of(node).index, replace(weights, constraints=constraints))
            context.changed(_describe(sparsity, clusters), node)
        elif exempt and (settings.sparsity or settings.clusters):
            spared.append(node)
    if spared:
        include = Remedy("Compress them too", {"compress.spare_sensitive_layers": False})
        context.warn(
            Code.LAYERS_SPARED,
            f"{counted(len(spared), 'layer')} neither pruned nor clustered ({listed(node.name for node in spared)}): "
            "depthwise, first, last and float layers are spared; see compress.spare_sensitive_layers",
            *spared,
            remedies=[include] if spares else [],
        )
    return editor.finish()


def _describe(sparsity: float, clusters: int) -> str:
    steps = []
    if sparsity:
        steps.append(f"prune {sparsity:.0%}")
    if clusters:
        steps.append(f"cluster to {clusters} values")
    return listed(steps).capitalize()


PRUNE_AND_CLUSTER = Pass(
    id=PassId.PRUNE_AND_CLUSTER,
    stage=Stage.QUANTIZE,
    run=on_each_entry(_constrain),
    settings=ConstrainSettings.of,
    needs=Form.CALIBRATED,
    leaves=Form.CALIBRATED,
    applies=lambda recipe: recipe.prunes_or_clusters,
)
